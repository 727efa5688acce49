import pytest

from router.pipeline.read.mail.headers import header_values
from tests.support.reading import body, mail, multipart, part, read


def test_the_fields_of_a_mail():
    message = read(
        "From ann@example.com Thu Aug 22 12:36:23 2002\n"
        "Received: from a\n\tby b\n"
        'FROM: "Lee, Ann" <Ann@Example.com>\n'
        'To: Bob <BOB@example.com>, "c@example.com" <c@example.com>,\n\tteam: d@example.com;\n'
        "cc: e@example.com (Eve)\n"
        "Subject: Folded\n\tsubject\n"
        "Subject: Second\n"
        "Date: Tue, 03 Mar 2026 09:15:00 +0000\n"
        "Message-Id:\n <[One]@example.com> (added by relay)\n"
        "List-ID: The <best> list <Talk.Example.com>\n"
        "X-Gmail-Labels: Secret\nNewsgroups: sci.space\n\nText"
    )
    assert (message.id, message.title, message.body) == (
        "[One]@example.com",
        "Folded subject",
        "Text",
    )
    assert (message.sender_name, message.sender) == ("Lee, Ann", "ann@example.com")
    assert message.recipients == "bob@example.com c@example.com d@example.com e@example.com"
    assert (message.list_id, message.date) == (
        "talk.example.com",
        "Tue, 03 Mar 2026 09:15:00 +0000",
    )


@pytest.mark.parametrize(
    ("header", "name", "address"),
    [
        ("ann@example.com (Ann Lee)", "Ann Lee", "ann@example.com"),
        ("<ann@example.com>", "", "ann@example.com"),
        ("Ann Lee", "Ann Lee", ""),
        ("Lee, Ann <ann@example.com>", "Lee, Ann", "ann@example.com"),
        ('"A <x@y.z>" <ann@example.com>', "A <x@y.z>", "ann@example.com"),
        ("=?utf-8?q?Zo=C3=AB?= <zoe@example.com>", "Zoë", "zoe@example.com"),
        ("=?utf-8?q?Zo=C3=AB_<zoe@example.com>?=", "Zoë", "zoe@example.com"),
        ("Ann [mailto:ann@example.com]", "Ann mailto", "ann@example.com"),
        ("Ann <ann(home)@example.com>", "Ann ann home", "ann@example.com"),
    ],
)
def test_the_sender(header, name, address):
    message = read(f"From: {header}\nSubject: Hi\n\nText")
    assert (message.sender_name, message.sender) == (name, address)


@pytest.mark.parametrize(
    ("subject", "title"),
    [
        ("=?iso-8859-1?Q?caf=E9_au_lait?=", "café au lait"),
        ("=?utf-8?q?caf=C3?=\n =?UTF-8?Q?=A9?= noir", "café noir"),
        ("=?utf-8?q?caf=C3?= =?utf-8?b?qQ?=", "café"),
        ("=?utf-8?B?Y2Fmw?= =?utf-8?B?6k=?=", "café"),
        ("=?utf-8?q?two words?=", "two words"),
        ("=?utf-8?q?=C3=A9t=C3=A9?=", "été"),
        ("=?utf-8?q?Ready?=21?=", "Ready?!"),
        ("=?utf-8*fr?q?=C3=A9t=C3=A9", "été"),
        ("=?utf-8?B?Y2Fm\n w6k=?=", "café"),
        ("Re:=?koi8-r?B?xM/N?==?iso-8859-1?q?_=E9?=", "Re:дом é"),
        ("=?iso-8859-1?q?caf=C3=A9?=", "café"),
        ("=?bogus?q?caf=E9?=", "café"),
        ("=?ISO-2022-JP?B?GyRCTT0bKEI=?= =?ISO-2022-JP?B?GyRCOzsbKEI=?=", "予算"),
        ("=?utf-16?B?//5hAA==?= =?utf-16?B?//5iAA==?=", "ab"),
        ("予算".encode("iso2022_jp"), "予算"),
        ("naïve", "naïve"),
        ("1 + 1 =? 2", "1 + 1 =? 2"),
    ],
)
def test_the_subject(subject, title):
    assert read(mail(subject=subject)).title == title


def test_raw_bytes_in_a_header_take_the_charset_of_a_nested_part():
    entity = multipart("mixed", part("text", "text/plain; charset=koi8-r"))
    assert read(mail(entity, "Дом".encode("koi8_r"))).title == "Дом"


@pytest.mark.parametrize(
    "raw",
    [
        "From: a@b.c\r\nSubject: Hi\r\n\r\nthe text",
        "From: a@b.c\rSubject: Hi\r\rthe text",
        "\ufeffFrom: a@b.c\nSubject: Hi\n\nthe text",
        "\n\nFrom: a@b.c\nSubject: Hi\n\nthe text",
        ">From a@b.c Mon Jan  1 00:00:00 2001\nFrom: a@b.c\nSubject: Hi\n\nthe text",
        "From: a@b.c\nSubject: Hi\nthe text",
        "From: a@b.c\nSubject: Hi\n \nthe text",
        "From: a@b.c\nSubject: Hi\n \n  the text\n\n",
        "From : a@b.c\nSubject : Hi\n\nthe text",
        "From: a@b.c\nOrganization: Folded\nwithout indent\nSubject: Hi\n\nthe text",
        "From: a@b.c\nSubject: Hi\nArticle-I.D.: x.1\nKeywords: a\nb\nLines: 1\n\nthe text",
        "Subject: Hi\nthe text",
        "From: a@b.c\nSubject: Hi\nCategory: label\nthe: text",
        "From: a@b.c\nSubject: Hi\n\nthe text".encode("utf-16"),
    ],
)
def test_an_untidy_header_block_loses_nothing(raw):
    assert (read(raw).title, body(raw)) == ("Hi", "the text")


@pytest.mark.parametrize("label", ["", "; charset=iso-8859-1", "; charset=utf-8"])
def test_a_short_raw_subject_takes_the_charset_that_the_body_shows(label):
    text = "Курьер привезет посылку завтра утром".encode("koi8_r")
    assert read(mail(part(text, f"text/plain{label}"), "Да".encode("koi8_r"))).title == "Да"


def test_a_mail_of_headers_alone():
    assert read("From: a@b.c\nSubject: Only this").title == "Only this"


def test_header_values_are_all_given_and_decoded():
    raw = b"From x\nX-Label: =?utf-8?q?Re=C3=A7us?=,\n Inbox\nx-label: two\n\nX-Label: body"
    assert header_values(raw, "X-LABEL") == ["Reçus, Inbox", "two"]
    assert header_values(raw.decode(), "Missing") == []
    assert header_values(b'{"x-label": "json"}', "x-label") == []
