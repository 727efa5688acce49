import json

import pytest
from playwright.sync_api import expect

from benchmarks import corpora
from tests.docs.pages import Page
from tests.support.browser import chromium, session
from tests.support.kafka import broker  # noqa: F401 - a fixture
from tests.support.needs import free_port, shared
from tests.support.site import serving

pytestmark = pytest.mark.slow


def test_a_third_team_joins_on_the_page_and_the_first_two_get_the_same_stories(tmp_path, broker):  # noqa: F811 - a fixture
    def publish(copy):
        records = ({**json.loads(it.raw), "id": f"{copy}-{n}"} for n, it in enumerate(stories))
        broker.produce("news", [json.dumps(it).encode() for it in records])

    def desk(name, copy):
        ids = (json.loads(it.value())["id"].partition("-") for it in broker.read(f"desk.{name}"))
        return {int(number) for own, _, number in ids if own == copy}

    def about(topic, numbers):
        return sum(topic in stories[it].topics for it in numbers) / len(numbers)

    shared("corpora/reuters21578.tar.gz")
    stories = corpora.reuters_r90().train[:2000]
    page = Page("how-to/interests.md", tmp_path, {"127.0.0.1:9092": broker.address})
    broker.create("news")
    publish("before")
    page.follow("Describe the subjects")
    energy, policy = desk("energy", "before"), desk("policy", "before")
    assert len(energy & policy) > 10 and len(energy - policy) > 10
    assert about("crude", energy) > 0.6

    config = tmp_path / "router.yaml"
    config.write_text(f"{config.read_text()}serve: {{port: {free_port()}}}\n")
    broker.produce("news", [it.raw for it in corpora.reuters_r90().train[2000:2500]])
    with (
        serving("serve", "--config", config, log=tmp_path / "log") as link,
        chromium() as browser,
        session(browser, base_url=str(link.origin())) as tab,
    ):
        tab.goto(str(link))
        tab.goto("/topics")
        tab.get_by_label("Name", exact=True).fill("gas")
        tab.get_by_label("What belongs in it").fill("Natural gas and oil pipelines")
        tab.get_by_role("button", name="Add the topic").click()
        tab.get_by_role("button", name="Approve").click()
        tab.goto("/topics")
        expect(tab.get_by_role("link", name="gas", exact=True)).to_be_visible()

    page.follow("Add one")
    publish("after")
    page.run("router run --config router.yaml --once")
    assert (desk("energy", "after"), desk("policy", "after")) == (energy, policy)
    assert desk("gas", "after") & energy
