"""Streams in which most messages fit none of the topics. Filing one of those is a mistake."""

import random
import string
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from statistics import mean
from typing import NamedTuple

from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

from benchmarks import corpora
from benchmarks.corpora import Corpus, Labelled, examples
from benchmarks.figures import SHARE, Figure, at_least, at_most
from benchmarks.models import DEFAULTS
from router.config.settings import Settings
from router.connectors.imap.connector import Settings as MailboxSettings
from router.decision import Decision
from router.message import Message
from router.model.contents import StoredModel
from router.pipeline.classify.classifier import Classifier
from router.training.datasets.example import Example
from router.training.evaluate import measure
from router.training.start.sources import hints_for
from router.training.train.trainer import train

_SCORE = "{:.3f}"
_POOL = 3000
_STRANGERS = 100
_FOREIGN = (  # model-written
    "Die Stadt will im kommenden Jahr mehr Geld für Schulen ausgeben, doch der Rat ist uneins.",
    "Am Wochenende war das Wetter so schlecht, dass wir den Ausflug an den See absagen mussten.",
    "Bitte schicken Sie mir die Unterlagen bis Freitag, damit ich den Vertrag prüfen kann.",
    "Le marché du village ouvre tous les samedis, et les habitants y achètent leurs légumes.",
    "Nous avons reçu votre lettre et nous vous répondrons dans les prochains jours.",
    "Le gouvernement a présenté hier un projet de loi sur le logement des étudiants.",
    "Mi hermana llegó ayer por la tarde y se quedará con nosotros hasta el domingo.",
    "Los vecinos piden que se arregle la calle antes de que empiece el invierno.",
    "El museo cerrará durante dos meses para renovar las salas de la planta baja.",
)


class Stream(NamedTuple):
    examples: list[Labelled]
    pool: list[Labelled]
    test: list[Labelled]  # with no topic where it has none of those chosen


def stream_of(corpus: Corpus, topics: Collection[str]) -> Stream:
    """Half of the training split gives the examples, and the other half the pool."""

    def only(messages: Sequence[Labelled]) -> list[Labelled]:
        return [Labelled(raw, tuple(it for it in own if it in topics)) for raw, own in messages]

    shuffled = only(random.Random(0).sample(corpus.train, len(corpus.train)))
    half = len(shuffled) // 2
    shown = [it for it in shuffled[:half] if it.topics]
    return Stream(shown, shuffled[half:][:_POOL], only(corpus.test))


def topics_of(corpus: Corpus) -> list[str]:
    return sorted({topic for it in corpus.train for topic in it.topics})


def figures() -> Iterator[Figure]:
    news, chinese = corpora.newsgroups(), corpora.headlines()
    groups = topics_of(news)
    five, every = stream_of(news, groups[1::4]), stream_of(news, groups)
    rows = {
        "5 of 20 newsgroups": (five, 0.78),
        "… from 20 examples each": (five._replace(examples=_first(five.examples, 20)), 0.66),
        "… with no pool": (five._replace(pool=[]), 0.58),
        "10 of 20 newsgroups": (stream_of(news, groups[::2]), 0.75),
        "Half the Chinese topics": (stream_of(chinese, topics_of(chinese)[::2]), None),
        "Reuters' crude, grain and trade": (
            stream_of(corpora.reuters_r90(), ("crude", "grain", "trade")),
            None,
        ),
        "All 20 newsgroups": (every, 0.85),
        "… with no pool ": (every._replace(pool=[]), 0.85),
    }
    gaps, nonsense = [], []
    for name, (stream, target) in rows.items():
        shown, pool, test = map(examples, stream)
        model = train(shown, hints_for(shown, pool=pool)).model
        decisions = _decisions(model, [it.message for it in test])
        found = measure(decisions, [it.topics for it in test], 0)
        stated = mean(it.probability for each in decisions for it in each.topics)
        beside = f"{found.precision:.0%} right, at a stated {stated:.0%}"
        if stream is five:
            beside += f"; scikit-learn {_of_peer(shown, test):.3f}"
        if target:
            yield at_least(name.strip(), found.micro_f1, target, _SCORE, beside)
        else:
            yield Figure(name, _SCORE.format(found.micro_f1), beside=beside)
        gaps += [abs(stated - found.precision)] * bool(pool)
        nonsense.append({kind: _filed(_decisions(model, it)) for kind, it in _nonsense().items()})
    yield at_most("Widest gap between stated and right, with a pool", max(gaps), 0.07, _SCORE)
    for kind in nonsense[0]:
        each = [it[kind] for it in nonsense]
        yield at_most(f"{kind}, filed", max(each), 0.1, SHARE, f"{mean(each):.1%} on average")
    yield from _mailbox()


def _mailbox() -> Iterator[Figure]:
    own = corpora.enron("farmer-d")
    spam = [it for it in corpora.spamassassin() if it.topics == ("spam-1",)][:_STRANGERS]
    others = random.Random(0).sample(corpora.enron("lokay-m").test, _STRANGERS)
    filed, later = examples(own.train), examples(own.test)
    inbox = later + [replace(it, topics=()) for it in examples(spam + others)]
    settings = MailboxSettings.model_validate({"output": {"imap": {}}})
    for name, pool in ("is empty", []), ("holds them", inbox + filed):
        model = train(filed, hints_for(filed, pool=pool)).model
        decisions = _decisions(model, [it.message for it in inbox], settings)
        right = measure(decisions, [it.topics for it in inbox], 0).precision
        beside = f"{_filed(decisions[len(later) :]):.1%} of the spam and other mail is filed"
        yield at_least(
            f"Mailbox whose Inbox {name}: moves that are right", right, 0.9, SHARE, beside
        )
        yield at_least("… its own mail filed", _filed(decisions[: len(later)]), 0.45, SHARE)


def _nonsense() -> dict[str, list[Message]]:
    chance = random.Random(0)
    made_up = ["".join(chance.choices(string.ascii_lowercase, k=3 + n % 6)) for n in range(2000)]
    kinds = {
        "Stop words": (sorted(ENGLISH_STOP_WORDS), (10, 30, 100)),
        "Gibberish": (made_up, (10, 30, 100)),
        "German, French and Spanish": (_FOREIGN, (1, 2, 4)),
    }
    return {
        kind: [Message("", body=" ".join(chance.sample(pieces, size))) for size in sizes * 70]
        for kind, (pieces, sizes) in kinds.items()
    }


def _first(messages: Sequence[Labelled], each: int) -> list[Labelled]:
    seen: Counter[tuple[str, ...]] = Counter()
    kept = []
    for message in messages:
        seen[message.topics] += 1
        if seen[message.topics] <= each:
            kept.append(message)
    return kept


def _decisions(
    model: StoredModel, messages: Sequence[Message], settings: Settings = DEFAULTS
) -> list[Decision]:
    return Classifier(model, settings).classify(messages)[0]


def _filed(decisions: Sequence[Decision]) -> float:
    return mean(bool(it.topics) for it in decisions)


def _of_peer(shown: Sequence[Example], test: Sequence[Example]) -> float:
    """Micro-F1, where it answers only when its best topic's SVM says yes."""
    from benchmarks.peers import ScikitLearn, text_of  # the tests do without the peers

    peer, texts = ScikitLearn(shown), [text_of(it.message) for it in test]
    answers = zip(peer.predict(texts), peer.scores(texts).max(1), test, strict=True)
    right = [topics[0] in it.topics for topics, score, it in answers if score > 0]
    return 2 * sum(right) / (len(right) + sum(len(it.topics) for it in test))
