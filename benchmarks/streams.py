"""Streams in which most messages fit none of the topics. Filing one of those is a mistake."""

import random
import string
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from statistics import mean
from typing import NamedTuple

from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

from benchmarks import corpora, wrapping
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
from router.training.start.topics_file import read_topics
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
_PLEASANTRIES = (  # model-written
    "Hi team, {} Please let me know as soon as possible. The customer reference is below.",
    "Hello support, I am writing about the following. {} I look forward to your reply.",
    "Good morning. {} Could somebody get back to me today? It is rather urgent for our office.",
)
_SECTIONS = {  # model-written, with the newsgroups that each covers
    "world": ("World news", ("talk.politics",)),
    "sport": ("Sports", ("rec.sport",)),
    "technology": ("Science and technology", ("comp.", "sci.")),
    "religion": ("Religion", ("alt.atheism", "soc.religion", "talk.religion")),
}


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
    gaps, filed = [], []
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
        filed.append({kind: _filed(_decisions(model, it)) for kind, it in nonsense().items()})
    yield at_most("Widest gap between stated and right, with a pool", max(gaps), 0.07, _SCORE)
    for kind in filed[0]:
        each = [it[kind] for it in filed]
        yield at_most(f"{kind}, filed", max(each), 0.1, SHARE, f"{mean(each):.1%} on average")
    yield from _unlike_examples(five)
    yield from _described(every)
    yield from _mailbox()


def _unlike_examples(stream: Stream) -> Iterator[Figure]:
    shown, pool, test = map(examples, stream)
    pool, test = as_tickets(pool), as_tickets(test)
    pooled, alone = (train(shown, hints_for(shown, pool=it)).model for it in (pool, []))
    score, beside = _measured(pooled, test)
    beside += f"; {_measured(alone, test)[0]:.3f} with no pool"
    yield Figure("5 of 20, where the stream is short tickets", _SCORE.format(score), beside=beside)


def as_tickets(posts: Sequence[Example]) -> list[Example]:
    """Forty words of each, among pleasantries that vary too much to be left out as passages."""
    chance, tickets = random.Random(0), []
    for post in posts:
        text = chance.choice(_PLEASANTRIES).format(wrapping.short(post.message, 40).body)
        body = " ".join(it for it in text.split() if chance.random() > 0.25)
        tickets.append(replace(post, message=Message("", body=body)))
    return tickets


def _described(every: Stream) -> Iterator[Figure]:
    pool, test = examples(every.pool), examples(every.test)
    groups = sorted(read_topics(corpora.SHARED / "topics" / "20news.yaml").items())
    rows = {
        "5 of 20, described": {name: (text, (name,)) for name, text in groups[1::4]},
        "Four broad sections, described": _SECTIONS,
    }
    for name, topics in rows.items():
        model = train([], hints_for([], {key: it[0] for key, it in topics.items()}, pool)).model
        truth = [
            replace(
                post,
                topics=tuple(k for k, it in topics.items() if post.topics[0].startswith(it[1])),
            )
            for post in test
        ]
        score, beside = _measured(model, truth)
        yield Figure(name, _SCORE.format(score), beside=beside)


def _measured(model: StoredModel, test: Sequence[Example]) -> tuple[float, str]:
    decisions = _decisions(model, [it.message for it in test])
    found = measure(decisions, [it.topics for it in test], 0)
    stated = mean(it.probability for each in decisions for it in each.topics)
    return found.micro_f1, f"{found.precision:.0%} right, at a stated {stated:.0%}"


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


def nonsense() -> dict[str, list[Message]]:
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
