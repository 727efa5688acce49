"""The recipes of docs/lmtp.md, as written but for the port, on a real Postfix."""

import re
import smtplib

import pytest

from tests.support.commands import wait_until
from tests.support.daemon import Daemon, decisions_in, write_config
from tests.support.needs import ROOT
from tests.support.postfix import Postfix
from tests.support.toy import story

pytestmark = pytest.mark.slow

MANUAL = (ROOT / "docs/lmtp.md").read_text()
ONE_ADDRESS, COPY_OF_ALL = re.findall(r"```text\n(.*?)```", MANUAL, re.DOTALL)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("postfix")


@pytest.fixture(scope="module")
def port(folder, toy_model):
    keys = {"input": {"lmtp": 0}, "output": {"directory": "out"}, "metrics": {"port": 0}}
    with Daemon(write_config(folder, model=toy_model, **keys)) as daemon:
        yield str(daemon.ready().events("listening for mail")[0]["port"])


def mail(name):
    told = story("billing", 1)
    return f"Message-ID: <{name}>\r\nSubject: {told['title']}\r\n\r\n{told['body']}\r\n"


def routed(folder):
    return {each["id"]: each["topics"][0]["topic"] for each in decisions_in(folder)}


def test_one_address_goes_to_the_router_and_the_others_stay_as_they_were(folder, port):
    with Postfix(ONE_ADDRESS.replace("2424", port)) as postfix:
        postfix.send("desk@example.com", mail("to-desk"))
        postfix.send("ann@example.com", mail("to-ann"))
        with pytest.raises(smtplib.SMTPRecipientsRefused, match="User unknown"):
            postfix.send("stranger@example.com", mail("to-stranger"))
        wait_until(lambda: postfix.read("log").count("status=sent") == 2)
        assert "to-ann" in postfix.read("mail/ann")
    assert routed(folder)["to-desk"] == "billing"
    assert "to-ann" not in routed(folder)


def test_the_router_gets_a_copy_of_mail_that_is_delivered_as_before(folder, port):
    with Postfix(COPY_OF_ALL.replace("2424", port)) as postfix:
        postfix.send("ann@example.com", mail("copied"))
        wait_until(lambda: postfix.read("log").count("status=sent") == 2)
        assert "copied" in postfix.read("mail/ann")
    assert routed(folder)["copied"] == "billing"
