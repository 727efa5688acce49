"""Messages less what says nothing of their subject: senders, signatures, footers and links."""

import re
from collections import defaultdict
from collections.abc import Sequence

from router.message import Message

_LONGEST_BODY = 20_000
_MOST_THREADS = 2  # a line that more threads share is a footer, a signature or a greeting
_SIGNATURE = re.compile(r"^-- ?\r?$(?=(?:\n.*){,12}\s*\Z)", re.MULTILINE)
_LINE_OR_SENTENCE = re.compile(r"\n|(?<=[.!?])\s+|(?<=。)")
_ADDRESS = re.compile(r"(?<!\S)[!-~]{,80}?(?:@|://|www\.)[!-~]+")
_WORD = re.compile(r"[^\W\d]+")
_REPLY = re.compile(r"^(?:\s*(?:\w{2,3}:|\[[^\]]{,40}\]))+")


def own_text(messages: Sequence[Message]) -> list[Message]:
    """A message with nothing else, such as a notice made from a template, keeps its body."""
    titles = [_REPLY.sub("", message.title) for message in messages]
    bodies = [list(_pieces(message)) for message in messages]
    threads: dict[int, set[str | int]] = defaultdict(set)
    for index, (title, pieces) in enumerate(zip(titles, bodies, strict=True)):
        for key, _ in pieces:
            if len(threads[key]) <= _MOST_THREADS:
                threads[key].add(title.strip().casefold() or index)
    stripped = []
    for message, title, pieces in zip(messages, titles, bodies, strict=True):
        own = " ".join(piece for key, piece in pieces if len(threads[key]) <= _MOST_THREADS)
        body = own or " ".join(piece for _, piece in pieces if not title.strip())
        stripped.append(Message(message.id, title, body))
    return stripped


def _pieces(message: Message) -> list[tuple[int, str]]:
    """Each line or sentence, with a key that ignores its numbers, case and punctuation."""
    body = _SIGNATURE.split(message.body[:_LONGEST_BODY], maxsplit=1)[0]
    pieces = (
        _ADDRESS.sub(" ", it) if _has_address(it) else it for it in _LINE_OR_SENTENCE.split(body)
    )
    return [(hash(tuple(words)), it) for it in pieces if (words := _WORD.findall(it.casefold()))]


def _has_address(text: str) -> bool:
    return "@" in text or "://" in text or "www." in text
