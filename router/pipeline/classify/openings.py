"""Spares a long body the cost of encoding and normalising, if its opening decides it."""

from collections.abc import Sequence

from msgspec.structs import replace

from router.message import Message
from router.pipeline.classify import choice
from router.pipeline.classify.batch import run
from router.pipeline.classify.skim import CompiledModel, Scratch
from router.pipeline.classify.texts import has_voicing_marks, pack

OPENING = 1024  # characters
LONG = 8 * OPENING  # a shorter body is quicker to pack whole than to skim twice


def shortened(
    messages: Sequence[Message], compiled: CompiledModel, scratch: Scratch
) -> Sequence[Message]:
    """The messages, with each long body cut to its opening if the machines halt within that.

    The machines never look ahead, so the decision is the one that the whole body would get.
    """
    long = [index for index, message in enumerate(messages) if len(message.body) > LONG]
    if not long or not compiled.machines.last_word:
        return messages
    openings = [replace(messages[index], body=_opening(messages[index].body)) for index in long]
    skim_only = compiled._replace(fallback=compiled.fallback._replace(uses_svm=False))
    deciders = run(skim_only, pack(openings), scratch).deciders.tolist()
    results = list(messages)
    for index, opening, decider in zip(long, openings, deciders, strict=True):
        if decider in (choice.ACCUMULATOR, choice.RANDOM_WALK):
            results[index] = opening
    return results


def _opening(body: str) -> str:
    """It ends between words, where nothing can combine with what comes after."""
    if has_voicing_marks(body):  # they change how the whole body is normalised
        return ""
    return body[: max(0, *(body.rfind(separator, 0, OPENING) for separator in " \n。"))]
