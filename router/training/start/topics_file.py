"""The YAML file that maps each topic to its description."""

from collections.abc import Mapping
from pathlib import Path

import yaml

from router.config.load import Document, Shape, Variables
from router.config.mistakes import Mistake, dotted
from router.errors import RouterError
from router.storage.text import read_text
from router.unicode import clean

_EXAMPLE = "billing: Invoices, refunds and payments"
_LONGEST_DESCRIPTION = 5000


def read_topics(path: Path) -> dict[str, str]:
    """A list of phrases is one description, and a topic with none is described by its name."""
    shape = Shape(dict[str, str | list[str] | None])
    document = Document(read_text(path, "the topics file"), shape, Variables({}))
    mistakes, descriptions = document.mistakes, {}
    first_lines: dict[str, int] = {}
    for written, value in document.values.items():
        topic, line = clean(written), document.lines[written,]
        phrases = value if isinstance(value, list) else [value or topic]
        if not all(isinstance(phrase, str) for phrase in phrases):
            complaint = f"must be a description; write one topic a line, as in `{_EXAMPLE}`"
        elif not topic:
            complaint = "the topic has no name"
        elif first_lines.setdefault(topic.casefold(), line) != line:
            complaint = f"already given on line {first_lines[topic.casefold()]}"
        else:
            descriptions[topic] = clean(", ".join(phrases))
            complaint = _fault(descriptions[topic])
        if complaint:
            mistakes.append(Mistake((written,), complaint, line))
    if mistakes:
        raise RouterError("\n".join(_described(path, it, document) for it in mistakes))
    if not descriptions:
        raise RouterError(f"{path}: names no topic; write one a line, as in `{_EXAMPLE}`")
    return descriptions


def topics_yaml(descriptions: Mapping[str, str]) -> str:
    return yaml.safe_dump(
        dict(descriptions), allow_unicode=True, sort_keys=False, width=_LONGEST_DESCRIPTION
    )


def _fault(description: str) -> str:
    if len(description) > _LONGEST_DESCRIPTION:
        return f"the description has over {_LONGEST_DESCRIPTION:,} characters; a sentence will do"
    return "" if any(map(str.isalnum, description)) else "the description has no words"


def _described(path: Path, mistake: Mistake, document: Document) -> str:
    line = mistake.line or document.lines.get(mistake.key)
    complaint = mistake.complaint
    if "mapping values are not allowed" in complaint:
        complaint = "put quotes around a description that has a colon, and do not indent a topic"
    return ": ".join(
        filter(None, [f"{path}:{line}" if line else str(path), dotted(mistake.key), complaint])
    )
