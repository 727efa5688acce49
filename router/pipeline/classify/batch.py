"""Runs the reading kernel over a batch, and owns the memory that it writes to."""

import numpy as np

from router.kernels.arrays import aligned
from router.kernels.instructions import BLOCK
from router.model.contents import FIELDS
from router.pipeline.classify.asides import with_asides
from router.pipeline.classify.choice import Found
from router.pipeline.classify.machines import Bag, Totals
from router.pipeline.classify.passages import blank
from router.pipeline.classify.skim import CompiledModel, Scratch, read_batch
from router.pipeline.classify.texts import Texts
from router.pipeline.classify.tokenizer import room_for_run

BATCH = 512  # messages whose text stays in the processor's cache from packing to reading


def make_scratch(compiled: CompiledModel, traced_words: int = 0) -> Scratch:
    width, rows = (len(compiled.weights.bias),), len(compiled.weighting.terms)
    room = 2 * rows + 1
    return Scratch(
        Totals(aligned(width), aligned(width), aligned(width), aligned(width, np.int32)),
        Bag(np.zeros(rows, np.int32), np.zeros(room, np.int32), np.zeros(room, np.float32)),
        room_for_run(),
        np.zeros(BLOCK, np.int64),
        aligned(width),
        np.zeros((traced_words, 2, *width), np.float32),
    )


def as_read(compiled: CompiledModel, texts: Texts) -> Texts:
    """Blanks out the model's passages, in place, and finds the asides."""
    blank(texts, compiled.characters, compiled.passages)
    return with_asides(texts) if compiled.own_words_first else texts


def run(compiled: CompiledModel, texts: Texts, scratch: Scratch) -> Found:
    messages, topics = len(texts.bounds) // FIELDS, len(compiled.fallback.forced)
    room = messages + topics if compiled.fallback.exclusive else messages * topics
    found = Found(
        np.zeros(messages + 1, np.int64),
        np.empty(messages, np.uint8),
        np.empty(messages, np.int32),
        np.empty(messages, np.int32),
        np.empty(messages, np.int32),
        np.empty(room, np.int32),
        np.empty((room, 4)),
    )
    read_batch(compiled, as_read(compiled, texts), scratch, found)
    used = found.firsts[-1]
    return found._replace(topics=found.topics[:used].copy(), figures=found.figures[:used].copy())
