"""A feed's address, as others may see it."""

import hashlib
import re
from urllib.parse import urlsplit

_SECRET_PARAMETER = re.compile(
    r"(?i)((?:^|&)[^=&]*(?:token|key|auth|secret|pass(?:word)?|sig(?:nature)?)=)[^&]*"
)


def shown(address: str) -> str:
    """For logs, metrics and items: with no user, password or token."""
    parts = urlsplit(address)
    query = _SECRET_PARAMETER.sub(r"\1-", parts.query)
    return parts._replace(netloc=parts.netloc.rpartition("@")[2], query=query).geturl()


def state_key(address: str) -> str:
    """It outlives a change of password. Tokens count, since one may be all that names a feed."""
    without_password = re.sub(r"^(https?://[^/?:@]*):[^/?]*@", r"\1@", address)
    return hashlib.sha256(without_password.encode(errors="replace")).hexdigest()[:32]
