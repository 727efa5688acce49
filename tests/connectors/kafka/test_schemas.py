"""Framed records through a real broker, with a real registry where it can play the part."""

import json
import re

from confluent_kafka.schema_registry import SchemaReference, header_schema_id_serializer

from benchmarks import corpora
from router.model.store import save
from router.training.train.trainer import train
from tests.support.commands import router, wait_until
from tests.support.daemon import Daemon
from tests.support.kafka import headers
from tests.support.needs import shared
from tests.support.registry import (
    STORY_AVRO,
    STORY_JSON,
    STORY_PROTO,
    Apicurio,
    framed,
    message_classes,
    registry,  # noqa: F401 - a fixture
)
from tests.support.toy import story

FILES = {
    "news/story.proto": STORY_PROTO,
    "filed.proto": """syntax = "proto3"; package wire; import "news/story.proto";
        import "google/protobuf/timestamp.proto";
        message Ping {}
        message Filed { news.Story data = 1; google.protobuf.Timestamp filed_at = 2; }""",
}


def reuters_writers(apicurio):
    """Ways to write a story. Some put it in an envelope whose schema refers to the story's."""
    types = message_classes(FILES)
    apicurio.register("story-avro", json.dumps(STORY_AVRO), "AVRO")
    fields = [{"name": "op", "type": "string"}, {"name": "after", "type": ["null", "news.Story"]}]
    change = {"type": "record", "name": "Change", "fields": fields}
    changed = apicurio.avro(change, "changes", [SchemaReference("news.Story", "story-avro", 1)])
    # Java's serializer registers the .proto source, where Python's registers it compiled.
    apicurio.register("story-source", FILES["news/story.proto"], "PROTOBUF")
    imported = SchemaReference("news/story.proto", "story-source", 1)
    source_id = apicurio.register("filed-source", FILES["filed.proto"], "PROTOBUF", [imported])
    filed = types("wire.Filed")
    return {
        "plain": lambda it: json.dumps(it).encode(),
        "avro": apicurio.avro(STORY_AVRO),
        "avro with a reference": lambda it: changed({"op": "c", "after": it}),
        "protobuf": apicurio.protobuf(types("news.Story")),
        "protobuf from source": lambda it: framed(
            source_id, b"\2\2" + filed(data=it, filed_at={"seconds": 1}).SerializeToString()
        ),
        "json schema": apicurio.json(STORY_JSON, validate=False),
    }


def test_reuters_routes_in_every_format_exactly_as_its_json_does(site):
    shared("corpora/reuters21578.tar.gz")
    corpus = corpora.reuters_r90()
    common = [it for it in corpus.train if set(it.topics) <= {"earn", "acq", "grain", "wheat"}]
    save(train(corpora.examples(common[:600])).model, site.folder / "news.model")
    with Apicurio(site.folder) as apicurio:
        writers = reuters_writers(apicurio)
        stories = [json.loads(it.raw) for it in corpus.test]
        sent = {
            f"{name}/{it['id']}": write(it) for it in stories for name, write in writers.items()
        }
        site.broker.create(site.inbox, 3)
        unknown = {"key": "unknown/1", "value": framed(4711, b"\2a")}
        site.broker.produce(
            site.inbox, [unknown, *({"key": k, "value": v} for k, v in sent.items())]
        )
        config = site.config("news.model", schema_registry={"url": apicurio.url})
        checked = router("check", "--config", config, "--connect").stdout
        assert re.search(rf"schema registry {apicurio.url}: \d subjects", checked)
        router("run", "--config", config, "--once")

    [dead] = site.broker.read(site.dead_letter)
    assert (dead.value(), headers(dead)["router.error"]) == (unknown["value"], "unknown_schema")
    own = (it for it in site.broker.topics() if it.startswith(site.group))
    routes = {name: {} for name in writers}
    for record in site.broker.stream(*set(own) - {site.inbox, site.dead_letter}):
        assert record.value() == sent[record.key().decode()]
        name, _, number = record.key().decode().partition("/")
        of_input = "router.source", "router.timestamp", "router.dedupe"
        found = {key: it for key, it in headers(record).items() if not key.startswith(of_input)}
        routes[name][record.topic(), number] = found
    assert len({number for _, number in routes["plain"]}) == 3019
    assert len({topic for topic, _ in routes["plain"]}) == 5
    assert [name for name in writers if routes[name] != routes["plain"]] == []


def test_the_daemon_waits_for_the_registry_and_a_late_schema_is_replayed(
    site,
    registry,  # noqa: F811 - the fixture imported above
    toy_model,
):
    write, guid = registry.avro(STORY_AVRO), []
    in_header = registry.avro(STORY_AVRO, schema_id_serializer=header_schema_id_serializer)
    values = [write(story("sport", 1)), in_header(story("sport", 2), guid)]
    late = framed(2, write(story("sport", 3))[5:])
    site.broker.create(site.inbox)
    site.broker.produce(site.inbox, [values[0], {"value": values[1], "headers": guid}, late])
    config = site.config(toy_model, schema_registry={"url": registry.url})
    registry.fault = 503, {}, b""
    with Daemon(config) as daemon:
        wait_until(lambda: len(daemon.events("waiting to try again")) > 2, timeout=180)
        assert "answers 503" in daemon.events("waiting to try again")[-1]["cause"]
        assert daemon.get("/readyz")[0] == 503
        assert site.committed() in ([None], [0])
        registry.fault = None
        wait_until(lambda: site.committed() == [3])
        assert daemon.stop() == 0
    assert site.values(site.dead_letter) == [late]

    assert registry.register("late", json.dumps(STORY_AVRO | {"name": "Late"}), "AVRO") == 2
    assert "1 routed" in router("replay", "--config", config).stdout
    assert [record.value() for record in site.routed("sport")] == [*values, late]
    shown = router("tail", "--config", config, "--once").stdout
    assert all(story("sport", number)["title"] in shown for number in (1, 2, 3))


def test_an_enriched_output_no_longer_names_the_schema(site, registry, toy_model):  # noqa: F811
    sent = [("trace", b"1")]
    write = registry.avro(STORY_AVRO, schema_id_serializer=header_schema_id_serializer)
    site.broker.create(site.inbox)
    site.broker.produce(site.inbox, [{"value": write(story("sport", 1), sent), "headers": sent}])
    output = site.keys().get("output", {}) | {"value": "enriched"}
    keys = {"schema_registry": {"url": registry.url}, "output": output}
    router("run", "--config", site.config(toy_model, **keys), "--once")
    [record] = site.routed("sport")
    assert [name for name, _ in sent if name in headers(record)] == ["trace"]
