import json
import os

import pytest

from router.errors import RouterError
from router.training.datasets.load import load
from tests.support.filing import filed, mail, mbox, write_tree

A, B, C = mail("a"), mail("b"), mail("c")


def emlx(text, flags=0):
    plist = f"<plist><dict><key>flags</key><integer>{flags}</integer></dict></plist>"
    return f'{len(text)}      \n{text}<?xml version="1.0"?>\n{plist}\n'


def feed(*titles):
    items = "".join(f"<item><title>{title}</title></item>" for title in titles)
    return f'<?xml version="1.0"?><rss version="2.0"><channel>{items}</channel></rss>'


LAYOUTS = {
    "a folder a topic": ({"x/1": A, "y/1.eml": B}, [("a", "x"), ("b", "y")]),
    "nested folders": ({"w/1": C, "x/1": A, "x/y/1": B}, [("c", "w"), ("a", "x"), ("b", "x/y")]),
    "dated folders": ({"x/2024/05/1": A, "7/1": B}, [("b", "7"), ("a", "x")]),
    "wrappers": ({"export/mail/x/1": A, "export/mail/y/1": B}, [("a", "x"), ("b", "y")]),
    "one topic only": ({"x/1": A}, [("a", "x")]),
    "topics named like a maildir's or a split's": (
        {"new/1": A, "sent/1": B, "training/1": C},
        [("a", "new"), ("b", "sent"), ("c", "training")],
    ),
    "filed twice": ({"x/1": A, "y/2": A, "y/3": B}, [("a", "x", "y"), ("b", "y")]),
    "saved mails that keep their From line": (
        {"x/1.txt": mbox(A), "y/2": mbox(B)},
        [("a", "x"), ("b", "y")],
    ),
    "a maildir a topic": (
        {"x/cur/1:2,S": A, "x/cur/2:2,ST": C, "x/tmp/3": C, "y/new/4": B, "y/cur/": ""},
        [("a", "x"), ("b", "y")],
    ),
    "a maildir without its empty folders": (
        {"cur/1": C, "x/cur/1": A, "x/y/new/1": B},
        [("a", "x"), ("b", "x/y")],
    ),
    "maildir++": (
        {
            "Maildir/cur/1": C,
            "Maildir/dovecot-uidlist": "3 V1",
            "Maildir/subscriptions": "Work",
            "Maildir/.Entw&APw-rfe 2/cur/1": A,
            "Maildir/.INBOX.R&D.Plans/new/1": B,
            "Maildir/.INBOX.R&D.Plans/maildirfolder": "",
            "Maildir/.Sent/cur/1": C,
            "Maildir/.Trash.Old/cur/1": C,
        },
        [("a", "Entwürfe 2"), ("b", "R&D/Plans")],
    ),
    "an mbox a topic": (
        {"x.mbox": mbox(A, B), "y.z": mbox(B, C)},
        [("a", "x"), ("b", "x", "y.z"), ("c", "y.z")],
    ),
    "monthly archives in a topic's folder": (
        {"x/2024-May.txt": mbox(A, B), "y/list.mbox": mbox(C)},
        [("a", "x"), ("b", "x"), ("c", "y")],
    ),
    "thunderbird": (
        {
            "Inbox": mbox(C),
            "Inbox.msf": "// <mdb:mork:z/>",
            "Inbox.sbd/Bills": mbox(A, mail("gone", "X-Mozilla-Status: 0009")),
            "Trash": mbox(C),
            "Work": "",
            "Work.sbd/Q1": mbox(mail("b", "X-Mozilla-Status: 0001")),
            "Work.sbd/Q1.msf": "// <mdb:mork:z/>",
            "msgFilterRules.dat": 'version="9"',
        },
        [("a", "Bills"), ("b", "Work/Q1")],
    ),
    "apple mail's export": (
        {"x.mbox/mbox": mbox(A), "x.mbox/table_of_contents": "1", "x/y.mbox/mbox": mbox(B)},
        [("b", "x/y"), ("a", "x")],
    ),
    "apple mail's own store": (
        {
            "x.mbox/Info.plist": "<plist/>",
            "x.mbox/0F3A/Data/1/Messages/1.emlx": emlx(A),
            "x.mbox/0F3A/Data/1/Messages/2.emlx": emlx(C, flags=3),
            "x.mbox/0F3A/Data/1/Attachments/1/2/notes.txt": "attached",
            "x.mbox/y.mbox/0F3A/Data/Messages/3.partial.emlx": emlx(B, flags=1),
        },
        [("a", "x"), ("b", "x/y")],
    ),
    "a feed a topic": (
        {"x.xml": feed("a", "b"), "y/today.xml": feed("c")},
        [("a", "x"), ("b", "x"), ("c", "y")],
    ),
    "json and tables in a topic's folder": (
        {
            "x/1.json": json.dumps({"title": "a", "topics": ["decoy"]}, indent=1),
            "y/all.jsonl": '{"title": "b", "tags": ["t"]}\n{"title": "c"}\n',
            "z/all.csv": "id,subject\n1,d\n",
        },
        [("a", "x"), ("b", "y"), ("c", "y"), ("d", "z")],
    ),
    "an index beside the topics": (
        {"index.csv": "filename,label\nx/1,x\ny/1,y\n", "notes.txt": "Hi", "x/1": A, "y/1": B},
        [("a", "x"), ("b", "y")],
    ),
}


@pytest.mark.parametrize(("files", "expected"), LAYOUTS.values(), ids=LAYOUTS)
def test_a_layout_gives_its_topics(tmp_path, files, expected):
    assert filed(write_tree(tmp_path, files)) == expected


def test_what_is_passed_over_is_counted_by_reason(tmp_path):
    files = {"x/1": A, "x/.DS_Store": "", ".git/HEAD": "ref", "x/1~": A, "x/2": "", "y/1": B}
    write_tree(tmp_path, {**files, "y/Thumbs.db": "", "y/a.pdf": "%PDF-1.4", "README.md": "Hi"})
    (tmp_path / "x/dead").symlink_to("nowhere")
    (tmp_path / "x/loop").symlink_to(tmp_path)
    assert load([tmp_path]).passed_over == {
        "hidden files": 2,
        "temporary files": 1,
        "index files": 1,
        "empty files": 1,
        "files that are not text": 1,
        "files that cannot be opened": 1,
        "read-me and licence files": 1,
    }


def test_a_shell_pattern_gives_the_same_as_the_folder(tmp_path):
    write_tree(tmp_path, {"README": "Hi", "x/1": A, "y/cur/1": B, "z.mbox/mbox": mbox(C)})
    assert filed(*sorted(tmp_path.iterdir())) == filed(tmp_path)


def test_the_inbox_is_a_topic_when_it_is_named(tmp_path):
    write_tree(tmp_path, {"Inbox": mbox(A), "Junk": mbox(B)})
    assert filed(tmp_path / "Inbox", tmp_path / "Junk") == [("a", "Inbox"), ("b", "Junk")]


def test_a_folder_name_is_read_in_any_charset_and_composed(tmp_path):
    write_tree(tmp_path, {os.fsdecode("café".encode("cp1252")) + "/1": A, "cafe\u0301/1": B})
    assert {topic for _, topic in filed(tmp_path)} == {"café"}


@pytest.mark.parametrize(
    "files",
    [
        {"news-train/x/1": A, "news-test/x/1": B},
        {"train.csv": "title,label\na,x\n", "test.csv": "title,label\nb,x\n"},
    ],
)
def test_the_sides_of_a_split_are_kept_apart(tmp_path, files):
    write_tree(tmp_path, files)
    assert filed(tmp_path) == [("a", "x")]
    assert filed(tmp_path, split="test") == [("b", "x")]
    assert sorted(filed(tmp_path, split="all")) == [("a", "x"), ("b", "x")]


def test_none_takes_any_form_and_may_lie_inside_the_data(tmp_path):
    other = {"other/1": B, "other/deep/Inbox": mbox(C), "other/rows.csv": "text\nd d\n"}
    write_tree(tmp_path, {"x/1": A, "other/copy": A, "other/e.jsonl": '{"title": "e"}', **other})
    found = filed(tmp_path, none=[tmp_path / "other"])
    assert found == [("a", "x"), ("b",), ("c",), ("e",), ("d d",)]


@pytest.mark.parametrize(
    ("name", "content", "complaint"),
    [
        ("one.eml", A, "found no topics"),
        ("book.xls", b"\xd0\xcf\x11\xe0" + bytes(99), "save a spreadsheet as CSV"),
        ("empty.csv", "", "found no labelled messages; passed over: empty files"),
    ],
)
def test_a_file_that_is_not_data_is_refused_by_name(tmp_path, name, content, complaint):
    with pytest.raises(RouterError, match=f"{name}.*{complaint}"):
        load([write_tree(tmp_path, {name: content}) / name])


def test_a_missing_path_is_named(tmp_path):
    with pytest.raises(RouterError, match="nowhere: no such file or folder"):
        load([tmp_path / "nowhere"])
