import base64
import json
from urllib.parse import urlencode

import pytest

from router.pipeline.read.own_fields import RawRecords, thread_links
from tests.support.reading import READER, body, mail, read, spaced

MAIL = mail("References: <a@x>\n\nWheat fell", "Harvest").decode()
STORY = json.dumps({"title": "Harvest", "body": "Wheat fell"})
SNS = {"Type": "Notification", "MessageId": "n1", "TopicArn": "arn:aws:sns:x", "Signature": "a b c"}
STOCK = {**SNS, "Subject": "Amazon SES Email Receipt Notification"}
SES = {"notificationType": "Received", "mail": {"source": "b@x"}, "receipt": {"note": "a b c d"}}
EVENT = {"specversion": "1.0", "id": "e1", "source": "/wire"}


def b64(data):
    return base64.urlsafe_b64encode(data.encode() if isinstance(data, str) else data).decode()


def gmail_part(kind, content=None, *parts, filename="", **headers):
    return {
        "mimeType": kind,
        "filename": filename,
        "headers": [{"name": name.replace("_", "-"), "value": it} for name, it in headers.items()],
        "body": {"data": b64(content).rstrip("=")} if content else {"size": 0},
        "parts": list(parts),
    }


def gmail(*arguments, **headers):
    payload = gmail_part(*arguments, **{"From": "ann@example.com", "Subject": "Harvest"} | headers)
    return {"id": "g1", "threadId": "t1", "snippet": "Wheat", "payload": payload}


def adf(text):
    paragraph = {"type": "paragraph", "content": [{"type": "text", "text": text}]}
    return {"type": "doc", "version": 1, "content": [paragraph]}


def jira(**fields):
    fields |= {"summary": "Harvest", "project": {"name": "Farm and Food"}}
    return {"webhookEvent": "jira:issue_updated", "issue": {"key": "A-1", "fields": fields}}


RECORDS = {
    "gmail, one part": gmail("text/plain", "Wheat fell", Content_Transfer_Encoding="7bit"),
    "gmail, html": gmail("text/html", "<p>Wheat <b>fell</b><style>p {}</style>"),
    "gmail, attached text": gmail(
        "multipart/mixed",
        None,
        gmail_part("text/plain", "Wheat fell"),
        gmail_part("text/plain", "a log", filename="log.txt"),
    ),
    "gmail, metadata only": gmail("multipart/mixed") | {"snippet": "Wheat fell"},
    "gmail, raw": {"id": "g1", "threadId": "t1", "snippet": "Wheat", "raw": b64(MAIL)},
    "gmail, a thread": {"id": "t1", "historyId": "9", "messages": [gmail("text/x", "Wheat fell")]},
    "gmail, in connect": {"schema": None, "payload": gmail("text/plain", "Wheat fell")},
    "ses, base64": STOCK | {"Message": json.dumps(SES | {"content": b64(MAIL)})},
    "ses, utf-8": STOCK | {"Message": json.dumps(SES | {"content": MAIL})},
    "ses, in sqs": {"messageId": "q", "body": json.dumps(STOCK | {"Message": MAIL})},
    "ses, in lambda": {"Records": [{"EventSource": "aws:sns", "Sns": STOCK | {"Message": MAIL}}]},
    "sns, json": SNS | {"Subject": "New story", "Message": STORY},
    "sns, text": SNS | {"Subject": "Harvest", "Message": "Wheat fell"},
    "cloudevents, json": EVENT | {"subject": "story 7", "data_base64": b64(STORY)},
    "cloudevents, mail": EVENT | {"data_base64": b64(MAIL)},
    "cloudevents, text": EVENT | {"subject": "Harvest", "data_base64": b64("Wheat fell")},
    "jira, cloud": jira(description=adf("Wheat fell")),
    "jira, a comment": jira(description="Wheat") | {"comment": {"body": "fell"}},
    "ninjs 1": {"uri": "u", "subject": [{"name": "farm life"}], "headline": "Harvest"}
    | {"body_xhtml": "<p>Wheat fell</p>", "usageterms": "Not for use in any way"},
    "ninjs 2": {
        "uri": "u",
        "headlines": [{"role": "main", "value": "Harvest"}],
        "descriptions": [{"role": "summary", "value": "Wheat"}],
        "bodies": [{"value": "Wheat fell"}, {"value": "<p>Wheat fell</p>"}],
        "associations": [{"headlines": [{"value": "A photo of a field"}]}],
    },
    "like ninjs": {"subject": ["farm life"], "headline": "Harvest", "body": "Wheat fell"},
    "only like gmail": {"thread_id": 1, "snippet": "Wheat", "payload": json.loads(STORY)},
    "only like jira": {"issue": json.loads(STORY), "timestamp": 1},
}


@pytest.mark.parametrize("record", RECORDS.values(), ids=RECORDS)
def test_a_service_gives_the_message_and_nothing_else(record):
    for message in read(json.dumps(record)), READER.read_record(record):
        assert (message.title, spaced(message.body)) == ("Harvest", "Wheat fell")


def test_services_are_read_alike_in_a_mixed_batch_and_when_decoded():
    raws = [json.dumps(it, separators=",:") for it in RECORDS.values()]
    assert READER.read_many(raws) == READER.read_many(RECORDS.values()) == list(map(read, raws))


def test_gmail_keeps_its_id_sender_and_charset():
    record = gmail("text/plain", "Хлеб".encode("koi8-r"), Content_Type="text/plain; charset=koi8-r")
    message = read(json.dumps(record))
    assert (message.id, message.sender, message.body) == ("g1", "ann@example.com", "Хлеб")


def test_ses_without_the_mail_gives_its_headers_and_never_the_stock_subject():
    common = {"commonHeaders": {"subject": "Harvest", "from": ["Ann <ann@x>"], "to": ["bob@x"]}}
    known = read(json.dumps(STOCK | {"Message": json.dumps(SES | {"mail": common})}))
    assert (known.id, known.title, known.body) == ("n1", "Harvest", "")
    assert (known.sender, known.recipients) == ("ann@x", "bob@x")
    untitled = read(json.dumps(STOCK | {"Message": "From: a@x\nTo: b@x\n\nWheat fell"}))
    assert (untitled.title, untitled.body) == ("", "Wheat fell")


def test_a_cloudevent_that_holds_no_text_is_refused_by_name():
    assert "PNG" in READER.read(json.dumps(EVENT | {"data_base64": b64(b"\x89PNG\0")})).detail


def multipart_form(fields, line_end=b"\r\n"):
    parts = [
        b'--x\nContent-Disposition: form-data; name="%s"\n\n%s\n' % (name.encode(), it.encode())
        for name, it in fields.items()
    ]
    upload = b'--x\nContent-Disposition: form-data; name="body"; filename="a"\n\nno text\n--x--\n'
    return b"".join([*parts, upload]).replace(b"\n", line_end)


def posted(kind, content):
    return b"POST /in HTTP/1.1\r\nHost: a\r\nContent-Type: %s\r\n\r\n%s" % (kind, content)


ENCODINGS = {
    "urlencoded": lambda fields: urlencode(fields).encode() + b"\n",
    "multipart": multipart_form,
    "multipart, line feeds": lambda fields: multipart_form(fields, b"\n"),
    "multipart, old mac": lambda fields: multipart_form(fields, b"\r"),
    "with its type": lambda it: b"Content-Type: multipart/form-data\n\n" + multipart_form(it),
    "with its request": lambda it: posted(
        b"application/x-www-form-urlencoded", urlencode(it).encode()
    ),
    "as json": json.dumps,
}
FIELDS = {"from": "Ann <ann@example.com>", "subject": "Harvest"}
FORMS = {
    "sendgrid": FIELDS | {"headers": "References: <a@x>", "charsets": "{}", "text": "Wheat fell"},
    "sendgrid, raw": FIELDS | {"charsets": "{}", "dkim": "it is all fine", "email": MAIL},
    "mailgun": FIELDS
    | {"message-headers": '[["References", "<a@x>"]]', "body-html": "<p>Wheat fell"},
    "mailgun, raw": FIELDS | {"body-mime": MAIL},
    "any form": FIELDS | {"message": "Wheat fell", "references": "<a@x>"},
}


@pytest.mark.parametrize("fields", FORMS.values(), ids=FORMS)
@pytest.mark.parametrize("encoded", ENCODINGS.values(), ids=ENCODINGS)
def test_a_form_post_is_read_as_its_mail(fields, encoded):
    raw = encoded(fields)
    assert (read(raw).sender, read(raw).title) == ("ann@example.com", "Harvest")
    assert body(raw) == "Wheat fell"
    assert list(thread_links(RawRecords([raw]))[0].parents) == ["a@x"]


@pytest.mark.parametrize("text", ["a=1&b=2", "text=red & subject=blue", "--\nContent is king"])
def test_text_that_only_resembles_a_form_stays_text(text):
    assert read(text).body == text
