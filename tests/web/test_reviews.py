import asyncio
import json
import re
import threading
from dataclasses import replace

import pytest
from msgspec import structs

from router.corrections.correction import Correction, Withdrawal
from router.corrections.topic_changes import TopicChange
from router.model import store
from router.web.pages.topics import Estimate
from router.web.workspace import Workspace
from tests.support.site import BEARER, TOKEN, Reviewer
from tests.support.toy import story

pytestmark = pytest.mark.slow


async def queue_page(reviewer, path="/review"):
    while "Choosing the most useful" in (text := await reviewer.get(path)):  # noqa: ASYNC110
        await asyncio.sleep(0.1)
    return text


async def test_each_answer_is_stored_with_its_reviewer(site, ann):
    await ann.post("/answer", message=site.seen("sport-0"), confirm="")
    await ann.post("/answer", message=site.seen("sport-1"), none="")
    await ann.post("/answer", message=site.seen("sport-2"), several="", ticked=["billing", "sport"])
    text = await ann.post("/answer", message=site.seen("billing-0"), typed="WEA")
    assert "Corrected: weather." in text
    assert site.corrections() == [
        ("sport-0", ("sport",), "Ann"),
        ("sport-1", (), "Ann"),
        ("sport-2", ("billing", "sport"), "Ann"),
        ("billing-0", ("weather",), "Ann"),
    ]


async def test_a_mistyped_topic_is_queried_before_it_is_stored(site, ann):
    assert "I meant billing" in await ann.post(
        "/answer", message=site.seen("sport-0"), typed="biling"
    )
    assert "Choose a topic" in await ann.post("/answer", message=site.seen("sport-0"), typed=" ")
    assert site.corrections() == []


async def test_a_bulk_answer_is_undone_in_one_step_back_to_what_stood(site, ann, bo):
    await bo.post("/answer", message=site.seen("sport-0"), topic="weather")
    await ann.post("/answer", message=[site.seen(f"sport-{n}") for n in range(3)], topic="billing")
    assert [topics for _, topics, _ in site.corrections()] == [("billing",)] * 3
    await ann.post("/undo")
    assert site.corrections() == [("sport-0", ("weather",), "Bo")]
    assert [it.id for it in site.kept.reviewed()] == ["sport-0"]


async def test_an_undo_spares_another_message_with_the_same_id(site, ann):
    await ann.post("/answer", message=site.seen("sport-0"), confirm="")
    await site.route({**story("weather", 8), "id": "sport-0"})
    await ann.post("/answer", message=site.seen("sport-0"), confirm="")
    await ann.post("/undo")
    assert site.corrections() == [("sport-0", ("sport",), "Ann")]


async def test_copies_under_two_ids_each_keep_their_answer(site, ann, client):
    reviews = site.workspace.reviews

    def shown():
        reviews.mirror()
        return [(it.id, it.topics) for it in site.kept.reviewed()]

    await site.route({**story("sport", 0), "id": "copy"})
    await ann.post("/answer", message=site.seen("sport-0"), topic="billing")
    await ann.post("/answer", message=site.seen("copy"), topic="weather")
    assert shown() == [("sport-0", ("billing",)), ("copy", ("weather",))]
    assert [it.topics for it in reviews.store.read().corrections] == [("weather",)]
    await ann.post("/undo")
    await ann.post("/undo")
    assert shown() == []

    await ann.post("/answer", message=[site.seen("sport-0"), site.seen("copy")], confirm="")
    await site.route({**story("weather", 8), "id": "sport-0"})
    await ann.post("/answer", message=site.seen("sport-0"), confirm="")
    await ann.post("/undo")  # of a namesake
    assert shown() == [("sport-0", ("sport",)), ("copy", ("sport",))]
    assert (await client.delete("/api/corrections/copy", headers=BEARER)).status == 200
    assert shown() == [("sport-0", ("sport",))]


async def test_a_withdrawal_spares_an_answer_that_is_being_written(site, ann, bo, monkeypatch):
    reviews = site.workspace.reviews
    append, withdraw = reviews.store.append, reviews.withdraw
    writing, withdrawing = threading.Event(), threading.Event()

    def slow_append(entries):
        writing.set()
        assert withdrawing.wait(30)
        append(entries)

    def noted_withdraw(*arguments):
        withdrawing.set()
        return withdraw(*arguments)

    await ann.post("/answer", message=site.seen("sport-0"), topic="billing")
    seen = site.seen("sport-0")
    monkeypatch.setattr(reviews.store, "append", slow_append)
    monkeypatch.setattr(reviews, "withdraw", noted_withdraw)
    answering = asyncio.create_task(bo.post("/answer", message=seen, topic="weather"))
    assert await asyncio.to_thread(writing.wait, 30)
    await ann.post("/withdraw", message=seen)
    await answering
    assert (ann.status, site.corrections()) == (409, [("sport-0", ("weather",), "Bo")])


async def test_the_second_of_two_reviewers_is_asked_and_neither_undoes_the_other(site, ann, bo):
    seen = site.seen("sport-0")
    await ann.post("/answer", message=seen, topic="billing")
    assert "Ann has just answered" in await bo.post("/answer", message=seen, topic="weather")
    assert site.corrections() == [("sport-0", ("billing",), "Ann")]
    await bo.post("/answer", message=bo.asked, topic="weather")
    assert "someone has answered since" in await ann.post("/undo")
    assert site.corrections() == [("sport-0", ("weather",), "Bo")]


async def test_the_same_answer_keeps_the_first_name_and_its_undo_changes_nothing(site, ann, bo):
    seen = site.seen("sport-0")
    await ann.post("/answer", message=seen, topic="billing")
    assert "Ann has given the same" in await bo.post("/answer", message=seen, topic="billing")
    await bo.post("/answer", message=[site.seen("sport-0"), site.seen("sport-1")], confirm="")
    assert site.corrections() == [("sport-0", ("billing",), "Ann"), ("sport-1", ("sport",), "Bo")]
    await bo.post("/undo")
    await bo.post("/undo")
    assert site.corrections() == [("sport-0", ("billing",), "Ann")]


@pytest.mark.parametrize(
    "keys", [{"learn": {"corrections": "corrections.jsonl", "new_topics": "none"}}]
)
async def test_a_topic_that_learning_would_refuse_is_refused_at_once(site, ann, client):
    reviews = site.workspace.reviews
    reviews.store.add(json.dumps(story("sport", 50)).encode(), ["bussiness"], "command")
    reviews.mirror()
    assert "bussiness" not in await ann.get("/messages/1")
    text = await ann.post("/answer", message=site.seen("sport-0"), typed="bussiness")
    assert "learn.new_topics is none" in text and "Make it a new topic" not in text
    await ann.post("/answer", message=site.seen("sport-0"), topic="bussiness")
    body = {"id": "sport-0", "topics": ["bussiness"]}
    response = await client.post("/api/corrections", json=body, headers=BEARER)
    assert (ann.status, response.status, site.kept.reviewed()) == (422, 422, [])


async def test_a_topic_keeps_its_key_through_new_topics_renaming_and_a_restart(site, ann):
    workspace, first = site.workspace, {"billing": "1", "sport": "2", "weather": "3"}
    assert workspace.topics.keys() == first
    await ann.post("/answer", message=site.seen("sport-0"), topic="accounts")
    assert workspace.topics.keys() == {**first, "accounts": "4"}
    await ann.post("/answer", message=site.seen("sport-1"), topic=[f"a {n}" for n in range(30)])
    keys = workspace.topics.keys()
    assert keys.items() >= {**first, "accounts": "4"}.items()
    assert len(set(keys.values()) - set("0jkstuxy")) == len(keys) == 28

    workspace.reviews.store.append([TopicChange("rename", "accounts", "sales")])
    restarted = Workspace(site.config, site.settings)
    restarted.reviews.mirror()
    keys["sales"] = keys.pop("accounts")
    assert restarted.topics.keys() == keys
    restarted.kept.close()


async def test_a_form_from_before_the_file_was_made_anew_answers_no_other_message(site, ann):
    await ann.post("/answer", message=site.seen("sport-0"), confirm="", kept_file="an earlier one")
    assert (ann.status, site.corrections()) == (404, [])


async def test_an_answer_is_kept_through_the_sign_in_without_any_script(site, client):
    cy = Reviewer(client)
    text = await cy.post("/answer", message=site.seen("sport-0"), topic="billing", back="/topics")
    assert (cy.status, "Your answer is saved once you sign in" in text) == (401, True)
    for token, status in ("wrong", 401), (TOKEN, 200):
        held = dict(re.findall(r'type="hidden" name="(.*?)" value="(.*?)"', cy.html))
        await cy.post(re.search('action="(.*?)"', cy.html)[1], **held, token=token, name="Cy")
        assert (cy.status, token in cy.html) == (status, False)
    assert site.corrections() == [("sport-0", ("billing",), "Cy")]


async def test_a_bulk_answer_saves_all_but_what_another_has_just_answered(site, ann, bo):
    seen = [site.seen(f"sport-{n}") for n in range(3)]
    await ann.post("/answer", message=seen[0], topic="billing")
    await ann.post("/answer", message=seen[1], confirm="")
    assert "Confirmed 2 messages. Left 1" in await bo.post("/answer", message=seen, confirm="")
    assert [topics for _, topics, _ in site.corrections()] == [("billing",), ("sport",), ("sport",)]


async def test_two_reviewers_at_once_get_different_messages_and_lose_nothing(site, ann, bo):
    async def work(reviewer):
        while "All done" not in await queue_page(reviewer):
            await reviewer.post("/answer", message=reviewer.asked, topic="billing", back="/review")
            assert reviewer.status == 200

    await asyncio.gather(work(ann), work(bo))
    lines = (site.folder / "corrections.jsonl").read_text().splitlines()
    assert len(lines) == len(site.corrections()) == 9
    assert {by for *_, by in site.corrections()} == {"Ann", "Bo"}


async def test_the_queue_has_the_unrouted_and_no_copies(site, ann):
    text = (
        "Dear neighbour, our tomatoes and beans grew tall this summer, so come and pick some before"
    )
    await site.route(
        *({"id": f"odd-{n}", "title": "Garden", "body": f"{text} {n}"} for n in range(4))
    )
    assert site.kept.with_id("odd-0")[0].routing.status == "unrouted"
    assert (await queue_page(ann, "/review/list")).count("Garden") == 1


async def test_a_skipped_message_comes_back_with_undo(ann):
    await queue_page(ann)
    first = ann.asked
    await ann.post("/skip", message=first, back="/review")
    assert ann.asked != first
    await ann.post("/undo", back="/review")
    assert ann.asked == first


async def test_other_programs_corrections_show_and_go(site):
    reviews, kept = site.workspace.reviews, site.kept
    reviews.store.add(json.dumps(story("sport", 0)).encode(), ["billing"], "command", "Cy")
    reviews.store.add(json.dumps(story("sport", 50)).encode(), ["weather"], "kafka")
    reviews.mirror()
    await site.route(story("sport", 50))
    reviews.mirror()
    assert [(it.id, it.topics) for it in kept.reviewed()] == [
        ("sport-0", ("billing",)),
        ("sport-50", ("weather",)),
    ]
    reviews.store.append([Withdrawal("sport-0")])
    reviews.mirror()
    assert [it.id for it in kept.reviewed()] == ["sport-50"]


async def test_an_answer_that_cannot_be_written_is_not_shown_as_saved(site, ann):
    (site.folder / "corrections.jsonl").mkdir()
    text = await ann.post("/answer", message=site.seen("sport-0"), confirm="")
    assert (ann.status, "cannot write the corrections" in text) == (503, True)
    assert site.kept.reviewed() == []


@pytest.mark.parametrize("keys", [{"learn": {}}])
async def test_without_a_corrections_file_the_pages_say_what_to_set(ann):
    for path in "/messages/1", "/topics", "/models":
        assert "learn.corrections" in await ann.get(path)


async def test_accuracy_counts_only_spot_checks(site, ann):
    await ann.post("/answer", message=site.seen("sport-0"), topic="billing")
    assert "Not known yet" in await ann.get("/topics")
    await ann.post("/undo")
    for answer in [{"confirm": ""}] * 3 + [{"none": ""}]:
        await ann.get("/review/check")
        await ann.post("/answer", message=ann.asked, back="/review/check", **answer)
    assert "75% Likely between 30% and 95%, from 4 spot checks" in await ann.get("/topics")


def test_the_range_is_wilson_s():
    from scipy.stats import binomtest

    for right, checked in (0, 1), (8, 8), (81, 263):
        wanted = binomtest(right, checked).proportion_ci(method="wilson")
        assert Estimate(right, checked).range == pytest.approx(tuple(wanted), abs=1e-4)


def judged(site):
    return [(it.topics, it.judged) for it in site.workspace.standing().corrections]


async def test_two_teams_answer_for_their_own_topics(site, ann, bo):
    model = store.load(site.settings.model)
    manifest = structs.replace(model.manifest, independent=True)
    assert "one topic only" not in await ann.get("/messages/1")
    store.save(replace(model, manifest=manifest), site.settings.model)
    assert "one topic only" in await ann.get("/messages/1")
    assert "one topic only" not in await ann.get("/review/check")
    seen = site.seen("sport-0")
    assert "Saved: it is billing." in await ann.post("/answer", message=seen, yes="billing")
    assert "Saved: it is not weather." in await bo.post("/answer", message=seen, no="weather")
    assert judged(site) == [(("billing",), ("billing", "weather"))]
    before = site.kept.with_id("sport-0")
    site.workspace.reviews.mirror()
    assert site.kept.with_id("sport-0") == before
    assert before[0].topics == ("sport", "billing")
    assert "not billing, is not saved" in await bo.post("/answer", message=seen, no="billing")
    await bo.post("/undo")
    assert judged(site) == [(("billing",), ("billing",))]
    site.kept.sample_up_to(before[0].number)
    assert site.kept.sample(10) == []


async def test_a_teacher_s_answers_are_shown_as_such_and_are_no_reviews(site, ann):
    kept = [site.kept.with_id(f"sport-{n}")[0] for n in range(3)]
    topics = "billing", "sport", "weather"
    site.workspace.reviews.store.append(
        [
            Correction(
                site.kept.message(it.number), ("billing",), "llm", "", "<b>small", topics, ("?",)
            )
            for it in kept
        ]
    )
    site.workspace.reviews.mirror()
    assert site.kept.reviewed() == []
    assert "Model-labelled as billing, by <b>small" in await ann.get(f"/messages/{kept[0].number}")
    assert "Model-labelled" not in await ann.get(f"/review/check?message={kept[0].number}")
    await ann.post("/answer", message=site.seen("sport-0"), topic="billing")
    await ann.post("/answer", message=site.seen("sport-1"), confirm="")
    text = await ann.get("/models")
    assert "3 model-labelled answers, from <b>small" in text
    assert "People agree with 1 of the 2" in text
    assert "Teacher" not in await ann.post("/models/withdraw-llm")
    assert len(site.corrections()) == 2
