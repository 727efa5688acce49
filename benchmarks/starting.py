"""Models made from descriptions, a few examples and unlabelled messages, on the test splits."""

import random
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
from functools import cache, partial
from importlib.util import find_spec
from statistics import mean

import msgspec
from sklearn.metrics import normalized_mutual_info_score

from benchmarks import corpora
from benchmarks.corpora import SHARED, Corpus
from benchmarks.figures import MEGABYTES, SHARE, TIMES, Figure, at_least, at_most
from benchmarks.growth import peak_megabytes
from benchmarks.models import ALWAYS_ANSWER, DEFAULTS, decider, scratch
from benchmarks.timing import race, seconds
from router.config.settings import Settings
from router.corrections.correction import Correction
from router.model.contents import Quality, StoredModel
from router.pipeline.classify.classifier import Classifier
from router.pipeline.classify.words import word_counts
from router.training.datasets.example import Example
from router.training.discover import discover
from router.training.evaluate import measure
from router.training.learn.retrainer import Retrainer
from router.training.start.sources import hints_for
from router.training.start.topics_file import read_topics
from router.training.train.trainer import Trained, train

_SCORE = "{:.3f}"
_DRAWS = 5
_MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
_NEWSGROUPS = SHARED / "topics" / "20news.yaml"
_REUTERS = {  # model-written, once
    "earn": "Company earnings: quarterly profit, loss and dividends",
    "acq": "Mergers, acquisitions and takeovers",
    "money-fx": "Foreign exchange, currencies and money markets",
    "grain": "Grain harvests and exports",
    "crude": "Crude oil and petroleum",
    "trade": "International trade, tariffs and trade deficits",
    "interest": "Interest rates",
    "ship": "Shipping, ports and vessels",
    "wheat": "Wheat",
    "corn": "Corn and maize",
}


def figures() -> Iterator[Figure]:
    for part in PARTS:
        yield from part()


def _descriptions() -> Iterator[Figure]:
    pool, test = _sides(corpora.newsgroups)
    labelled = decider(corpora.newsgroups(), DEFAULTS).classifier
    for name, own, target in ("alone", [], 0.55), ("and the pool", pool, 0.72):
        model = _trained([], read_topics(_NEWSGROUPS), own).model
        default = _quality(model, test, DEFAULTS)
        accuracy = _quality(model, test).accuracy
        yield at_least(f"Descriptions {name}", accuracy, target, _SCORE, _at_default(default))
        beside = f"the upper half by priority is {default.upper_half_precision:.1%} right"
        yield at_most("… its words read", default.words_share, 0.5, SHARE, beside)
        messages = [it.message for it in test]
        ours, theirs = race(
            partial(Classifier(model, DEFAULTS).classify, messages),
            partial(labelled.classify, messages),
        )
        yield at_least("… its speed, against a labelled model's", theirs / ours, 0.8, TIMES)


def _few_examples() -> Iterator[Figure]:
    data, test = _sides(corpora.newsgroups)
    for each, has_pool, target in (5, False, 0.57), (5, True, 0.73), (20, True, 0.78):
        draws = (_drawn(data, each, seed) for seed in range(_DRAWS))
        found = [_quality(_trained(it, {}, data * has_pool).model, test).accuracy for it in draws]
        name = f"{each} examples a topic, {'with the' if has_pool else 'no'} pool"
        yield at_least(name, mean(found), target, _SCORE, f"{min(found):.3f} to {max(found):.3f}")


def _half_described() -> Iterator[Figure]:
    pool, test = _sides(corpora.newsgroups)
    half = dict(sorted(read_topics(_NEWSGROUPS).items())[::2])
    trained, test = _trained([], half, pool), _only(test, half)
    filed = _quality(trained.model, [it for it in test if not it.topics], DEFAULTS).coverage
    yield at_least(
        "Every second newsgroup described, micro-F1",
        _quality(trained.model, test, DEFAULTS).micro_f1,
        0.65,
        _SCORE,
        f"files {filed:.0%} of the others",
    )


def _chinese() -> Iterator[Figure]:
    name = "Chinese headlines, described in English"
    if not find_spec("sentence_transformers"):
        yield Figure(name, "not run", "≥ 0.720", beside="it needs the extra `encoders`")
        return
    pool, test = _sides(corpora.headlines)
    model = _trained(
        [], read_topics(SHARED / "topics" / "thucnews.yaml"), pool, _MULTILINGUAL
    ).model
    beside = _at_default(_quality(model, test, DEFAULTS))
    yield at_least(name, _quality(model, test).accuracy, 0.72, _SCORE, beside)


def _reuters() -> Iterator[Figure]:
    pool, test = _sides(corpora.reuters_r90)
    found = _quality(_trained([], _REUTERS, pool).model, _only(test, _REUTERS), DEFAULTS)
    beside = f"macro-F1 {found.macro_f1:.3f}; {_at_default(found)}"
    yield Figure("Reuters' ten largest topics, micro-F1", f"{found.micro_f1:.3f}", beside=beside)


def _new_topic() -> Iterator[Figure]:
    """Every fifth newsgroup is the new one in turn."""
    data, test = _sides(corpora.newsgroups)
    found = []
    for topic, text in sorted(read_topics(_NEWSGROUPS).items())[::5]:
        others = [it for it in data if topic not in it.topics]
        five = _drawn([it for it in data if topic in it.topics], 5, 0)
        retrainer = Retrainer(others, hints=hints_for(others, {topic: text}))
        taught = retrainer.teach([Correction(it.message, it.topics) for it in five], DEFAULTS)
        found.append(_quality(taught.model, test, DEFAULTS).topics[topic])
    for name, key, target in ("caught", "recall", 0.5), ("right", "precision", 0.8):
        shares = [getattr(it, key) for it in found]
        each = ", ".join(f"{it:.0%}" for it in shares)
        name = f"A new topic from a description and five corrections: {name}"
        yield at_least(name, mean(shares), target, SHARE, each)


def _enron() -> Iterator[Figure]:
    """The target is what the same examples give with no word vectors and no pool."""
    for each in 5, 20:
        found = []
        for seed, mailbox in enumerate(corpora.MAILBOXES * 2):
            data, test = _sides(corpora.enron, mailbox)
            few = _drawn(data, each, seed)
            ways = train(few), _trained(few, {}, []), _trained(few, {}, data)
            found.append([_quality(it.model, test).accuracy for it in ways])
        plain, ours, pooled = map(mean, zip(*found, strict=True))
        yield at_least(f"Enron, {each} examples a folder", ours, plain, _SCORE)
        yield at_least("… with the pool", pooled, plain, _SCORE)


def _cost() -> Iterator[Figure]:
    """The whole command. The larger pool is copies that each lack a tenth of the words."""
    posts, chance = random.Random(0).sample(_sides(corpora.newsgroups)[0], 10_000), random.Random(0)
    pool, model = scratch("starting") / "pool.jsonl", scratch("starting") / "model"

    def cost(copies: int) -> tuple[float, float]:
        records = [
            {
                "title": it.message.title,
                "body": " ".join(
                    w for w in it.message.body.split() if not copy or chance.random() > 0.1
                ),
            }
            for copy in range(copies)
            for it in posts
        ]
        pool.write_bytes(msgspec.json.Encoder().encode_lines(records))
        command, peaks = (
            ("train", "--topics", _NEWSGROUPS, "--unlabelled", pool, "--model", model),
            [],
        )
        return seconds(lambda: peaks.append(peak_megabytes(*command))), peaks[0]

    (took, peak), (longer, higher) = cost(1), cost(10)
    yield at_most("Training on 10,000 unlabelled messages", took, 120, "{:.0f} s")
    yield at_most("… its memory", peak, 2000, MEGABYTES)
    beside = f"{longer:.0f} s and {higher:.0f} MB"
    yield at_most("… its time with ten times the messages", longer / took, 10, TIMES, beside)


def _discovery() -> Iterator[Figure]:
    _, test = _sides(corpora.newsgroups)

    def agreement(count: int | None) -> tuple[float, int]:
        groups = discover([it.message for it in test], count)
        pairs = [(test[at].topics[0], group.name) for group in groups for at in group.members]
        return normalized_mutual_info_score(*zip(*pairs, strict=True)), len(groups)

    beside = "{:.3f} with the {} groups that it chooses".format(*agreement(None))
    yield at_least("`discover` with 20 groups, NMI", agreement(20)[0], 0.63, _SCORE, beside)


PARTS = (
    *(_descriptions, _few_examples, _half_described, _chinese, _reuters),
    *(_new_topic, _enron, _cost, _discovery),
)


@cache
def _sides(corpus: Callable[..., Corpus], *names: str) -> tuple[list[Example], list[Example]]:
    return corpora.examples(corpus(*names).train), corpora.examples(corpus(*names).test)


def _trained(
    examples: Sequence[Example],
    descriptions: dict[str, str],
    pool: Sequence[Example],
    encoder: str | None = None,
) -> Trained:
    """As `router train` does it, which drops the pool's labels."""
    return train(examples, hints_for(examples, descriptions, pool, encoder))


def _drawn(examples: Sequence[Example], each: int, seed: int) -> list[Example]:
    """At most `each` of every topic, at random."""
    seen: Counter[tuple[str, ...]] = Counter()
    drawn = []
    for example in random.Random(seed).sample(examples, len(examples)):
        seen[example.topics] += 1
        if seen[example.topics] <= each:
            drawn.append(example)
    return drawn


def _only(examples: Sequence[Example], topics: Collection[str]) -> list[Example]:
    return [replace(it, topics=tuple(own for own in it.topics if own in topics)) for it in examples]


def _quality(
    model: StoredModel, test: Sequence[Example], settings: Settings = ALWAYS_ANSWER
) -> Quality:
    messages = [it.message for it in test]
    decisions, _ = Classifier(model, settings).classify(messages)
    words = int(word_counts(messages, model.characters).sum())
    return measure(decisions, [it.topics for it in test], words)


def _at_default(quality: Quality) -> str:
    return f"by default {quality.coverage:.0%} routed, {quality.precision:.0%} of them right"
