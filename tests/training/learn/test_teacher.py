"""A language model as teacher, through the commands. The server is a stand-in."""

import json
import random

import pytest

from router.corrections.file import CorrectionsFile
from router.model import store
from router.training.learn import service, updater
from tests.support.corrections import correction, particular, write_lines
from tests.support.daemon import directory_config
from tests.support.in_process import command
from tests.support.llm import completion, failure, stand_in, text_of, topics_of
from tests.support.teaching import Setup
from tests.support.toy import WORDS

pytestmark = pytest.mark.slow

KEY = "sk-a-secret-key"
DESCRIPTIONS = {"billing": "Invoices and payments", "sport": "Football", "weather": "The weather"}
# The teacher knows that these are about billing, which no description suggests.
JARGON = "qorvex blenthar zimmol drauvik plenzo kravit sulmek torvane".split()


def jargon(number):
    words = random.Random(number).choices(JARGON, k=30)
    return {"id": f"jargon-{number}", "title": " ".join(words[:3]), "body": " ".join(words[3:])}


def truthful(request):
    words = {*text_of(request).split()}
    found = [it for it, own in WORDS.items() if words & {*own.split()}] or ["billing"]
    return [it for it in found if it in topics_of(request)]


class Desk(Setup):
    def __init__(self, folder, server):
        self.folder, self.server, self.model = folder, server, folder / "model"
        self.store = CorrectionsFile(folder / "corrections.jsonl")
        pool = [*(particular(it, n) for n in range(40) for it in WORDS), *map(jargon, range(30))]
        write_lines(folder / "pool.jsonl", pool)
        (folder / "topics.yaml").write_text(json.dumps(DESCRIPTIONS))
        self.teacher()

    def teacher(self, **keys):
        self.llm = {"url": self.server.url, "model": "small", "api_key": KEY, "max_messages": 40}
        self.llm |= keys
        self.configure(llm=self.llm)

    def train(self, *flags):
        data = "--topics", self.folder / "topics.yaml", "--unlabelled", self.folder / "pool.jsonl"
        return self("train", *data, "--model", self.model, *flags)


@pytest.fixture
def server():
    with stand_in(truthful) as made:
        yield made


@pytest.fixture
def desk(tmp_path, server):
    return Desk(tmp_path, server)


@pytest.fixture(scope="module")
def untaught(tmp_path_factory):
    """The weights of the model that has had no teacher."""
    with stand_in(truthful) as server:
        desk = Desk(tmp_path_factory.mktemp("untaught"), server)
        desk.configure()
        desk.train()
    assert not server.requests
    assert desk.route(jargon(99)) != ["billing"]
    return weights(desk)


def weights(desk):
    return store.load(desk.model).weights.svm.tobytes()


def test_training_says_what_it_sends_and_learns_the_answers(desk, server):
    said = desk.train()
    assert said.index(f"Sending up to 40 messages to small at {server.url}") < said.index(
        "40 of 40"
    )
    assert "also learned 40 model-labelled answers" in said
    assert len({*server.texts}) == len(server.texts) == 40
    assert desk.route(jargon(99)) == ["billing"]
    assert store.load(desk.model).manifest.held_out is None
    listed = desk("correct", "--list").splitlines()
    assert [it.split("\t")[2] for it in listed] == ["model-labelled (small)"] * 40
    assert not desk.store.read().corrections
    files = (it for it in desk.folder.rglob("*") if it.is_file() and it != desk.config)
    assert [it for it in files if KEY.encode() in it.read_bytes()] == []
    assert KEY not in said
    assert desk.store.path.stat().st_mode & 0o077 == 0


def test_no_question_is_asked_twice_even_after_an_interruption(desk, server, monkeypatch):
    append = CorrectionsFile.append

    def interrupted(self, entries):
        append(self, entries)
        if len(server.requests) == 25:
            raise MemoryError

    server.answer = lambda it: completion("No.") if len(server.requests) == 22 else truthful(it)
    desk.teacher(concurrency=1)
    with monkeypatch.context() as patched, pytest.raises(MemoryError):
        patched.setattr(CorrectionsFile, "append", interrupted)
        desk.train()
    assert "Sending up to 15 messages" in desk.train()
    live = desk.live
    assert "Sending" not in desk.train() + desk.learn()
    assert (len({*server.texts}), len(server.texts), desk.live) == (40, 40, live)


def test_an_update_asks_again_after_a_day(desk, server, monkeypatch):
    desk.train()
    monkeypatch.setattr(updater, "_FRESH_SECONDS", -5)
    assert "model-labelled answers 80" in desk.learn()
    assert len({*server.texts}) == len(server.texts) == 80


@pytest.mark.parametrize(
    ("answer", "warning"),
    [
        (lambda it: [random.Random(text_of(it)).choice(topics_of(it))], "too often wrong"),
        (lambda it: [topics_of(it)[topics_of(it).index(truthful(it)[0]) - 1]], "too often wrong"),
        (lambda it: truthful(it) if len(text_of(it)) % 10 == 0 else ["sport"], "too often wrong"),
        (lambda it: truthful(it) if len(text_of(it)) % 10 == 0 else [], "too often wrong"),
        (lambda _: ["spam"], "no list of known topics"),
        (lambda _: failure(401), "check llm.api_key"),
        (None, "cannot reach small"),
    ],
)
def test_a_teacher_that_is_useless_or_down_changes_nothing(desk, server, untaught, answer, warning):
    server.answer = answer
    desk.teacher(max_messages=140)
    if answer is None:
        server.shutdown()
        server.server_close()
    assert warning in desk.train()
    assert weights(desk) == untaught
    assert len(server.requests) < 120


def test_the_answers_are_withdrawn_together_and_people_s_stay(desk, server, untaught):
    desk.train()
    desk.store.append([correction(particular("sport", 99), "sport")])
    assert "Withdrew 40 model-labelled answers" in desk("correct", "--withdraw-llm")
    assert desk.versions.backlog().is_due
    assert len(desk("correct", "--list").splitlines()) == 1
    desk("correct", "--withdraw", "sport-99")
    desk.learn()
    assert (weights(desk), len(server.requests)) == (untaught, 40)


def test_a_person_outranks_the_teacher_whoever_came_first(desk):
    desk.train()
    theirs = next(it for it in desk.store.read().llm_answers if it.topics == ("sport",))
    fields = {"id": "mine", "title": theirs.message.title, "body": theirs.message.body}
    desk.store.append([correction(fields, "weather"), theirs])
    desk.learn()
    assert desk.route(fields) == ["weather"]


def test_answers_follow_a_rename_and_lapse_with_a_description(desk, server):
    desk.train()
    desk("topic", "rename", "billing", "Money")
    assert (desk.route(jargon(99)), len(server.requests)) == (["Money"], 40)
    desk.configure()
    desk("topic", "describe", "Money", "Refunds")
    assert desk.route(jargon(99)) != ["Money"]


def test_a_running_learner_takes_up_a_new_teacher_once(desk, server):
    desk.configure()
    desk.train()
    desk.teacher()
    learner = updater.Updater(desk.versions)
    service.update(learner)
    assert (desk.route(jargon(99)), len(server.requests)) == (["billing"], 40)
    assert not desk.versions.backlog().is_due


def test_with_no_corrections_file_the_answers_are_kept_beside_the_model(desk, server):
    desk.config.write_text(json.dumps({"model": "model", "llm": desk.llm}))
    desk.train()
    desk.learn()
    assert len(desk("correct", "--list").splitlines()) == len(server.requests) == 40
    assert (desk.folder / "model.corrections").exists()


def test_a_labelled_model_is_taught_too_and_tested_on_its_own_examples(desk, server, toy_model):
    data = toy_model.with_suffix(".jsonl")
    desk("train", data, "--unlabelled", desk.folder / "pool.jsonl", "--model", desk.model)
    assert "invoice" in server.requests[0]["messages"][0]["content"]
    assert desk.route(jargon(99)) == ["billing"]
    assert store.load(desk.model).manifest.held_out.messages == 180


def test_check_asks_only_with_connect_and_routing_never_does(tmp_path, server, toy_model):
    config = directory_config(tmp_path, toy_model, llm={"url": server.url, "model": "small"})
    write_lines(tmp_path / "in" / "one.json", [particular("sport", 1)])
    assert "sends up to 500 messages" in command("check", "--config", config)
    command("classify", tmp_path / "in", "--config", config)
    assert not server.requests
    assert "answers billing" in command("check", "--config", config, "--connect")
    assert len(server.requests) == 1


def test_a_new_independent_topic_is_the_only_one_asked_about(desk, server):
    def billing():
        return store.load(desk.model).weights.svm_column(0)

    (desk.folder / "topics.yaml").write_text(
        json.dumps({"billing": "Invoices", "sport": "Referees and goals"})
    )
    assert "40 model-labelled answers" in desk.train("--independent")
    assert desk.route(jargon(99)) == ["billing"]
    before = billing()
    desk("topic", "describe", "weather", "Rain and storms")
    assert [topics_of(it) for it in server.requests[40:]] == [["weather"]] * 40
    assert (billing()[: len(before)] == before).all()
    assert desk.route(particular("weather", 99)) == ["weather"]
