"""The daemons of one consumer group."""

import shutil
import signal
import time
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from itertools import cycle
from pathlib import Path
from typing import Any, Self

from confluent_kafka import KafkaException

from benchmarks.chaos.audit import Audit, audit
from benchmarks.chaos.feeder import OUTPUT_LIMIT
from tests.support.commands import ROUTER, wait_until
from tests.support.daemon import Daemon, write_config
from tests.support.kafka import Client, unique


class Fleet:
    def __init__(
        self,
        folder: Path,
        kafka: Client,
        inbox: str,
        models: Sequence[Path],
        settings: dict[str, Any],
        program: Sequence[str] = ROUTER,
        other_inputs: Sequence[str] = (),
    ) -> None:
        """`settings` go under the daemons' `kafka` key."""
        self.group = unique("chaos")
        self.delivery, self.program = settings["delivery"], program
        self.running: list[Daemon] = []
        self.windows: list[tuple[float, float]] = []  # when a priority window could reorder
        self._all: list[Daemon] = []
        self._kafka, self._inbox, self._other_inputs = kafka, inbox, other_inputs
        self._folder, self._models = folder, cycle(models)
        new_topics = {"partitions": 2, "max_message_bytes": OUTPUT_LIMIT}
        self._settings = {"group_id": self.group, "new_topics": new_topics, **settings}
        (folder / "spooled").mkdir(parents=True)
        self.set_spool(works=True)
        self.swap_model()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for daemon in self._all:
            daemon.__exit__()

    def add(self, **keys: Any) -> Daemon:
        own = self._folder / f"daemon-{len(self._all)}"
        own.mkdir()
        config = write_config(
            own,
            model=self._folder / "live.model",
            kafka=self._settings,
            input={"topics": [self._inbox, *self._other_inputs]},
            output={"topic": "{group}.to.{topic}", "max_topics": 1, "spool": "../spool"},
            metrics={"port": 0},
            **keys,
        )
        daemon = Daemon(config, program=self.program)
        self._all.append(daemon)
        self.running.append(daemon)
        return daemon

    def kill(self, daemon: Daemon) -> None:
        self.running.remove(daemon)
        daemon.stop(signal.SIGKILL)

    def retire(self, daemon: Daemon) -> None:
        wait_until(lambda: daemon.events("model loaded"), timeout=180)
        self.running.remove(daemon)
        if status := daemon.stop():
            raise RuntimeError(f"SIGTERM gave status {status}:\n{daemon.log.read_text()[-2000:]}")

    def swap_model(self) -> None:
        shutil.copy(next(self._models), self._folder / "next.model")
        (self._folder / "next.model").replace(self._folder / "live.model")

    def set_spool(self, *, works: bool) -> None:
        """The spool is a link. While it points at a file, every write to it fails."""
        (self._folder / "next.spool").symlink_to("spooled" if works else "live.model")
        (self._folder / "next.spool").replace(self._folder / "spool")

    def outputs(self) -> list[str]:
        return sorted(topic for topic in self._kafka.topics() if topic.startswith(f"{self.group}."))

    def require_running(self) -> None:
        """No fault may make a daemon end by itself."""
        for daemon in list(self.running):
            if daemon.process.poll() is not None and daemon in self.running:
                raise RuntimeError(f"a daemon ended:\n{daemon.log.read_text()[-2000:]}")

    def drain(self, sent: int) -> None:
        """Waits until the group has committed that many inputs, and stops the daemons."""
        wait_until(lambda: self._committed() >= sent or time.sleep(0.2), timeout=240)
        for daemon in list(self.running):
            self.retire(daemon)

    def audit(self, **more: Any) -> Audit:
        return audit(self._kafka, self._inbox, self.outputs(), self.windows, **more)

    def logged(self) -> Counter[str]:
        return Counter(event["event"] for daemon in self._all for event in daemon.events(""))

    def _committed(self) -> int:
        self.require_running()
        with suppress(KafkaException):  # the coordinator is loading
            return sum(filter(None, self._kafka.committed(self.group, self._inbox)))
        return 0
