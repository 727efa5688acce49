"""From an account to a connection that is encrypted and logged in."""

import ipaddress
import os
import shlex
import socket
import ssl
import subprocess
from contextlib import suppress

from imapclient import IMAPClient, SocketTimeout
from imapclient.exceptions import IMAPClientAbortError, IMAPClientError

from router.connectors.imap.errors import FAULTS, LoginDeferred, describe, may_pass
from router.connectors.imap.settings import Account, Address
from router.errors import RouterError, TransientError

_TIMEOUT = SocketTimeout(connect=15, read=120)
_TOKEN_SECONDS = 60


def log_in(account: Account) -> IMAPClient:
    """Raises RouterError where a person must act, and TransientError where waiting may do."""
    address, context = account.location, _tls_context(account)
    # Afresh for each connection, since tokens expire and passwords are rotated.
    secret = _token(account.token_command) if account.token_command else _password(account)
    client = None
    try:
        client = IMAPClient(
            address.host,
            address.port,
            ssl=address.scheme == "imaps",
            ssl_context=context,
            timeout=_TIMEOUT,
        )
        # imaplib sends a mail and its last line apart, which would cost a delayed ACK each.
        client.socket().setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if address.scheme == "imap":
            _start_tls(client, address, context)
        _authenticate(client, account, secret)
    except (*FAULTS, RouterError) as error:
        if client is not None:
            with suppress(*FAULTS):
                client.shutdown()
        raise _failure(error, address, secret) from None
    client.folder_encode = client.normalise_times = False
    return client


def _failure(error: Exception, address: Address, secret: str) -> Exception:
    cause = str(error) if isinstance(error, RouterError) else describe(error, secret)
    text = f"cannot log in to {address.account}: {cause}"
    if isinstance(error, ssl.SSLCertVerificationError):
        return RouterError(f"{text}; ca_file names an authority of your own")
    if isinstance(error, RouterError):
        return RouterError(text)
    # The server's words may come in its greeting, or in its answer to the login.
    is_deferred = isinstance(error, IMAPClientError) and may_pass(cause)
    return (LoginDeferred if is_deferred else TransientError)(text)


def _tls_context(account: Account) -> ssl.SSLContext:
    try:
        return ssl.create_default_context(cafile=account.ca_file)
    except OSError as error:
        cause = "it holds no PEM certificate" if isinstance(error, ssl.SSLError) else error.strerror
        raise RouterError(f"cannot use the ca_file {account.ca_file}: {cause}") from None


def _start_tls(client: IMAPClient, address: Address, context: ssl.SSLContext) -> None:
    if client.has_capability("STARTTLS"):
        client.starttls(context)
    elif not may_go_unencrypted(client.socket().getpeername()[0]):
        raise RouterError(
            f"port {address.port} offers no STARTTLS, so nothing was sent; try imaps://"
        )


def may_go_unencrypted(peer: str) -> bool:
    return ipaddress.ip_address(peer).is_loopback


def _authenticate(client: IMAPClient, account: Account, secret: str) -> None:
    user = account.location.user
    try:
        if account.token_command:
            # A refusal comes as a second challenge, which must get an empty answer.
            answers = iter([f"user={user}\1auth=Bearer {secret}\1\1"])
            client.sasl_login("XOAUTH2", lambda _: next(answers, ""))
        elif client.has_capability("AUTH=PLAIN"):
            client.plain_login(user, secret)
        elif (user + secret).isascii() and secret.isprintable():
            client.login(user, secret)
        else:
            raise RouterError("the server takes only ASCII in a name or password")
    except IMAPClientError as error:
        cause = describe(error, secret)
        # IMAPClient reports a connection that broke meanwhile as a failed login.
        if isinstance(error.__context__, IMAPClientAbortError) or may_pass(cause):
            raise
        raise RouterError(cause) from None


def _password(account: Account) -> str:
    if account.password_file is None:
        return account.password.get_secret_value() if account.password else ""
    try:
        return account.password_file.read_text("utf-8-sig").strip("\r\n")
    except (OSError, UnicodeError) as error:
        cause = error.strerror if isinstance(error, OSError) else "it is not UTF-8"
        raise RouterError(f"cannot read {account.password_file}: {cause}") from None


def _token(command: str) -> str:
    """Neither its arguments nor its output are ever shown: both may hold secrets."""
    words = list(map(os.path.expanduser, shlex.split(command)))
    try:
        done = subprocess.run(
            words, stdin=subprocess.DEVNULL, capture_output=True, timeout=_TOKEN_SECONDS
        )
    except subprocess.TimeoutExpired:
        raise TransientError(f"the token_command took over {_TOKEN_SECONDS} s") from None
    except OSError as error:
        raise RouterError(f"cannot run the token_command: {error.strerror}") from None
    printed = done.stdout.decode(errors="replace").split()
    if done.returncode:
        raise RouterError(
            f"the token_command ended with status {done.returncode}; run it by hand to see why"
        )
    if len(printed) != 1:
        raise RouterError("the token_command must print an access token, and nothing else")
    return printed[0]
