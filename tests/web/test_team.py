"""Two reviewers in Chromium, on `router serve` as a process, and behind the manual's nginx."""

import re
import socket
import subprocess
from contextlib import ExitStack, contextmanager, suppress
from itertools import count

import pytest
import yaml
from playwright.sync_api import expect

from tests.support.browser import press, route, session
from tests.support.commands import wait_until
from tests.support.daemon import decisions_in
from tests.support.needs import ROOT, free_port, program
from tests.support.site import TOKEN, Site, mail_with, serving
from tests.support.toy import WORDS, story

pytestmark = pytest.mark.slow

LARGE = mail_with({"film.mp4": bytes(1 << 20)}, " \n" * 131 + "The referee gave a penalty.\n" * 200)
_stories = count(1000)


def filled(folder, model, **serve):
    site = Site(folder, model, serve={"port": free_port(), **serve})
    route(site, LARGE, *(story(topic, number) for topic in WORDS for number in range(25)))
    return site


def serve(site):
    return serving("serve", "--config", site.config, log=site.folder / "log")


@pytest.fixture(scope="module")
def desk(tmp_path_factory, toy_model):
    """One server for the module, so each test brings its own messages or takes the queue's."""
    site = filled(tmp_path_factory.mktemp("desk"), toy_model, token=TOKEN)
    with serve(site) as link:
        site.url = str(link.origin())
        yield site


@pytest.fixture
def signed_in(browser, desk):
    def sign_in(name):
        page = stack.enter_context(session(browser, base_url=desk.url))
        page.goto("/")
        page.get_by_label("Your name").fill(name)
        page.get_by_label("Token").fill(TOKEN)
        press(page, "Enter")
        return page

    with ExitStack() as stack:
        yield sign_in


@pytest.fixture
def ann(signed_in):
    return signed_in("Ann")


@pytest.fixture
def bo(signed_in):
    return signed_in("Bo")


def new_story(site):
    """Its id, and its page."""
    route(site, made := story("sport", next(_stories)))
    return made["id"], f"/messages/{site.kept.with_id(made['id'])[0].number}"


def answers_to(site, message_id):
    return [(topics, by) for name, topics, by in site.corrections() if name == message_id]


def sent_on(site):
    return [it["id"] for it in decisions_in(site.folder) if it["decided_by"] == "correction"]


def open_queue(page, path="/review"):
    page.goto(path)
    expect(page.locator("[name=message]").first).to_be_attached()
    page.wait_for_load_state()
    return {it.get_attribute("value") for it in page.locator("[name=message]").all()}


@contextmanager
def slow_network(page):
    """The next answer reaches the server only when the block ends."""
    held = []
    page.route("**/answer", lambda it: it.continue_() if held else held.append(it))
    yield
    wait_until(lambda: page.evaluate("1") and held)
    held[0].continue_()


def test_yes_after_a_colleague_s_correction_can_be_saved_by_keys(desk, ann, bo):
    name, path = new_story(desk)
    for reviewer in ann, bo:
        reviewer.goto(path)
    press(ann, "1")
    with slow_network(bo):
        bo.keyboard.type("ym")
    expect(bo.get_by_text("Your answer, sport, is not saved yet")).to_be_visible()
    expect(bo.get_by_role("alert")).to_contain_text("the keys M")  # pressed before it was asked
    assert answers_to(desk, name) == [(("billing",), "Ann")]
    press(bo, "m")
    assert answers_to(desk, name) == [(("sport",), "Bo")]
    press(ann, "3")
    press(ann, "k")
    expect(ann.get_by_role("heading", name="Reviewed as sport")).to_be_visible()


def test_the_same_answer_is_sent_once_and_keeps_its_name(desk, ann, bo):
    name, path = new_story(desk)
    for reviewer in ann, bo:
        reviewer.goto(path)
        reviewer.get_by_label("Also send it").check()
    for reviewer, said in (ann, "Sent on."), (bo, "Ann has given the same answer"):
        press(reviewer, "1")
        expect(reviewer.locator("#notice")).to_contain_text(said)
        expect(reviewer.get_by_text("Sent on to billing.")).to_be_visible()
    assert (answers_to(desk, name), sent_on(desk).count(name)) == ([(("billing",), "Ann")], 1)


def test_lists_share_no_message_and_undo_goes_back_step_by_step(desk, ann, bo):
    lists = [open_queue(it, "/review/list") for it in (ann, bo)]
    assert (len(lists[0]), bool(lists[1]), lists[0] & lists[1]) == (20, True, set())
    before = desk.corrections()
    for keys in "jx", "x":  # the place in the list is kept
        ann.keyboard.type(keys)
        press(ann, "y")
    assert len(desk.corrections()) == len(before) + 2
    for _ in range(2):
        press(ann, "u")
    assert desk.corrections() == before
    for reviewer in ann, bo:
        open_queue(reviewer)  # which lets go of the list


def test_a_colleague_s_new_topic_moves_no_key(desk, ann, bo):
    (_, first), (name, second) = new_story(desk), new_story(desk)
    ann.goto(first)
    ann.keyboard.type("taccounts")
    press(ann, "Enter")
    press(ann, "n")
    bo.goto(second)
    for key, topic in ("1", "billing"), ("4", "accounts"):
        press(bo, key)
        assert answers_to(desk, name) == [((topic,), "Bo")]


def test_every_quick_press_is_an_answer_to_the_next_message(desk, ann):
    open_queue(ann)
    before = len(desk.corrections())
    with slow_network(ann):
        ann.keyboard.type("yyyyytweath\n")
    expect(ann.get_by_text("6 answers so far")).to_be_visible()
    assert len(desk.corrections()) == before + 6
    assert desk.corrections()[-1][1:] == (("weather",), "Ann")


def test_the_box_stays_unticked(desk, ann):
    open_queue(ann)
    box = ann.get_by_label("Also send it")
    for leave in lambda: press(ann, "s"), lambda: press(ann, "u"), ann.reload:
        box.check()
        press(ann, "y")
        expect(box).to_be_checked()
        box.uncheck()
        leave()
        before = sent_on(desk)
        press(ann, "0")
        assert (box.is_checked(), sent_on(desk)) == (False, before)


def test_a_failed_send_stays_in_sight_of_both(desk, ann, bo):
    path = f"/messages/{desk.kept.with_id('attached@example.org')[0].number}"
    ann.clock.install()
    ann.goto(path)
    ann.get_by_label("Also send it").check()
    press(ann, "3")
    ann.clock.fast_forward(60_000)
    expect(ann.get_by_role("alert")).to_contain_text("Match report: it is over 1 MiB")
    bo.goto("/?kind=unsent&q=report")
    bo.get_by_role("link", name="Match report").click()
    expect(bo.get_by_role("button", name="Try again")).to_be_visible()


def test_a_long_mail_opens_at_its_text_with_the_answers_in_reach(desk, ann):
    route(desk, LARGE.replace(b"attached@", b"another@"))
    ann.goto(f"/messages/{desk.kept.with_id('another@example.org')[0].number}")
    text = ann.locator(".text")
    expect(text).to_be_focused()
    ann.keyboard.press("PageDown")
    wait_until(lambda: text.evaluate("it => it.scrollTop"))
    ann.set_viewport_size({"width": 360, "height": 640})
    ann.reload()
    for name in "Yes", "billing":
        expect(ann.get_by_role("button", name=name)).to_be_in_viewport(ratio=1)
    first_word = text.locator("mark").first.bounding_box()
    assert first_word["y"] + first_word["height"] < ann.locator(".question").bounding_box()["y"]


def test_answers_and_names_outlast_a_restart(browser, tmp_path, toy_model):
    site = filled(tmp_path, toy_model)
    with session(browser) as ann, session(browser) as bo:
        with serve(site) as link:
            for reviewer, name, message_id in (ann, "Ann", "sport-0"), (bo, "Bö", "sport-1"):
                path = f"/messages/{site.kept.with_id(message_id)[0].number}"
                reviewer.goto(str(link.with_path(path, keep_query=True)))
                reviewer.get_by_label("Who is reviewing?").fill(name)
                press(reviewer, "Enter")
                reviewer.wait_for_load_state()
        ann.keyboard.press("1")
        expect(ann.get_by_role("alert")).to_contain_text("The router does not answer")
        with serve(site) as link:
            for reviewer in ann, bo:
                press(reviewer, "1")
                expect(reviewer.get_by_text("is saved once you sign in")).to_be_visible()
            ann.keyboard.type(f"{link.query['token']}\n")
            expect(ann.locator("#notice")).to_contain_text("Corrected: billing.")
            bo.goto(str(link))
            expect(bo.locator("#notice")).to_contain_text("Corrected: billing.")
    assert site.corrections() == [("sport-0", ("billing",), "Ann"), ("sport-1", ("billing",), "Bö")]


@contextmanager
def nginx(folder, recipe, port):
    def listens():
        assert process.poll() is None, "nginx did not start"
        with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
            return True

    certificate = (
        "req -x509 -newkey rsa:2048 -nodes -subj /CN=review -keyout review.key -out review.crt"
    )
    subprocess.run(
        [program("openssl", "openssl"), *certificate.split()],
        cwd=folder,
        check=True,
        capture_output=True,
    )
    (folder / "reviewers.htpasswd").write_text("ann:{PLAIN}secret\nbo:{PLAIN}secret\n")
    kinds = "client_body", "proxy", "fastcgi", "uwsgi", "scgi"
    scratch = " ".join(f"{it}_temp_path {it};" for it in kinds)
    (folder / "nginx.conf").write_text(
        "daemon off; master_process off; pid nginx.pid; events {}"
        f" http {{ access_log off; {scratch} {recipe} }}"
    )
    line = [program("nginx", "nginx"), "-p", folder, "-c", "nginx.conf", "-e", "stderr"]
    with subprocess.Popen(line) as process:
        try:
            wait_until(listens)
            yield
        finally:
            process.terminate()


def test_the_manual_s_nginx_recipe_names_reviewers_over_tls(
    browser, tmp_path, toy_model, monkeypatch
):
    manual = (ROOT / "docs" / "web.md").read_text().replace("example.org", "localhost")
    recipe, keys = re.search("```nginx\n(.*?)```\n\n```yaml\n(.*?)```", manual, re.DOTALL).groups()
    monkeypatch.setenv("ROUTER_TOKEN", TOKEN)
    site, port = filled(tmp_path, toy_model, **yaml.safe_load(keys)["serve"]), free_port()
    own = {"443": f"127.0.0.1:{port}", "8470": str(site.settings.serve.port), "THE_TOKEN": TOKEN}
    recipe = re.sub("|".join(own), lambda found: own[found[0]], recipe)

    def visitor(name, password="secret"):
        credentials = {"username": name, "password": password}
        options = {"base_url": f"https://review.localhost:{port}", "ignore_https_errors": True}
        return session(browser, http_credentials=credentials, **options)

    with nginx(tmp_path, recipe, port), visitor("ann") as ann, visitor("bo") as bo:
        with serve(site):
            with visitor("ann", "wrong") as stranger:
                assert stranger.goto("/").status == 401
            assert open_queue(ann).isdisjoint(open_queue(bo))
            for reviewer in ann, bo:
                press(reviewer, "y")
            classify = (
                "body => fetch('/api/classify', {method: 'POST', body}).then(it => it.status)"
            )
            assert ann.evaluate(classify, LARGE.decode()) == 200
        bo.keyboard.press("y")
        expect(bo.get_by_role("alert")).to_contain_text("The router does not answer")
        with serve(site):
            press(bo, "y")
    assert [by for *_, by in site.corrections()] == ["ann", "bo", "bo"]
