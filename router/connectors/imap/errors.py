"""What goes wrong with a server, in words that quote neither mail nor secrets."""

import re
import ssl

from imapclient.exceptions import IMAPClientError, ProtocolError

from router.errors import TransientError

# IMAPClient lets the last two out of its parser.
FAULTS = (OSError, IMAPClientError, ValueError, IndexError)

# RFC 5530's codes, and the words of servers that have none.
_PASSING = re.compile(
    r"\[(?:UNAVAILABLE|INUSE|SERVERBUG|OVERQUOTA|EXPUNGEISSUED|TRYCREATE|THROTTLED)\]"
    r"|try (?:again|later)|temporar|throttl|too many|quota|unavailable|rate.?limit|not connected"
    r"|(?:system|server) error",
    re.IGNORECASE,
)
_LASTING_CODE = re.compile(r"\[(?:NOPERM|CANNOT|ALREADYEXISTS|NONEXISTENT|TOOBIG)\]")
_LASTING_WORDS = re.compile(
    r"permission denied|(?:n't|not) exist|invalid (?:mailbox|folder)|too (?:large|big|long)",
    re.IGNORECASE,
)
_LAPSED = re.compile(r"not connected|session (?:invalidated|expired)|token ?expired", re.IGNORECASE)
_LONGEST = 300


class Refused(TransientError):
    """The server said no to one command, and gave no sign of being busy. Others may still work."""

    def __init__(self, text: str, cause: str) -> None:
        super().__init__(text)
        self.is_lasting = bool(_LASTING_CODE.search(cause) or _LASTING_WORDS.search(cause))


def may_pass(cause: str) -> bool:
    """A code counts before the words, which may quote a folder called Temporary."""
    return bool(_PASSING.search(cause)) and not _LASTING_CODE.search(cause)


def has_lapsed(cause: str) -> bool:
    """Whether the session is dead though its connection is open, as Microsoft 365's can be."""
    return bool(_LAPSED.search(cause))


class LoginDeferred(TransientError):
    """The server turned a login away for the time being."""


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
