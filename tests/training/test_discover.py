import json
from collections import Counter

import pytest
from msgspec.structs import replace
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS
from sklearn.metrics import normalized_mutual_info_score
from typer.testing import CliRunner

from router.cli.app import build
from router.errors import RouterError
from router.message import Message
from router.training.discover import discover
from router.training.pool import space
from router.training.start.topics_file import read_topics
from tests.support.samples import messages, samples, write_unlabelled

pytestmark = pytest.mark.slow
FOUR = samples("billing", "hiring", "sport", "weather")


def agreement(groups, examples):
    found = {index: group.name for group in groups for index in group.members}
    assert sorted(found) == list(range(len(examples))) and len(set(found.values())) == len(groups)
    truth = [it.topics[0] for it in examples]
    return normalized_mutual_info_score(truth, [found[index] for index in sorted(found)])


def run(*arguments):
    done = CliRunner().invoke(build(), list(map(str, arguments)), catch_exceptions=False)
    assert done.exit_code == 0, done.output
    return done.stdout


def test_it_finds_the_topics_and_how_many_there_are():
    groups = discover(messages(FOUR))
    assert 4 <= len(groups) <= 6 and agreement(groups, FOUR) > 0.75
    assert {"invoice", "rain"} <= {word for group in groups for word in group.words}
    assert [len(it.members) for it in groups] == sorted(len(it.members) for it in groups)[::-1]


def test_messages_beyond_the_sample_join_a_group(monkeypatch):
    monkeypatch.setattr(space, "MOST_POINTS", 110)
    assert agreement(discover(messages(FOUR), 4), FOUR) > 0.6


def test_footers_signatures_and_stop_words_neither_group_nor_name():
    endings = {
        "billing": "\nKind regards,\nZelda Quill\nAcme Holdings, registered in Wales no. {}",
        "hiring": "\n-- \nOrbix Talent, desk {}",
        "sport": " Unsubscribe from the Bugle newsletter at https://bugle.example/{}",
        "weather": "",
    }
    mails = [
        replace(it.message, body=it.message.body + endings[it.topics[0]].format(number))
        for number, it in enumerate(FOUR)
    ]
    groups = discover(mails, 4)
    clutter = "kind regards zelda quill acme holdings wales orbix unsubscribe bugle newsletter"
    words = {word for group in groups for word in group.words}
    assert not words & {*clutter.split(), *ENGLISH_STOP_WORDS}
    assert agreement(groups, FOUR) > 0.75


@pytest.mark.parametrize("titles", [["rain"], ["rain"] * 30, ["rain", "goal"], ["1", "2", "3"]])
def test_few_or_equal_messages_make_one_group(titles):
    [group] = discover([Message(str(number), it) for number, it in enumerate(titles)])
    assert group.name and len(group.members) == len(titles)


def test_more_groups_than_messages_are_refused():
    with pytest.raises(RouterError, match="cannot make 5 groups of 3 messages"):
        discover(messages(FOUR[:3]), 5)


def test_the_written_file_trains_a_model_whose_leftovers_can_be_grouped(tmp_path):
    known = write_unlabelled(tmp_path / "known.jsonl", samples("billing", "sport"))
    topics, model = tmp_path / "topics.yaml", tmp_path / "model"
    shown = run("discover", known, "--count", 2, "--out", topics)
    names = list(read_topics(topics))
    assert len(names) == 2 and all(f"{name}: " in shown for name in names)
    run("train", "--topics", topics, "--model", model)

    mixed = samples("billing", "sport", "weather")
    stream = write_unlabelled(tmp_path / "stream.jsonl", mixed)
    found = json.loads(run("discover", stream, "--model", model, "--json", "--out", topics))
    assert all(set(it) == {"name", "words", "size", "ids"} for it in found)
    truth = {it.message.id: it.topics[0] for it in mixed}
    left = Counter(truth[each] for group in found for each in group["ids"])
    assert left.total() == sum(it["size"] for it in found) and left["weather"] > left.total() / 2
    assert list(read_topics(topics)) == [*names, *(it["name"] for it in found)]
