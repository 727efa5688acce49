from contextlib import ExitStack, closing

import pytest
import structlog

from router.storage.state import State
from tests.support.dovecot import Dovecot
from tests.support.imap import Line

_UNDER_INBOX = "namespace inbox {\n  prefix = INBOX.\n}\n"


@pytest.fixture(scope="module")
def dovecot():
    with Dovecot() as server:
        yield server


@pytest.fixture(scope="module")
def plain_dovecot():
    with Dovecot(tls=False) as server:
        yield server


@pytest.fixture(scope="module")
def old_dovecot():
    """With no IDLE, MOVE or UIDPLUS, and every folder under INBOX."""
    with Dovecot(f"imap_capability = IMAP4rev1 NAMESPACE\n{_UNDER_INBOX}", tls=False) as server:
        yield server


@pytest.fixture(scope="module")
def servers(plain_dovecot, old_dovecot):
    with Dovecot("imap_capability = IMAP4rev1 UIDPLUS", tls=False) as between:
        yield {"MOVE": plain_dovecot, "UIDPLUS": between, "neither": old_dovecot}


@pytest.fixture
def user(dovecot):
    person = dovecot.new_user()
    yield person
    person.leave()


@pytest.fixture
def tap():
    """Gives a new user of a server, and a line to it."""
    with ExitStack() as stack:

        def tapped(server):
            person = server.new_user()
            stack.callback(person.leave)
            return person, stack.enter_context(closing(Line(server)))

        yield tapped


@pytest.fixture
def state(tmp_path):
    with State(tmp_path / "state") as opened:
        yield opened


@pytest.fixture
def logs():
    with structlog.testing.capture_logs() as events:
        yield events
