"""What `router train` says. It runs in this process, which has the encoder loaded."""

import json
import re

import pytest
from typer.testing import CliRunner

from router.cli.app import build
from router.errors import RouterError
from router.model.store import load
from router.training.start.topics_file import topics_yaml
from tests.support.samples import DESCRIPTIONS, samples, write_unlabelled

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "topics.yaml").write_text(topics_yaml(DESCRIPTIONS))


def train(arguments):
    return CliRunner().invoke(build(), f"train --model m {arguments}", catch_exceptions=False)


def write_labelled(path, examples, footer=""):
    records = (
        {"title": it.message.title, "body": it.message.body + footer, "topics": it.topics}
        for it in examples
    )
    path.write_text("\n".join(map(json.dumps, records)))


def test_with_no_labels_it_shows_each_topic_and_quotes_no_accuracy(tmp_path):
    more = {"cooking": "Recipes for baking bread and cakes"}
    (tmp_path / "topics.yaml").write_text(topics_yaml(DESCRIPTIONS | more))
    write_labelled(tmp_path / "pool.jsonl", samples())
    done = train("--topics topics.yaml --unlabelled pool.jsonl")

    assert "288 unlabelled messages" in done.stderr
    assert "F1" not in done.stdout and "accuracy is unknown" in done.stdout
    block = re.search(r"^weather: \d+ messages, 1\d%\n  words: (.*)\n  - (.*)", done.stdout, re.M)
    assert "rain" in block[1].split(", ")
    assert block[2] in [it.message.title for it in samples("weather")]
    assert re.search(r"file about \d+% of your messages, about \d+% of them rightly", done.stdout)
    assert "the description of cooking matches no unlabelled message" in done.stderr
    assert "\ncooking: 0 messages" in done.stdout
    assert "\nNext: " in done.stdout
    assert load("m").sources.unlabelled == (str(tmp_path / "pool.jsonl"),)


def test_a_pool_in_another_language_is_told_of_the_encoder(tmp_path):
    (tmp_path / "topics.yaml").write_text(topics_yaml(DESCRIPTIONS))
    texts = "Die Rechnung wurde gestern bezahlt", "Morgen regnet es im ganzen Land"
    records = (json.dumps({"text": f"{text} {number}"}) for text in texts for number in range(20))
    (tmp_path / "pool.jsonl").write_text("\n".join(records))
    warnings = train("--topics topics.yaml --unlabelled pool.jsonl").stderr
    assert "not in English" in warnings and "--encoder" in warnings
    assert "matches no" not in warnings


def test_a_figure_from_few_messages_carries_its_count_and_range(tmp_path):
    write_labelled(tmp_path / "few.jsonl", [*samples("sport")[:4], *samples("billing")[:4]])
    done = train("few.jsonl")
    assert re.search(r"micro-F1 +[\d.]+  likely 0\.\d\d to [\d.]+, from 8 messages", done.stdout)
    assert "Next: train again with --config FILE or --unlabelled" in done.stdout


def test_a_footer_on_every_topic_is_pointed_out(tmp_path):
    footer = "\nThis message is confidential and is meant only for the person named above."
    write_labelled(tmp_path / "all.jsonl", samples("sport", "billing"), footer)
    assert re.search(r"does not read them:\n  This message is confid", train("all.jsonl").stdout)


def test_a_title_cannot_command_the_terminal(tmp_path):
    pool = write_unlabelled(tmp_path / "pool.jsonl", samples("sport")[:3])
    pool.write_text(pool.read_text().replace('"title": "', '"title": "\\u001b[2J'))
    assert "\x1b[2J" not in train("--topics topics.yaml --unlabelled pool.jsonl").output


def test_it_needs_examples_or_descriptions():
    done = train("--unlabelled pool.jsonl")
    assert done.exit_code == 2 and "descriptions by --topics" in done.stderr


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ("--topics lost.yaml", "cannot read the topics file lost.yaml"),
        ("--topics topics.yaml --unlabelled lost", "lost: no such file"),
        ("--topics topics.yaml --svm dumais", "learn from examples alone"),
        ("--topics topics.yaml --encoder ./lost", "there is no such folder"),
    ],
)
def test_a_mistake_is_named_and_writes_no_model(tmp_path, arguments, complaint):
    with pytest.raises(RouterError, match=complaint):
        train(arguments)
    assert not (tmp_path / "m").exists()


def test_overlapping_descriptions_are_told_of_independent_topics(tmp_path):
    more = {"football": "Football", "cooking": "Recipes for baking bread and cakes"}
    (tmp_path / "topics.yaml").write_text(topics_yaml(DESCRIPTIONS | more))
    write_labelled(tmp_path / "pool.jsonl", samples())
    arguments = "--topics topics.yaml --unlabelled pool.jsonl"
    assert re.search("football and sport overlap.*--independent", train(arguments).stderr)
    done = train(f"{arguments} --independent")
    assert "overlap" not in done.stderr and "cooking matches no" in done.stderr
    assert re.search(r"file about \d+% of your messages, about \d+% of them rightly", done.stdout)
