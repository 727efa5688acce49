import pytest

from router.connectors.imap.sink import probe
from router.errors import RouterError
from tests.support.imap import mail, settings_for
from tests.support.needs import free_port


def test_it_tells_what_is_there_and_creates_nothing(user):
    user.add("INBOX", mail("sport"))
    user.add("sport")
    lines = list(probe(settings_for(user, output={"imap": {}}), ["sport", "Büro/Neu"]))
    assert [line.partition(": ")[2] for line in lines] == [
        "INBOX holds 1; watched by IDLE",
        "1 of 2 folders exist; to create: Büro.Neu; this is a dry run",
    ]
    assert sorted(user.folders()) == ["INBOX", "sport"]


def test_a_server_that_is_down_is_an_error(user):
    with pytest.raises(RouterError, match="refused"):
        list(probe(settings_for(user, address=f"imaps://me@127.0.0.1:{free_port()}"), []))
