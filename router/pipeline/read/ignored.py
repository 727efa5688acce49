"""Cuts the passages under `read.ignore` out of messages."""

import re
from collections.abc import Sequence

from router.message import Message, Refusal
from router.model.contents import FIELDS
from router.pipeline.classify.characters import current
from router.pipeline.classify.passages import BLANK, blank, compile_passages
from router.pipeline.classify.texts import TITLE, pack

_BLANKS = re.compile(f"{chr(BLANK)}+")


class IgnoredPassages:
    """Safe to share between threads."""

    def __init__(self, passages: Sequence[str]) -> None:
        self._characters = current()
        self._passages = compile_passages(passages, self._characters)
        self.cut_from([Message("")])  # compiles the kernel

    def cut_from(self, results: Sequence[Message | Refusal]) -> None:
        """Changes their titles and bodies in place."""
        messages = [it for it in results if type(it) is Message]
        texts = pack([Message("", it.title, it.body) for it in messages])
        changed = blank(texts, self._characters, self._passages).tolist()
        data, bounds = texts.data.data, texts.bounds.tolist()
        for index in changed:
            text = _BLANKS.sub(" ", str(data[bounds[index] : bounds[index + 1]], "utf-8")).strip()
            setattr(messages[index // FIELDS], "title" if index % FIELDS == TITLE else "body", text)
