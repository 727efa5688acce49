import json

import pytest
from typer.testing import CliRunner

from router.cli.app import build
from router.corrections.file import CorrectionsFile
from router.errors import RouterError
from tests.support.corrections import write_lines
from tests.support.daemon import directory_config
from tests.support.toy import story

VAGUE = {"id": "vague", "title": "Hello \x1b[2J", "body": "nothing known here"}
MIXED = {"id": "mixed", "title": "invoice goal", "body": "refund referee payment stadium"}


@pytest.fixture
def store(tmp_path):
    return CorrectionsFile(tmp_path / "corrections.jsonl")


@pytest.fixture
def correct(store):
    def run(*arguments, typed=None):
        line = ["correct", "--corrections", *map(str, (store.path, *arguments))]
        return CliRunner().invoke(build(), line, input=typed, catch_exceptions=False).output

    return run


@pytest.fixture
def inbox(tmp_path):
    return write_lines(tmp_path / "inbox.jsonl", [story("sport"), MIXED, VAGUE])


def standing(store):
    return {it.message.id: it.topics for it in store.read().corrections}


def test_corrections_are_added_listed_and_withdrawn(correct, inbox):
    assert "Stored 3 corrections" in correct(inbox, "--topic", "a", "--topic", "b")
    correct("-", "--no-topic", typed=json.dumps(MIXED))
    assert correct("--withdraw", "<sport-0>") == "Withdrew 1 correction.\n"
    rows = [line.split("\t") for line in correct("--list").splitlines()]
    assert [row[:3] for row in rows] == [["vague", "a,b", "command"], ["mixed", "-", "command"]]
    assert "\x1b" not in rows[0][4]


def test_each_row_of_a_table_is_a_correction(correct, tmp_path):
    (path := tmp_path / "rows.csv").write_text("id,text\n1,Pay the rent\n1,A late goal\n2,Rain\n")
    assert "Stored 3 corrections" in correct(path, "--topic", "a")
    assert correct("--withdraw", "1") == "Withdrew 2 corrections.\n"


def test_withdrawing_does_not_revive_the_correction_of_a_copy(correct, store):
    correct("-", "--topic", "a", typed=json.dumps(MIXED))
    correct("-", "--topic", "b", typed=json.dumps({**MIXED, "id": "copy"}))
    correct("--withdraw", "copy")
    assert standing(store) == {}


def test_a_misspelled_topic_is_pointed_out(correct, inbox, toy_model):
    said = correct(inbox, "--topic", "biling", "--model", toy_model)
    assert "biling will be a new topic; did you mean billing?" in said


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (["--withdraw", "nobody"], "has no correction of nobody"),
        (["--topic", "a"], "give the message"),
        (["x", "--topic", "a", "--no-topic"], "only one of"),
        (["x", "--list"], "take no INPUT"),
        (["x"], "give --model"),
    ],
)
def test_a_mistaken_command_says_why(correct, store, arguments, complaint):
    with pytest.raises(RouterError, match=complaint):
        correct(*arguments)
    assert not store.path.exists()


def test_the_least_sure_are_asked_about_first_and_only_once(correct, store, inbox, toy_model):
    said = correct(inbox, "--model", toy_model, typed="-\n?\nbiling\nn\nbilling, sport\n")
    assert said.index("] vague") < said.index("] mixed") < said.index("] sport-0")
    assert "billing, sport, weather" in said
    assert "\x1b" not in said
    assert standing(store) == {"vague": (), "mixed": ("billing", "sport")}

    assert "[1/1] sport-0" in correct(inbox, "--model", toy_model, typed="=\n")
    assert standing(store)["sport-0"] == ("sport",)


@pytest.mark.slow
def test_what_a_daemon_filed_is_reviewed_by_default(correct, store, tmp_path, toy_model):
    (folder := tmp_path / "out" / "router.unrouted").mkdir(parents=True)
    write_lines(folder / "vague.json", [VAGUE])
    write_lines(tmp_path / "out" / "decisions.jsonl", [{"id": "a decision", "status": "routed"}])
    said = correct("--config", directory_config(tmp_path, toy_model), typed="greetings\ny\n")
    assert "[1/1] vague" in said
    assert standing(store) == {"vague": ("greetings",)}


def test_an_answer_can_speak_for_one_topic(correct, store, toy_model):
    correct("-", "--yes", "sport", typed=json.dumps(MIXED))
    said = correct("-", "--no", "biling", "--model", toy_model, typed=json.dumps(MIXED))
    assert "biling is no topic of the model" in said
    assert correct("--list").split("\t")[:2] == ["mixed", "+sport,-biling"]
    assert all(
        it.startswith('{"router_correction":4,') for it in store.path.read_text().splitlines()
    )
    with pytest.raises(RouterError, match="both --yes and --no"):
        correct("-", "--yes", "a", "--no", "a")


@pytest.mark.parametrize("judged", [["oil"], "oil"])
def test_a_typed_line_can_speak_for_one_topic(correct, store, judged):
    write_lines(store.path, [{**MIXED, "topics": [], "judged": judged}])
    assert correct("--list").split("\t")[1] == "-oil"
