"""How a sink names its destinations. Each connector brings its own spelling."""

import hashlib
from collections.abc import Callable
from typing import NamedTuple


class Naming(NamedTuple):
    """Which names a sink allows. The defaults allow any label as it is."""

    max_bytes: int = 255
    spell: Callable[[str, int], str] = lambda label, _: label  # in at most so many bytes
    is_legal: Callable[[str], bool] = lambda _: True
    rules: str = ""  # what `is_legal` asks, for an error message
    identity: Callable[[str], str] = str  # names that share it cannot exist side by side
    judge: str = ""  # who takes such names for one, for an error message


class Addressing(NamedTuple):
    """What a configured sink asks of routing."""

    key: str  # under `output`, where a mistake in a destination's name is reported
    naming: Naming = Naming()
    template: str = "{topic}"
    moves: bool = False  # a message goes to one topic at most, and stays put if it has none
    shows_messages: bool = False  # the sink needs each message as it was read
    is_input: Callable[[str], bool] = lambda _: False  # what is sent there would come back


def with_hash(readable: str, label: str, room: int) -> str:
    """Ends a spelling that lost characters with a hash, so that C++ and C# get different names."""
    mark = hashlib.sha256(label.encode(errors="surrogatepass")).hexdigest()[:8]
    kept = readable.encode()[: max(0, room - len(mark) - 1)].decode(errors="ignore").rstrip("-")
    return f"{kept}-{mark}" if kept else mark
