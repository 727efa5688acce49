import asyncio
import json
import random
import re
import threading

import pytest
import yaml

from router.config.settings import Settings
from router.corrections.topic_changes import TopicChange
from router.daemon.metrics import Metrics
from router.model import store
from router.training.learn import service
from router.web.jobs import FoundGroup
from router.web.workspace import Workspace
from tests.support.corrections import correction, particular
from tests.support.daemon import directory_config
from tests.support.in_process import command
from tests.support.toy import WORDS, story

pytestmark = pytest.mark.slow


async def finished(site, reviewer, path="/models"):
    while site.workspace.jobs.latest.is_running:  # noqa: ASYNC110 - it is a thread
        await asyncio.sleep(0.05)
    return await reviewer.get(path)


def waiting(site):
    return store.load(f"{site.settings.model}.candidate")


async def test_a_model_is_used_only_once_approved_and_can_be_rolled_back(site, ann):
    first = store.load(site.settings.model).id
    await site.route(odd := particular("sport", 50))
    await ann.post("/answer", message=site.seen("sport-50"), topic="billing")
    assert "1 answer is not learned yet" in await ann.get("/models")
    await ann.post("/models/learn")
    text = await finished(site, ann)
    assert "of the latest 10 messages differently" in text
    assert odd["title"] in text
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
        ("retire", "sport", "", ("billing", "weather")),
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
    listed = await ann.get("/?topic=football")
    assert all(story("sport", it)["title"] in listed for it in range(3))
    assert re.search(r"3 kept.*100% \(44–100%\)", await ann.get("/topic?name=football"))


async def test_a_rename_counts_as_neither_better_nor_worse(site, ann):
    await site.route(particular("sport", 50))
    await ann.post("/answer", message=site.seen("sport-50"), topic="billing")
    for number in range(3):
        await ann.post("/answer", message=site.seen(f"sport-{number}"), confirm="")
    await ann.post("/topics/change", action="rename", topic="sport", value="football")
    text = await finished(site, ann)
    assert "football" in waiting(site).topics
    # Only the corrected message moves. The three confirmed ones just get the new name.
    assert "1 of the latest 10 messages differently" in text
    assert "1 would be better and 0 worse" in text


@pytest.fixture
async def garden(site, ann):
    """A group of the unrouted has been named, and waits for approval."""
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


@pytest.mark.parametrize("way", ["/undo", "/models/reject"])
async def test_a_named_group_is_gone_once_undone_or_discarded(site, ann, garden, way):
    await ann.post(way, model=waiting(site).id)
    if way == "/undo":
        await finished(site, ann)
    assert (site.workspace.live.candidate(), site.corrections()) == (None, [])


async def test_an_automatic_learner_leaves_a_named_group_and_its_answers_waiting(site, ann, garden):
    await ann.post("/answer", message=site.seen("sport-0"), topic="garden")
    await ann.post("/answer", message=site.seen("sport-1"), topic="billing")
    await asyncio.to_thread(service.update, site.workspace.updater())
    assert len(site.workspace.backlog().live.answers) == 1
    await ann.post("/models/reject", model=waiting(site).id)
    await asyncio.to_thread(service.update, site.workspace.updater())
    assert "garden" not in store.load(site.settings.model).topics


async def test_a_group_of_the_unrouted_becomes_a_topic(site, garden):
    decision = (
        site.workspace.live.candidate()
        .decider.decide(["garden compost and soil for a tomato seedling"])
        .decisions[0]
    )
    assert [it.topic for it in decision.topics] == ["garden"]


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"action": "describe", "topic": "Sport"}, "There is a topic sport already."),
        ({"action": "rename", "topic": "sport", "value": "Weather"}, "There is a topic weather"),
        ({"action": "rename", "topic": "sprot"}, "There is no topic sprot; did you mean sport?"),
    ],
)
async def test_a_refusal_is_shown_at_its_form_with_what_was_typed(site, ann, fields, cause):
    fields = {"value": "what I typed", **fields}
    assert cause in await ann.post("/topics/change", **fields)
    assert (ann.status, site.workspace.jobs.latest) == (422, None)
    form = next(it for it in ann.html.split("<form") if 'role="alert"' in it).split("</form>")[0]
    assert 'role="alert"' in form and (fields["value"] in form or fields["topic"] == "sprot")


async def test_a_rollback_that_the_daemon_would_refuse_is_refused(site, ann):
    first = store.load(site.settings.model).id
    await site.route(particular("sport", 50))
    await ann.post("/answer", message=site.seen("sport-50"), topic="legal")
    await asyncio.to_thread(site.workspace.updater().learn)
    output = {"directory": "out", "routes": {"legal": "lawyers"}}
    directory_config(
        site.folder, "site.model", output=output, learn={"corrections": "corrections.jsonl"}
    )
    for action in "/models/roll-back", "/models/use":
        assert "Nothing has changed. The router would refuse" in await ann.post(action, model=first)
        assert (ann.status, "legal" in store.load(site.settings.model).topics) == (409, True)


async def test_a_refused_update_shows_on_the_page_in_check_and_in_the_metrics(site, ann):
    store_ = site.workspace.reviews.store
    store_.append([correction(story("sport", 10 + it), "billing") for it in range(200)])
    await asyncio.to_thread(service.update, site.workspace.updater())
    assert "Answers are not being learned. The new model is clearly worse" in await ann.get(
        "/models"
    )
    said = await asyncio.to_thread(command, "check", "--config", site.config)
    assert "warning: learning is refused or stalled: the new model is clearly worse" in said
    families = Metrics("g").teaching(store_, WORDS, site.settings)
    values = {it.name: it.samples[0].value for it in families}
    assert (values["router_learning_blocked"], values["router_corrections_unlearned"]) == (1, 200)
    store_.path.write_text("")
    assert "not being learned" not in await ann.get("/models")


async def test_a_job_that_a_restart_ended_says_so(site):
    ended = threading.Event()
    site.workspace.jobs.start("Learning", "/models", lambda _: str(ended.wait(60)))
    again = Workspace(site.config, site.settings)
    ended.set()
    again.kept.close()
    assert (again.jobs.latest.title, again.jobs.latest.error[:18]) == (
        "Learning",
        "A restart ended it",
    )


async def test_a_change_in_the_mix_is_shown_with_the_passage_that_came_with_it(site, ann):
    banner = "Overdue invoice payment or refund? Check the receipt and account balance or charge."
    await site.route(*(story(topic, 10 + n) for n in range(30) for topic in WORDS))
    assert "The mix of topics" not in await ann.get("/topics")
    later = (story(topic, 100 + n, 5) | {"title": ""} for n in range(20) for topic in WORDS)
    await site.route(*({**it, "body": f"{banner} {it['body']}"} for it in later))
    text = await ann.get("/topics")
    assert re.search(r"billing went from 3\d% to (9\d|100)% of", text)
    assert f'ignore: - "{banner[:-1]}"' in text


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


async def test_thresholds_are_measured_on_spot_checks_and_agree_with_the_daemon(site, ann):
    words = "tomato seedling compost garden prune bean lettuce harvest soil".split()
    others = ({"id": f"g{n}", "body": " ".join([*words[n % 5 :], f"x{n}"])} for n in range(16))
    await site.route(*others, *(story(topic, 10 + n) for n in range(13) for topic in WORDS))
    await ann.post("/answer", message=site.seen("g0"), none="")  # as the queue would pick
    with site.kept._writing():  # with the last lot, it would be left out
        site.kept._run("UPDATE messages SET lot = 0 WHERE id = 'g0'")
    for _ in range(63):
        await ann.get("/review/check")
        await ann.post("/answer", message=ann.asked, back="/review/check", confirm="")
    await asyncio.to_thread(
        site.workspace.updater().learn, [TopicChange("rename", "sport", "games")]
    )
    await ann.post("/thresholds/measure")
    text = await finished(site, ann, "/thresholds")
    assert "routes 75% of the messages, and 100.0% of its topics are right" in text
    assert "spot checks" in text and ann.html.count('class="today"') == 2


async def test_a_named_group_does_not_take_in_the_groups_beside_it(site, ann):
    shared = "club members meeting newsletter volunteers saturday hall".split()
    own = {
        "garden": "tomato seedling compost prune",
        "chess": "rook bishop gambit pawn",
        "choir": "alto tenor hymn rehearsal",
    }
    chance = random.Random(0)
    told = {
        name: [
            {
                "id": f"{name}{n}",
                "body": " ".join(chance.sample(shared, 6) + chance.sample(it.split(), 3)),
            }
            for n in range(20)
        ]
        for name, it in own.items()
    }
    await site.route(*(it for group in told.values() for it in group))
    typical = {
        name: [site.kept.with_id(it["id"])[0] for it in group[:14]] for name, group in told.items()
    }
    site.workspace.groups = [FoundGroup(name, [], 20, it) for name, it in typical.items()]
    await ann.post("/topics/adopt", group=str(typical["garden"][0].number), topic="garden")
    await finished(site, ann)
    await ann.post("/models/approve", model=waiting(site).id)
    await ann.post("/answer", message=site.seen("sport-0"), topic="billing")
    await asyncio.to_thread(site.workspace.updater().learn)  # a later model keeps to it too
    decide = site.workspace.live.current().decider.decide
    taken = {
        name: sum(bool(it.topics) for it in decide([*map(json.dumps, group[14:])]).decisions)
        for name, group in told.items()
    }
    assert taken == {"garden": 6, "chess": 0, "choir": 0}
    assert len(site.corrections()) == 15
