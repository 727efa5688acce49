"""A message's text in pieces, each with what it meant to the model."""

import math
import re
from typing import NamedTuple

from router.message import Message
from router.pipeline.classify import texts
from router.pipeline.classify.explanation import Explanation

_SHADES = 3
_FAINTEST = 0.12  # of the strongest word's weight; under it, a word is left plain
_MOST_MARKED = 2000
# Mail is often wrapped near 72 columns, which looks ragged at any other width.
_WRAPPED_LINE = re.compile(r"^([^>\r\n]{60,80})\r?\n(?=[^\W\d])", re.MULTILINE)


class Piece(NamedTuple):
    text: str
    shade: int = 0  # from -3, strongly against the topic, to 3
    weight: float = 0.0
    is_read: bool = True
    is_last_read: bool = False


class Marked(NamedTuple):
    sender: list[Piece]
    title: list[Piece]
    body: list[Piece]


def marked(message: Message, explanation: Explanation) -> Marked:
    packed = texts.pack([message])
    edges = [len(packed.data[:bound].tobytes().decode()) for bound in packed.bounds]
    fields = texts.SENDER, texts.TITLE, texts.BODY
    weights = _word_weights(explanation)
    return Marked(*(_pieces(explanation, weights, edges[it], edges[it + 1] - 1) for it in fields))


def _word_weights(explanation: Explanation) -> list[float]:
    """By word: the machines' evidence or, where the SVM decided, its strongest words' scores."""
    words = explanation.words[: min(explanation.decision.words_read, _MOST_MARKED)]
    if explanation.leader.svm_score is None:
        return [word.evidence for word in words]
    scores = {it.word: it.score for it in explanation.svm_words}
    return [scores.get(it.word) or scores.get(it.word.removesuffix("s"), 0.0) for it in words]


def _pieces(explanation: Explanation, weights: list[float], start: int, stop: int) -> list[Piece]:
    text = _WRAPPED_LINE.sub(lambda found: found[1].ljust(len(found[0])), explanation.text)
    words, read = explanation.words, explanation.decision.words_read
    strongest = max(map(abs, weights), default=0) or 1
    halt = words[read - 1].stop if 0 < read < len(words) else len(text)
    pieces: list[Piece] = []
    done = start
    for word, weight in zip(words, weights, strict=False):
        if done <= word.start < stop and (strength := abs(weight) / strongest) >= _FAINTEST:
            shade = int(math.copysign(math.ceil(strength * _SHADES), weight))
            pieces += (
                Piece(text[done : word.start]),
                Piece(text[word.start : word.stop], shade, weight),
            )
            done = word.stop
    end_of_read = min(max(halt, done), stop)
    pieces.append(Piece(text[done:end_of_read], is_last_read=start < halt <= stop))
    pieces.append(Piece(text[end_of_read:stop], is_read=False))
    return [piece for piece in pieces if piece.text or piece.is_last_read]
