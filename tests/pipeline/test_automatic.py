import json

import pytest

from router.connectors.configuration import Settings
from router.daemon.runtime import routing_runtime
from router.model import store
from router.pipeline.envelope import Envelope
from tests.support.toy import story

STORY = story("billing")
ALL_HIGH = {"priority": {"high": 0.001, "low": 0.0005}}


def mail(headers="", subject=STORY["title"], body=STORY["body"]):
    return f"From: ann@example.org\r\n{headers}Subject: {subject}\r\n\r\n{body}".encode()


def record(**fields):
    return json.dumps(STORY | fields).encode()


def bands(toy_model, raws, **keys):
    runtime = routing_runtime(Settings.model_validate(ALL_HIGH | keys), store.load(toy_model))
    done = runtime.processor.process([Envelope(raw, "in/0/0", 0) for raw in raws])
    return [it.band for it in done.decisions]


@pytest.mark.parametrize(
    ("raw", "band"),
    [
        (mail(), "high"),
        (mail("Auto-Submitted: no\r\n"), "high"),
        (mail(body=f"Auto-Submitted: auto-replied\n{STORY['body']}"), "high"),
        (mail("Auto-Submitted: Auto-Replied (vacation)\r\n"), "low"),
        (mail("X-Autoreply: yes\r\n"), "low"),
        (mail(subject=f"Automatic reply: {STORY['title']}"), "low"),
        (mail(subject=f"Out of Office: {STORY['title']}"), "low"),
        (mail(subject=f"[EXTERNAL] [BIZ-4] Auto-reply: {STORY['title']}"), "low"),
        (record(headers={"Auto-Submitted": "auto-replied"}), "low"),
        (record(headers=[{"name": "Auto-Submitted", "value": "auto-replied"}]), "low"),
        (record(headers="Auto-Submitted: auto-replied\n"), "low"),
        (record(body=f"Your desk auto-replied. {STORY['body']}"), "high"),
    ],
)
def test_an_automatic_reply_is_never_high(toy_model, raw, band):
    assert bands(toy_model, [raw]) == [band]


def test_nor_as_a_record_of_a_familiar_shape(toy_model):
    titles = [STORY["title"], f"Automatische Antwort: {STORY['title']}"] * 100
    raws = [json.dumps({**STORY, "title": it}).encode() for it in titles]
    assert bands(toy_model, raws) == ["high", "low"] * 100


def test_nor_in_a_thread_that_is_high(toy_model):
    reply = "In-Reply-To: <a>\r\n"
    raws = [mail("Message-ID: <a>\r\n"), mail(reply, "Auto: away", "Back soon"), mail(reply, "Re")]
    assert bands(toy_model, raws, threads={"follow": True}) == ["high", "low", "high"]
