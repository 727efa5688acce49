from imaplib import IMAP4

import pytest

from router.connectors.imap.connection import (
    Connection,
    describe,
    log_in,
    may_go_unencrypted,
    may_pass,
)
from router.connectors.imap.connector import Account
from router.errors import RouterError, TransientError
from tests.support.dovecot import PASSWORD, TOKEN
from tests.support.needs import free_port


def encryption_of(keys):
    with log_in(Account(**keys)) as client:
        assert client.folder_exists("INBOX")
        return client.socket().version()


def test_a_password_goes_over_tls(user):
    assert encryption_of(user.account()).startswith("TLS")


def test_plain_imap_is_upgraded_before_the_password(user):
    address = f"imap://{user.name}@127.0.0.1:{user.server.port}"
    assert encryption_of(user.account(address=address)).startswith("TLS")


def test_only_loopback_may_go_without_starttls():
    peers = "127.0.0.1", "::1", "192.0.2.1", "10.0.0.1"
    assert list(map(may_go_unencrypted, peers)) == [True, True, False, False]


def test_a_password_file_may_come_from_windows(user, tmp_path):
    (tmp_path / "password").write_bytes(f"\ufeff{PASSWORD}\r\n".encode())
    assert encryption_of(user.account(password_file=tmp_path / "password"))


@pytest.mark.parametrize("scheme", ["imaps", "imap"])
def test_an_unknown_authority_is_refused(user, scheme):
    port = user.server.tls_port if scheme == "imaps" else user.server.port
    address = f"{scheme}://{user.name}@127.0.0.1:{port}"
    with pytest.raises(RouterError, match=r"certificate is not trusted.*ca_file"):
        log_in(Account(**user.account(address=address, ca_file=None)))


def test_a_certificate_for_another_name_is_refused(user):
    address = user.address.replace("127.0.0.1", "localhost")
    with pytest.raises(RouterError, match="mismatch"):
        log_in(Account(**user.account(address=address)))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"password": "s3cret"}, "AUTHENTICATIONFAILED"),
        ({"token_command": "echo s3cret"}, "AUTHENTICATIONFAILED"),
        ({"token_command": "sh -c 'echo s3cret >&2; exit 3'"}, "ended with status 3"),
        ({"token_command": "echo token: s3cret"}, "and nothing else"),
        ({"token_command": "/missing s3cret"}, "cannot run"),
    ],
)
def test_a_refusal_names_its_cause_and_no_secret(user, keys, cause):
    with pytest.raises(RouterError, match=cause) as refusal:
        log_in(Account(**user.account(**keys)))
    assert "s3cret" not in str(refusal.value)


def test_what_a_server_echoes_is_not_repeated():
    assert describe(IMAP4.error("BAD LOGIN me s3cret"), "s3cret") == "BAD LOGIN me ***"
    assert describe(IMAP4.abort("unexpected response: b'Dear Ann'")) == "unexpected response"


def test_only_a_passing_refusal_is_waited_out():
    causes = "[INUSE] Locked", "System Error (Failure)", "[NOPERM] Denied: Temporary", "Bad name"
    assert list(map(may_pass, causes)) == [True, True, False, False]


def test_a_server_that_is_down_is_waited_for(user):
    with pytest.raises(TransientError, match="refused"):
        log_in(Account(**user.account(address=f"imaps://me@127.0.0.1:{free_port()}")))


@pytest.mark.slow
def test_each_connection_runs_the_token_command_and_a_later_refusal_is_not_fatal(user, tmp_path):
    token = tmp_path / "token"
    token.write_text(f"{TOKEN}\n")
    connection = Connection(Account(**user.account(token_command=f"cat {token}")))

    def use():
        with connection.command("try") as client:
            client.noop()

    use()
    token.write_text("expired")
    user.server.kill()
    user.server.start()
    with pytest.raises(TransientError, match="cannot try"):
        use()
    with pytest.raises(TransientError, match="AUTHENTICATIONFAILED"):
        use()
    assert connection.is_broken
