import pytest

from router.config.settings import Settings
from router.connectors.imap.folders import PASSWORD_VARIABLE
from router.errors import RouterError
from router.training.datasets.imap import load_imap
from tests.support.dovecot import PASSWORD, TOKEN
from tests.support.imap import mail, run_once, settings_for

SPECIAL = ["INBOX", "Sent", "Drafts", "Trash.Old", "Junk", "Archive.2024", "All Mail", "Odpadki"]
TOPICS = ["C++", "Private", "R&D", "Work", "Work/Bücher"]
JUNK = ""  # its mail is an example of no topic


@pytest.fixture(autouse=True)
def _password(monkeypatch):
    monkeypatch.setenv(PASSWORD_VARIABLE, PASSWORD)


@pytest.fixture(scope="module")
def owner(dovecot):
    person = dovecot.new_user()
    for number, folder in enumerate(SPECIAL + TOPICS):
        person.add(folder.replace("/", "."), mail("sport", number))
    yield person
    person.leave()


def address_of(user, rest=""):
    return f"{user.address}{rest}{'&' if '?' in rest else '?'}ca_file={user.server.ca_file}"


def topics_at(address, none=()):
    return ["+".join(example.topics) for example in load_imap(address, Settings(), none).examples]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("rest", "topics"),
    [
        ("", [*TOPICS, JUNK]),
        ("/", [*TOPICS, JUNK]),
        ("/Work", ["Work", "Work/Bücher"]),
        ("/work/B%C3%BCcher", ["Work/Bücher"]),
        ("?exclude=Work&exclude=R&D", ["C++", "Private", JUNK]),
        ("?include=C++&include=Work/*", ["C++", "Work/Bücher", JUNK]),
        ("?include=*&include=Junk&exclude=Work*", ["C++", "Junk", "Private", "R&D"]),
    ],
)
def test_the_address_chooses_the_folders(owner, rest, topics):
    assert topics_at(address_of(owner, rest)) == topics


def test_a_none_folder_is_not_also_a_topic(owner):
    none = [address_of(owner, "/Work"), address_of(owner, "/inbox")]
    assert topics_at(address_of(owner), none) == ["C++", "Private", "R&D", JUNK]
    assert [topics_at(address, none) for address in none] == [["", ""], [""]]


def test_training_marks_nothing_and_dates_mail_by_its_arrival(owner):
    dataset = load_imap(address_of(owner, f"?token_command=echo {TOKEN}"), Settings())
    assert all(example.time for example in dataset.examples)
    assert dataset.passed_over == {"special folders": len(SPECIAL) - 1}  # all but Junk
    assert b"\\Seen" not in owner.fetch("Work", "FLAGS")[1]


@pytest.mark.parametrize(
    ("rest", "complaint"),
    [
        ("?exclude=Privat", "no folder Privat; did you mean Private"),
        ("?exlude=Work", "did you mean exclude"),
        ("?password=s3cret", "password_file"),
        ("?token_command='s3cret", "closing quotation"),
        ("?exclude=*", "found no mail"),
    ],
)
def test_a_mistake_is_named(owner, rest, complaint):
    with pytest.raises(RouterError, match=complaint) as refusal:
        topics_at(address_of(owner, rest))
    assert "s3cret" not in str(refusal.value)


def test_with_no_password_and_no_terminal_it_says_what_to_do(owner, monkeypatch):
    monkeypatch.delenv(PASSWORD_VARIABLE)
    with pytest.raises(RouterError, match=PASSWORD_VARIABLE):
        topics_at(address_of(owner))


async def test_the_routers_own_filings_are_passed_over_with_no_configuration(user, state):
    user.add("sport", mail("sport", 0))
    user.add("INBOX", mail("sport", 1), mail("billing"), mail("weather"))
    await run_once(settings_for(user), state)
    user.move(mail("weather"), "weather", "Mine")
    user.client.rename_folder("billing", "Money")
    dataset = load_imap(address_of(user), Settings())
    assert [it.message.id[:7] for it in dataset.examples] == ["weather", "sport-0"]
    assert dataset.passed_over["mail that the router filed itself"] == 2


def test_a_damaged_mail_costs_only_itself(user):
    user.add("Work", *(mail("sport", number) for number in range(3)))
    next(user.maildir.glob(".Work/*/*,S=*")).chmod(0)
    dataset = load_imap(address_of(user), Settings())
    assert len(dataset.examples) == 2
    assert dataset.passed_over["mail that the server did not hand over"] == 1


@pytest.mark.slow
@pytest.mark.parametrize(("server", "prefix"), [("dovecot", ""), ("old_dovecot", "INBOX.")])
async def test_topics_lead_back_to_the_same_folders(request, server, prefix, tap, state):
    user, _ = tap(request.getfixturevalue(server))
    names = ["Büro.日本語.a b", 'say "hi" \\', "007", "2024", "NIL", "two  spaces", "two spaces"]
    folders = [prefix + name for name in [*names, "Cafe\u0301", "work", "Work", "R&D", "100%"]]
    for number, folder in enumerate(folders):
        user.add(folder, mail("sport", number))
    examples = load_imap(address_of(user), Settings()).examples
    learned = {example.message.id: example.topics[0] for example in examples}
    later = {mail("billing", n): learned[f"sport-{n}@example.org"] for n in range(len(folders))}
    user.add("INBOX", *later)
    await run_once(settings_for(user), state, later.get)
    found = {folder: mails for folder, mails in user.mail().items() if folder != "INBOX"}
    assert found == {f: [mail("sport", n), mail("billing", n)] for n, f in enumerate(folders)}
    assert learned["sport-0@example.org"] == "Büro/日本語/a b"
