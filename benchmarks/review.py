"""What 200 reviews teach, and whether the pages slow down as messages pile up."""

import asyncio
import random
import statistics
import time
from collections.abc import Iterator, Sequence
from contextlib import AsyncExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

import msgspec
from aiohttp.test_utils import TestClient, TestServer

from benchmarks import corpora
from benchmarks.figures import SCORE, TIMES, Figure, at_least, at_most
from router.config.settings import Settings
from router.connectors.configuration import load
from router.corrections.correction import checked
from router.model import store
from router.model.contents import StoredModel
from router.pipeline.classify.classifier import Classifier
from router.review_store.schema import Arrival, Routing
from router.training.datasets.example import Example
from router.training.learn.retrainer import Retrainer
from router.training.learn.usefulness import Scorer, most_useful
from router.training.start.sources import hints_for
from router.training.start.topics_file import read_topics
from router.web.reviews import Answer
from router.web.server import build_app
from router.web.workspace import Workspace

_REVIEWS = 200
_RANDOM_DRAWS = 3
_SIZES = 1000, 100_000
_ROUNDS = 21
_DAYS = 14
_ABSENT = "a phrase of very common words that no message has"
_PAGES = {
    "Messages": "/",
    "a late page": f"/?after={9000 << 44}",
    "a topic": "/?topic=sci.space",
    "a common word": "/?q=the",
    "a rarer word": "/?q=government",
    "a phrase": '/?q="I think"',
    "search and filters": "/?q=the&kind=normal&period=week",
    "a search that finds nothing": "/?q=the&topic=sci.space&kind=unrouted",
    _ABSENT: '/?q="is of and the"',
    "a phrase of common pairs that no message has": '/?q="one of the one of the"',
    "messages that were not sent on": "/?kind=unsent",
    "a message": "/messages/500",
    "Review": "/review",
    "Review as a list": "/review/list",
    "a spot check": "/review/check",
    "Topics": "/topics",
    "Models": "/models",
    "Thresholds": "/thresholds",
}


def figures() -> Iterator[Figure]:
    corpus = corpora.newsgroups()
    pool, test = corpora.examples(corpus.train), corpora.examples(corpus.test)
    descriptions = read_topics(corpora.SHARED / "topics" / "20news.yaml")
    retrainer = Retrainer([], hints=hints_for([], descriptions, pool))
    first = retrainer.base.model

    def taught(chosen: Sequence[int]) -> StoredModel:
        answers = [checked(pool[index].message, pool[index].topics, "web") for index in chosen]
        return retrainer.teach(answers, Settings()).model

    queued = taught(most_useful([it.message for it in pool], Scorer(first), (), _REVIEWS))
    accuracy = _accuracy(queued, test)
    beside = f"{_accuracy(first, test):.4f} before them"
    yield at_least("Accuracy after 200 reviews in the queue's order", accuracy, 0.78, SCORE, beside)
    draws = (random.Random(it).sample(range(len(pool)), _REVIEWS) for it in range(_RANDOM_DRAWS))
    by_chance = [_accuracy(taught(draw), test) for draw in draws]
    lead = accuracy - max(by_chance)
    beside = ", ".join(map(SCORE.format, by_chance))
    yield Figure(
        "Lead over 200 random ones, best of 3 draws", f"{lead:+.4f}", "> 0", lead > 0, beside
    )
    yield from page_figures(first, queued, pool)


def page_figures(model: StoredModel, candidate: StoredModel, posts: list[Example]) -> list[Figure]:
    with TemporaryDirectory() as scratch:
        workspaces = [_filled(Path(scratch, str(it)), it, model, candidate, posts) for it in _SIZES]
        seconds = asyncio.run(_page_seconds(workspaces))
    ratios = {name: large / small for name, (small, large) in seconds.items()}

    def described(name: str) -> str:
        return "{}: {:.1f} ms, then {:.1f} ms".format(name, *(1000 * it for it in seconds[name]))

    worst = max(ratios, key=ratios.__getitem__)
    title = "Page time with 100,000 messages against 1,000"
    return [
        at_most(f"{title}, the worst of {len(ratios)}", ratios[worst], 2, TIMES, described(worst)),
        Figure(
            f"{title}, the median",
            TIMES.format(statistics.median(ratios.values())),
            beside=described("Messages"),
        ),
        at_most(f"{title}, an absent phrase", ratios[_ABSENT], 2, TIMES, described(_ABSENT)),
    ]


def _accuracy(model: StoredModel, test: list[Example]) -> float:
    """At the default settings, so an unrouted message is a mistake."""
    decisions, _ = Classifier(model, Settings()).classify([it.message for it in test])
    pairs = zip(decisions, test, strict=True)
    return statistics.mean(bool(d.topics) and d.topics[0].topic in it.topics for d, it in pairs)


def _filled(
    folder: Path, size: int, model: StoredModel, candidate: StoredModel, posts: list[Example]
) -> Workspace:
    """The posts over and over under new ids, the first thousand of them the same in both."""
    store.save(model, folder / "model")
    store.save(candidate, folder / "model.candidate")
    config = folder / "router.yaml"
    config.write_text("model: model\nlearn: {corrections: corrections.jsonl}\n")
    workspace = Workspace(config, load(config))
    messages = [it.message for it in random.Random(0).sample(posts, len(posts))]
    decisions, _ = Classifier(model, Settings()).classify(messages)
    now = time.time()

    def arrival(number: int) -> Arrival:
        message, it = messages[number % len(messages)], decisions[number % len(messages)]
        published = now - _DAYS * 86_400 * (1 - number / size)
        routing = Routing(published, tuple(own.topic for own in it.topics), it.priority, it.band)
        return Arrival(msgspec.structs.replace(message, id=f"post-{number}"), routing)

    for first in range(0, size, 100):  # as many at once as the page takes in
        workspace.kept.add(map(arrival, range(first, first + 100)))
    workspace.reviews.record([Answer(number, None) for number in range(1, _REVIEWS + 1)], "")
    workspace.reviews.mirror()
    while not workspace.queue.upcoming(None, (), 1):  # the order is chosen once, in the background
        assert workspace.queue.is_choosing
    return workspace


async def _page_seconds(workspaces: list[Workspace]) -> dict[str, list[float]]:
    """The median processor time of a request, with the two servers taking turns."""
    async with AsyncExitStack() as stack:
        servers = (TestServer(build_app(it, "token")) for it in workspaces)
        clients = [await stack.enter_async_context(TestClient(it)) for it in servers]
        seconds = {}
        for name, path in _PAGES.items():
            rounds = [[await _timed(it, path) for it in clients] for _ in range(_ROUNDS)]
            seconds[name] = [statistics.median(own) for own in zip(*rounds, strict=True)]
        return seconds


async def _timed(client: TestClient, path: str) -> float:
    began = time.process_time()
    response = await client.get(path, headers={"Authorization": "Bearer token"})
    response.raise_for_status()
    await response.read()
    return time.process_time() - began
