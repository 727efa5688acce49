"""A mail that the kernel scans must be the message that the plain reader gives."""

import random

import pytest

from router.pipeline.read import limits
from router.pipeline.read.batches import BatchReader
from router.pipeline.read.mail import scanning
from router.pipeline.read.mail.headers import USED, first_header, read_head
from router.pipeline.read.mail.scanning import scan_heads
from router.pipeline.read.reader import Reader

MAIL = b"From: ann@example.com\nSubject: Wheat\n\nRain came at last.\n"
NAMES = [*USED, b"Received", b"DKIM-Signature", b"X-To", b"Tone", b"Content", b"Note", b"T"]
VALUES = [
    *(b"", b" ", b" Ann Lee <Ann@example.com>", b"bo@example.com, cy@example.com", b" <1@a.b> "),
    *(b" text/html", b" text/plain; charset=koi8-r", b" multipart/mixed; boundary=b", b" inline"),
    *(b" base64", b" =?utf-8?Q?Bl=C3=A9?=", b" Bl\xe9", b" a\n\tb\r\n  c", b" b=" + b"Zz" * 70),
]
OPENINGS = [
    *[b""] * 20,
    *[b"From ann@example.com Thu Aug 22 12:36:23 2002\n"] * 5,
    *(b"From : ann\n", b"From  ann\n", b"from ann\n", b">From ann\n", b"\n", b"\xef\xbb\xbf"),
    *(b'{"a":1}\n', b"To: a\rCc: " + b"b" * 2000 + b"\n", b"To:" + b" a\n" * 12_000),
]
BODIES = [b"", b"Oats held.", b"  Oats\n\nheld", b"--b\n\n<p>Rye</p>\n--b--\n", b"Cc: a@b.c\n\nRye"]
DAMAGE = [
    b"\n",
    b"\r",
    b"\0",
    b" ",
    b":",
    b"\x7f",
    b"\xff",
    b"\n \n",
    b"\n\t\r\n ",
    b"\nodd\n",
]


def random_mail(chance):
    end = chance.choice([b"\n", b"\r\n"])
    lines = [
        chance.choice([bytes.lower, bytes.title, bytes.upper])(name) + b":" + chance.choice(VALUES)
        for name in chance.choices(NAMES, k=chance.randrange(14))
    ]
    mail = chance.choice(OPENINGS) + end.join([*lines, b"", chance.choice(BODIES)])
    for _ in range(chance.choice([0, 0, 1, 3])):
        at = chance.randrange(len(mail))
        mail = mail[:at] + chance.choice(DAMAGE) + mail[at + chance.randrange(2) :]
    return mail if chance.random() < 0.9 else mail[: chance.randrange(len(mail))]


@pytest.mark.parametrize("seed", range(4))
def test_random_mail_is_read_as_the_plain_reader_reads_it(seed):
    chance = random.Random(seed)
    raws = [random_mail(chance) for _ in range(2000)]
    scanned = {raw: it for raw, it in zip(raws, scan_heads(raws), strict=True) if it}
    assert 500 < len(scanned) < 1500
    for raw, found in scanned.items():
        assert found == read_head(raw, first_header(raw, 0, len(raw)), len(raw)), raw
    assert list(BatchReader().read(raws)) == Reader().read_many(raws)


def test_mail_keeps_its_place_among_other_messages():
    raws = [MAIL, b'{"title": "Oats"}', MAIL.decode(), None, b"Rye held", b""] * 50
    assert list(BatchReader(records_a_value=0).read(raws)) == Reader().read_many(raws)


def test_a_mail_over_the_limit_is_still_refused():
    huge = MAIL.ljust(limits.MAX_BYTES + 1)
    assert BatchReader().read([*[MAIL] * 10, huge])[-1].code == "too_large"


def test_only_a_batch_of_mail_needs_the_kernel(monkeypatch):
    monkeypatch.delattr(scanning, "_scan")
    assert not any(scan_heads([b'{"a":1,\n "b":2}', b"Rain came.\nAt last.", b"<p>Rye</p>"] * 10))
    assert not any(scan_heads([MAIL]))
