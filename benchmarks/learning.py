"""What corrections are worth on the Enron mailboxes, and how soon they take effect.

python -m benchmarks.learning          the replay, and the corrections that hold
python -m benchmarks.learning delay    from a Kafka record to a daemon's routing
"""

import json
import random
import subprocess
import sys
import time
import uuid
from collections.abc import Sequence
from pathlib import Path
from statistics import mean
from tempfile import TemporaryDirectory

from msgspec.structs import replace

from benchmarks import corpora
from benchmarks.corpora import Corpus, Labelled
from router.connectors.configuration import Settings
from router.corrections.correction import Correction
from router.corrections.file import CorrectionsFile
from router.message import Message
from router.pipeline.decider import Decider
from router.training.learn.data import TrainingData
from router.training.learn.feedback import HEADER
from router.training.learn.updater import Updater
from router.training.learn.versions import Versions

STEP = 50
CONTRARY = 40
_SETTINGS = Settings()


class _User:
    """One mailbox's model and corrections, changed only as the commands would change them."""

    def __init__(self, data: TrainingData, model: Path) -> None:
        self._model, self.store = model, CorrectionsFile(model.with_suffix(".jsonl"))
        self._updater = Updater(Versions(model, _SETTINGS, self.store), data)
        self.refusals = 0
        self.learn(force=True)

    def learn(self, *, force: bool = False) -> None:
        outcome = self._updater.learn(force=force)
        self.refusals += outcome.model_id is None
        self.decider = Decider.load(self._model, _SETTINGS)

    def mistakes(self, mails: Sequence[Labelled]) -> list[Labelled]:
        decisions = self.decider.decide([it.raw for it in mails]).decisions
        pairs = zip(mails, decisions, strict=True)
        return [it for it, decision in pairs if {a.topic for a in decision.topics} != {*it.topics}]

    def holding(self) -> tuple[float, float]:
        """The share of the corrections that route as corrected, and of their edited copies."""
        stored = self.store.read().corrections
        plain = [_as_json(it.message, it.topics) for it in stored]
        copies = [_as_json(copy, it.topics) for it in stored for copy in _edited(it)]
        return 1 - len(self.mistakes(plain)) / len(plain), 1 - len(self.mistakes(copies)) / len(
            copies
        )


def measure() -> dict[str, float]:
    """Each figure by mailbox, as `learning.beck-s.replay_gain`, and its mean without the name."""
    found = {name: measure_mailbox(corpora.enron(name)) for name in corpora.MAILBOXES}
    figures = {f"learning.{name}.{key}": it[key] for name, it in found.items() for key in it}
    keys = found[corpora.MAILBOXES[0]]
    return figures | {f"learning.{key}": mean(it[key] for it in found.values()) for key in keys}


def measure_mailbox(corpus: Corpus) -> dict[str, float]:
    with TemporaryDirectory() as name:
        folder = Path(name)
        data = TrainingData(corpora.examples(corpus.train))
        replayed = _replay(_User(data, folder / "replay"), corpus.test)
        return replayed | _contradict(_User(data, folder / "contrary"), corpus)


def _replay(user: _User, mails: list[Labelled]) -> dict[str, float]:
    """Each message is routed before anything is learned from it."""
    frozen, learning = len(user.mistakes(mails)), 0
    for first in range(0, len(mails), STEP):
        for mistake in user.mistakes(mails[first : first + STEP]):
            user.store.add(mistake.raw, mistake.topics, "benchmark")
            learning += 1
        user.learn()
    held, copies = user.holding()
    return {
        "frozen_accuracy": 1 - frozen / len(mails),
        "replay_accuracy": 1 - learning / len(mails),
        "replay_gain": (frozen - learning) / len(mails),
        "replay_refusals": user.refusals,
        "corrections_held": held,
        "copies_held": copies,
    }


def _contradict(user: _User, corpus: Corpus) -> dict[str, float]:
    """Training messages get a random other folder, or in one case of four a new one."""
    chance = random.Random(0)
    folders = sorted({topic for it in corpus.train for topic in it.topics})
    before = len(user.mistakes(corpus.test))
    for number, mail in enumerate(chance.sample(corpus.train, CONTRARY)):
        other = chance.choice([it for it in folders if it not in mail.topics])
        user.store.add(mail.raw, [other if number % 4 else "new folder"], "benchmark")
    user.learn()
    held, copies = user.holding()
    cost = (len(user.mistakes(corpus.test)) - before) / len(corpus.test)
    return {"contrary_held": held, "contrary_copies_held": copies, "contrary_cost": cost}


def _edited(correction: Correction) -> list[Message]:
    """The learner rehearses a forward too. The other three edits it has not met."""
    message, words = replace(correction.message, id="copy"), correction.message.body.split() or [""]
    words[random.Random(message.body).randrange(min(len(words), 20))] = "update"
    return [
        replace(message, body=f"{message.body}\nThanks, talk to you soon."),
        replace(message, title=f"Fwd: {message.title}", body=f"See below.\n{message.body}"),
        replace(message, title=f"{message.title} (revised)"),
        replace(message, body=" ".join(words)),
    ]


def _as_json(message: Message, topics: tuple[str, ...]) -> Labelled:
    fields = {"id": message.id, "title": message.title, "body": message.body}
    people = {"from": message.sender, "from_name": message.sender_name, "to": message.recipients}
    return Labelled(json.dumps({**fields, **people, "list_id": message.list_id}).encode(), topics)


def delay(mailbox: str = "farmer-d", trials: int = 5) -> dict[str, float]:
    """Seconds until a daemon routes a mail to the new topic that a feedback record gave it."""
    from tests.support.commands import ROUTER, router, wait_until
    from tests.support.daemon import Daemon, write_config
    from tests.support.kafka import Broker

    corpus = corpora.enron(mailbox)
    with TemporaryDirectory() as name, Broker(Path(name) / "kafka") as broker:
        folder = Path(name)
        for number, mail in enumerate(corpus.train):
            (topic_folder := folder / "mail" / mail.topics[0]).mkdir(parents=True, exist_ok=True)
            (topic_folder / f"{number}.eml").write_bytes(mail.raw)
        router("train", folder / "mail", "--model", folder / "model")
        config = write_config(
            folder,
            model="model",
            kafka={"bootstrap_servers": broker.address},
            input={"topics": [broker.create("inbox")]},
            metrics={"port": 0},
            learn={"corrections": "corrections.jsonl", "feedback_topic": broker.create("feedback")},
        )

        def seconds_for(raw: bytes) -> float:
            topic, began = uuid.uuid4().hex, time.monotonic()
            broker.produce("feedback", [{"value": raw, "headers": [(HEADER, topic)]}])
            while f"routed.{topic}" not in broker.topics() or not broker.read(f"routed.{topic}"):
                if time.monotonic() - began > 300:
                    raise TimeoutError("the correction never took effect")
                broker.produce("inbox", [raw])
                time.sleep(0.25)
            return time.monotonic() - began

        log = folder / "learn.log"
        with Daemon(config) as daemon, log.open("w") as errors:
            command = [*ROUTER, "learn", folder / "mail", "--config", config]
            learner = subprocess.Popen(command, stderr=errors)
            try:
                daemon.ready()
                wait_until(lambda: "model is up to date" in log.read_text(), 300)
                seconds = [
                    seconds_for(it.raw) for it in random.Random(0).sample(corpus.test, trials)
                ]
            finally:
                learner.terminate()
                learner.wait()
    return {"learning.delay_seconds": mean(seconds), "learning.longest_delay_seconds": max(seconds)}


if __name__ == "__main__":
    for key, figure in (delay() if sys.argv[1:] == ["delay"] else measure()).items():
        print(f"{key:<48}{figure:8.3f}")
