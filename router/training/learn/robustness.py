"""Whether a model routes lessons as it was taught, and would still after a small edit."""

from collections.abc import Sequence
from itertools import cycle

import numpy as np
from msgspec.structs import replace

from router.kernels.arrays import Flags
from router.message import Message
from router.pipeline.classify.classifier import Classifier
from router.training.datasets.example import Example

_EDITED_SHARE = 10  # an edit touches one character in this many
_LONGEST_EDIT = 80
_UNKNOWN_WORDS = " ".join(f"zqxj{letter}" for letter in "abcdefghijkl")  # they dilute a short text


def routed_right(classifier: Classifier, examples: Sequence[Example]) -> Flags:
    decisions, _ = classifier.classify([example.message for example in examples])
    pairs = zip(decisions, examples, strict=True)
    return np.array([{it.topic for it in d.topics} == set(e.topics) for d, e in pairs], bool)


def edited(examples: Sequence[Example], others: Sequence[Example]) -> list[list[Example]]:
    """The examples shortened, given another message's words or unknown ones, and sent on.

    The edits are at the start, where they count most for the machines.
    """
    step = max(len(others) // max(len(examples), 1), 1)
    strangers = cycle(other.message for other in others[::step])
    return [
        [Example(_shortened(it.message), it.topics) for it in examples],
        [Example(_lengthened(it.message, next(strangers)), it.topics) for it in examples],
        [Example(_with(_UNKNOWN_WORDS, it.message), it.topics) for it in examples],
        [Example(_titled("Re:", it.message), it.topics) for it in examples],
        [Example(_titled("Fwd:", it.message), it.topics) for it in examples],
    ]


def _shortened(message: Message) -> Message:
    title, body = message.title, message.body.strip()
    return replace(message, title=title[_edit_size(title) :], body=body[_edit_size(body) :])


def _lengthened(message: Message, stranger: Message) -> Message:
    added = (stranger.body or stranger.title).strip()[: _edit_size(message.title + message.body)]
    return _with(added, message)


def _titled(prefix: str, message: Message) -> Message:
    return replace(message, title=f"{prefix} {message.title}")


def _with(words: str, message: Message) -> Message:
    return replace(message, body=f"{words} {message.body}")


def _edit_size(text: str) -> int:
    return min(len(text) // _EDITED_SHARE, _LONGEST_EDIT)
