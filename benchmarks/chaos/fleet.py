"""Daemons that share a group, and all that stands around them."""

import shutil
import subprocess
import time
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from itertools import cycle
from pathlib import Path
from typing import Any, Self

from confluent_kafka import KafkaException

from benchmarks.chaos.audit import Audit, audit
from benchmarks.chaos.feeder import INPUT_LIMIT, OUTPUT_LIMIT
from tests.support.commands import ROUTER, wait_until
from tests.support.daemon import Daemon, write_config
from tests.support.kafka import Broker, unique

PARTITIONS = 6


class _AnyProgram(Daemon):
    def __init__(self, program: Sequence[str], config: Path) -> None:
        self.log = config.with_suffix(".log")
        with self.log.open("w") as log:
            self.process = subprocess.Popen([*program, "run", "--config", config], stderr=log)


class Fleet:
    def __init__(
        self,
        folder: Path,
        broker: Broker,
        models: Sequence[Path],
        kafka: dict[str, Any],
        program: Sequence[str] = ROUTER,
    ) -> None:
        self.broker, self.group = broker, unique("chaos")
        self.inbox = broker.create(unique("inbox"), PARTITIONS, {"max.message.bytes": INPUT_LIMIT})
        self.running: list[Daemon] = []
        self._all: list[Daemon] = []
        self._folder, self._program, self._models = folder, program, cycle(models)
        new_topics = {"partitions": 2, "max_message_bytes": OUTPUT_LIMIT}
        self._kafka = {"group_id": self.group, "new_topics": new_topics, **kafka}
        self.swap_model()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for daemon in self._all:
            daemon.__exit__()

    def add(self) -> Daemon:
        own = self._folder / f"daemon-{len(self._all)}"
        own.mkdir()
        config = write_config(
            own,
            model=self._folder / "live.model",
            kafka=self._kafka,
            input={"topics": [self.inbox]},
            output={"topic": "{group}.to.{topic}", "max_topics": 1, "spool": "../spool"},
            metrics={"port": 0},
        )
        daemon = _AnyProgram(self._program, config)
        self._all.append(daemon)
        self.running.append(daemon)
        return daemon

    def retire(self, daemon: Daemon) -> None:
        wait_until(lambda: daemon.events("model loaded"), timeout=180)
        self.running.remove(daemon)
        if status := daemon.stop():
            raise RuntimeError(f"SIGTERM gave status {status}:\n{daemon.log.read_text()[-2000:]}")

    def swap_model(self) -> None:
        shutil.copy(next(self._models), self._folder / "next.model")
        (self._folder / "next.model").replace(self._folder / "live.model")

    def position(self) -> int:
        """How many inputs the group has committed. No daemon may have ended by itself."""
        for daemon in self.running:
            if daemon.process.poll() is not None:
                raise RuntimeError(f"a daemon ended:\n{daemon.log.read_text()[-2000:]}")
        with suppress(KafkaException):  # the coordinator is loading
            return sum(filter(None, self.broker.committed(self.group, self.inbox)))
        return 0

    def await_position(self, wanted: int) -> None:
        wait_until(lambda: self.position() >= wanted or time.sleep(0.2), timeout=240)

    def finish(self, sent: int) -> Audit:
        self.await_position(sent)
        for daemon in list(self.running):
            self.retire(daemon)
        outputs = [topic for topic in self.broker.topics() if topic.startswith(f"{self.group}.")]
        return audit(self.broker, self.inbox, outputs)

    def logged(self) -> Counter[str]:
        return Counter(event["event"] for daemon in self._all for event in daemon.events(""))
