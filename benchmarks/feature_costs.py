"""The daemon's CPU time a message on real Kafka, with each feature on and with none."""

import random
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import cycle, islice
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from benchmarks.corpora import newsgroups, reuters_r90
from benchmarks.figures import Figure, at_most
from benchmarks.kafka.contender import Contender
from benchmarks.kafka.tuned_broker import tuned_broker
from benchmarks.models import model_file
from router.config.settings import Memory
from tests.support.kafka import Broker

BANNER = (
    "CAUTION: This email originated from outside of the organization. Do not click links or open"
    " attachments unless you recognize the sender and know the content is safe."
)
FOOTER = (
    "This message is confidential and may be legally privileged. If you are not the intended"
    " recipient, you must not read, copy or disclose it: please tell the sender and delete it."
    " We accept no liability for damage caused by any virus that it may carry."
)
_UNSURE = {"fallback": {"min_probability": 0.9}}
TO_PARENT = _UNSURE | {"hierarchy": {"to_parent": True}}

_ROUNDS, _BACKLOG = 3, 40_000
_STREAM = Memory().messages * 11 // 10  # so each ticket is forgotten before it comes again
_MORE = "{:+.0%}"
_THREADS, _REPEATS = {"threads": {"follow": True}}, {"repeats": {"action": "mark"}}
_RULES = [
    {"name": "sev 1", "when": {"field": {"priority": "urgent"}}, "urgent": True},
    {"name": "gold", "when": {"kafka_header": {"tier": "gold"}}, "priority": "high"},
    {"name": "review", "when": {"probability_below": 0.5}, "force": "review"},
]
_STEMS = [{"name": "alarm", "when": {"words": ["outage*", "bankrupt*"]}, "urgent": True}]


class _Case(NamedTuple):
    name: str
    keys: dict[str, Any]
    backlog: int = _BACKLOG
    target: float | None = None


def figures() -> Iterator[Figure]:
    with tuned_broker() as broker, _receiver() as url:
        cases = [
            _Case("threads and repeats", _THREADS | _REPEATS, _STREAM, 0.4),
            _Case("threads", _THREADS, _STREAM),
            _Case("repeats", _REPEATS, _STREAM),
            _Case("two ignored passages", {"read": {"ignore": [BANNER, FOOTER]}}),
            _Case("rules on a field, a Kafka header and the probability", {"rules": _RULES}),
            _Case("a rule on two words that end in `*`", {"rules": _STEMS}),
            _Case("enriched values", {"output": {"topic": "{group}.{topic}", "value": "enriched"}}),
            _Case("`{input_topic}`", {"output": {"topic": "{group}.{input_topic}.{topic}"}}),
            _Case("a signed webhook", {"output": {"webhook": {"url": url, "secret": "s"}}}, 2000),
        ]
        yield from _costs(broker, model_file(reuters_r90()), tickets(_STREAM), {}, cases)
        posts, parents = [it.raw for it in newsgroups().test], _Case("parents", TO_PARENT, 15_000)
        yield from _costs(broker, model_file(newsgroups()), posts, _UNSURE, [parents])


def tickets(count: int) -> list[bytes]:
    """From Reuters stories, with the words shuffled to make each new.

    One in 20 is a near-copy of a recent ticket, one in three a reply, and one in 100 urgent.
    """
    chance = random.Random(0)
    stories = [msgspec.json.decode(it.raw) for it in reuters_r90().test]
    made: list[dict[str, Any]] = []
    for number, story in enumerate(islice(cycle(stories), count)):
        words = story["body"].split()
        chance.shuffle(words)
        ticket = {
            "title": f"{story['title']} {number}",
            "body": " ".join(words),
            "thread_id": number,
        }
        earlier = made[-chance.randint(1, min(len(made), 5000))] if made else ticket
        if (lot := chance.random()) < 0.05:
            ticket |= {"title": f"UPDATE 1-{earlier['title']}", "body": earlier["body"]}
        elif lot < 0.05 + 1 / 3:
            ticket["thread_id"] = earlier["thread_id"]
        priority = "urgent" if chance.random() < 0.01 else "normal"
        made.append({"id": f"t{number}", **ticket, "priority": priority})
    return list(map(msgspec.json.encode, made))


def _costs(
    broker: Broker, model: Path, raws: Sequence[bytes], usual: dict[str, Any], cases: list[_Case]
) -> Iterator[Figure]:
    """The two daemons take turns, so that neither has the quieter minute."""
    plain = Contender(broker, raws)
    with plain.as_daemon(broker.folder, model, **usual):
        plain.drain_backlog(_BACKLOG)
        for name, keys, backlog, target in cases:
            own, on, off = Contender(broker, raws), 0.0, 0.0
            with own.as_daemon(broker.folder, model, **keys):
                own.drain_backlog(backlog)  # fills the memory
                for _ in range(_ROUNDS):
                    on += own.drain_backlog(backlog).cpu_seconds / backlog / _ROUNDS
                    off += plain.drain_backlog(_BACKLOG).cpu_seconds / _BACKLOG / _ROUNDS
            label, more = f"CPU time a message, with {name}", on / off - 1
            beside = f"{1e6 * on:.1f} µs, against {1e6 * off:.1f}: {off / on:.0%} of the rate"
            if target is None:
                yield Figure(label, _MORE.format(more), beside=beside)
            else:
                yield at_most(label, more, target, _MORE, beside)


class _Accepting(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_POST(self) -> None:
        self.rfile.read(int(self.headers["Content-Length"]))
        self.send_response_only(204)
        self.end_headers()


@contextmanager
def _receiver() -> Iterator[str]:
    with ThreadingHTTPServer(("127.0.0.1", 0), _Accepting) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()
