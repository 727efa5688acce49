"""No one feature may carry a topic, so some examples are learned without their sender or tag."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from router.message import Message
from router.training.datasets.example import Example

_SENDER_KEPT, _TAG_KEPT = 2, 20  # in one example out of so many, starting with the first
_FEWEST_TAGGED, _TAGGED_SHARE = 3, 0.3  # of a topic's examples
_PIECE = re.compile(r"\[[^\]]{1,40}\]|\([^)]{1,40}\)|\S+")
_NOT_LETTERS = re.compile(r"[\W\d_]+")


def with_dropout(examples: Sequence[Example]) -> list[Message]:
    messages = [it.message for it in examples]
    by_sender = defaultdict(list)
    by_tag: dict[str, dict[int, str]] = defaultdict(dict)
    for at, (message, example) in enumerate(zip(messages, examples, strict=True)):
        by_sender[message.sender, example.topics].append(at)
        for tag, piece in _marked_pieces(message.title):
            by_tag[tag][at] = piece
    for (sender, _), holders in by_sender.items():
        for at in _all_but_every(_SENDER_KEPT, holders) if sender else ():
            messages[at] = replace(messages[at], sender="", sender_name="")
    sizes = Counter(topic for it in examples for topic in it.topics)
    for pieces in by_tag.values():
        tagged = Counter(topic for at in pieces for topic in examples[at].topics)
        # A tag stands in many of one topic's subjects, and in few others.
        least = max(_FEWEST_TAGGED, len(pieces) / 2)
        if any(count >= max(least, _TAGGED_SHARE * sizes[it]) for it, count in tagged.items()):
            for at in _all_but_every(_TAG_KEPT, list(pieces)):
                title = messages[at].title.replace(pieces[at], "", 1)
                messages[at] = replace(messages[at], title=title)
    return messages


def _marked_pieces(title: str) -> Iterator[tuple[str, str]]:
    """Those with brackets, digits or a colon, such as [BIZ-4012], each after its letters."""
    for piece in _PIECE.findall(title):
        letters = _NOT_LETTERS.sub("", piece)
        if letters and letters != piece.strip(".,!?\"'"):
            yield letters.casefold(), piece


def _all_but_every(step: int, holders: list[int]) -> list[int]:
    return [at for number, at in enumerate(holders) if number % step]
