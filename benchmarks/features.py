"""Ignored passages, repeats and hierarchies against their targets, and what each feature costs."""

import random
import textwrap
from collections.abc import Iterator

from benchmarks import copies, feature_costs
from benchmarks.corpora import Corpus, enron, examples, newsgroups, reuters_r90
from benchmarks.feature_costs import BANNER, FOOTER, TO_PARENT
from benchmarks.figures import SCORE, SHARE, Figure, at_least, at_most
from benchmarks.models import ALWAYS_ANSWER, decider
from router.config.reading import Reading
from router.config.settings import Settings

_SMALL_SHARE = "{:.2%}"
_REPORTS = 2000


def figures() -> Iterator[Figure]:
    mailbox = enron("farmer-d")
    yield from map(_banners, (newsgroups(), mailbox))
    for corpus in reuters_r90(), newsgroups(), mailbox:
        yield from _repeats(corpus)
    yield from _templates()
    yield from _parents()
    yield from feature_costs.figures()


def _banners(corpus: Corpus) -> Figure:
    chance = random.Random(0)
    clean = [it.raw for it in corpus.test]
    marked = [_through_a_gateway(raw, chance) for raw in clean]
    ignoring = ALWAYS_ANSWER.model_copy(update={"read": Reading(ignore=(BANNER, FOOTER))})

    def accuracy(settings: Settings, raws: list[bytes]) -> float:
        pairs = zip(decider(corpus, settings).decide(raws).decisions, corpus.test, strict=True)
        return sum(bool(it.topics) and it.topics[0].topic in own.topics for it, own in pairs) / len(
            raws
        )

    best, read, ignored = (
        accuracy(*it)
        for it in ((ALWAYS_ANSWER, clean), (ALWAYS_ANSWER, marked), (ignoring, marked))
    )
    name = f"{corpus.name}: accuracy lost to an ignored banner and footer"
    beside = f"clean {best:.4f}; read {read:.4f}; ignored {ignored:.4f}"
    return at_most(name, best - ignored, 0.003, SCORE, beside)


def _through_a_gateway(raw: bytes, chance: random.Random) -> bytes:
    """Each passage is wrapped at some width, and may be quoted, starred or given a link."""

    def dressed(text: str) -> bytes:
        text = chance.choice(
            [text, f"**{text}**", text.replace(". ", " <https://a.example/x>. ", 1)]
        )
        lines = textwrap.fill(text, chance.randint(40, 120))
        return textwrap.indent(lines, chance.choice(["", "> ", "| "])).encode()

    head, _, body = raw.replace(b"\r\n", b"\n").partition(b"\n\n")
    return b"\n\n".join([head, dressed(BANNER), body, dressed(FOOTER)])


def _repeats(corpus: Corpus) -> Iterator[Figure]:
    messages = [it.message for it in examples(corpus.test)]
    shares = copies.found_shares(messages)
    worst = min(shares, key=shares.__getitem__)
    mean, beside = sum(shares.values()) / len(shares), f"worst edit {shares[worst]:.1%}: {worst}"
    yield at_least(f"{corpus.name}: lightly edited copies found", mean, 0.95, SHARE, beside)
    pairs = copies.marked_pairs(messages)
    distinct = sum(not copies.is_resent(*it) for it in pairs)
    beside = f"{distinct} of {len(messages):,}; {len(pairs) - distinct} more were sent twice"
    name = f"{corpus.name}: distinct messages marked"
    yield at_most(name, distinct / len(messages), 0.005, _SMALL_SHARE, beside)


def _templates() -> Iterator[Figure]:
    earnings = [it.message for it in examples(reuters_r90().test) if "earn" in it.topics]
    wrong = sum(copies.is_of_two_companies(*it) for it in copies.marked_pairs(earnings))
    name, beside = "Reuters earnings marked as another company's", f"{wrong} of {len(earnings):,}"
    yield at_most(name, wrong / len(earnings), 0.005, _SMALL_SHARE, beside)
    wrong = len(copies.marked_pairs(copies.reports_from_one_template(_REPORTS)))
    name, beside = "Generated reports from one template, marked", f"{wrong} of {_REPORTS:,}"
    yield at_most(name, wrong / _REPORTS, 0.005, _SMALL_SHARE, beside)


def _parents() -> Iterator[Figure]:
    corpus = newsgroups()
    made = decider(corpus, Settings.model_validate(TO_PARENT)).decide(
        [it.raw for it in corpus.test]
    )
    rightly = [
        own.topics[0].startswith(f"{it.topics[0].topic}.")
        for it, own in zip(made.decisions, corpus.test, strict=True)
        if it.decided_by == "parent"
    ]
    unsure = len(rightly) + sum(not it.topics for it in made.decisions)
    name, beside = f"{corpus.name}: unrouted posts given a parent", f"{len(rightly)} of {unsure:,}"
    yield at_least(name, len(rightly) / unsure, 1 / 3, SHARE, beside)
    yield at_least("Of those, given the right one", sum(rightly) / len(rightly), 0.85, SHARE)
