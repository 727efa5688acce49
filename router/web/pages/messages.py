"""Messages: the list of what was routed, and one of them with the model's view of it."""

import math
import re
import time
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from aiohttp import web
from msgspec.structs import replace

from router.message import Message
from router.pipeline.classify import explanation_text, texts
from router.pipeline.classify.explanation import Explanation, explain
from router.pipeline.classify.explanation_text import lies_in
from router.pipeline.decider import Decider
from router.pipeline.read import dates
from router.review_store.schema import Kept
from router.review_store.search import Filter
from router.review_store.store import MOST_CHARACTERS
from router.web.charts import Chart, walk_chart
from router.web.problems import Problem, not_kept
from router.web.visit import Visit
from router.web.workspace import Workspace

_SHADES = 3
_FAINTEST = 0.12  # of the strongest word's weight; under it, a word is left plain
_MOST_MARKED = 2000
# Mail is often wrapped near 72 columns, which looks ragged at any other width.
_WRAPPED_LINE = re.compile(r"^([^>\s].{58,78}[^\0\n]\0*+)\n(?=[^\W\d])", re.MULTILINE)
# Newsletters pad their text with spaces of every kind, and with invisible characters.
_GAP = re.compile(r"[\s\xad\u034f\u200b-\u200d\u2060\ufeff]{2,}|\A\s")
_DEEPEST_INDENT = 8


class Piece(NamedTuple):
    text: str
    shade: int = 0  # from -3, strongly against the topic, to 3
    weight: float = 0.0
    is_read: bool = True
    is_last_read: bool = False
    is_aside: bool = False
    is_ignored: bool = False


class Marked(NamedTuple):
    sender: list[Piece]
    title: list[Piece]
    body: list[Piece]


def tidied(body: str) -> str:
    """Without padding and runs of empty lines, and with wrapped lines joined.

    What is taken out becomes NULs, which no page shows, so every word keeps its position.
    """

    def narrowed(gap: re.Match[str]) -> str:
        *lines, indent = gap[0].split("\n")
        if gap.start() == 0 or gap.end() == len(body):
            kept = ""
        elif lines:
            kept = "\n" * min(len(lines), 2) + indent * (len(indent) <= _DEEPEST_INDENT)
        else:
            kept = " "
        return kept.rjust(len(gap[0]), "\0")

    return _WRAPPED_LINE.sub(r"\1 ", _GAP.sub(narrowed, body))


def marked(message: Message, explanation: Explanation) -> Marked:
    packed = texts.pack([message])
    edges = [len(packed.data[:bound].tobytes().decode()) for bound in packed.bounds]
    fields = texts.SENDER, texts.TITLE, texts.BODY
    text, weights = explanation.text, _word_weights(explanation)
    start, stop = edges[texts.BODY], edges[texts.BODY + 1] - 1
    shown = replace(explanation, text=text[:start] + tidied(text[start:stop]) + text[stop:])
    return Marked(*(_pieces(shown, weights, edges[it], edges[it + 1] - 1) for it in fields))


def _word_weights(explanation: Explanation) -> list[float]:
    """By word: the machines' evidence or, where the SVM decided, its strongest words' scores."""
    words = explanation.words[: min(explanation.decision.words_read, _MOST_MARKED)]
    if explanation.leader.svm_score is None:
        return [word.evidence for word in words]
    scores = {it.word: it.score for it in explanation.svm_words}
    return [scores.get(it.word) or scores.get(it.word.removesuffix("s"), 0.0) for it in words]


def _pieces(explanation: Explanation, weights: list[float], start: int, stop: int) -> list[Piece]:
    text, words, read = explanation.text, explanation.words, explanation.decision.words_read
    strongest = max(map(abs, weights), default=0) or 1
    halt = words[read - 1].stop if 0 < read < len(words) else len(text)
    has_halted = halt < len(text)
    marks = {
        (word.start, word.stop): weight
        for word, weight in zip(words, weights, strict=False)
        if abs(weight) >= _FAINTEST * strongest
    }
    spans = (start, stop), (halt, halt), *marks, *explanation.asides, *explanation.ignored
    pieces = []
    for span in pairwise(sorted({at for it in spans for at in it if start <= at <= stop})):
        weight, is_aside = marks.get(span, 0.0), lies_in(span[0], explanation.asides)
        shade = int(math.copysign(math.ceil(abs(weight) / strongest * _SHADES), weight))
        is_read = not (has_halted and (is_aside or span[0] >= halt))
        is_last, is_ignored = has_halted and span[1] == halt, lies_in(span[0], explanation.ignored)
        piece = Piece(text[slice(*span)], shade, weight, is_read, is_last, is_aside, is_ignored)
        pieces.append(piece)
    return pieces


_MOST_BUTTONS = 9
_TELLING_WORDS = 5


class Reading(NamedTuple):
    message: Message
    explanation: Explanation
    text: Marked
    chart: Chart | None
    figures: list[str]
    words_for: list[str]
    words_against: list[str]
    written: float | None  # the message's own date


def read_with(decider: Decider, message: Message) -> Reading:
    return reading_of(message, explain(decider.classifier, message))


def reading_of(message: Message, explanation: Explanation) -> Reading:
    text = marked(message, explanation)
    pieces = sorted((it for field in text for it in field), key=lambda it: -abs(it.weight))

    def telling(sign: int) -> list[str]:
        words = (it.text.lower() for it in pieces if sign * it.shade > 0)
        return list(dict.fromkeys(words))[:_TELLING_WORDS]

    figures = list(explanation_text.sentences(explanation))
    chart, written = walk_chart(explanation), dates.seconds(message.date)
    return Reading(message, explanation, text, chart, figures, telling(+1), telling(-1), written)


def question(workspace: Workspace, kept: Kept) -> dict[str, object]:
    """The values of the template that asks for a message's topic."""
    loaded, message = workspace.live.current(), workspace.kept.message(kept.number)
    if message is None:
        raise not_kept()
    reading = read_with(loaded.decider, message) if kept.has_text else None
    topics, keys = workspace.topics.names(), workspace.topics.keys()
    offered = [*dict.fromkeys([*keys, *topics])]
    if len(topics) > _MOST_BUTTONS:
        (scores,) = loaded.scorer.scores([message])
        offered = [loaded.model.topics[at] for at in np.argsort(-scores)[:_MOST_BUTTONS]]
    original = workspace.kept.original(kept.number)
    nearest = (reading.explanation.leader.topic,) if reading else ()
    return {
        "kept": kept,
        "reading": reading,
        "proposed": kept.topics if kept.review else kept.topics or nearest,
        "offered": offered,
        "topic_keys": keys,
        "attachments": workspace.kept.attachments(kept.number),
        "is_cut": len(message.body) >= MOST_CHARACTERS,
        "kafka_key": original.key.decode(errors="replace") if original and original.key else "",
        "topics": topics,
        "model_id": loaded.model.id,
        "is_independent": loaded.model.manifest.independent,
        "llm_answer": workspace.standing().llm_answer_on(message),
    }


PAGE_SIZE = 40
KINDS = {
    "urgent": "Urgent",
    "high": "High priority",
    "normal": "Normal priority",
    "low": "Low priority",
    "unrouted": "Not routed",
    "unreadable": "Unreadable",
    "unreviewed": "Not reviewed",
    "confirmed": "Confirmed",
    "corrected": "Corrected",
    "unsent": "Not sent on",
}
PERIODS = {"hour": "Past hour", "day": "Past day", "week": "Past week"}
_SECONDS = {"hour": 3600, "day": 86_400, "week": 7 * 86_400}
_SEARCH_CHARACTERS = 300


def listing(visit: Visit) -> web.Response:
    kept, wanted = visit.workspace.kept, _filter(visit)
    after = visit.number("after")
    volume = kept.volume()
    topics = visit.workspace.topics.names()
    return visit.show(
        "messages",
        page=kept.page(wanted, PAGE_SIZE, -1 if after is None else after, visit.number("before")),
        total=volume.total,
        topics=topics,
        seen_topics=[(it, it) for it in sorted({*topics, *volume.by_topic}, key=str.casefold)],
        kinds=KINDS,
        periods=PERIODS,
        retention=kept.retention,
    )


def one(visit: Visit) -> web.Response:
    if (kept := visit.workspace.kept.get(visit.number("number") or 0)) is None:
        raise not_kept()
    return visit.show("message", 200, back=visit.back, **question(visit.workspace, kept))


def _filter(visit: Visit) -> Filter:
    fields, now = visit.fields, time.time()
    kind, period = fields.get("kind", ""), fields.get("period", "")
    if kind not in ("", *KINDS) or period not in ("", *PERIODS):
        raise Problem(400, "The address asks for a filter that does not exist.")
    seen = visit.workspace.kept.volume().by_topic if fields.get("topic") else {}
    return Filter(
        fields.get("q", "").strip()[:_SEARCH_CHARACTERS],
        fields.get("topic", ""),
        (kind,) if kind else (),
        (now - _SECONDS[period], now) if period else None,
        tuple(it for it in seen if visit.workspace.topics.named_now(it) == fields.get("topic")),
    )
