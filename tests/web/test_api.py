import json
import re

import pytest

import router
from router.decision import Assignment, Decision
from router.web.api import NewCorrection
from tests.support.site import BEARER
from tests.support.toy import story

pytestmark = pytest.mark.slow


async def test_classify_gives_the_library_s_decision_for_each_message(site, client):
    stories = [json.dumps(story(topic, 7)) for topic in ("sport", "billing")]
    response = await client.post("/api/classify", data="\n".join(stories), headers=BEARER)
    answered = await response.json()
    assert [it["topics"][0]["topic"] for it in answered] == ["sport", "billing"]
    wanted = router.Model.load(site.settings.model).classify_many(stories)
    assert [it["priority"] for it in answered] == [it.priority for it in wanted]
    assert site.kept.volume().total == 9


@pytest.mark.parametrize("headers", [{}, {"Authorization": "Bearer x"}, {"Authorization": "Basic"}])
async def test_classify_needs_the_token(client, headers):
    response = await client.post("/api/classify", data="goal", headers=headers)
    assert (response.status, response.headers["WWW-Authenticate"]) == (401, "Bearer")
    assert "error" in await response.json()


async def test_an_unreadable_input_gets_a_decision_too(client):
    response = await client.post("/api/classify", data=b'{"body": "cut', headers=BEARER)
    assert [(it["status"], it["error"]) for it in await response.json()] == [
        ("unreadable", "invalid_json")
    ]


async def test_a_changed_configuration_is_taken_up_and_a_bad_one_is_not(site, client):
    for added in "rules: [{name: all, when: {words: [goal]}, force: desk}]\n", "nonsense: [\n":
        site.config.write_text(site.config.read_text() + added)
        response = await client.post("/api/classify", data="goal", headers=BEARER)
        assert (await response.json())[0]["rule"] == "all"


async def test_a_correction_by_id_is_stored_sent_on_and_withdrawn(site, client):
    await site.route({**story("sport", 9), "id": "a/b c@example.org"})
    body = {"id": "<a/b c@example.org>", "topics": ["Billing"], "by": "desk", "resend": True}
    response = await client.post("/api/corrections", json=body, headers=BEARER)
    assert (await response.json())["resent"] is True
    assert site.corrections() == [("a/b c@example.org", ("billing",), "desk")]
    assert len(list((site.folder / "out" / "billing").iterdir())) == 4
    for status in 200, 404:
        response = await client.delete("/api/corrections/a%2Fb%20c@example.org", headers=BEARER)
        assert response.status == status
    assert site.corrections() == []


async def test_a_topic_that_no_model_knows_gets_no_destination(site, client):
    body = {"id": "sport-0", "topics": ["gardening"], "resend": True}
    assert (await client.post("/api/corrections", json=body, headers=BEARER)).status == 502
    assert site.corrections() == [("sport-0", ("gardening",), "")]
    assert len([it for it in (site.folder / "out").iterdir() if it.is_dir()]) == 3


async def test_bad_corrections_say_why_and_store_nothing(site, client):
    await site.route({**story("weather", 5), "id": "sport-1"})
    for body, status, cause in (
        (b"{", 400, "truncated"),
        (b'{"id": "sport-0", "topic": "billing"}', 400, "unknown field `topic`"),
        (b'{"id": "sport-0", "topics": "billing"}', 400, "Expected `array`"),
        (b'{"id": "sport-0", "topics": ["\xff"]}', 400, "JSON"),
        (b'{"id": "sport-0", "topics": [" "]}', 422, "no name"),
        (b'{"id": "sport-0", "topics": ["biling"]}', 422, "slip for billing"),
        (b'{"id": 5, "topics": []}', 404, "No message"),
        (b'{"id": "sport-1", "topics": []}', 409, "Different messages"),
    ):
        response = await client.post("/api/corrections", data=body, headers=BEARER)
        assert (response.status, cause in (await response.json())["error"]) == (status, True), body
    assert site.corrections() == []


async def test_the_description_matches_the_routes_and_types(client):
    described = await (await client.get("/api/openapi.json")).json()
    routes = {
        (route.resource.canonical, route.method.lower())
        for route in client.app.router.routes()
        if route.resource.canonical.startswith("/api/") and route.method != "HEAD"
    }
    assert routes == {(path, it) for path, own in described["paths"].items() for it in own}
    for kind in Decision, Assignment, NewCorrection:
        schema = described["components"]["schemas"][kind.__name__]
        assert tuple(schema["properties"]) == kind.__struct_fields__
    for section, name in re.findall(r'"#/components/(\w+)/(\w+)"', json.dumps(described)):
        assert name in described["components"][section]


async def test_an_answer_can_speak_for_one_topic(site, client):
    async def answer(**fields):
        body = {"id": "sport-0", **fields}
        return await client.post("/api/corrections", json=body, headers=BEARER)

    assert (await (await answer(topics=["Billing"], judged=[])).json())["topics"] == [
        "sport",
        "billing",
    ]
    assert (await (await answer(topics=[], judged=["Sport"])).json())["topics"] == ["billing"]
    (stored,) = site.workspace.standing().corrections
    assert (stored.topics, stored.judged) == (("billing",), ("billing", "sport"))
    assert (await answer(topics=[], judged=[])).status == 422
