import json
import random

import pytest

from tests.support.commands import router
from tests.support.daemon import decisions_in, directory_config, drop
from tests.support.kafka import headers
from tests.support.toy import story

NEVER_SURE = {"skim": {"accept": 1e9}, "fallback": {"threshold": 1e9, "min_probability": 1}}
BINARY = b"\x89PNG\r\n\x1a\n" + bytes(range(256))


@pytest.mark.parametrize("delivery", ["at_least_once", "exactly_once"])
def test_dead_letters_go_through_again_once_each_spooled_ones_included(site, toy_model, delivery):
    large = json.dumps({**story("sport"), "zip": random.Random(0).randbytes(4000).hex()}).encode()
    elsewhere = {"value": b"{}", "headers": [("router.spool", b"0" * 32 + b".message")]}
    sport = site.broker.create(f"{site.group}.routed.sport", config={"max.message.bytes": 4000})
    site.broker.produce(site.inbox, [{"value": large, "key": b"k", "timestamp": 42}, BINARY])
    config = site.config(toy_model, kafka={"delivery": delivery})
    router("run", "--config", config, "--once")
    site.broker.produce(site.dead_letter, [elsewhere])
    site.broker.admin().delete_topics([sport])[sport].result()

    said = router("replay", "--config", config).stdout

    assert "replayed 2 from" in said and "1 routed, 0 unrouted, 1 unreadable" in said
    assert "1 are not in" in said
    [record] = site.routed("sport")
    assert (record.key(), record.value()) == (b"k", large)
    assert headers(record)["router.source"] == f"{site.inbox}/0/0"
    assert headers(record)["router.timestamp"] == "42"
    assert not {"router.error", "router.spool"} & headers(record).keys()
    assert site.values(site.dead_letter)[3:] == [BINARY, b"{}"]
    if delivery == "exactly_once":
        assert "replayed 1 from" in router("replay", "--config", config).stdout
        assert len(site.routed("sport")) == 1


def test_unrouted_messages_are_routed_by_new_settings(site, toy_model):
    site.send_stories("weather", range(40))
    router("run", "--config", site.config(toy_model, **NEVER_SURE), "--once")
    assert len(site.values(site.unrouted)) == 40
    for _ in range(2):
        said = router("replay", "--config", site.config(toy_model, **NEVER_SURE), "--unrouted")
        assert "0 routed, 40 unrouted" in said.stdout
    assert len(site.values(site.unrouted)) == 40, "what stays unrouted is not appended again"
    router("replay", "--config", site.config(toy_model), "--unrouted")
    assert [r.value() for r in site.routed("weather")] == site.values(site.inbox)


def test_each_tenants_unrouted_topic_is_replayed(site, toy_model):
    inboxes = [site.broker.create(f"{site.group}-{name}") for name in "ab"]
    for number, inbox in enumerate(inboxes):
        site.broker.produce(inbox, [json.dumps(story("sport", number)).encode()])
    keys = {
        "input": {"topics": inboxes},
        "output": {"topic": "{input_topic}.{topic}", "unrouted": "{input_topic}.unrouted"},
    }
    router("run", "--config", site.config(toy_model, **keys, **NEVER_SURE), "--once")
    router("replay", "--config", site.config(toy_model, **keys), "--unrouted")
    assert [site.values(f"{it}.sport") for it in inboxes] == [site.values(it) for it in inboxes]


@pytest.mark.slow
def test_a_directory_is_replayed_too(tmp_path, toy_model):
    config = directory_config(tmp_path, toy_model, **NEVER_SURE)
    drop(tmp_path, "sport", range(2))
    (tmp_path / "in" / "odd.txt").write_text("zzz qqq")
    router("run", "--config", config, "--once")

    said = router("replay", "--config", directory_config(tmp_path, toy_model), "--unrouted").stdout

    assert "2 routed, 1 unrouted" in said
    assert len(list((tmp_path / "out" / "sport").iterdir())) == 2
    assert [p.read_text() for p in (tmp_path / "out" / "router.unrouted").iterdir()] == ["zzz qqq"]
    assert len(decisions_in(tmp_path)) == 6
