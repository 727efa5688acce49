"""What goes wrong with a server, in words that quote neither mail nor secrets."""

import re
import ssl

from imapclient.exceptions import IMAPClientError, ProtocolError

from router.errors import TransientError

# IMAPClient lets the last two out of its parser.
FAULTS = (OSError, IMAPClientError, ValueError, IndexError)

_PASSING = re.compile(  # RFC 5530's codes, and the words of servers that have none
    r"\[(?:UNAVAILABLE|INUSE|SERVERBUG|OVERQUOTA|EXPUNGEISSUED|TRYCREATE|THROTTLED)\]"
    r"|try again|temporar|throttl|too many|quota|unavailable|(?:system|server) error",
    re.IGNORECASE,
)
_LASTING = re.compile(r"\[(?:NOPERM|CANNOT|ALREADYEXISTS|NONEXISTENT|TOOBIG)\]")
_LONGEST = 300


class Refused(TransientError):
    """The server said no to one command, and will say so again. The connection still works."""


def may_pass(cause: str) -> bool:
    """A code counts before the words, which may quote a folder called Temporary."""
    return bool(_PASSING.search(cause)) and not _LASTING.search(cause)


def describe(error: Exception, secret: str = "") -> str:
    if isinstance(error, ssl.SSLCertVerificationError):
        return f"its certificate is not trusted: {error.verify_message}"
    if isinstance(error, ssl.SSLError) and error.reason == "WRONG_VERSION_NUMBER":
        return "that port does not begin with TLS; imap:// is for STARTTLS"
    if isinstance(error, OSError):
        return error.strerror or str(error)
    if isinstance(error, ProtocolError) or not isinstance(error, IMAPClientError):
        return "the reply is not valid IMAP"
    text = str(error).replace(secret, "***") if secret else str(error)
    # What follows these words is whatever came down the line.
    return re.sub(r"(?is)(unexpected (?:\w+ )?response).*", r"\1", text)[:_LONGEST]
