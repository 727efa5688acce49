"""Messages that fit no topic, from training through to Kafka."""

import json
import socket
from dataclasses import replace
from statistics import mean

import msgspec
import pytest
import yaml

from benchmarks import corpora, streams
from router.config.settings import Settings
from router.connectors.configuration import load
from router.connectors.imap.connector import Settings as MailboxSettings
from router.daemon.service import drain
from router.message import Message
from router.model import store
from router.pipeline.classify.classifier import Classifier
from router.pipeline.classify.compiled_model import usual_min_probability
from router.training.datasets.load import sample_input
from router.training.start.sources import hints_for
from router.training.train.extra_inputs import Hints
from router.training.train.trainer import train
from tests.support.in_process import command
from tests.support.kafka import broker, headers, unique  # noqa: F401 - a fixture
from tests.support.models import decide, topics_of, toy_examples
from tests.support.needs import shared
from tests.support.toy import story


def write_config(folder, **keys):
    (path := folder / "router.yaml").write_text(yaml.safe_dump({"model": "m", **keys}))
    return path


@pytest.fixture(scope="module")
def two_topics():
    return train([it for it in toy_examples() if it.topics != ("weather",)]).model


@pytest.mark.parametrize(
    "text",
    ["the of and she was with them", "xqz vrrk plmt", "Wir haben die Rechnung heute bezahlt"],
)
def test_common_and_unknown_words_are_evidence_for_nothing(two_topics, text):
    assert topics_of(decide(two_topics, text)) == []


def test_with_no_pool_another_subject_is_left_unless_everything_is_asked_for(two_topics):
    others = [it.message for it in toy_examples(20) if it.topics == ("weather",)]
    assert not any(decide(two_topics, it).topics for it in others)
    assert all(decide(two_topics, it, fallback={"min_probability": 0}).topics for it in others)


def test_the_share_of_the_pool_that_the_topics_cover_is_estimated():
    messages = toy_examples(160)
    examples = [it for it in messages[:180] if it.topics != ("weather",)]
    trained = train(examples, hints_for(examples, pool=messages[180:]))
    filed, right = trained.unseen.forecast(trained.model.manifest, Settings())
    assert (filed, right) == (pytest.approx(2 / 3, abs=0.1), pytest.approx(1, abs=0.1))


def test_a_mailbox_is_cautious_but_an_older_model_routes_as_before(two_topics, tmp_path):
    mailbox = MailboxSettings.model_validate({"output": {"imap": {}}})
    older = msgspec.structs.replace(two_topics.manifest, knows_none=False)
    assert usual_min_probability(two_topics.manifest, mailbox) == 0.8
    assert usual_min_probability(older, mailbox) == usual_min_probability(older, Settings()) == 0.3

    (tmp_path / "in").mkdir()
    config = write_config(tmp_path, input={"directory": "in"}, output={"directory": "out"})
    for manifest in older, two_topics.manifest:
        store.save(replace(two_topics, manifest=manifest), tmp_path / "m")
        assert ("training it again" in command("check", "--config", config)) == (manifest is older)


def test_a_directory_is_sampled_and_left_as_it_is(tmp_path, capsys):
    (inbox := tmp_path / "in").mkdir()
    for number in range(12):
        (inbox / f"{number}.json").write_text(json.dumps(story("sport", number)))
    assert len(sample_input(load(write_config(tmp_path, input={"directory": "in"})))) == 12
    assert "sampled 12 messages from input.directory" in capsys.readouterr().err
    assert len(list(inbox.iterdir())) == 12


def test_an_input_that_is_out_of_reach_is_done_without(tmp_path, capsys):
    with socket.socket() as taken:
        taken.bind(("127.0.0.1", 0))
        kafka = {"bootstrap_servers": f"127.0.0.1:{taken.getsockname()[1]}"}
        assert not sample_input(load(write_config(tmp_path, kafka=kafka, input={"topics": "in"})))
    assert "going on without a sample of input.topics" in capsys.readouterr().err


@pytest.mark.slow
def test_five_newsgroups_are_picked_out_of_twenty_in_kafka(broker, tmp_path):  # noqa: F811
    shared("corpora/20news-bydate.tar.gz")
    news = corpora.newsgroups()
    stream = streams.stream_of(news, streams.topics_of(news)[1::4])
    for number, (raw, (topic,)) in enumerate(stream.examples):
        (folder := tmp_path / "data" / topic).mkdir(parents=True, exist_ok=True)
        (folder / str(number)).write_bytes(raw)
    inbox, routed, group = broker.create(unique("news")), unique("routed"), unique("group")
    broker.produce(inbox, [it.raw for it in stream.pool])
    config = write_config(
        tmp_path,
        kafka={"bootstrap_servers": broker.address, "group_id": group},
        input={"pattern": inbox},
        output={"topic": f"{routed}.{{topic}}", "unrouted": f"{routed}-not"},
    )
    said = command("train", tmp_path / "data", "--config", config, "--model", tmp_path / "m")
    assert "sampled 3,000 messages from input.pattern" in said
    assert broker.committed(group, inbox) == [None]

    broker.produce(inbox, [{"key": str(at), "value": it.raw} for at, it in enumerate(stream.test)])
    drain(load(config), store.load(tmp_path / "m"))
    outputs = [it for it in broker.topics() if it.startswith(f"{routed}.")]
    filed = [it for it in broker.read(*outputs) if it.key() and it.key().isdigit()]
    right = [
        (it.topic().removeprefix(f"{routed}."),) == stream.test[int(it.key())].topics
        for it in filed
    ]
    assert 2 * sum(right) / (len(filed) + sum(len(it.topics) for it in stream.test)) >= 0.78
    stated = mean(float(headers(it)["router.probability"]) for it in filed)
    assert stated == pytest.approx(mean(right), abs=0.07)


@pytest.mark.slow
@pytest.mark.parametrize(
    "world", ["World news", "World news: international affairs, governments and conflicts"]
)
def test_broad_descriptions_find_short_texts_and_an_absent_topic_gets_none(world):
    shared("corpora/20news-bydate.tar.gz")
    sections = {
        "talk.politics.mideast": "world",
        "rec.sport.hockey": "sport",
        "sci.space": "science",
    }
    posts = corpora.examples(
        [it for it in corpora.newsgroups().train if it.topics[0] in sections][::3]
    )
    pool = [Message("", it.message.title, " ".join(it.message.body.split()[:60])) for it in posts]
    descriptions = {
        "world": world,
        "sport": "Sports",
        "science": "Science and technology",
        "weddings": "Weddings",
    }
    trained = train([], Hints(descriptions, pool))
    found = [it.topics for it in Classifier(trained.model, Settings()).classify(pool)[0]]
    given = [own[0].topic if own else None for own in found]
    assert trained.unmatched == ("weddings",)
    assert "weddings" not in given
    assert mean(own == sections[it.topics[0]] for own, it in zip(given, posts, strict=True)) > 0.8
