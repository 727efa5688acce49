import json
from itertools import cycle, product

import pytest

from router.connectors.configuration import Settings
from router.corrections.file import CorrectionsFile
from router.errors import RouterError
from router.message import Message
from router.model import history, store
from router.pipeline.decider import Decider
from router.training.datasets.example import Example
from router.training.learn import guard
from router.training.learn.data import TrainingData
from router.training.learn.updater import Updater
from router.training.learn.versions import Versions
from router.training.train.trainer import train
from tests.support.corrections import correction, particular
from tests.support.toy import WORDS

DEFAULTS = Settings()
NEXT = {"billing": "sport", "sport": "weather", "weather": "billing"}
KNOWN = [(particular(topic, -n), topic) for n, topic in product(range(1, 101), WORDS)]
DATA = [Example(Message(**fields), (topic,)) for fields, topic in KNOWN]
UNSEEN = [(particular(topic, n), topic) for n, topic in product(range(100, 130), WORDS)]
POISON = [correction(fields, NEXT[topic]) for fields, topic in KNOWN[:150]]


class Learner:
    """Learns exactly the corrections that it is given."""

    def __init__(self, data, path):
        self.file = CorrectionsFile(path.with_suffix(".jsonl"))
        self.updater = Updater(Versions(path, DEFAULTS, self.file), TrainingData(data))

    def learn(self, corrections, **options):
        self.file.path.unlink(missing_ok=True)
        self.file.append(corrections)
        return self.updater.learn(**options)


@pytest.fixture(scope="module")
def taught(tmp_path_factory):
    path = tmp_path_factory.mktemp("learn") / "model"
    store.save(train(DATA).model, path)
    return Learner(DATA, path), path, path.read_bytes()


@pytest.fixture
def path(taught):
    _, path, trained = taught
    history.delete(path)
    path.write_bytes(trained)
    return path


@pytest.fixture
def learner(taught, path):
    return taught[0]


def routes(path, messages):
    decided = Decider.load(path, DEFAULTS).decide([json.dumps(it) for it in messages])
    return [{it.topic for it in decision.topics} for decision in decided.decisions]


def copy_of(fields):
    return {**fields, "id": "copy", "body": fields["body"].rsplit(" ", 1)[0] + " thanks"}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("source", "topics"),
    [
        (UNSEEN, ["sport"]),
        (KNOWN, ["sport"]),
        (UNSEEN, ["new"]),
        (KNOWN, []),
        (UNSEEN, ["billing", "sport"]),
    ],
    ids=["other topic", "against the data", "new topic", "no topic", "two topics"],
)
def test_corrections_hold_for_copies_and_spare_the_rest(learner, path, source, topics):
    wrong = [fields for fields, topic in source if topic == "billing"][:4]
    outcome = learner.learn([correction(it, *topics) for it in wrong])
    assert (outcome.is_new, outcome.missed) == (True, [])
    assert outcome.new_topics == [it for it in topics if it == "new"]
    assert routes(path, wrong + [copy_of(it) for it in wrong]) == [set(topics)] * 8
    rest = [(fields, topic) for fields, topic in UNSEEN if fields not in wrong]
    found = routes(path, [fields for fields, _ in rest])
    assert sum(it == {topic} for it, (_, topic) in zip(found, rest, strict=True)) > 0.95 * len(rest)


def test_a_correction_takes_the_place_of_its_training_message(learner, path):
    learner.learn([correction(KNOWN[0][0], "sport")])
    assert store.load(path).manifest.examples == [99, 101, 100]


def test_withdrawing_everything_gives_the_trained_model_back(learner, path):
    trained = path.read_bytes()
    learner.learn([correction(UNSEEN[0][0], "new")])
    assert path.read_bytes() != trained
    learner.learn([])
    assert path.read_bytes() == trained


def test_rollback_survives_an_update_that_changes_nothing(learner, path):
    trained, corrections = store.load(path).id, [correction(UNSEEN[0][0], "sport")]
    versions = learner.updater.versions
    with pytest.raises(RouterError, match="to go back to"):
        versions.roll_back()
    learned = learner.learn(corrections).model_id
    assert not learner.learn(corrections).is_new
    assert versions.roll_back().model_id == trained == store.load(path).id
    assert versions.roll_back().model_id == learned == store.load(path).id


@pytest.mark.parametrize(
    "corrections",
    [
        POISON,
        [correction(particular(t, n), NEXT[t]) for n, t in product(range(200), WORDS)],
        [correction(fields, "junk") for fields, _ in KNOWN],
    ],
    ids=["the data relabelled", "new messages mislabelled", "all in one new topic"],
)
def test_corrections_that_wreck_the_model_are_refused(learner, path, corrections):
    before = path.read_bytes()
    outcome = learner.learn(corrections)
    assert outcome.objection
    assert (outcome.model_id, path.read_bytes(), history.beside(path, "previous").exists()) == (
        None,
        before,
        False,
    )


def test_a_forced_model_is_the_one_to_compare_with_next(learner):
    assert learner.learn(POISON, force=True).is_new
    assert not learner.learn([*POISON, correction(UNSEEN[0][0], "billing")]).objection


@pytest.mark.slow
@pytest.mark.parametrize(
    "data",
    [
        [it for it in DATA if it.topics != ("sport",)],
        [Example(it.message, (t,)) for it, t in zip(DATA, cycle([*WORDS, "sport"]), strict=False)],
    ],
    ids=["a topic is missing", "the labels are shuffled"],
)
def test_the_wrong_training_data_is_refused(path, data):
    assert Learner(data, path).learn([]).model_id is None


@pytest.mark.slow
def test_the_old_model_gains_nothing_from_having_seen_the_data(tmp_path):
    noisy = [
        Example(it.message, (NEXT[it.topics[0]],)) if n % 4 == 0 else it
        for n, it in enumerate(DATA)
    ]
    store.save(train(noisy).model, path := tmp_path / "model")
    outcome = Learner(noisy, path).learn([correction(UNSEEN[0][0], "sport")])
    assert outcome.held_out.micro_f1 < 0.8
    assert outcome.is_new


def test_a_held_out_message_is_not_taught_by_its_own_correction(learner):
    signed = [correction({**it, "list_id": "other"}, NEXT[topic]) for it, topic in KNOWN[:12]]
    assert learner.learn(signed).held_out.micro_f1 > 0.98


@pytest.mark.slow
def test_a_model_keeps_its_kinds(tmp_path):
    store.save(train(DATA, evidence="log-odds", svm="dumais").model, path := tmp_path / "model")
    assert Learner(DATA, path).learn([correction(UNSEEN[0][0], "sport")]).missed == []
    manifest = store.load(path).manifest
    assert (manifest.evidence, manifest.svm) == ("log-odds", "dumais")


def test_a_handful_of_messages_and_no_model_are_enough(tmp_path):
    path = tmp_path / "new" / "model"
    Learner(DATA[:2], path).learn([correction(UNSEEN[2][0], "weather")])
    assert routes(path, [UNSEEN[2][0]]) == [{"weather"}]


def test_a_correction_that_cannot_be_learned_is_named(learner):
    blank = {"id": "blank", "title": "", "body": "!!!"}
    assert learner.learn([correction(blank, "sport")]).missed == ["blank"]


def test_small_losses_cannot_add_up(learner):
    for count in range(110, len(POISON) + 1, 5):
        if (outcome := learner.learn(POISON[:count])).objection:
            break
    assert "the best earlier one's" in outcome.objection
    assert outcome.held_out_before.micro_f1 - outcome.held_out.micro_f1 < guard.TOLERANCE
