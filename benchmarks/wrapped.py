"""What wrapping costs: real messages, each changed in one way, at the default settings."""

import random
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

from msgspec.structs import replace

from benchmarks import corpora, wrapping
from benchmarks.corpora import examples
from benchmarks.figures import Figure, at_most
from benchmarks.models import DEFAULTS
from benchmarks.wrapping import Wrap, own_words, short
from router.config.settings import Settings
from router.config.thresholds import Skim
from router.decision import Decision
from router.message import Message
from router.model.contents import StoredModel
from router.pipeline.classify.classifier import Classifier
from router.training.datasets.example import Example
from router.training.train.extra_inputs import Hints
from router.training.train.trainer import train

_TOPICS, _MOST_EXAMPLES = 5, 600
_LONG, _SHORT, _VERY_SHORT = 100, 60, 25  # words
_POINTS = "{:.1f}"
_SVM_ALONE = Settings(skim=Skim(max_words=0))


class Desk(NamedTuple):
    """A few topics, and one for each message."""

    name: str
    train: list[Example]
    test: list[Example]


def figures() -> Iterator[Figure]:
    for corpus in corpora.newsgroups(), corpora.reuters_r90():
        yield from rows(desk(corpus.name, examples(corpus.train), examples(corpus.test)))


def desk(name: str, taught: list[Example], tested: list[Example]) -> Desk:
    """Every fourth newsgroup, or Reuters' five largest topics."""
    sizes = Counter(it.topics for it in taught if len(it.topics) == 1)
    is_even = max(sizes.values()) < 2 * min(sizes.values())
    topics = sorted(sizes)[1::4] if is_even else [it for it, _ in sizes.most_common(_TOPICS)]

    def chosen(side: list[Example]) -> list[Example]:
        usable = [it for it in side if len(own_words(it.message)) >= _VERY_SHORT]
        random.Random(0).shuffle(usable)
        by_topic = ([it for it in usable if it.topics == topic] for topic in topics)
        return [Example(it.message, it.topics) for own in by_topic for it in own[:_MOST_EXAMPLES]]

    return Desk(name, chosen(taught), chosen(tested))


def rows(desk: Desk) -> Iterator[Figure]:
    model = train(desk.train).model
    yield _promotion(desk, model)
    brief = _changed(desk.test, lambda it, *_: short(it, _SHORT))
    for name, wrap, most in (
        ("a quote marked with >", wrapping.quoting, 7),
        ("a quote under Outlook's headers", wrapping.above_headers, 7),
        ("a signature after --", wrapping.signed, 7),
        ("a signature with no mark", wrapping.signed_plainly, 7),
    ):
        wrapped = _changed(brief, wrap, among=desk.test)
        yield _loss(desk, name, _right(model, brief), _right(model, wrapped), most)
    terse = _changed(desk.test, lambda it, *_: short(it, _VERY_SHORT))
    plain = _right(model, terse)
    yield _loss(desk, "two links", plain, _right(model, _changed(terse, wrapping.linked)), 3)
    yield _notice(desk, terse)
    yield _tags(desk, model)
    for mails, most in (3, 10), (20, None):
        yield from _senders(desk, mails, most)
    yield _small_topic(desk)


def _promotion(desk: Desk, model: StoredModel) -> Figure:
    long = [it for it in desk.test if len(own_words(it.message)) >= _LONG]
    promoted = _changed(
        _changed(long, lambda it, *_: short(it, 1000)), wrapping.promoted, among=desk.test
    )
    alone, skimming = _right(model, promoted, _SVM_ALONE), _right(model, promoted)
    return _loss(desk, "a foreign opening, against the SVM alone", alone, skimming, 2)


def _notice(desk: Desk, terse: list[Example]) -> Figure:
    """The examples are clean. Only the pool shows the notices."""
    taught, pool = desk.train[::2], desk.train[1::2]
    before, after = (
        _right(train(taught, Hints(pool=[it.message for it in stream])).model, tested)
        for stream, tested in [
            (pool, terse),
            (_changed(pool, wrapping.noticed), _changed(terse, wrapping.noticed)),
        ]
    )
    return _loss(desk, "a notice or a form's preamble", before, after, 5)


def _tags(desk: Desk, model: StoredModel) -> Figure:
    def tagged(number: int, it: Example) -> Example:
        title = f"[Q{it.topics[0].replace('.', '').upper()}-{40000 + number}] {it.message.title}"
        return Example(replace(it.message, title=title), it.topics)

    brief = _changed(desk.test, lambda it, *_: replace(short(it, _SHORT), title=it.title))
    after = _right(train([tagged(*it) for it in enumerate(desk.train)]).model, brief)
    return _loss(desk, "a queue's tag in training only", _right(model, brief), after, 5)


def _senders(desk: Desk, mails: int, most: int | None) -> Iterator[Figure]:
    """Each sender wrote so many examples of one topic, and now writes about another."""

    def sent_by(it: Example, number: int) -> Example:
        mail = replace(short(it.message, _SHORT), title=it.message.title)
        mail.sender_name = f"First{number} Last{number}"
        mail.sender = f"user{number}@firm{number}.example"
        return Example(mail, it.topics)

    taught = [sent_by(it, number // mails) for number, it in enumerate(desk.train)]
    model, chance = train(taught).model, random.Random(0)
    strangers = [sent_by(it, len(taught) + number) for number, it in enumerate(desk.test)]
    others = {
        topics: [number // mails for number, it in enumerate(taught) if it.topics != topics]
        for topics in {it.topics for it in taught}
    }
    known = [sent_by(it, chance.choice(others[it.topics])) for it in desk.test]
    name = f"a sender of {mails} mails on another topic"
    yield _loss(desk, name, _right(model, strangers), _right(model, known), most)
    pairs = zip(_decided(model, known), _decided(model, strangers), strict=True)
    # A text that is misread whoever sends it is not clearly about its topic.
    high = [
        _is_right(*stranger)
        for (decision, example), stranger in pairs
        if decision.band == "high" and not _is_right(decision, example)
    ]
    beside = f"of {len(known)}; {len(high) - sum(high)} more are also wrong from an unknown sender"
    yield at_most(f"{desk.name}: of those, wrong and high", sum(high), 0, "{}", beside)


def _small_topic(desk: Desk) -> Figure:
    """Its mean recall, as each topic in turn keeps 20 examples while the others get all theirs."""
    by_topic = {topics: list(own) for topics, own in groupby(desk.train, lambda it: it.topics)}
    even = train([it for own in by_topic.values() for it in own[:20]]).model
    before = after = 0.0
    for small in by_topic:
        uneven = [it for of, own in by_topic.items() for it in (own[:20] if of == small else own)]
        tested = [it for it in desk.test if it.topics == small]
        before += _right(even, tested) / len(by_topic)
        after += _right(train(uneven).model, tested) / len(by_topic)
    return _loss(desk, "a topic of 20 examples beside large ones", before, after, 30)


def _changed(these: list[Example], wrap: Wrap, among: list[Example] | None = None) -> list[Example]:
    chance, others = random.Random(0), among or these

    def foreign(to: Example) -> Message:
        while (other := chance.choice(others)).topics == to.topics:
            pass
        return other.message

    return [Example(wrap(it.message, foreign(it), chance), it.topics) for it in these]


def _decided(
    model: StoredModel, tested: Sequence[Example], settings: Settings = DEFAULTS
) -> Iterator[tuple[Decision, Example]]:
    decisions, _ = Classifier(model, settings).classify([it.message for it in tested])
    return zip(decisions, tested, strict=True)


def _is_right(decision: Decision, example: Example) -> bool:
    return bool(decision.topics) and decision.topics[0].topic in example.topics


def _right(model: StoredModel, tested: Sequence[Example], settings: Settings = DEFAULTS) -> float:
    """An unrouted message counts as wrong."""
    return sum(_is_right(*it) for it in _decided(model, tested, settings)) / len(tested)


def _loss(desk: Desk, name: str, before: float, after: float, most: int | None) -> Figure:
    name, points = f"{desk.name}: points lost to {name}", 100 * (before - after)
    beside = f"{before:.3f} to {after:.3f}"
    if most is None:
        return Figure(name, _POINTS.format(points), beside=beside)
    return at_most(name, points, most, _POINTS, beside)
