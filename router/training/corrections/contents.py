"""The bytes of a corrections file to the corrections that stand."""

import json
from itertools import zip_longest
from typing import NamedTuple

from router.corrections import log
from router.corrections.correction import BadCorrection, Correction, Entry, standing
from router.errors import RouterError
from router.pipeline.read.containers.lines import Value, needs_recoding, recoded, text_of, values
from router.pipeline.read.reader import Reader
from router.storage.text import decode_text
from router.training.corrections.records import entry_from, topics_in


class Contents(NamedTuple):
    corrections: list[Correction]
    faults: list[str]  # one for each line that was passed over


def parse(data: bytes, name: str, reader: Reader) -> Contents:
    entries, faults = entries_in(data, name, reader)
    return Contents(standing(entries), faults)


def entries_in(data: bytes, name: str, reader: Reader) -> tuple[list[Entry], list[str]]:
    """One bad line does not hold up the rest, but a file of nothing else is the wrong file."""
    found, faults = _values(_text(data, name))
    entries: list[Entry] = []
    for value, topics in zip(found, topics_in([it.parsed for it in found]), strict=True):
        try:
            entries.append(entry_from(value.parsed, reader, topics))
        except BadCorrection as error:
            faults[value.line] = str(error)
        except log.NewerFormat as error:
            raise RouterError(f"{name}, line {value.line}: {error}") from None
    described = [f"{name}, line {line}: {fault}" for line, fault in sorted(faults.items())]
    if described and not entries:
        raise RouterError(f"{described[0]}; no line of the file is a correction")
    return entries, described


def _text(data: bytes, name: str) -> str:
    """The router's lines are UTF-8, whatever a person's editor made of those between them."""
    if needs_recoding(data):  # the router adds to no such file
        return text_of(data, name)
    *whole, tail = recoded(data).split(b"\n")
    kept = whole if log.is_torn(tail) else [*whole, tail]
    own = [line if line.startswith(log.OPENING) else b"" for line in kept]
    typed = b"\n".join(b"" if ours else line for ours, line in zip(own, kept, strict=True))
    pairs = zip_longest(own, decode_text(typed, name).text.split("\n"))
    return "\n".join(ours.decode(errors="replace") if ours else it or "" for ours, it in pairs)


def _values(text: str) -> tuple[list[Value], dict[int, str]]:
    """An object may take several lines, as long as the whole file is sound."""
    try:
        return list(values(text)), {}
    except json.JSONDecodeError:
        found, faults = [], {}
    for number, line in enumerate(text.split("\n"), 1):
        try:
            found += [value._replace(line=number) for value in values(line)]
        except json.JSONDecodeError:
            faults[number] = "is not one whole JSON object"
    return found, faults
