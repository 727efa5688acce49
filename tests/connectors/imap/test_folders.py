import pytest

from router.connectors.imap.folders import Folders, Listed


def folders(*names, separator="/", **keys):
    """A name may be followed by its attributes, after a |."""
    rows = [name.split("|") for name in ("INBOX", *names)]
    return Folders([Listed(name, frozenset(rest)) for name, *rest in rows], separator, **keys)


def topics(listing):
    return [folder.path for folder in listing if folder.role == "topic"]


def test_gmails_own_folders_are_no_topics():
    own = "[Gmail]|\\noselect", "[Gmail]/Todos|\\all", "[Gmail]/Starred|\\flagged", "[Gmail]/Chats"
    assert topics(folders(*own, "Receipts")) == ["Receipts"]


def test_a_calendar_is_a_topic_except_on_exchange():
    assert topics(folders("Calendar", "Notes")) == ["Calendar", "Notes"]
    assert topics(folders("Calendar", "Contacts", "Tasks", "Notes", "Junk Email", "A")) == ["A"]


def test_an_archive_s_years_are_no_topics_but_its_named_folders_are():
    listing = folders("Arkiv|\\archive", "Arkiv/2024", "Arkiv/Hus", "Kosz|\\trash", "Kosz/Hus")
    assert topics(listing) == ["Arkiv/Hus"]


def test_other_peoples_folders_are_no_topics():
    assert topics(folders("Mine", "Shared/ann/Work", shared=["Shared/"])) == ["Mine"]


@pytest.mark.parametrize(
    ("topic", "name"),
    [
        ("Work", "INBOX/Work"),
        ("travel", "Travel"),
        ("Inbox", "INBOX"),
        ("Neu/Bücher", "Neu/B&APw-cher"),
        ("/a//b/", "a/b"),
    ],
)
def test_a_topic_finds_the_folder_that_is_meant(topic, name):
    assert folders("INBOX/Work", "Travel").name_for(topic) == name
