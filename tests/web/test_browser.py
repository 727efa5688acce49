"""`router serve` and `router demo --serve` as processes, in Chromium."""

import json
import re
import shutil

import pytest
from playwright.sync_api import expect

from tests.support.browser import press, route
from tests.support.commands import wait_until
from tests.support.daemon import Daemon, write_config
from tests.support.kafka import broker, headers, unique  # noqa: F401 - a fixture
from tests.support.site import Site, serving
from tests.support.toy import story

pytestmark = pytest.mark.slow

SCREENS = (
    "/ /messages/1 /review /review/list /review/check /topics /topic?name=sport /models /thresholds"
)
UNNAMED = """[...document.querySelectorAll(
    "a, button, input:not([type=hidden]), select, textarea, svg, progress")]
    .filter((it) => !(it.ariaLabel || it.labels?.length || it.textContent.trim()))
    .map((it) => it.outerHTML)"""


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    with serving("demo", "--serve", log=tmp_path_factory.mktemp("demo") / "log") as link:
        yield link


def test_a_correction_is_approved_and_the_running_daemon_routes_by_it(
    broker,  # noqa: F811
    page,
    toy_model,
    tmp_path,
):
    group = unique("web")
    inbox = broker.create(f"{group}-inbox")
    config = write_config(
        tmp_path,
        model=shutil.copy(toy_model, tmp_path / "model"),
        kafka={"bootstrap_servers": broker.address, "group_id": group},
        input={"topics": [inbox]},
        output={"topic": "{group}.{topic}"},
        learn={"corrections": "corrections.jsonl", "approve": True},
        metrics={"port": 0},
        serve={"port": 0},
    )

    def send(name, ending):
        body = (
            "The stadium season ticket for every league match and goal by our striker and coach:"
            f" your subscription renews {ending}"
        )
        ticket = {"id": name, "title": "Season ticket renewal", "body": body}
        broker.produce(inbox, [{"value": json.dumps(ticket), "key": "k", "headers": {"own": "1"}}])

    def routed(topic):
        return {headers(it)["router.id"]: it for it in broker.read(f"{group}.{topic}")}

    with (
        Daemon(config) as daemon,
        serving("serve", "--config", config, log=tmp_path / "log") as link,
    ):
        broker.produce(inbox, [json.dumps(story(it)) for it in ("sport", "weather")])
        send("first", "in May")
        wait_until(lambda: "first" in routed("sport"), 180)

        page.goto(str(link))
        wait_until(lambda: page.reload() and page.get_by_text("Season ticket").count())
        page.get_by_role("link", name="Season ticket renewal").click()
        expect(page.get_by_role("heading", name="Is this sport?")).to_be_visible()
        page.get_by_label("Also send it").check()
        press(page, "1")
        expect(page.get_by_role("status")).to_contain_text("Corrected: billing. Sent on.")
        resent = routed("billing")["first"]
        assert (resent.value(), resent.key()) == (routed("sport")["first"].value(), b"k")
        assert {"router.decided_by": "correction", "own": "1"}.items() <= headers(resent).items()

        page.get_by_role("link", name="Models").click()
        page.get_by_role("button", name="Learn now").click()
        expect(page.get_by_text("1 would be better and 0 worse")).to_be_visible()
        send("before-approval", "in June")
        wait_until(lambda: "before-approval" in routed("sport"))

        model = page.get_by_role("button", name="Approve").get_attribute("value")
        page.get_by_role("button", name="Approve").click()
        wait_until(lambda: model in daemon.log.read_text())
        send("next", "next Friday, as usual")
        broker.produce(inbox, [json.dumps(story("sport", 1))])
        wait_until(lambda: "sport-1" in routed("sport"))
        assert headers(wait_until(lambda: routed("billing").get("next")))["router.model"] == model
        assert "next" not in routed("sport")
    assert "Season" not in (tmp_path / "log").read_text()


def test_the_queue_is_worked_by_keys_alone(demo, page):
    page.goto(str(demo))
    expect(page.locator("[data-row]").first).to_be_visible()
    page.goto(str(demo.with_path("/review")))
    asked, notice = page.locator("[name=message]"), page.locator("#notice")
    expect(page.get_by_role("button", name="Yes")).to_be_visible()
    page.wait_for_load_state()
    first = asked.input_value().split(":")[0]
    for key, said in (
        ("y", "Confirmed|Corrected"),
        ("u", "Undone"),
        ("s", "Skipped"),
        ("0", "no topic"),
    ):
        press(page, key)
        assert re.search(said, notice.inner_text())
        assert asked.input_value().startswith(f"{first}:") == (key == "u")
    page.keyboard.type("tweath")
    press(page, "Enter")
    assert "weather." in notice.inner_text()

    page.goto(str(demo.with_path("/").with_query(kind="high")))
    page.keyboard.type("jxjx")
    expect(page.get_by_text("2 ticked")).to_be_visible()
    press(page, "y")
    assert "Confirmed 2 messages" in notice.inner_text()


def test_every_screen_fits_a_phone_and_names_its_controls(demo, page):
    page.set_viewport_size({"width": 340, "height": 700})
    page.goto(str(demo))
    for path in SCREENS.split():
        page.goto(f"{demo.origin()}{path}")
        expect(page.locator("[data-reload]")).to_have_count(0)
        assert page.evaluate("document.documentElement.scrollWidth") <= 340, path
        assert page.locator("h1").count() == 1, path
        assert page.evaluate(UNNAMED) == [], path


def test_a_message_is_only_ever_text(page, toy_model, tmp_path):
    markup = "\"'><img src=/leak onerror=alert(1)><script>alert(2)</script><style>p{}</style>"
    as_text = (
        f"Message-ID: <{markup}>\nFrom: {markup} <a@example.org>\nSubject: {markup}\n\n{markup}"
    )
    as_html = (
        "Subject: Goal\nContent-Type: text/html\n\n<p>goal</p><img src=/leak>&lt;img src=/leak&gt;"
    )
    rules = [{"name": markup, "when": {"words": ["goal"]}, "force": markup}]
    site = Site(tmp_path, toy_model, rules=rules, serve={"port": 0})
    route(site, as_text.encode(), as_html.encode())
    requests = []
    page.on("request", lambda it: requests.append(it.url))
    with serving("serve", "--config", site.config, log=tmp_path / "log") as link:
        page.goto(str(link))
        for path in [*SCREENS.split(), "/messages/2", f"/?q={markup}"]:
            page.goto(f"{link.origin()}{path}")
            expect(page.locator("[data-reload]")).to_have_count(0)
            assert page.locator("main :is(img, script, style, [onerror])").count() == 0, path
        page.goto(f"{link.origin()}/messages/2")
        assert "<img src=/leak" in page.locator(".text").inner_text()
    assert all(
        it.startswith(str(link.origin())) and "/leak" not in it.partition("?")[0] for it in requests
    )
