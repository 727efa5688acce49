import pytest
from hypothesis import given
from hypothesis import strategies as st

from router.pipeline.read.containers import mailboxes as mbox_format
from router.training.datasets.load import load
from tests.support.filing import filed, mail, mbox, write_tree


def takeout(tmp_path, *labels):
    mails = [mail(str(n), f"X-Gmail-Labels: {each}") for n, each in enumerate(labels)]
    return write_tree(
        tmp_path,
        {
            "Takeout/archive_browser.html": "<html>Your data</html>",
            "Takeout/Mail/All mail Including Spam and Trash.mbox": mbox(*mails),
            "Takeout/Mail/User Settings/Filters.json": '{"text": "filters"}',
        },
    )


@pytest.mark.parametrize(
    ("header", "topics"),
    [
        ("Inbox,Unread,Bills,Category Updates", ("Bills",)),
        ('Opened,"Bills, old",Work/Trips,IMAP_$Forwarded', ("Bills, old", "Work/Trips")),
        ("Archived,Long\n label,Starred", ("Long label",)),
        ("=?UTF-8?Q?Posteingang,Ge=C3=B6ffnet,Vertr=C3?=\n =?UTF-8?Q?=A4ge?=", ("Verträge",)),
        ("Important,=?UTF-8?B?5peF6KGM?=,Sent", ("旅行",)),
    ],
)
def test_gmail_labels_are_topics_and_states_are_not(tmp_path, header, topics):
    assert filed(takeout(tmp_path, header)) == [("0", *topics)]


def test_gmail_mail_with_no_label_or_in_the_bin_is_counted(tmp_path):
    dataset = load([takeout(tmp_path, "Bills", "Inbox,Unread", "Trash,Bills")])
    assert len(dataset.examples) == 1
    assert dataset.passed_over["unfiled mail"] == dataset.passed_over["deleted mail"] == 1


def test_the_file_is_the_topic_when_its_mail_has_only_states(tmp_path):
    write_tree(tmp_path, {"Bills.mbox": mbox(mail("a", "X-Gmail-Labels: Inbox"))})
    assert filed(tmp_path) == [("a", "Bills")]


@pytest.mark.parametrize(
    "header",
    [
        "X-Mozilla-Status: 0008",
        "X-Mozilla-Status2: 00200000",
        "X-Status: AD",
        "X-IMAP: 1 2\nComments: FOLDER INTERNAL DATA",
    ],
)
def test_deleted_mail_is_left_out(tmp_path, header):
    write_tree(tmp_path, {"x.mbox": mbox(mail("gone", header), mail("kept", body=header))})
    assert filed(tmp_path) == [("kept", "x")]


@pytest.mark.parametrize(
    "separator",
    [
        "From - Tue Mar 05 09:00:00 2024",
        "From 1790000000000000000@xxx Tue Mar 05 09:00:00 +0000 2024",
        "From desk at example.com  Tue Mar  5 09:00:00 2024",
        "From desk@example.com Tue Mar  5 09:00:00 CEST 2024",
        "From desk@example.com Tue, 5 Mar 2024 09:00:00 +0100",
        "From MAILER-DAEMON",
        "From ",
    ],
)
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_separators_are_known_and_sentences_are_not(tmp_path, separator, line_end):
    body = "From Mar 5 10:30 to noon\nAgenda: plans\n\nFrom the desk\nNote: none"
    text = f"{separator}\n{mail('a', body=body)}\n{separator}\n{mail('b')}"
    write_tree(tmp_path, {"x.mbox": text.replace("\n", line_end)})
    assert filed(tmp_path) == [("a", "x"), ("b", "x")]


@given(st.lists(st.lists(st.sampled_from(["From x", ">From y", "", "To: z", "w"])), min_size=1))
def test_mboxrd_gives_back_each_mail(bodies):
    mails = [mail("s", body="\n".join(lines)) for lines in bodies]
    quoted = [m.replace("\n>From ", "\n>>From ").replace("\nFrom ", "\n>From ") for m in mails]
    entries = mbox_format.entries(mbox(*quoted).encode().splitlines(keepends=True))
    assert [mbox_format.mail_in(entry).decode() for entry in entries] == mails


def test_label_headers_stay_out_of_the_message(tmp_path):
    headers = ("X-Gmail-Labels: zebra", "X-Folder: zebra", "Newsgroups: zebra")
    row = '"' + mail("b", *headers) + '",zebra\n'
    write_tree(tmp_path, {"all.mbox": mbox(mail("a", *headers)), "t.csv": f"message,label\n{row}"})
    examples = load([tmp_path]).examples
    assert [(e.message.title, e.topics) for e in examples] == [("a", ("zebra",)), ("b", ("zebra",))]
    assert "zebra" not in repr([example.message for example in examples])
