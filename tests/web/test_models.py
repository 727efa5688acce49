import asyncio
import json
import re

import pytest
import yaml

from router.config.settings import Settings
from router.model import store
from tests.support.toy import story

pytestmark = pytest.mark.slow


async def finished(site, reviewer, path="/models"):
    while site.workspace.jobs.latest.is_running:  # noqa: ASYNC110 - it is a thread
        await asyncio.sleep(0.05)
    return await reviewer.get(path)


def waiting(site):
    return store.load(f"{site.settings.model}.candidate")


async def test_a_model_is_used_only_once_approved_and_can_be_rolled_back(site, ann):
    first = store.load(site.settings.model).id
    await ann.post("/answer", message=site.seen("sport-0"), topic="billing")
    assert "1 answer came after" in await ann.get("/models")
    await ann.post("/models/learn")
    text = await finished(site, ann)
    assert "of the latest 9 messages differently" in text
    assert story("sport", 0)["title"] in text
    assert store.load(site.settings.model).id == first

    await ann.post("/models/approve", model="another")
    assert ann.status == 409
    second = waiting(site).id
    await ann.post("/models/approve", model=second)
    assert store.load(site.settings.model).id == second
    for status in 200, 409:  # a second click must not roll forward again
        await ann.post("/models/roll-back", model=first)
        assert (ann.status, store.load(site.settings.model).id) == (status, first)


@pytest.mark.parametrize(
    ("action", "topic", "value", "topics"),
    [
        ("rename", "sport", "football", ("billing", "football", "weather")),
        ("merge", "sport", "weather", ("billing", "weather")),
        ("describe", "food", "Recipes and cooking", ("billing", "food", "sport", "weather")),
    ],
)
async def test_a_topic_change_waits_and_is_gone_once_discarded(
    site, ann, action, topic, value, topics
):
    await asyncio.sleep(1)  # the corrections file counts in seconds
    assert "Strongest words" in await ann.get("/topic?name=sport")
    await ann.post("/topics/change", action=action, topic=topic, value=value)
    assert "waits for your approval" in await finished(site, ann)
    assert waiting(site).topics == topics
    await ann.post("/models/reject", model=waiting(site).id)
    await ann.post("/models/learn")
    assert "nothing new to learn" in await finished(site, ann)


async def test_a_renamed_topic_keeps_its_volume_and_accuracy(site, ann):
    for _ in range(9):
        await ann.get("/review/check")
        await ann.post("/answer", message=ann.asked, back="/review/check", confirm="")
    await ann.post("/topics/change", action="rename", topic="sport", value="football")
    assert "the same topics as the model in use" in await finished(site, ann)
    await ann.post("/models/approve", model=waiting(site).id)
    assert re.search(r"3 kept.*100% \(44–100%\)", await ann.get("/topic?name=football"))


async def test_a_group_of_the_unrouted_becomes_a_topic(site, ann):
    words = "tomato seedling compost garden prune bean lettuce harvest soil".split()
    bodies = (" ".join(words[n:] + words[: n // 2]) for n in range(7))
    await site.route(
        *({"id": f"g{n}", "title": "Garden", "body": it} for n, it in enumerate(bodies))
    )
    await ann.post("/topics/discover")
    assert "7 messages" in await finished(site, ann, "/topics")
    group = re.search(r'name="group" value="(\d+)"', ann.html)[1]
    await ann.post("/topics/adopt", group=group, topic="garden")
    assert "New topics: garden" in await finished(site, ann)
    decision = (
        site.workspace.live.candidate().decider.decide(["compost for my tomato"]).decisions[0]
    )
    assert [it.topic for it in decision.topics] == ["garden"]


async def test_a_failed_job_says_why(site, ann):
    await ann.post("/topics/change", action="rename", topic="sprot", value="football")
    assert "did not work" in (text := await finished(site, ann))
    assert "sprot" in text


async def test_a_chosen_point_gives_yaml_and_a_message_can_be_tried_with_it(site, ann):
    await ann.post("/thresholds/measure")
    await finished(site, ann, "/thresholds")
    measured = site.workspace.measured
    last = len(measured.by_words) + len(measured.by_caution) - 1
    await ann.get(f"/thresholds?point={last}")
    written = yaml.safe_load(re.search(r"<pre[^>]*>(.*?)</pre>", ann.html, re.DOTALL)[1])
    assert written == measured.by_caution[-1].keys
    assert Settings.model_validate(written).fallback.min_probability > 0.5
    assert "It would go to weather" in await ann.post("/thresholds", text="rain storm", point="0")
    assert "It cannot be read" in await ann.post("/thresholds", text='{"body": "cut')


@pytest.mark.parametrize("keys", [{"read": {"body": "results.0.body"}}])
async def test_a_tried_message_is_split_as_the_daemon_would(ann):
    results = [
        {"id": n, "title": "News", "body": it} for n, it in enumerate(["rain storm", "goal"])
    ]
    page = json.dumps({"results": results})
    text = await ann.post("/thresholds", text=page)
    assert "It would go to weather" in text and "You pasted" not in text
