"""Corrections as examples, and the training messages that they overrule."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from router.message import Message
from router.storage.corrections.correction import Correction, wording
from router.training.datasets.example import Example

NEW = -1
_SHARED_WORDS = 0.5  # of two messages with one id; under it, two files each counted from 1


class Lessons(NamedTuple):
    examples: list[Example]
    sources: list[int]  # by example: the index of a training message that it overrules, or NEW
    overruled: dict[int, tuple[str, ...]]  # the indexes of all such, with their right topics


def lessons(corrections: Sequence[Correction], data: Sequence[Example]) -> Lessons:
    """A correction typed without the sender, say, also corrects the training message as it is."""
    by_id, by_text = defaultdict(list), defaultdict(list)
    for index, example in enumerate(data):
        by_id[example.message.id].append(index)
        by_text[_text(example.message)].append(index)

    taught: dict[tuple[str, ...], Example] = {}
    sources = {}
    overruled: dict[int, tuple[str, ...]] = {}
    for correction in corrections:
        message = correction.message
        same = [
            *(at for at in by_id[message.id] if _is_alike(message, data[at].message)),
            *(at for at in by_text[_text(message)] if _may_share_sender(message, data[at].message)),
        ]
        overruled |= dict.fromkeys(same, correction.topics)
        for copy in (*(data[at].message for at in same), message):
            taught[wording(copy)] = Example(copy, correction.topics)
            sources[wording(copy)] = min(same, default=NEW)
    return Lessons(list(taught.values()), list(sources.values()), overruled)


def _text(message: Message) -> int:
    return hash((*message.title.split(), "", *message.body.split()))


def _may_share_sender(one: Message, other: Message) -> bool:
    return one.sender == other.sender or not (one.sender and other.sender)


def _is_alike(one: Message, other: Message) -> bool:
    ours, theirs = (set(f"{it.title} {it.body}".casefold().split()) for it in (one, other))
    if one.title.strip() and one.title.split() == other.title.split():
        return True
    return len(ours & theirs) >= _SHARED_WORDS * len(ours | theirs)
