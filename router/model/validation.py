"""The kernels check no bounds, so a model's arrays are checked once, when it is loaded."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from router.model.contents import CODE_POINTS, FIELDS, MACHINES, ROW_BITS, StoredModel, padded


def validate(model: StoredModel) -> None:
    """Raise a ValueError that names the first thing amiss."""
    manifest, vocabulary, weighting = model.manifest, model.vocabulary, model.weighting
    weights, topics = model.weights, len(model.topics)
    width, rows, keys = padded(topics), weighting.terms.size, vocabulary.keys.size
    frequent = len(weights.evidence)
    rare = (rows - frequent, weights.rare_topics.shape[-1])
    expansions = model.characters.expansions

    layout: dict[str, tuple[NDArray[Any], type, tuple[int, ...]]] = {
        "characters": (model.characters.table, np.uint32, (CODE_POINTS,)),
        "expansions": (expansions, np.uint32, (expansions.size,)),
        "keys": (vocabulary.keys, np.uint64, (keys,)),
        "rows": (vocabulary.rows, np.int32, (keys,)),
        "spellings": (vocabulary.spellings, np.uint8, (vocabulary.spellings.size,)),
        "gains": (weighting.gains, np.float32, (FIELDS,)),
        "counts": (weighting.counts, np.int32, (FIELDS,)),
        "lead_counts": (weighting.lead_counts, np.int32, (FIELDS,)),
        "frequency": (weighting.frequency, np.float32, (max(weighting.frequency.size, 2),)),
        "terms": (weighting.terms, np.float32, (rows,)),
        "evidence": (weights.evidence, np.float32, (frequent, width)),
        "svm": (weights.svm, np.float32, (frequent, width)),
        "rare_topics": (weights.rare_topics, np.int32, rare),
        "rare_evidence": (weights.rare_evidence, np.float32, rare),
        "rare_svm": (weights.rare_svm, np.float32, rare),
        "start": (weights.start, np.float32, (width,)),
        "prior": (weights.prior, np.float32, (width,)),
        "bias": (weights.bias, np.float32, (width,)),
    }
    for name, (array, kind, shape) in layout.items():
        _require(array.dtype == kind and array.shape == shape, f"{name} has the wrong layout")
        _require(bool(np.isfinite(array.sum(dtype=np.float64))), f"{name} is not all numbers")

    _require(topics > 0 and rows < 1 << ROW_BITS, "it has no topics, or too many words")
    _require(len(manifest.svm_thresholds) == len(manifest.examples) == topics, "topics differ")
    _require(set(manifest.machines) == set(MACHINES), "a machine is missing")
    _require(manifest.evidence == "learned" or frequent == rows, "log-odds rows are missing")
    for tuned in manifest.machines.values():
        _require(len(tuned.confidences) == len(tuned.priorities) > 0, "priorities are missing")
    _require(_within(vocabulary.rows, 0, rows), "a word points outside the weights")
    _require(_within(weights.rare_topics, 0, width), "a weight points outside the topics")
    _require(_within(weighting.counts, 1, 256), "a field's count is out of range")
    _require(_within(weighting.lead_counts, 1, 256), "a field's lead count is out of range")


def _within(array: NDArray[Any], low: int, high: int) -> bool:
    return array.size == 0 or bool(low <= array.min() and array.max() < high)


def _require(holds: bool, fault: str) -> None:
    if not holds:
        raise ValueError(fault)
