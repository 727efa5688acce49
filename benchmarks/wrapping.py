"""Real messages, wrapped as real mail is: in quotes, signatures, links and notices.

The wrappers' fixed wordings are model-written. Their subject matter comes from a message of
another topic in the same corpus.
"""

import random
import textwrap
from collections.abc import Callable

from msgspec.structs import replace

from router.message import Message

Wrap = Callable[[Message, Message, random.Random], Message]  # a message, and one of another topic

NOTICE = (
    "Security tip from IT: our gateway could not verify who sent this. Phishing mail asks for your"
    " password or a payment. Report suspicious links and attachments to the help desk."
)
PREAMBLE = (
    "A visitor has filled in the contact form on your web site. To answer, sign in to your"
    " dashboard and open the list of submissions."
)
_NAMES = "Robin Vale", "Sam Okafor", "Kim Larsen", "Alex Moreau"


def own_words(message: Message, most: int | None = None) -> list[str]:
    """Without the lines that posts quote, and without a marked signature."""
    lines = message.body.split("\n--")[0].splitlines()
    own = (it for it in lines if ">" not in it[:4] and not it.rstrip().endswith(":"))
    return " ".join(own).split()[:most]


def short(message: Message, words: int = 60) -> Message:
    """Its first own words, with no subject or sender to go by."""
    return Message(message.id, body=_filled(own_words(message, words)))


def _filled(words: list[str], mark: str = "") -> str:
    return textwrap.fill(" ".join(words), 72, initial_indent=mark, subsequent_indent=mark)


def _around(message: Message, before: str = "", after: str = "") -> Message:
    return replace(message, body=f"{before}\n\n{message.body}\n\n{after}".strip())


def promoted(message: Message, other: Message, _: random.Random) -> Message:
    return _around(message, before=" ".join([*other.title.split(), *own_words(other)][:20]))


def quoting(message: Message, other: Message, chance: random.Random) -> Message:
    who = f"On Tue, 4 May 2027 at 09:12, {chance.choice(_NAMES)} wrote:"
    return _around(message, after=f"{who}\n{_filled(own_words(other, 200), '> ')}")


def above_headers(message: Message, other: Message, chance: random.Random) -> Message:
    headers = (
        f"From: {chance.choice(_NAMES)}\nSent: 4 May 2027 09:12\nTo: Desk\nSubject: {other.title}"
    )
    return _around(message, after=f"{'_' * 32}\n{headers}\n\n{_filled(own_words(other, 200))}")


def _signature(other: Message, chance: random.Random) -> str:
    field = [it.strip(".?!") for it in (*other.title.split(), *own_words(other))][:16]
    lines = chance.choice(_NAMES), " ".join(field[:8]), " ".join(field[8:]), "Tel. 555 0100"
    return "\n".join(lines)


def signed(message: Message, other: Message, chance: random.Random) -> Message:
    return _around(message, after=f"-- \n{_signature(other, chance)}")


def signed_plainly(message: Message, other: Message, chance: random.Random) -> Message:
    closing = chance.choice(["", "Kind regards,\n", "Thanks\n\n"])
    return _around(message, after=closing + _signature(other, chance))


def linked(message: Message, _: Message, chance: random.Random) -> Message:
    code = chance.randbytes(24).hex()
    safe = (
        "https://eur01.safelinks.protection.outlook.com/?url=https%3A%2F%2Fwww.example.com%2Fview"
        f"%3Futm_source%3Demail&data=05%7C02%7Cpat%40example.org%7C{code}%7CUnknown&reserved=0"
    )
    tracking = f"https://click.example.net/track/open?campaign=spring-sale&user={code}&lang=en"
    return _around(message, f"<{safe}>", tracking)


def noticed(message: Message, _: Message, chance: random.Random) -> Message:
    text = chance.choice([NOTICE, PREAMBLE])
    return _around(message, before=textwrap.fill(text, chance.randrange(60, 200)))
