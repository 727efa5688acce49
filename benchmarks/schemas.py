"""Avro, Protobuf and JSON Schema records beside the same records as plain JSON."""

import asyncio
import json
from collections.abc import Iterator
from contextlib import ExitStack
from datetime import datetime
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

from benchmarks import shapes
from benchmarks.corpora import reuters_r90
from benchmarks.figures import SHARE, Figure, at_least
from benchmarks.kafka.contender import Contender
from benchmarks.kafka.tuned_broker import tuned_broker
from benchmarks.models import model_file
from benchmarks.timing import race
from router.connectors.configuration import Settings
from router.daemon.decoding import Decoding
from router.daemon.runtime import routing_runtime
from router.model import store
from router.pipeline.envelope import Envelope
from tests.support.registry import STORY_JSON, Registry, StandIn, message_classes

_TARGET = 0.5
_PLAIN = "JSON"
_BATCH, _BACKLOG, _ROUNDS = 500, 40_000, 3


def _record(name: str, /, **fields: Any) -> dict[str, Any]:
    listed = [{"name": field.rstrip("_"), "type": kind} for field, kind in fields.items()]
    return {"type": "record", "name": name, "fields": listed}


_TEXT, _TIME = ["null", "string"], {"type": "long", "logicalType": "timestamp-millis"}
_AVRO = {
    "news": _record(
        "News", id="string", title=_TEXT, body=_TEXT, author=_TEXT, url=_TEXT, published_at=_TIME
    ),
    "ticket": _record(
        "Ticket",
        id="long",
        subject=_TEXT,
        description=_TEXT,
        from_=_record("Person", name="string", email="string"),
        status={"type": "enum", "name": "Status", "symbols": ["new", "solved"]},
        priority=_TEXT,
        assignee_id=["null", "long"],
        tags={"type": "array", "items": "string"},
        created_at=_TIME,
    ),
}
_PROTO = """syntax = "proto3"; import "google/protobuf/timestamp.proto";
message News {
  string id = 1; string title = 2; string body = 3; string author = 4; string url = 5;
  google.protobuf.Timestamp published_at = 6;
}
message Ticket {
  message Person { string name = 1; string email = 2; }
  enum Status { new = 0; solved = 1; }
  int64 id = 1; string subject = 2; string description = 3; Person from = 4; Status status = 5;
  optional string priority = 6; optional int64 assignee_id = 7; repeated string tags = 8;
  google.protobuf.Timestamp created_at = 9;
}"""

Forms = dict[str, list[bytes]]


def figures() -> Iterator[Figure]:
    model = model_file(reuters_r90())
    with StandIn() as registry:  # it is asked once for each schema, before any timing
        records = {shape: forms(registry, shape) for shape in _AVRO}
        for shape, own in records.items():
            yield from _compared(f"{shape} through Kafka", through_kafka(registry, model, own))
        for shape, own in records.items():
            yield from _compared(f"{shape} with no broker", in_process(registry, model, own))


def forms(registry: Registry, shape: str) -> Forms:
    """Reuters' test stories in one shape, as each serializer writes them."""
    plain = [getattr(shapes, shape)(it.raw) for it in reuters_r90().test]
    values = list(map(json.loads, plain))
    timed = [
        {key: datetime.fromisoformat(it) if key.endswith("_at") else it for key, it in own.items()}
        for own in values
    ]
    message_class = message_classes({"shapes.proto": _PROTO})(shape.title())
    return {
        _PLAIN: plain,
        "Avro": list(map(registry.avro(_AVRO[shape], f"{shape}-avro"), timed)),
        "Protobuf": list(map(registry.protobuf(message_class, f"{shape}-protobuf"), timed)),
        "JSON Schema": list(map(registry.json(STORY_JSON, validate=False), values)),
    }


def through_kafka(registry: Registry, model: Path, records: Forms) -> dict[str, float]:
    """Messages a CPU second. The daemon that gets plain JSON has no registry configured."""
    with tuned_broker() as broker, ExitStack() as stack:
        daemons = {name: Contender(broker, raws) for name, raws in records.items()}
        for name, daemon in daemons.items():
            keys = {} if name == _PLAIN else {"schema_registry": {"url": registry.url}}
            stack.enter_context(daemon.as_daemon(broker.folder, model, **keys))
            daemon.drain_backlog(_BACKLOG // 4)
        seconds = dict.fromkeys(daemons, 0.0)
        for _, (name, daemon) in product(range(_ROUNDS), daemons.items()):
            seconds[name] += daemon.drain_backlog(_BACKLOG).cpu_seconds
    return {name: _ROUNDS * _BACKLOG / it for name, it in seconds.items()}


def in_process(registry: Registry, model: Path, records: Forms) -> dict[str, float]:
    """Messages a second, from raw batches to outgoing records."""
    settings = Settings.model_validate({"schema_registry": {"url": registry.url}})
    assert settings.schema_registry
    plain = routing_runtime(settings, store.load(model)).processor
    decoding = Decoding(settings.schema_registry)

    async def process(name: str, envelopes: list[Envelope]) -> list[Any]:
        routes = []
        for start in range(0, len(envelopes), _BATCH):
            batch = envelopes[start : start + _BATCH]
            processor = plain if name == _PLAIN else await decoding.around(plain, batch)
            routes += [(it.destination, it.decision) for it in processor.process(batch).outgoing]
        return routes

    inputs = {name: [Envelope(it, "in/0/0", 0) for it in raws] for name, raws in records.items()}
    with asyncio.Runner() as runner:

        def run(name: str) -> list[Any]:
            return runner.run(process(name, inputs[name]))

        if differing := [name for name in records if run(name) != run(_PLAIN)]:
            raise RuntimeError(f"not routed as plain JSON is: {differing}")
        seconds = race(*(partial(run, name) for name in records))
    return {name: len(records[name]) / it for name, it in zip(records, seconds, strict=True)}


def _compared(what: str, rates: dict[str, float]) -> Iterator[Figure]:
    plain = rates.pop(_PLAIN)
    for name, rate in rates.items():
        beside = f"{round(rate, -2):,.0f} a second, against {round(plain, -2):,.0f}"
        yield at_least(f"{name} {what}, of JSON's rate", rate / plain, _TARGET, SHARE, beside)
