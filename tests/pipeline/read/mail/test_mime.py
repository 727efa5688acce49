import base64
import binascii
import email.message
import email.policy

import pytest
from hypothesis import given
from hypothesis import strategies as st

from router.pipeline.read.limits import MAX_DEPTH, MAX_PARTS
from tests.support.reading import READER, body, mail, multipart, part, read, spaced

LONG = " ".join(f"word{number}" for number in range(40))
BASE64 = "Content-Transfer-Encoding: base64"
QUOTED = "Content-Transfer-Encoding: Quoted-Printable"
ATTACHED = 'Content-Disposition: attachment; filename="a"'
IMAGE = part("iVBORw0KGgo=", "image/png", BASE64)
ENCODED = base64.encodebytes(LONG.encode()).decode()


def html(text):
    return part(f"<p>{text}</p>", "text/html")


@pytest.mark.parametrize(
    ("entity", "expected"),
    [
        (multipart("mixed", part("one"), IMAGE, html("two"), "\nthree"), "one two three"),
        (multipart("alternative", part(LONG), html(LONG)), LONG),
        (multipart("alternative", html(LONG), part("stub")), LONG),
        (multipart("alternative", part("view it online " * 50), html(LONG)), LONG),
        (multipart("alternative", part(LONG), html("<img src=a>")), LONG),
        (multipart("alternative", part(LONG), html("stub")), f"stub {LONG}"),
        (multipart("alternative", part("x"), multipart("related", html("rich"), IMAGE)), "rich"),
        (multipart("alternative", html("party"), part("SUMMARY:a b c", "text/calendar")), "party"),
        (multipart("related", html("root"), part("css", "text/plain", "Content-ID: <a>")), "root"),
        (multipart("related", IMAGE, part("root", "text/html", "Content-ID: <a>")), "root"),
        (multipart("signed", part("said"), part("sig", "application/pgp-signature")), "said"),
        (multipart("digest", "\nSubject: a\n\none", "\nSubject: b\n\ntwo"), "a one b two"),
        (multipart("mixed", "Note: no headers here\n\nat all"), "Note no headers here at all"),
        (part("BEGIN:VEVENT\nSUMMARY;X=y:Bud\n get\\nplan\nUID:1", "text/calendar"), "Budget plan"),
        (part("<color><param>red</param>ri</color>ch", "text/enriched"), "rich"),
        (part("<html><body>mis<b>labelled</b></body></html>"), "mislabelled"),
        (part("use <b>bold</b> tags"), "use b bold b tags"),
        (part("typeless", "text"), "typeless"),
    ],
)
def test_the_text_is_what_a_mail_program_shows(entity, expected):
    assert body(mail(entity)) == expected


@pytest.mark.parametrize(
    "attachment",
    [
        part("secret", "text/plain", ATTACHED),
        part("secret", "text/html", "content-disposition:\n ATTACHMENT"),
        part("secret", 'text/plain; name="log.txt"'),
        part("secret", "text/csv", "Content-Disposition: inline; filename*=utf-8''a.csv"),
        part("secret", "application/octet-stream"),
        part("FN:secret", "text/x-vcard"),
        part("X-Folder: secret", "text/rfc822-headers"),
        part("Status: secret", "message/delivery-status"),
        part("begin 644 a.gif\n" + binascii.b2a_uu(b"x" * 45).decode() * 3 + "`\nend\n"),
        part("--z\n\nsecret\n--z--", "multipart/mixed; boundary=z", ATTACHED),
    ],
)
def test_an_attachment_is_not_read(attachment):
    assert body(mail(multipart("mixed", part("text"), attachment))) == "text"


def test_an_attachment_before_the_text_is_not_read_either():
    named = part("secret", 'text/plain; name="log.txt"')
    assert body(mail(multipart("mixed", named, part("text")))) == "text"
    assert body(mail(multipart("mixed", named, IMAGE))) == "secret"


@pytest.mark.parametrize("headers", [(), (ATTACHED,), (BASE64,), (QUOTED,)])
def test_a_forwarded_message_gives_its_subject_and_text(headers):
    inner = b"X-Folder: label\n" + mail(multipart("mixed", html("inner"), IMAGE), "Trip")
    encode = {(BASE64,): base64.encodebytes, (QUOTED,): binascii.b2a_qp}.get(headers, bytes)
    forward = part(encode(inner), "message/rfc822", *headers)
    assert body(mail(multipart("mixed", part("see"), forward))) == "see Trip inner"


@pytest.mark.parametrize(
    ("header", "content"),
    [
        ("boundary=b", "preamble\n--b\n\none\n--b \t\n\ntwo\n--b--\nepilogue"),
        ("boundary=b", "--b\n\none\n--b\n\ntwo"),
        ('BOUNDARY = "a (b)=?"', "--a (b)=?\n\none\n--a (b)=?\n\ntwo\n--a (b)=?--"),
        ('boundary*1="b"; boundary*0="a"', "--ab\n\none\n--ab\n\ntwo\n--ab--"),
        ("boundary=wrong", "--b\nContent-Type: text/plain\n\none\n--b\n\ntwo\n--b--"),
        ("", "--b\nContent-Type: text/plain\n\none\n--b\n\ntwo\n--b--"),
        ("boundary=b", "one two"),
        ("boundary=b", "one two\n--b--\n"),
        (
            "boundary=b",
            "--b\nContent-Type: multipart/mixed; boundary=b1\n\n--b1\n\none\n--b\n\ntwo",
        ),
        (
            "boundary=b",
            "--b\nContent-Type: multipart/mixed; boundary=b\n\n--b\n\none\n--b--\n--b\n\ntwo",
        ),
        ("boundary=long-enough", "--long-enough\n\none--long-enough\n\ntwo--long-enough--"),
    ],
)
@pytest.mark.parametrize("line_end", [b"\n", b"\r\n"])
def test_damaged_boundaries_lose_nothing(header, content, line_end):
    raw = mail(part(content, f"multipart/mixed; {header}")).replace(b"\n", line_end)
    assert body(raw) == "one two"


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (ENCODED.replace("=", ""), LONG),
        (ENCODED.replace("\n", " \n\n"), LONG),
        (ENCODED[:30] + "!" + ENCODED[30:], LONG),
        (ENCODED.replace("\n", "")[:101] + "\n" + ENCODED.replace("\n", "")[101:], LONG),
        (ENCODED.replace("\n", " "), LONG),
        (ENCODED + "Thanks\n", f"{LONG} Thanks"),
        (ENCODED + "\n" + "_" * 40 + "\nList info\n", f"{LONG} {'_' * 40} List info"),
        (
            ENCODED + "-- \nhttps://lists.example/Talk/Info\n",
            f"{LONG} https lists example Talk Info",
        ),
        ("Scanned by Relay\n\n" + ENCODED, f"Scanned by Relay {LONG}"),
        ("b25lIHR3byB4\n\nSent\n", "one two x Sent"),
        ("b25lIA==\ndHdvIA==\ndGhyZWU=\n", "one two three"),
        ("b25lIA==dHdv", "one two"),
        ("b25lIHR3bw", "one two"),
        ("b25l!IHR3bw==", "one two"),
        ("This was never encoded.\nHonest\n", "This was never encoded Honest"),
    ],
)
def test_damaged_base64_is_saved(content, expected):
    assert body(mail(part(content, "text/plain", BASE64))) == expected


@pytest.mark.parametrize("damage", ["", "*"])
def test_a_lost_character_of_base64_spoils_only_its_line(damage):
    content = ENCODED[:90] + damage + ENCODED[91:]
    assert body(mail(part(content, "text/plain", BASE64))).endswith(LONG[120:])


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("sof= \t\r\nt caf=c3=a9", "soft café"),
        ("a = b =ZZ 100%=", "a = b =ZZ 100%"),
        ("===\nx==41", "==x=A"),
        ("raw é and =C3=A9", "raw é and é"),
    ],
)
def test_damaged_quoted_printable_is_saved(content, expected):
    assert read(mail(part(content, "text/plain; charset=utf-8", QUOTED))).body == expected


def test_uuencoding_as_a_transfer_encoding():
    content = b"begin 644 x\n" + binascii.b2a_uu(b"old words") + b"`\nend\n"
    entity = part(content, "text/plain", "Content-Transfer-Encoding: x-uuencode")
    assert body(mail(entity)) == "old words"


@pytest.mark.parametrize(
    ("parameters", "content", "expected"),
    [
        (
            'Format="Flowed"; DelSp="Yes"',
            ">> quo \r\n>> ted  \r\n>> text \r\nnew",
            "quoted text new",
        ),
        ("format=flowed; delsp=yes", "予 \n算\n-- \nsig", "予算 sig"),
        ("format=flowed", "two \nwords", "two words"),
        ("format=fixed; delsp=yes", "two \nwords", "two words"),
    ],
)
def test_flowed_text(parameters, content, expected):
    assert body(mail(part(content, f"text/plain; {parameters}"))) == expected


def test_html_may_state_its_own_charset():
    page = '<meta http-equiv="Content-Type" content="text/html; charset=koi8-r"><p>дом'
    assert body(mail(part(page.encode("koi8_r"), "text/html"))) == "дом"


def nested(depth):
    entity = part("deep")
    for level in range(depth):
        entity = multipart("mixed", entity, boundary=f"level{level}")
    return b"Message-ID: <m@x>\n" + mail(entity)


def test_nesting_is_read_up_to_the_limit():
    assert body(nested(MAX_DEPTH)) == "deep"
    refusal = READER.read(nested(MAX_DEPTH + 1))
    assert (refusal.id, refusal.code) == ("m@x", "too_deep")
    assert READER.read(mail(b"Content-Type: message/rfc822\n\n" * 5000)).code == "too_deep"


@pytest.mark.slow
def test_parts_are_read_up_to_the_limit():
    assert len(body(mail(multipart("mixed", *[b"\nx"] * MAX_PARTS))).split()) == MAX_PARTS
    too_many = mail(multipart("mixed", *[b"\nx"] * (MAX_PARTS + 1)))
    assert READER.read(too_many).code == "too_many_parts"


PROSE = st.lists(st.text("abcXYZéßжщ漢字", min_size=1, max_size=12), min_size=1, max_size=40)


@pytest.mark.slow
@given(PROSE, PROSE, st.sampled_from(["base64", "quoted-printable", "8bit"]), st.booleans())
def test_what_the_standard_library_writes_is_read_back(subject, text, encoding, attach):
    written = email.message.EmailMessage(email.policy.SMTP)
    written["From"], written["Subject"] = "ann@example.com", "".join(subject)
    written.set_content(" ".join(text), cte=encoding)
    if attach:
        written.add_attachment("secret", filename="notes.txt")
    message = read(written.as_bytes())
    assert (message.title, spaced(message.body)) == ("".join(subject), " ".join(text))
