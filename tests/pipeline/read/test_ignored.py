import json
import textwrap

import pytest
from hypothesis import given
from hypothesis import strategies as st

from router.config.reading import Reading
from router.connectors.configuration import load
from router.errors import RouterError
from router.message import Refusal
from router.pipeline.read.reader import Reader

BANNER = (
    "CAUTION: This email originated from outside of the organization. Do not click links or open"
    " attachments unless you recognize the sender and know the content is safe."
)
FOOTER = "This email is confidential and may be privileged. If you got it in error, delete it."
CHINESE = "此邮件来自外部，请勿点击不明链接或附件。"
KOREAN = "이 메일은 외부에서 발송되었습니다. 링크를 클릭하지 마십시오."
OWN = "Please refund invoice 12"


@pytest.fixture(scope="module")
def reader():
    return Reader(
        Reading(ignore=(BANNER, FOOTER, CHINESE, KOREAN, "[EXTERNAL]", "Sent from my iPhone"))
    )


def words(text):
    return "".join(it if it.isalnum() else " " for it in text).split()


def body_read(reader, body):
    return words(reader.read(json.dumps({"body": body})).body)


@pytest.mark.parametrize(
    "form",
    [
        BANNER,
        BANNER.upper(),
        textwrap.fill(BANNER, 30).replace("\n", "\r\n"),
        textwrap.indent(textwrap.fill(BANNER, 40), "> > "),
        textwrap.indent(textwrap.fill(BANNER, 40), "JD> ").removeprefix("JD> "),
        BANNER.replace(" ", "\xa0").replace("origi", "origi\xad"),
        BANNER.replace("CAUTION:", "**CAUTION**"),
        "<p><b>CAU</b>TION:<br>" + BANNER[9:].replace("links", "<a href=x>links</a>") + "</p>",
        BANNER.replace("links", "links <https://a.example/x?u=1&v=b-c-d-e-f-g-h-i-j-k>"),
        BANNER.replace("the sender", "the sender (ann.lee@a.example)"),
        BANNER.replace("organization", "organisation"),
        BANNER.replace("attachments", "attach-\nments"),
        BANNER.removeprefix("CAUTION: "),
        BANNER + BANNER,
        BANNER.replace("the sender", "the sender 株式会社サクラ商事の山田太郎"),
        KOREAN,
        CHINESE[:7] + "\n" + CHINESE[7:],
    ],
)
def test_a_passage_is_cut_in_any_form(reader, form):
    assert body_read(reader, f"{form}\n{OWN}\n{FOOTER}") == OWN.split()


@pytest.mark.parametrize(
    "own",
    [
        "This email bounced.",
        "This email is late",
        "My external drive",
        "Sent from my desk",
        "Do not click links, they said",
        BANNER[:70],
    ],
)
def test_the_writers_own_words_stay(reader, own):
    assert body_read(reader, own) == body_read(reader, f"{own}\n{FOOTER}") == words(own)


def test_a_tag_is_cut_from_the_subject_and_the_id_stays(reader):
    mail = f"From: a@a.example\nSubject: [ External ] Re: external drive\n\n{BANNER}\n{OWN}"
    assert reader.read(mail).title == "Re: external drive"
    assert reader.read(mail).id == Reader().read(mail).id


def test_rows_of_training_data_and_refusals(reader):
    assert reader.read_record({"text": f"{OWN} Sent from my iPhone"}).body == OWN
    assert isinstance(reader.read_many([b'{"a": "', OWN])[0], Refusal)


@given(st.text(), st.text())
def test_only_the_passage_is_lost(reader, before, after):
    whole, clean = (f"x {before} x\n{it}\nx {after} x" for it in (FOOTER, ""))
    found = [reader.read_record({"body": it}).body for it in (whole, clean)]
    assert found[0].count("x") == found[1].count("x") and "confidential" not in found[0]


@pytest.mark.parametrize(
    ("written", "complaint"),
    [("- '-----'", "only letters and digits"), ("- CAUTION: outside mail", "needs quotes")],
)
def test_a_passage_that_cannot_be_meant_is_refused(tmp_path, written, complaint):
    (tmp_path / "c.yaml").write_text(f"read:\n  ignore:\n    {written}\n")
    with pytest.raises(RouterError, match=complaint):
        load(tmp_path / "c.yaml")
