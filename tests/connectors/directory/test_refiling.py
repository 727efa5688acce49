import pytest
from lxml import etree

from router.connectors.configuration import load
from router.daemon.service import drain
from router.model import store
from tests.support.daemon import directory_config, drop, write_config
from tests.support.in_process import command
from tests.support.web import rss, toy_item, web  # noqa: F401 - a fixture

pytestmark = pytest.mark.slow

ODD = {"guid": "odd", "title": "Zebra", "description": "quagga okapi"}


def run(config):
    settings = load(config)
    drain(settings, store.load(settings.model))


def in_folders(root):
    names = {it.name: sorted(file.name[:5] for file in it.iterdir()) for it in root.glob("*/")}
    return {folder: files for folder, files in names.items() if files}


def in_feeds(root):
    titles = {
        feed.stem: etree.parse(feed).xpath(
            "//*[local-name()='entry']/*[local-name()='title']/text()"
        )
        for feed in root.glob("*.atom")
    }
    return {feed: found for feed, found in titles.items() if found}


def test_a_corrected_item_moves_to_its_folder_and_feed(web, toy_model, tmp_path):  # noqa: F811
    goal, out = toy_item("sport", 1), tmp_path / "out"
    config = write_config(
        tmp_path,
        model=toy_model,
        input={"feeds": [web.serve("/feed", rss(goal, ODD))]},
        output={"directory": "out", "atom": True},
        rules=[{"name": "odd", "when": {"words": "quagga"}, "forbid": "*"}],
        learn={"corrections": "corrections.jsonl"},
    )
    run(config)
    assert in_feeds(out) == {"sport": [goal["title"]], "router.unrouted": ["Zebra"]}
    command("correct", "odd", "--topic", "Weather", "--topic", "../zoo", "--config", config)
    command("correct", next((out / "sport").iterdir()), "--no-topic", "--config", config)
    for _ in range(2):
        run(config)
        (zoo,) = (name for name in in_folders(out) if "zoo" in name)
        assert in_feeds(out) == {
            "weather": ["Zebra"],
            zoo: ["Zebra"],
            "router.unrouted": [goal["title"]],
        }
        assert in_folders(out).keys() == in_feeds(out).keys()
    with (tmp_path / "corrections.jsonl").open("a") as file:
        print('{"id": "odd", "title": "Zebra", "body": "quagga", "topics": ["billing"]}', file=file)
    run(config)
    assert in_feeds(out) == {"billing": ["Zebra"], "router.unrouted": [goal["title"]]}


def test_files_that_a_program_consumes_stay_where_they_were_routed(toy_model, tmp_path):
    config = directory_config(tmp_path, toy_model, learn={"corrections": "corrections.jsonl"})
    drop(tmp_path, "sport", [1])
    run(config)
    command("correct", "sport-1", "--topic", "billing", "--config", config)
    run(config)
    assert in_folders(tmp_path / "out") == {"sport": ["sport"]}
