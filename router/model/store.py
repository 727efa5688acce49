"""The model file: a header, a JSON index with the manifest, then the arrays' bytes."""

import hashlib
import io
import math
import struct
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from router.errors import RouterError
from router.kernels.arrays import aligned
from router.model.contents import (
    CODE_POINTS,
    FIELDS,
    MACHINES,
    ROW_BITS,
    TOKENIZER_VERSION,
    Characters,
    Manifest,
    Sources,
    StoredModel,
    Vocabulary,
    Weighting,
    Weights,
    padded,
)
from router.storage.atomic import write_files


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
        _require(np.isfinite(array.sum(dtype=np.float64)), f"{name} is not all numbers")

    _require(topics > 0 and rows < 1 << ROW_BITS, "it has no topics, or too many words")
    _require(len(manifest.svm_thresholds) == len(manifest.examples) == topics, "topics differ")
    _require(set(manifest.machines) == set(MACHINES), "a machine is missing")
    _require(manifest.evidence == "learned" or frequent == rows, "log-odds rows are missing")
    for tuned in manifest.machines.values():
        _require(len(tuned.confidences) == len(tuned.priorities) > 0, "priorities are missing")
    for array, low, high, fault in (
        (vocabulary.rows, 0, rows, "a word points outside the weights"),
        (weights.rare_topics, 0, width, "a weight points outside the topics"),
        (weighting.counts, 1, 256, "a field's count is out of range"),
        (weighting.lead_counts, 1, 256, "a field's lead count is out of range"),
    ):
        _require(((low <= array) & (array < high)).all(), fault)


def _require(holds: object, fault: str) -> None:
    if not holds:
        raise ValueError(fault)


FORMAT_VERSION = 1
MAGIC = b"skim-router model\n"
HEADER = struct.Struct(f"<{len(MAGIC)}sI32sQ")  # magic, version, SHA-256 of the rest, index size
_PARTS = {
    "characters": Characters,
    "vocabulary": Vocabulary,
    "weighting": Weighting,
    "weights": Weights,
}


class _Index(msgspec.Struct, omit_defaults=True):
    manifest: Manifest
    scalars: dict[str, bool | int | float]
    arrays: dict[str, tuple[str, tuple[int, ...]]]  # type and shape, in the file's order
    sources: Sources | None = None
    id: str = ""  # where it is not the start of the file's checksum


def encoded(model: StoredModel) -> tuple[str, bytes]:
    """The model's id, and its file."""
    index, arrays = _Index(model.manifest, {}, {}), []
    for part in _PARTS:
        for name, value in getattr(model, part)._asdict().items():
            if isinstance(value, np.ndarray):
                index.arrays[f"{part}.{name}"] = (value.dtype.str, value.shape)
                arrays.append(np.ascontiguousarray(value).reshape(-1).data)
            else:
                index.scalars[f"{part}.{name}"] = value
    model_id = _checksum([msgspec.json.encode(index), *arrays]).hex()[:8]
    if model.sources:  # the same data gives the same id, wherever it was kept
        index.sources, index.id = model.sources, model_id
    described = msgspec.json.encode(index)
    header = HEADER.pack(MAGIC, FORMAT_VERSION, _checksum([described, *arrays]), len(described))
    return model_id, b"".join([header, described, *arrays])


def save(model: StoredModel, path: str | Path) -> str:
    """Replace `path` atomically, outside any history, and return the model's id."""
    model_id, content = encoded(model)
    try:
        write_files({Path(path): content})
    except OSError as error:
        raise RouterError(f"cannot write the model {path}: {error.strerror}") from error
    return model_id


def load(path: str | Path) -> StoredModel:
    try:
        with Path(path).open("rb") as file:
            return read(file, path)
    except FileNotFoundError:
        raise RouterError(f"the model {path} does not exist; `router train` makes one") from None
    except OSError as error:
        raise RouterError(f"cannot read the model {path}: {error.strerror}") from error


def read(file: io.BufferedReader | io.BytesIO, name: str | Path) -> StoredModel:
    try:
        return _read(file, name)
    except (ValueError, TypeError, KeyError, msgspec.DecodeError) as error:
        raise RouterError(f"the model {name} is damaged: {error}") from error


def entity_tag(content: bytes) -> str:
    """For HTTP. The header is enough, since it holds the checksum of the rest."""
    return f'"{hashlib.sha256(content[: HEADER.size]).hexdigest()[:32]}"'


def _checksum(pieces: Iterable[Any]) -> bytes:
    checksum = hashlib.sha256()
    for piece in pieces:
        checksum.update(piece)
    return checksum.digest()


def _read(file: io.BufferedReader | io.BytesIO, path: str | Path) -> StoredModel:
    header = file.read(HEADER.size)
    if not header.startswith(MAGIC):
        raise RouterError(f"{path} is not a skim-router model")
    _require(len(header) == HEADER.size, "it is cut short")
    _, version, expected, index_size = HEADER.unpack(header)
    if version > FORMAT_VERSION:
        raise _newer(path, f"format {version}")
    # Nothing in the index is believed before the checksum is, so damage cannot ask for memory.
    checksum = _checksum(iter(lambda: file.read(1 << 18), b""))
    _require(checksum == expected, "its checksum does not match")
    left = file.tell() - HEADER.size - index_size
    _require(left >= 0, "its header is wrong")
    file.seek(HEADER.size)
    index = msgspec.json.decode(file.read(index_size), type=_Index)
    if index.manifest.tokenizer > TOKENIZER_VERSION:
        raise _newer(path, f"tokenizer {index.manifest.tokenizer}")

    values: dict[str, Any] = dict(index.scalars)
    for name, (kind, shape) in index.arrays.items():
        dtype = np.dtype(kind)
        left -= dtype.itemsize * math.prod(shape)
        _require(left >= 0 and dtype.kind in "uif", f"{name} is not as its index says")
        values[name] = aligned(shape, dtype)
        file.readinto(values[name].reshape(-1).data)
    parts: dict[str, Any] = {
        part: kind(*(values[f"{part}.{name}"] for name in kind._fields))  # type: ignore[attr-defined]  # all are named tuples
        for part, kind in _PARTS.items()
    }
    model_id = index.id or expected.hex()[:8]
    model = StoredModel(index.manifest, id=model_id, sources=index.sources, **parts)
    validate(model)
    return model


def _newer(path: str | Path, what: str) -> RouterError:
    return RouterError(f"the model {path} is from a newer skim-router ({what}); upgrade to use it")
