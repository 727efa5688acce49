"""The recipe of docs/kafka.md: drop a record whose router.dedupe_key has been seen."""

import json

from router.connectors.kafka.headers import DEDUPE_KEY, Consumed
from router.pipeline.envelope import Envelope, Outgoing
from tests.support.commands import router
from tests.support.kafka import headers
from tests.support.records import headers_of
from tests.support.toy import story


def key(envelope, part=0):
    [written] = headers_of([Outgoing("out", envelope, envelope.value, None, None, part=part)])
    return written[DEDUPE_KEY]


def ingested(envelope, offset):
    """As the daemon meets what `router ingest` has sent."""
    ours = [("router.dedupe_key", key(envelope)), ("router.source", b"lmtp")]
    return Consumed(envelope.value, f"inbox/0/{offset}", offset, headers=ours)


def test_different_messages_from_any_source_have_different_keys():
    mail = Envelope(b"mail", "lmtp", 1, headers=[("to", b"a")])
    keys = [
        key(Consumed(b"same", "north/0/7", 1)),
        key(Consumed(b"same", "north/0/7", 1), part=1),
        key(Consumed(b"same", "north/0/7", 2)),  # the topic was deleted and made again
        key(Consumed(b"same", "south/0/7", 1)),
        key(mail),
        key(mail, part=1),
        key(Envelope(b"mail", "lmtp", 1, headers=[("to", b"b")])),
        key(Envelope(b"other", "lmtp", 1, headers=[("to", b"a")])),
        key(Envelope(b"monday", "export.json", 1)),
        key(Envelope(b"tuesday", "export.json", 1)),
        key(Envelope(b"tuesday", "caf\udce9.json", 1)),
        key(ingested(mail, 1)),
        key(Consumed(b"forged", "inbox/0/2", 2, headers=ingested(mail, 1).headers)),
    ]
    assert len(set(keys)) == len(keys)


def test_a_message_that_its_sender_or_ingest_repeats_keeps_its_key():
    first, again = Envelope(b"mail", "lmtp", 1), Envelope(b"mail", "lmtp", 2)
    assert key(first) == key(again)
    assert key(ingested(first, 7)) == key(ingested(again, 8))


def test_after_everything_is_routed_twice_the_recipe_leaves_each_message_once(site, toy_model):
    north, south = ({**story("sport"), "id": 1042, "tenant": it} for it in ("north", "south"))
    documents = [north, south, [north, south, south]]
    site.broker.produce(site.inbox, [json.dumps(it).encode() for it in documents])
    for group in "first", "again":  # as if the first had been killed before its commit
        output = {"topic": f"{site.group}.routed.{{topic}}"}
        config = site.config(toy_model, kafka={"group_id": f"{site.group}.{group}"}, output=output)
        router("run", "--config", config, "--once")

    records = site.routed("sport")
    kept = {headers(it)["router.dedupe_key"]: json.loads(it.value()) for it in records}

    assert len(records) == 10
    assert list(kept.values()) == [north, south, north, south, south]
