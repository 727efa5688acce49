"""Mail whose text is in an attached file."""

import base64
import subprocess

import compressed_rtf
import pytest

from router.config.reading import Reading
from router.pipeline.read.limits import MAX_CHARACTERS, MAX_FILES, MAX_PAGES
from router.pipeline.read.reader import Reader
from tests.support.attachments import (
    attached,
    compound_file,
    doc,
    docx,
    msg,
    msg_folder,
    paragraph,
    pdf,
    rtf,
    tnef,
)
from tests.support.needs import program
from tests.support.reading import READER, body, mail, multipart, part, read, spaced

WITH_DOCUMENTS = Reader(Reading(attachments=True))
LONG = " ".join(f"word{n}" for n in range(30))
SUBJECT, BODY, RTF_BODY, HTML_BODY, FILE_DATA, FILE_NAME = (
    0x37,
    0x1000,
    0x1009,
    0x1013,
    0x3701,
    0x3707,
)
INNER = mail(b"\nwheat fell", "Prices")
DOCUMENTS = {
    "a.pdf": pdf("wheat", "fell"),
    "a.docx": docx(paragraph("wheat") + paragraph("fell")),
    "web.docx": docx(paragraph("wheat fell"), "word/document2.xml"),
    "a.doc": doc('wheat\r\x13HYPERLINK "x"\x14fell\x15\r'),
    "a.rtf": rtf("wheat fell"),
    "really-rtf.doc": rtf("wheat fell"),
    "no name": pdf("wheat fell"),
}


def carrying(text, *files):
    return mail(multipart("mixed", part(text), *files))


def with_documents(raw):
    return spaced(WITH_DOCUMENTS.read(raw).body)


@pytest.mark.parametrize(
    "file",
    [
        attached(INNER, "a.eml"),
        attached(INNER, "A.EML", "text/plain"),
        attached(INNER, "=?utf-8?B?w6kuZW1s?=", "application/x-unknown"),
        attached(INNER, "Re: prices"),
        attached(b"\xef\xbb\xbf" + INNER.replace(b"\n", b"\r\n"), "a.eml"),
        part(INNER, "application/octet-stream; name=a.eml"),
        attached(msg({SUBJECT: "Prices", BODY: "wheat fell"}), "a.msg"),
        attached(msg({SUBJECT: "Prices", BODY: "wheat fell"}), "", "application/vnd.ms-outlook"),
    ],
    ids=range(8),
)
def test_an_attached_mail_is_read_like_a_forwarded_one(file):
    assert body(carrying(LONG, file)) == f"{LONG} Prices wheat fell"


@pytest.mark.parametrize("name", ["headers.log", "a.zip", "a.xls"])
@pytest.mark.parametrize("content", [INNER, DOCUMENTS["a.docx"], DOCUMENTS["a.doc"]], ids=range(3))
def test_other_files_are_not_opened(name, content):
    assert with_documents(carrying("Hello", attached(content, name))) == "Hello"


@pytest.mark.parametrize("name", DOCUMENTS)
def test_a_document_is_read_only_if_asked_for_and_the_mail_says_too_little(name):
    file = attached(DOCUMENTS[name], name)
    assert with_documents(carrying("See attached", file)) == "See attached wheat fell"
    assert with_documents(carrying(LONG, file)) == LONG
    assert body(carrying("See attached", file)) == "See attached"


def test_a_signature_says_nothing_and_an_attached_mail_may_say_enough():
    file = attached(DOCUMENTS["a.pdf"], "a.pdf")
    assert with_documents(carrying(f"Here\n\nKind regards,\n{LONG}", file)).endswith("wheat fell")
    forwarded = attached(mail(part(LONG)), "a.eml")
    assert with_documents(carrying("FYI", file, forwarded)) == f"FYI Hi {LONG}"


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        (r"caf\'e9 na\u239?ve \u-10176?\u-9216?", "café naïve \U00020000"),
        (r"\ansicpg1251 \'e4\'ee\'ec", "дом"),
        (r"a\par b\cell c\tab d", "a b c d"),
        (r'{\field{\*\fldinst{HYPERLINK "http://x.example"}}{\fldrslt{\ul here}}}', "here"),
        (r"\fromhtml1{\*\htmltag64 <p class=x>}\htmlrtf{\htmlrtf0 text\htmlrtf}\htmlrtf0", "text"),
        (r"seen {\v hidden}{\pict " + "0a" * 500_000 + "} too", "seen too"),
    ],
    ids=range(6),
)
@pytest.mark.parametrize("kind", ["text/rtf", "application/rtf", "text/richtext"])
def test_an_rtf_body(source, expected, kind):
    assert body(mail(part(rtf(source), kind))) == expected


def test_a_body_that_comes_twice_is_read_once():
    assert body(mail(multipart("alternative", part("a b"), part(rtf("a b"), "text/rtf")))) == "a b"
    assert body(carrying(LONG, attached(tnef({BODY: LONG}), "winmail.dat"))) == LONG


def test_word_shows_neither_hidden_nor_deleted_text():
    hidden = "<w:r><w:rPr><w:vanish/></w:rPr><w:t>hidden</w:t></w:r>"
    moved = "<w:moveFrom><w:r><w:t>moved</w:t></w:r></w:moveFrom>"
    runs = "<w:r><w:t>wh</w:t></w:r><w:r><w:t>eat</w:t><w:tab/><w:t>fell</w:t></w:r>"
    field = "<w:r><w:instrText>PAGE</w:instrText></w:r>"
    file = attached(docx(f"<w:p>{hidden}{runs}{moved}{field}</w:p>"), "a.docx")
    assert with_documents(mail(file)) == "wheat fell"


@pytest.mark.parametrize(
    "properties",
    [
        {BODY: "пшеница fell"},
        {BODY: "пшеница fell".encode("cp1251"), 0x3FFD: 1251},
        {HTML_BODY: "<p>пшеница</p>fell".encode("koi8-r"), 0x3FDE: 20866},
        {RTF_BODY: compressed_rtf.compress(rtf(r"\ansicpg1251 \'ef\'f8\'e5\'ed\'e8\'f6\'e0 fell"))},
        {RTF_BODY: b"damaged", BODY: "пшеница fell"},
    ],
)
def test_outlook_keeps_a_body_in_any_of_three_forms(properties):
    assert body(msg(properties)) == "пшеница fell"
    assert body(carrying(LONG, attached(tnef(properties), "ATT1.dat"))) == f"{LONG} пшеница fell"


def test_files_inside_outlook_files_are_read():
    document = DOCUMENTS["a.pdf"]
    assert with_documents(mail(attached(tnef({}, ("a.pdf", document)), "x.dat"))) == "wheat fell"
    in_msg = msg({BODY: "See"}, attach=msg_folder({FILE_NAME: "a.pdf", FILE_DATA: document}))
    assert (with_documents(in_msg), body(in_msg)) == ("See wheat fell", "See")
    embedded = {"__substg1.0_3701000D": msg_folder({SUBJECT: "Prices", BODY: "fell"}, 24)}
    assert body(msg({BODY: "See"}, attach=embedded)) == "See Prices fell"


def test_a_msg_file_has_the_fields_of_a_mail():
    sender = {0x0C1A: "Müller, Ann", 0x0C1F: "/O=EX/CN=ANN", 0x5D01: "Ann@example.com"}
    rest = {SUBJECT: "Größe\r\nBcc: x", 0x1035: "<1@x>", 0x39: 133_855_531_200_000_000}
    found = read(msg(sender | rest, recip=msg_folder({0x0C15: 1, 0x39FE: "bo@example.com"})))
    assert (found.id, found.title, found.date) == (
        "1@x",
        "Größe Bcc: x",
        "Tue, 04 Mar 2025 09:12:00 +0000",
    )
    assert (found.sender_name, found.sender) == ("Müller, Ann", "ann@example.com")
    assert found.recipients == "bo@example.com"
    headers = (
        "List-Id: <a.example>\r\nContent-Type: image/png;\r\n x=y\r\nFrom: c@example.com\r\n\r\n"
    )
    found = read(msg({0x7D: headers, BODY: "text"}))
    assert (found.list_id, found.sender, found.body) == ("a.example", "c@example.com", "text")


def test_another_file_in_outlooks_container_is_refused():
    for raw in DOCUMENTS["a.doc"], compound_file({"Workbook": b"x"}), msg({BODY: "cut"})[:600]:
        assert READER.read(raw).code == "binary"


@pytest.fixture(scope="module")
def cms(tmp_path_factory):
    folder = tmp_path_factory.mktemp("keys")

    def run(arguments, content=b""):
        command = [program("openssl", "openssl"), *arguments.split()]
        return subprocess.run(command, input=content, cwd=folder, capture_output=True, check=True)

    run("req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=a -keyout k -out c")
    return lambda arguments, content: run(f"cms -binary {arguments}", content).stdout


@pytest.mark.parametrize("options", ["-nodetach", "-nodetach -stream", ""])
def test_signed_mail_as_openssl_writes_it(cms, options):
    content = multipart("alternative", part("x"), part("<p>wheat</p>fell", "text/html"))
    once = cms(f"-sign -signer c -inkey k {options}", content)
    assert body(mail(once)) == "wheat fell"
    assert body(mail(cms(f"-sign -signer c -inkey k {options}", once))) == "wheat fell"


def test_signed_files_and_bare_text_are_read_and_encrypted_mail_is_not(cms):
    sign = "-sign -signer c -inkey k -nodetach -outform DER"
    assert body(mail(attached(cms(sign, b"wheat fell"), "smime.p7m"))) == "wheat fell"
    signed_pdf = mail(attached(cms(sign, DOCUMENTS["a.pdf"]), "a.pdf.p7m"))
    assert (with_documents(signed_pdf), body(signed_pdf)) == ("wheat fell", "")
    encrypted = read(mail(cms("-encrypt -aes128 c", part("secret"))))
    assert (encrypted.title, encrypted.body) == ("Hi", "")


@pytest.mark.parametrize(
    ("name", "content"),
    [
        *DOCUMENTS.items(),
        ("a.msg", msg({BODY: "x"})),
        ("a.dat", tnef({BODY: "x"})),
        ("a.p7m", b"0" * 99),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_damaged_file_leaves_the_rest_of_the_mail(name, content):
    good = attached(pdf("good"), "b.pdf")
    for damaged in content[:9], content[: len(content) // 2], content[:9] + content[:8:-1]:
        words = with_documents(carrying("Hello", attached(damaged, name), good)).split()
        assert words[0] == "Hello"
        assert "good" in words or len(words) > 25


@pytest.mark.slow
def test_only_so_much_is_read():
    assert len(with_documents(mail(attached(pdf(*["a"] * 99), "a.pdf"))).split()) == MAX_PAGES
    bomb = docx(paragraph("a " * 1000) * 20_000)
    taken = len(with_documents(mail(attached(bomb, "a.docx"))))
    assert 0.99 * MAX_CHARACTERS < taken <= MAX_CHARACTERS
    assert body(carrying("", *[attached(INNER, "a.eml")] * 99)).count("wheat") == MAX_FILES


def test_an_attached_mail_past_the_limits_is_skipped():
    deep = b"From: a@example.com\n" + b"Content-Type: message/rfc822\n\n" * 200
    assert body(carrying("Hello", attached(deep, "a.eml"))) == "Hello"
    assert (
        body(carrying("Hello", part(base64.b64encode(b"x" * 9999), "application/pdf"))) == "Hello"
    )
