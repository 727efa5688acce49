"""Real news and mail through a real broker come out as `router classify` decides them."""

import json

import pytest

from benchmarks import corpora
from tests.support.commands import router
from tests.support.kafka import headers
from tests.support.needs import shared


def write_files(folder, messages):
    paths = [folder / message.topics[0] / f"{n}" for n, message in enumerate(messages)]
    for path, message in zip(paths, messages, strict=True):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(message.raw)
    return paths


def reuters(folder):
    shared("corpora/reuters21578.tar.gz")
    corpus = corpora.reuters_r90()
    rows = ({**json.loads(story.raw), "topics": story.topics} for story in corpus.train)
    (folder / "train.jsonl").write_text("".join(f"{json.dumps(row)}\n" for row in rows))
    (folder / "test.jsonl").write_bytes(b"\n".join(story.raw for story in corpus.test))
    return "train.jsonl", ["test.jsonl"], corpus.test


def newsgroups(folder):
    shared("corpora/20news-bydate.tar.gz")
    corpus = corpora.newsgroups()
    write_files(folder / "train", corpus.train)
    paths = write_files(folder / "test", corpus.test)
    return "train", [path.relative_to(folder) for path in paths], corpus.test


def band(priority):
    return "high" if priority >= 0.8 else "low" if priority < 0.2 else "normal"


def expected_records(site, number, decision):
    """By destination and key, the headers as the manual describes them."""
    common = {
        f"router.{key}": str(decision[key]) for key in ("id", "decided_by", "words_read", "model")
    }
    nowhere = {"topic": "", "priority": 0.0, "probability": 0.0}
    for assignment in decision["topics"] or [nowhere]:
        own = {f"router.{key}": str(assignment[key]) for key in nowhere}
        topic = assignment["topic"]
        destination = f"{site.group}.routed.{topic}" if topic else site.unrouted
        yield (destination, number), {**common, **own, "router.band": band(assignment["priority"])}


@pytest.mark.parametrize(
    ("lay_out", "count", "delivery"),
    [(reuters, 3019, "at_least_once"), (newsgroups, 7532, "exactly_once")],
)
def test_every_test_message_arrives_as_classified(site, lay_out, count, delivery):
    training, inputs, messages = lay_out(site.folder)
    router("train", training, "--model", "news.model", cwd=site.folder, timeout=900)
    printed = router("classify", "--model", "news.model", *inputs, cwd=site.folder).stdout
    decisions = [json.loads(line) for line in printed.splitlines()]
    assert len(decisions) == len(messages) == count
    site.broker.create(site.inbox, 3)
    records = [{"key": b"%d" % n, "value": message.raw} for n, message in enumerate(messages)]
    site.broker.produce(site.inbox, records)

    router("run", "--config", site.config("news.model", kafka={"delivery": delivery}), "--once")

    outputs = [t for t in site.broker.topics() if t.startswith(site.group) and t != site.inbox]
    arrived = {}
    for record in site.broker.stream(*outputs):
        number, found = int(record.key()), headers(record)
        assert record.value() == messages[number].raw
        assert (record.topic(), number) not in arrived
        del found["router.source"], found["router.timestamp"], found["router.dedupe_key"]
        arrived[record.topic(), number] = found
    assert arrived == dict(
        pair for n, decision in enumerate(decisions) for pair in expected_records(site, n, decision)
    )
