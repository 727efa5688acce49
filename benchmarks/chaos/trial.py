"""One run: feed, break things in the given order, let the fleets catch up, and audit."""

import json
import random
import time
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

from benchmarks.chaos.audit import Audit
from benchmarks.chaos.feeder import Feeder
from benchmarks.chaos.fleet import Fleet
from benchmarks.chaos.schedule import Episode, kind_of
from benchmarks.chaos.stage import Stage, daemon_settings, relays_to
from benchmarks.chaos.watcher import Watcher
from tests.support.cluster import Cluster
from tests.support.commands import ROUTER, router
from tests.support.toy import WORDS, story, write_training_data

_TRICKLE = 60  # messages a second between surges, so that a stall always delays some
_STORIES = [json.dumps(story(topic, n, length=12)) for n in range(333) for topic in WORDS]


class Trial(NamedTuple):
    deliveries: Sequence[str]  # a fleet for each; they read one topic and meet the same faults
    messages: int  # at least
    episodes: Sequence[Episode]
    seed: int
    program: Sequence[str] = ROUTER


class Outcome(NamedTuple):
    delivery: str
    sent: int
    audit: Audit
    repeats: Counter[str]  # by kind of fault
    longest_stall: dict[str, float]
    logged: Counter[str]

    @property
    def passes(self) -> bool:
        return self.audit.passes(self.sent, self.delivery)


def train_models(folder: Path) -> list[Path]:
    """Two that differ, so that a reload shows in the outputs."""
    models = [folder / "first.model", folder / "second.model"]
    for model, each in zip(models, (60, 70), strict=True):
        router("train", write_training_data(folder / "toy.jsonl", each), "--model", model)
    return models


def run(
    trial: Trial,
    cluster: Cluster,
    models: Sequence[Path],
    folder: Path,
    show: Callable[[str], object] = print,
) -> list[Outcome]:
    feeder = Feeder(cluster, _story, _TRICKLE)
    with ExitStack() as stack:
        relays = stack.enter_context(relays_to(cluster))
        fleets = []
        for delivery in trial.deliveries:
            settings = daemon_settings(cluster, delivery)
            fleet = Fleet(folder / delivery, cluster, feeder.topic, models, settings, trial.program)
            fleets.append(stack.enter_context(fleet))
        for daemon in [fleet.add() for fleet in fleets * 2]:
            daemon.ready()
        watchers = [stack.enter_context(Watcher(cluster, fleet.outputs())) for fleet in fleets]
        surge_size = -(-trial.messages // sum(map(len, trial.episodes)))
        chance = random.Random(trial.seed)
        stage = Stage(cluster, relays, feeder, fleets, watchers, chance, surge_size)

        feeder.start()
        try:
            stage.wait_for_flow()
            for episode in trial.episodes:
                show(_play(episode, stage))
        finally:
            feeder.finish()
        return [
            Outcome(
                delivery,
                feeder.sent,
                fleet.finish(feeder.sent),
                watcher.repeats,
                watcher.longest_stall,
                fleet.logged(),
            )
            for delivery, fleet, watcher in zip(trial.deliveries, fleets, watchers, strict=True)
        ]


def _play(episode: Episode, stage: Stage) -> str:
    """Returns a line of progress."""
    started = time.monotonic()
    for watcher in stage.watchers:
        watcher.blame = kind_of(episode)
    for fault in episode:
        fault(stage)
    stage.wait_for_flow()
    names = " + ".join(fault.__name__ for fault in episode)
    repeats = " and ".join(str(watcher.repeats.total()) for watcher in stage.watchers)
    return (
        f"{time.strftime('%X')} {names} took {time.monotonic() - started:.0f} s; "
        f"{stage.feeder.sent} sent, {repeats} repeated"
    )


def _story(number: int) -> bytes:
    return b'{"number": %d, %s' % (number, _STORIES[number % len(_STORIES)][1:].encode())
