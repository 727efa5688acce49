import gzip
import io

import pytest

from router.web import api, sessions
from router.web.server import FORMS, PAGES
from router.web.visit import own_path
from tests.support.site import BEARER, TOKEN, Reviewer

pytestmark = pytest.mark.slow


async def test_no_page_or_form_answers_without_the_token(client):
    for method, paths in ("GET", PAGES), ("POST", FORMS):
        for path in paths:
            response = await client.request(method, path.format(number=1))
            assert (path, response.status) == (path, 401)
            assert "billing" not in await response.text()


async def test_the_link_signs_in_and_leaves_the_address_bar(client):
    response = await client.get(f"/topics?token={TOKEN}")
    assert (response.status, response.url.path_qs) == (200, "/topics")
    cookie = response.history[0].headers["Set-Cookie"]
    assert "HttpOnly" in cookie and "SameSite=Lax" in cookie and TOKEN not in cookie
    assert "default-src 'none'" in response.headers["Content-Security-Policy"]
    assert response.headers["Cache-Control"] == "no-store"


async def test_signing_out_ends_the_session_itself(ann):
    cookies = {it.key: it.value for it in ann.client.session.cookie_jar}
    await ann.post("/signout")
    assert (await ann.client.get("/", cookies=cookies)).status == 401


async def test_guessing_is_stopped_for_a_while_and_spares_those_inside(client, ann, monkeypatch):
    for _ in range(sessions.MOST_FAILURES):
        assert (await client.post("/signin", data={"token": "wröng"})).status == 401
    for response in (
        await client.post("/signin", data={"token": TOKEN}),
        await client.post("/api/classify", headers=BEARER),
    ):
        assert response.status == 429
        assert 0 < int(response.headers["Retry-After"]) <= 61
    assert "Messages" in await ann.get("/")
    monkeypatch.setattr(sessions, "FAILURE_SECONDS", 0)
    assert (await client.post("/signin", data={"token": TOKEN})).status == 200


async def test_a_link_inside_another_page_neither_counts_nor_signs_in(client):
    for kind in ["image", "iframe", "empty"] * sessions.MOST_FAILURES:
        for token in "wrong", TOKEN:
            response = await client.get(f"/?token={token}", headers={"Sec-Fetch-Dest": kind})
            assert (response.status, len(response.cookies)) == (403, 0)
    response = await client.get(f"/?token={TOKEN}", headers={"Sec-Fetch-Dest": "document"})
    assert response.status == 200


async def test_wrong_links_shut_out_only_links(client):
    for _ in range(sessions.MOST_FAILURES):
        assert (await client.get("/?token=wrong")).status == 401
    assert (await client.get(f"/?token={TOKEN}")).status == 429
    assert (await client.post("/api/classify", data="goal", headers=BEARER)).status == 200
    assert (await client.post("/signin", data={"token": TOKEN})).status == 200


@pytest.mark.parametrize("keys", [{"serve": {"allowed_hosts": "Review.example.org"}}])
async def test_only_its_own_names_are_answered(client):
    ours = "localhost:8470", "[::1]:1", "127.0.0.1", "review.example.org", "REVIEW.example.org.:443"
    foreign = "evil.example", "localhost.evil.example", "127.0.0.1.evil.example", "a@localhost"
    for host in ours + foreign:
        response = await client.get("/", headers={**BEARER, "Host": host})
        assert (host, response.status) == (host, 200 if host in ours else 403)


async def test_a_forged_request_changes_nothing(site, ann):
    form = {"message": site.seen("sport-0"), "topic": "billing"}
    for key, headers in (
        ("", {}),
        ("guessed", {}),
        (ann.form_key, {"Origin": "http://evil.example"}),
        (ann.form_key, {"Origin": "http://127.0.0.1:1"}),
        (ann.form_key, {"Origin": "null"}),
        (ann.form_key, {"Sec-Fetch-Site": "same-site"}),
    ):
        response = await ann.client.post("/answer", data={**form, "form_key": key}, headers=headers)
        assert response.status == 403
    body = {"id": "sport-0", "topics": []}
    assert (await ann.client.post("/api/corrections", json=body)).status == 401
    through_proxy = {**BEARER, "Sec-Fetch-Site": "cross-site"}
    assert (
        await ann.client.post("/api/corrections", json=body, headers=through_proxy)
    ).status == 403
    assert site.corrections() == []


@pytest.mark.parametrize("keys", [{"serve": {"user_header": "X-Forwarded-User"}}])
async def test_a_proxy_names_the_reviewer_only_beside_the_token(site, client):
    client.session.headers["X-Forwarded-User"] = "cy@example.org"
    assert (await client.get("/")).status == 401
    client.session.headers.update(BEARER)
    cy = Reviewer(client)
    await cy.get("/")
    await cy.post("/name", name="someone else")
    await cy.post("/answer", message=site.seen("sport-0"), topic="billing")
    await client.post("/api/corrections", json={"id": "sport-1", "topics": [], "by": "other"})
    assert [by for *_, by in site.corrections()] == ["cy@example.org"] * 2


@pytest.fixture
def two_sessions(monkeypatch):
    """Ask for it before the server, which takes its limits at its start."""
    monkeypatch.setattr(sessions, "_MOST_SESSIONS", 2)


@pytest.mark.parametrize("keys", [{}, {"serve": {"user_header": "X-Forwarded-User"}}])
async def test_people_whom_a_proxy_does_not_name_have_a_session_each(two_sessions, site, connect):
    cy, di = Reviewer(await connect()), Reviewer(await connect())
    for reviewer, name, message_id in (cy, "Cy", "sport-0"), (di, "Di", "sport-1"):
        reviewer.client.session.headers.update(BEARER)
        await reviewer.get("/")
        await reviewer.post("/name", name=name)
        await reviewer.post("/answer", message=site.seen(message_id), topic="billing")
    for _ in range(3):
        health_check = await connect()
        assert (await health_check.get("/", headers=BEARER)).status == 200
    await cy.post("/undo")
    assert site.corrections() == [("sport-1", ("billing",), "Di")]
    del cy.client.session.headers["Authorization"]
    assert (await cy.client.get("/")).status == 401


async def test_large_bodies_are_refused_however_they_come(client, monkeypatch):
    async def endless():
        for _ in range(40):
            yield bytes(1 << 16)

    monkeypatch.setattr(api, "MOST_INPUT_BYTES", 1 << 20)
    for body, headers in (
        (io.BytesIO(bytes(2 << 20)), {}),
        (endless(), {}),
        (gzip.compress(bytes(8 << 20)), {"Content-Encoding": "gzip"}),
    ):
        response = await client.post("/api/classify", data=body, headers=BEARER | headers)
        assert response.status == 413
    assert (await client.post("/signin", data=io.BytesIO(bytes(3 << 20)))).status == 413


async def test_odd_addresses_and_forms_get_a_plain_refusal(ann):
    for path, status in {
        "/messages/999": 404,
        "/messages/x": 400,
        "/?after=-1": 400,
        "/?after=9999999999999999999": 400,
        "/?kind=any%22": 400,
        "/?q=%22%00%ff*&topic=%ff": 200,
        "/topic?name=none": 404,
        "/nothing": 404,
        "/static/..%2Fapp.py": 404,
    }.items():
        await ann.get(path)
        assert (path, ann.status) == (path, status)
    for path in set(FORMS) - {"/models/learn", "/thresholds/measure", "/topics/discover"}:
        await ann.post(path, message="x", action="x", model="x")
        assert ann.status < 500, path


@pytest.mark.parametrize(
    "path", ["//evil.example", "/\\evil.example", "https://evil.example", "/\n"]
)
def test_a_redirect_stays_on_this_site(path):
    assert own_path(path) == "/"
