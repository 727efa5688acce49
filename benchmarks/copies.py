"""How many edited copies `repeats` finds, and how many distinct messages it marks."""

import random
import re
import string
import textwrap
from collections.abc import Callable, Sequence
from difflib import SequenceMatcher

from msgspec.structs import replace

from router.message import Message
from router.pipeline.classify.characters import current
from router.pipeline.recent.copies import NONE, first_copies, is_reply

Edit = Callable[[Message, Message, random.Random], Message]  # the second lends words

MIN_WORDS = 50  # a sentence more or less is no light edit of anything shorter
_SAMPLE = 1000
_WORD = re.compile(r"\w+")
_TICKER = re.compile(r"<([A-Z]+)")
_REPORT = (
    "{0} Corp said on Tuesday that its net income for the third quarter was {1} million dollars,"
    " against {2} million a year earlier. Revenue was {3} million dollars, against {4} million."
    " The company said that demand in its main markets was in line with its expectations, and it"
    " repeated its forecast for the full year. It will hold a call for analysts later in the day."
)


def _update(message: Message, other: Message, _: random.Random) -> Message:
    added = " ".join(other.body.split()[: min(25, len(message.body.split()) // 5)])
    return replace(message, title=f"UPDATE 1-{message.title}", body=f"{message.body}\n{added}")


def _reworded(message: Message, other: Message, chance: random.Random) -> Message:
    words, lent = message.body.split(), other.body.split()
    for index in chance.sample(range(len(words)), len(words) // 20):
        words[index] = chance.choice(lent)
    return replace(message, body=" ".join(words))


def _shortened(message: Message, *_: object) -> Message:
    return replace(message, body=message.body[: len(message.body) * 85 // 100])


def _syndicated(message: Message, *_: object) -> Message:
    body = f"LONDON (Example Wire) - {message.body} Reporting by staff; all rights reserved."
    return replace(message, title=message.title.title(), body=textwrap.fill(body, 60))


def _corrected(message: Message, *_: object) -> Message:
    body = re.sub(r"\b\d{1,3}\b", lambda it: str(int(it[0]) + 1), message.body, count=1)
    return replace(message, title=f"CORRECTED-{message.title}", body=body)


EDITS: dict[str, Edit] = {
    "a new id": lambda message, *_: message,
    "UPDATE 1, with a sentence added": _update,
    "one word in 20 replaced": _reworded,
    "the last 15% cut": _shortened,
    "rewrapped, with a dateline and a credit": _syndicated,
    "the first figure corrected": _corrected,
}


def found_shares(messages: Sequence[Message]) -> dict[str, float]:
    """By edit: the share of copies traced to their original, after all the messages."""
    chance = random.Random(0)
    long = [index for index, it in enumerate(messages) if _is_editable(it)]
    chosen, shares = chance.sample(long, min(_SAMPLE, len(long))), {}
    for name, edit in EDITS.items():
        copies = [edit(messages[it], messages[chance.choice(long)], chance) for it in chosen]
        firsts = first_copies([*messages, *copies], current())
        pairs = zip(chosen, firsts[len(messages) :], strict=True)
        found = sum(first != NONE and first in (own, firsts[own]) for own, first in pairs)
        shares[name] = found / len(chosen)
    return shares


def _is_editable(message: Message) -> bool:
    """These edits would turn what a reply quotes into its own words."""
    return len(message.body.split()) >= MIN_WORDS and not is_reply(message)


def marked_pairs(messages: Sequence[Message]) -> list[tuple[Message, Message]]:
    firsts = first_copies(messages, current())
    return [(messages[it], own) for own, it in zip(messages, firsts, strict=True) if it != NONE]


def is_resent(one: Message, other: Message, least: float = 0.8) -> bool:
    """The corpora hold real repeats. These are told by aligning the words, with no sketch."""
    titles = [set(_WORD.findall(it.title.lower())) for it in (one, other)]
    bodies = [_WORD.findall((it.body or it.title).lower())[:2000] for it in (one, other)]
    blocks = SequenceMatcher(None, bodies[0], bodies[1], autojunk=False).get_matching_blocks()
    has_body = sum(block.size for block in blocks) >= least * min(map(len, bodies))
    return has_body and 2 * len(titles[0] & titles[1]) >= min(map(len, titles))


def is_of_two_companies(one: Message, other: Message) -> bool:
    """By the ticker symbols in their titles."""
    ours, theirs = (set(_TICKER.findall(it.title)) for it in (one, other))
    return bool(ours and theirs) and ours.isdisjoint(theirs)


def reports_from_one_template(count: int) -> list[Message]:
    """Only the company and the figures differ."""
    chance, reports = random.Random(0), []
    for _ in range(count):
        company = "".join(chance.choices(string.ascii_uppercase, k=5))
        figures = (f"{chance.uniform(1, 99):.1f}" for _ in range(4))
        title = f"{company} Corp reports third-quarter results"
        reports.append(Message("", title, _REPORT.format(company, *figures)))
    return reports
