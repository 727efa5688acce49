"""One run: start the daemons and their traffic, play the faults, and audit the outputs."""

import json
import random
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.chaos.audit import Audit
from benchmarks.chaos.feeder import Feeder
from benchmarks.chaos.fleet import Fleet
from benchmarks.chaos.fragile import FragileInput
from benchmarks.chaos.schedule import Episode, kind_of
from benchmarks.chaos.stage import SHORT_TIMEOUTS, Stage, daemon_settings, relays_to
from benchmarks.chaos.watcher import Watcher
from benchmarks.chaos.witness import Witness
from tests.support.cluster import Cluster
from tests.support.commands import ROUTER, router
from tests.support.toy import WORDS, story, write_training_data

DELIVERIES = "at_least_once", "exactly_once"

_STORIES = [json.dumps(story(topic, n, length=12)) for n in range(333) for topic in WORDS]


class Trial(NamedTuple):
    deliveries: Sequence[str] = DELIVERIES  # a fleet for each; all read the same topic
    daemons: int = 2  # in each fleet, at the start
    surge: int = 2000  # messages that are sent with each fault
    trickle: int = 20  # messages a second between surges, so that a stall always delays some
    pause: float = 3  # seconds between its bursts, each of which costs the brokers a transaction
    kafka: Mapping[str, Any] = SHORT_TIMEOUTS  # more of the daemons' `kafka` keys
    program: Sequence[str] = ROUTER
    seed: int = 1


class Outcome(NamedTuple):
    delivery: str
    sent: int
    audit: Audit
    repeats: Counter[str]  # by kind of fault
    longest_stall: dict[str, float]

    @property
    def passes(self) -> bool:
        return self.audit.passes(self.sent, self.delivery)


def train_models(folder: Path) -> list[Path]:
    """Two that differ, so that a reload shows in the outputs."""
    models = [folder / "first.model", folder / "second.model"]
    for model, each in zip(models, (60, 70), strict=True):
        router("train", write_training_data(folder / "toy.jsonl", each), "--model", model)
    return models


@contextmanager
def staged(trial: Trial, cluster: Cluster, models: Sequence[Path], folder: Path) -> Iterator[Stage]:
    """Yields once messages flow through every fleet."""
    feeder = Feeder(cluster, _story, trial.trickle, trial.pause)
    fragile = FragileInput(cluster, _story)
    with ExitStack() as stack:
        relays = stack.enter_context(relays_to(cluster))
        fleets = []
        for delivery in trial.deliveries:
            settings = {**daemon_settings(cluster), "delivery": delivery, **trial.kafka}
            fleet = Fleet(
                folder / delivery,
                cluster,
                feeder.topic,
                models,
                settings,
                trial.program,
                [fragile.topic],
            )
            fleets.append(stack.enter_context(fleet))
        first, *others = fleets * trial.daemons
        first.add().ready()  # alone, in case it has to compile the kernels
        for daemon in [fleet.add() for fleet in others]:
            daemon.ready()
        watchers = [stack.enter_context(Watcher(cluster, fleet.outputs())) for fleet in fleets]
        witness = stack.enter_context(Witness(cluster, [feeder.topic, fragile.topic]))
        chance = random.Random(trial.seed)
        stage = Stage(
            cluster, relays, feeder, fragile, witness, fleets, watchers, chance, trial.surge
        )
        feeder.start()
        stack.callback(feeder.finish)
        stage.wait_for_flow()
        yield stage


def play(episode: Episode, stage: Stage) -> None:
    """Strikes with all of its faults at once, and returns when the fleets have recovered."""
    for watcher in stage.watchers:
        watcher.blame = kind_of(episode)
    with ThreadPoolExecutor(len(episode)) as pool:
        # Each has its own random numbers, so that the threads' order does not change its choices.
        stages = [replace(stage, chance=random.Random(stage.chance.random())) for _ in episode]
        for struck in list(map(pool.submit, episode, stages)):
            struck.result()
    stage.wait_for_flow()


def finish(stage: Stage) -> list[Outcome]:
    """Ends the traffic, lets the fleets catch up, stops them, and audits each."""
    stage.feeder.finish()
    sent = stage.feeder.sent
    for fleet in stage.fleets:
        fleet.drain(sent)
    stage.witness.finish()
    inputs = {"fragile": stage.fragile.held, "witnessed": stage.witness.records}
    return [
        Outcome(fleet.delivery, sent, fleet.audit(**inputs), watcher.repeats, watcher.longest_stall)
        for fleet, watcher in zip(stage.fleets, stage.watchers, strict=True)
    ]


def _story(number: int) -> bytes:
    return b'{"number": %d, %s' % (number, _STORIES[number % len(_STORIES)][1:].encode())
