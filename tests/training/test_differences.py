import json
from dataclasses import replace

import pytest
from msgspec import structs

from router.cli.routing_diff import show_differences
from router.connectors.configuration import load
from router.errors import RouterError
from router.model import store
from router.pipeline.decider import Decider
from router.training.evaluate import Differences, Sample
from tests.support.commands import router
from tests.support.daemon import directory_config
from tests.support.toy import WORDS, story

GAMES = {"name": "games", "when": {"topic": "sport"}, "force": "weather"}


def write_lines(path, labelled):
    rows = (story(t, n) | ({"topics": [t]} if labelled else {}) for t in WORDS for n in range(4))
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


@pytest.fixture
def report(tmp_path, toy_model, capsys):
    def run(data, baseline=None, **keys):
        show_differences(load(directory_config(tmp_path, toy_model, **keys)), [str(data)], baseline)
        return capsys.readouterr().out

    return run


@pytest.fixture
def unlabelled(tmp_path):
    return write_lines(tmp_path / "new.jsonl", labelled=False)


@pytest.mark.slow
def test_the_command_shows_what_rules_change_and_writes_nothing(tmp_path, toy_model, unlabelled):
    idle = {"name": "idle", "when": {"words": "absent"}, "add": "fresh"}
    config = directory_config(tmp_path, toy_model, rules=[GAMES, idle])
    before = set(tmp_path.rglob("*"))
    shown = router("check", "--config", config, "--against", unlabelled).stdout
    for part in (
        "4 of 12 messages",
        "4  topic: sport -> weather\n",
        "sport-0",
        "4  games",
        "0  idle",
    ):
        assert part in shown
    assert "new topics: fresh" in shown
    assert "better" not in shown
    assert set(tmp_path.rglob("*")) == before


def test_labels_say_whether_it_is_for_the_worse(report, tmp_path):
    shown = report(write_lines(tmp_path / "old.jsonl", labelled=True), rules=[GAMES])
    assert "0 better, 4 worse; micro-F1 1.000 -> 0.667" in shown


def test_a_table_with_no_labels_is_a_message_a_row(report, tmp_path):
    rows = (f"{n},{story(topic, n)['body']}\n" for topic in WORDS for n in range(4))
    (tmp_path / "data.csv").write_text("id,text\n" + "".join(rows))
    assert "4 of 12 messages" in report(tmp_path / "data.csv", rules=[GAMES])


def test_a_table_is_judged_too(report, tmp_path):
    rows = (f"{story('sport', n)['body']},{'weather' if n else 'sport'}\n" for n in range(4))
    (tmp_path / "data.csv").write_text("text,topic\n" + "".join(rows))
    assert "3 better, 1 worse" in report(tmp_path / "data.csv", rules=[GAMES])


def test_labelled_mail_keeps_its_headers_for_the_rules(report, tmp_path):
    for topic in WORDS:
        (tmp_path / "mail" / topic).mkdir(parents=True)
        mail = f"From: a@example.com\nX-Desk: {topic}\nSubject: \x1b[2J\n\n{story('sport')['body']}"
        (tmp_path / "mail" / topic / "1.eml").write_text(mail.replace("a@", f"{topic}@"))
    rule = {"name": "desk", "when": {"header": {"X-Desk": "billing"}}, "force": "billing"}
    shown = report(tmp_path / "mail", rules=[rule])
    assert "1 of 3 messages" in shown
    assert "1 better, 0 worse" in shown
    assert "\x1b" not in shown


def test_a_mailbox_is_not_labelled_by_its_name(report, tmp_path):
    mail = "From a@example.com Thu Jan  1 00:00:00 2026\nFrom: a@example.com\nSubject: {}\n\n{}\n\n"
    mails = (mail.format(n, story("sport", n)["body"]) for n in range(3))
    (tmp_path / "Inbox.mbox").write_text("".join(mails))
    shown = report(tmp_path / "Inbox.mbox", rules=[GAMES])
    assert "3 of 3 messages" in shown
    assert "better" not in shown


def test_a_live_configuration_shows_changed_destinations(report, tmp_path, toy_model, unlabelled):
    live = directory_config(tmp_path, toy_model, rules=[GAMES]).rename(tmp_path / "live.yaml")
    assert "0 of 12 messages" in report(unlabelled, live, rules=[GAMES])
    output = {"directory": "out", "routes": {"billing": "finance"}}
    shown = report(unlabelled, live, rules=[GAMES], output=output)
    assert "4  destination: billing -> finance" in shown


def test_a_changed_band_counts(report, tmp_path, unlabelled):
    (tmp_path / "live.yaml").write_text("priority: {high: 0, low: 0}")
    rule = {"name": "quiet", "when": {"topic": "sport"}, "priority": 0}
    shown = report(unlabelled, tmp_path / "live.yaml", rules=[rule], priority={"high": 0.2})
    assert "band: high -> low" in shown
    assert "destination" not in shown


@pytest.mark.slow
def test_the_baseline_may_be_a_model(report, tmp_path, unlabelled):
    old = write_lines(tmp_path / "old.jsonl", labelled=True)
    old.write_text(old.read_text().replace('["sport"]', '["games"]'))
    router("train", old, "--model", tmp_path / "old.model")
    shown = report(unlabelled, tmp_path / "old.model")
    assert "topics gone: games" in shown
    assert "topic: games -> sport" in shown


@pytest.mark.parametrize("label", ["sport", "sports"])
def test_a_renamed_topic_is_neither_better_nor_worse(toy_model, label):
    old = store.load(toy_model)
    topics = tuple(it.replace("sport", "sports") for it in old.topics)
    manifest = structs.replace(old.manifest, topics=topics, former_names={"sport": "sports"})
    found = Differences(*(Decider(it, load(None)) for it in (old, replace(old, manifest=manifest))))
    found.add(Sample(story("sport", n)["body"], [label]) for n in range(4))
    assert (found.labelled, found.old_score.f1, found.new_score.f1) == (4, 1, 1)
    assert [(kind, it.better, it.worse) for (kind, _, _), it in found.changes.items()] == [
        ("destination", 0, 0)
    ]


def test_missing_or_empty_data_is_an_error(report, tmp_path):
    with pytest.raises(RouterError, match="no such file"):
        report(tmp_path / "absent")
    with pytest.raises(RouterError, match="found no messages"):
        report(tmp_path / "in")
