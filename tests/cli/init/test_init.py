import json
import re
import socket
from collections import Counter

import pytest
import yaml

from benchmarks import corpora
from router.cli.init.configuration import ready_rules
from router.connectors.configuration import load
from router.connectors.imap.folders import PASSWORD_VARIABLE
from router.daemon.service import drain
from router.errors import RouterError
from router.model import store
from router.pipeline.decider import Decider
from tests.support.dovecot import PASSWORD, Dovecot
from tests.support.imap import mail
from tests.support.in_process import command
from tests.support.kafka import broker, unique  # noqa: F401 - a fixture
from tests.support.needs import shared
from tests.support.toy import WORDS, story
from tests.support.web import toy_feed, web  # noqa: F401 - a fixture

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def dovecot():
    with Dovecot(tls=False) as server:
        yield server


@pytest.fixture
def user(dovecot, monkeypatch):
    monkeypatch.delenv(PASSWORD_VARIABLE, raising=False)
    person = dovecot.new_user()
    person.add("INBOX", *map(mail, WORDS))
    yield person
    person.leave()


@pytest.fixture
def config(tmp_path):
    (tmp_path / "my: router").mkdir()
    return tmp_path / "my: router" / "mail #1.yaml"


@pytest.fixture
def topics(tmp_path):
    (path := tmp_path / "topics.yaml").write_text(yaml.safe_dump(WORDS))
    return path


def test_answers_lead_to_a_configuration_with_no_password_in_it(user, config):
    before = user.contents()
    described = [f"{topic}: {words}" for topic, words in WORDS.items()]
    answers = "", user.address, "desc", *described, "", "label", "y", PASSWORD, "y", "y"
    said = command("init", "--config", config, typed="\n".join(answers) + "\n")
    assert "labelled billing" in said
    assert "Dry run of 3 mails" in said
    assert PASSWORD not in said + config.read_text()
    settings = load(config)
    assert settings.input.imap.password_file.read_text() == f"{PASSWORD}\n"
    assert settings.input.imap.password_file.stat().st_mode & 0o777 == 0o600
    assert (settings.output.imap.dry_run, settings.output.imap.action) == (False, "label")
    assert settings.rules[0].name == "auto-replies"
    assert user.contents() == before
    assert "Nothing new" in command("learn", "--config", config, "--once")
    moved = config.parent.rename(config.parent.with_name("moved")) / config.name
    assert "OK" in command("check", "--config", moved, "--connect")
    assert ": model " in command("learn", "--config", moved, "--once")


def test_a_script_gets_a_dry_run_unless_it_says_yes(user, config, topics, monkeypatch):
    monkeypatch.setenv(PASSWORD_VARIABLE, PASSWORD)
    line = "init", "--config", config, "--mailbox", user.address, "--topics", topics
    command(*line)
    assert load(config).output.imap.dry_run
    with pytest.raises(RouterError, match="add --overwrite"):
        command(*line, "--yes")
    command(*line, "--yes", "--overwrite")
    assert not load(config).output.imap.dry_run
    assert PASSWORD not in config.read_text()


@pytest.mark.parametrize(
    ("password", "cause"),
    [("", "needs a password"), ("wrong", "cannot log in"), (PASSWORD, "describe the topics")],
)
def test_a_failure_leaves_no_file(user, config, monkeypatch, password, cause):
    monkeypatch.setenv(PASSWORD_VARIABLE, password)
    with pytest.raises(RouterError, match=cause):
        command("init", "--config", config, "--mailbox", user.address, "--yes")
    assert list(config.parent.iterdir()) == []


def test_feeds(web, config, topics):  # noqa: F811
    feeds = [f"--feeds={web.serve(f'/{it}', toy_feed(it, range(4)))}" for it in WORDS]
    said = command("init", "--config", config, *feeds, "--topics", topics)
    assert "Dry run of 12 messages" in said
    assert "4  weather" in said
    assert (len(load(config).input.feeds.addresses), load(config).output.atom) == (3, True)


def test_overlapping_descriptions_bring_the_offer_of_independent_topics(web, config):  # noqa: F811
    feed = web.serve("/sport", toy_feed("sport", range(4)))
    answers = "feeds", feed, "desc", "sport: Football and tennis", "football: Football", "", ""
    said = command("init", "--config", config, typed="\n".join(answers) + "\n")
    assert "football and sport overlap" in said
    assert store.load(load(config).model).manifest.independent


@pytest.mark.parametrize("count", [0, 4])
def test_kafka(broker, config, topics, count):  # noqa: F811
    inbox = broker.create(unique("inbox"))
    broker.produce(inbox, [json.dumps(story(it, n)).encode() for it in WORDS for n in range(count)])
    source = "--kafka", broker.address, "--input-topic", inbox
    said = command("init", "--config", config, *source, "--topics", topics)
    assert f"Dry run of {3 * count} messages" in said
    assert store.load(load(config).model).topics == tuple(WORDS)
    assert "routed.sport" not in broker.topics()


@pytest.mark.parametrize(
    ("headers", "topic"),
    [
        ("Auto-Submitted: auto-replied (vacation)", "Auto-replies"),
        ("X-Autoreply: yes", "Auto-replies"),
        ("Precedence: auto_reply", "Auto-replies"),
        ("Auto-Submitted: Auto-Generated", "Notifications"),
        ("From: no-reply@shop.example", "Notifications"),
        ("From: no-reply@shop.example\nList-Unsubscribe: <https://shop.example>", "Newsletters"),
        ("List-Unsubscribe: <mailto:off@example.org>\nList-Post: NO", "Newsletters"),
        ("From: weekly@newsletter.shop.example", "Newsletters"),
        ("List-Unsubscribe: <mailto:off@example.org>\nList-Post: <mailto:a@example.org>", "sport"),
        ("Auto-Submitted: auto-replied\nContent-Type: multipart/report", "sport"),
        ("Auto-Submitted: no", "sport"),
        ("Auto-Submitted: auto-generated\nX-MS-Exchange-Inbox-Rules-Loop: a@example.org", "sport"),
        ("From: noreply@a.example\nX-MS-Exchange-Inbox-Rules-Loop: b@a.example", "Notifications"),
        ("From: noreply@forms.example\nReply-To: Ann <ann@example.org>", "sport"),
        ("From: noreply@shop.example\nReply-To: support@shop.example", "Notifications"),
    ],
)
def test_the_ready_rules(toy_model, tmp_path, headers, topic):
    (rules := tmp_path / "rules.yaml").write_text(ready_rules())
    raw = mail("sport").replace(b"From: someone@example.org", headers.encode())
    (path := tmp_path / "mail.eml").write_bytes(raw)
    decision = json.loads(command("classify", path, "--model", toy_model, "--config", rules))
    assert decision["topics"][0]["topic"] == topic
    assert (decision["rule"] is None) == (topic == "sport")
    assert topic == "sport" or decision["band"] == "low"


def test_the_ready_rules_on_real_mail(toy_model, tmp_path):
    shared("corpora/spamassassin.tar.gz")
    (rules := tmp_path / "rules.yaml").write_text(ready_rules())
    decider, shares = Decider.load(toy_model, load(rules)), {}
    for group in "hard-ham-1", "easy-ham-1":  # commercial mail; people's mail and their lists
        raws = [it.raw for it in corpora.spamassassin() if it.topics == (group,)]
        by_rule = Counter(
            it.rule for it in decider.decide(raws).decisions if it.band == "low" and it.rule
        )
        print(group, len(raws), by_rule)
        shares[group] = by_rule.total() / len(raws)
    assert shares["hard-ham-1"] > 0.4
    assert shares["easy-ham-1"] < 0.02


def test_a_wrong_address_is_found_before_the_other_questions(config):
    with socket.socket() as taken:
        taken.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{taken.getsockname()[1]}"
        for typed in f"mailbox\nimap://{address}\nann\n", f"kafka\n{address}\n":
            with pytest.raises(RouterError, match=f"cannot reach {address}"):
                command("init", "--config", config, typed=typed)


def test_junk_and_the_inbox_teach_what_to_leave_and_marked_spam_stays(user, config, monkeypatch):
    monkeypatch.setenv(PASSWORD_VARIABLE, PASSWORD)
    for topic in WORDS:
        user.add(topic, *(mail(topic, number) for number in range(100, 140)))
    user.add("Junk", *(b"Subject: Prize %d\r\n\r\nClaim your lottery win" % it for it in range(5)))
    user.add("INBOX", *(b"Subject: Lunch %d\r\n\r\nSoup or a sandwich?" % it for it in range(10)))
    user.add("INBOX", b"X-Spam-Flag: YES\r\n" + mail("sport", 1))
    user.add("INBOX", mail("sport", 2), flags=["$Junk"])
    user.add("INBOX", b"X-Spam-Status: Yes\r\n" + mail("sport", 3), flags=["$NotJunk"])
    before = user.contents()
    said = command("init", "--config", config, "--mailbox", user.address, "--yes")
    assert "5 with none" in said
    assert "sampled 16 messages from input.imap" in said
    assert re.search(r"file about \d+% of your messages, about \d+% of them rightly", said)
    assert user.contents() == before

    settings = load(config)
    drain(settings, store.load(settings.model))
    assert (len(user.fetch("INBOX")), len(user.fetch("sport"))) == (12, 42)
