from dataclasses import replace

import pytest

from router.config.settings import Settings
from router.model.contents import Sources
from router.model.store import load, save
from router.training.start.sources import hints_for, load_sources, recorded
from tests.support.models import model_from
from tests.support.samples import samples, write_unlabelled


@pytest.mark.parametrize(
    ("given", "kept"),
    [
        (
            "https://ann:hunter2@example.com/f?token=hunter2&x=1",
            "https://example.com/f?token=-&x=1",
        ),
        ("imaps://ann:hunter2@example.com/Work", "imaps://ann@example.com/Work"),
        ("imaps://ann@example.com:993/Work", "imaps://ann@example.com:993/Work"),
        ("imaps://ann@example.com?token_command=echo hunter2", "imaps://ann@example.com"),
        ("imaps://a@b.org?password_file=/p&include=R&D", "imaps://a@b.org?include=R&D"),
        ("kafka://a:9092,b:9092/in?header=team", "kafka://a:9092,b:9092/in?header=team"),
    ],
)
def test_a_recorded_address_has_no_way_to_a_secret(given, kept):
    sources = recorded(Sources(data=(given,), none=(given,), unlabelled=(given,)))
    assert sources.data == sources.none == sources.unlabelled == (kept,)


def test_recorded_sources_are_read_again_from_another_folder(tmp_path, monkeypatch):
    write_unlabelled(tmp_path / "pool.jsonl", samples("sport"))
    (tmp_path / "topics.yaml").write_text("sport: Games")
    monkeypatch.chdir(tmp_path)
    sources = recorded(Sources(unlabelled=("pool.jsonl",), topics_file="topics.yaml"))
    monkeypatch.chdir(tmp_path.parent)
    examples, hints = load_sources(sources, Settings())
    assert (examples, len(hints.pool)) == ([], 36)
    assert hints.descriptions == {"sport": "Games"}


def test_the_sources_are_stored_but_do_not_change_the_id(tmp_path):
    model, sources = model_from(["a"], [[1.0]], [[1.0]]), Sources(data=("/somewhere",))
    plain = save(model, tmp_path / "plain")
    assert save(replace(model, sources=sources), tmp_path / "sourced") == plain
    assert (load(tmp_path / "sourced").sources, load(tmp_path / "sourced").id) == (sources, plain)
    assert load(tmp_path / "plain").sources is None


def test_a_description_takes_the_spelling_of_its_examples():
    hints = hints_for(samples("sport")[:3], {"Sport": "Games"}, samples("sport"))
    assert hints.descriptions == {"sport": "Games"}
