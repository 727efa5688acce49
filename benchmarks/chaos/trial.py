"""One run: feed, break things in a seeded order, let the fleet catch up, and audit."""

import json
import random
import time
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from benchmarks.chaos.audit import Audit
from benchmarks.chaos.faults import KINDS, SESSION_SECONDS, TIMEOUT_SECONDS, Faults
from benchmarks.chaos.feeder import Feeder
from benchmarks.chaos.fleet import Fleet
from benchmarks.chaos.relay import Relay
from tests.support.commands import ROUTER, router
from tests.support.kafka import Broker
from tests.support.toy import WORDS, story, write_training_data

_LOT_SECONDS = 2.5  # each fault has a lot of the messages, and strikes while they flow


class Trial(NamedTuple):
    delivery: str
    messages: int
    faults: Sequence[str]
    seed: int
    program: Sequence[str] = ROUTER


class Outcome(NamedTuple):
    audit: Audit
    logged: Counter[str]
    seconds: float


def schedule(count: int, seed: int, kinds: Sequence[str] = KINDS) -> list[str]:
    """Shuffled rounds of every kind, so that none is left out."""
    chance = random.Random(seed)
    return [kind for _ in range(count) for kind in chance.sample(kinds, len(kinds))][:count]


def train_models(folder: Path) -> list[Path]:
    """Two that differ, so that a reload shows in the outputs."""
    models = [folder / "first.model", folder / "second.model"]
    for model, each in zip(models, (60, 70), strict=True):
        router("train", write_training_data(folder / "toy.jsonl", each), "--model", model)
    return models


def run(trial: Trial, broker: Broker, models: Sequence[Path], folder: Path) -> Outcome:
    started, chance = time.monotonic(), random.Random(trial.seed)
    kafka = {
        "bootstrap_servers": f"127.0.0.1:{broker.relay_port}",
        "delivery": trial.delivery,
        "session_timeout_ms": SESSION_SECONDS * 1000,
        "timeout_ms": TIMEOUT_SECONDS * 1000,
    }
    with (
        Relay(broker.relay_port, broker.ports["RELAYED"]) as relay,
        Fleet(folder, broker, models, kafka, trial.program) as fleet,
    ):
        feeder, faults = Feeder(broker, fleet.inbox, _story), Faults(fleet, relay, chance)
        for daemon in fleet.add(), fleet.add():
            daemon.ready()
        for done, kind in enumerate(trial.faults):
            before = feeder.sent
            lot = (trial.messages - before) // (len(trial.faults) - done)
            feeder.send(lot, lot / _LOT_SECONDS)
            time.sleep(chance.uniform(0.1, 0.8) * _LOT_SECONDS)
            getattr(faults, kind)()
            feeder.finish()
            # One fault in three strikes a fleet that is still recovering from the last.
            if chance.random() > 1 / 3:
                fleet.await_position(feeder.sent)
        return Outcome(fleet.finish(feeder.sent), fleet.logged(), time.monotonic() - started)


def _story(number: int) -> bytes:
    return json.dumps(story(list(WORDS)[number % len(WORDS)], number)).encode()
