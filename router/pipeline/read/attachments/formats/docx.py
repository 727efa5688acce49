"""The text of a Word document's body, as Word shows it with all changes accepted."""

import io
import zipfile
from collections.abc import Iterator
from typing import IO

from lxml import etree

from router.pipeline.read.attachments.formats.entities import text_entity

_BREAKS = {"p": "\n", "br": "\n", "cr": "\n", "tab": " ", "ptab": " ", "noBreakHyphen": "-"}
_UNSEEN = ("Fallback", "del", "moveFrom")  # a text box's second copy, and tracked changes


def convert(data: bytes) -> bytes:
    with zipfile.ZipFile(io.BytesIO(data)) as archive, archive.open(_main_part(archive)) as xml:
        return text_entity(_pieces(xml))


def _main_part(archive: zipfile.ZipFile) -> str:
    """Usually word/document.xml, but Word on the web writes document2.xml."""
    if "_rels/.rels" in archive.namelist():
        with archive.open("_rels/.rels") as xml:
            for _, relation in etree.iterparse(xml, resolve_entities=False):
                target = relation.get("Target", "").lstrip("/")
                if relation.get("Type", "").endswith("/officeDocument") and "word" in target:
                    return str(target)
    return "word/document.xml"


def _pieces(xml: IO[bytes]) -> Iterator[str]:
    """Unpacks and parses only as much as the caller takes, which defuses a zip bomb."""
    unseen_depth, is_hidden = 0, False
    for event, element in etree.iterparse(xml, ("start", "end"), resolve_entities=False):
        name = element.tag.rpartition("}")[2]
        if name in _UNSEEN:
            unseen_depth += 1 if event == "start" else -1
        elif name == "r":
            is_hidden = False
        elif name == "vanish":
            is_hidden = {"0", "false", "off"}.isdisjoint(element.values())
        elif event == "end" and not unseen_depth:
            yield (element.text or "") if name == "t" and not is_hidden else _BREAKS.get(name, "")
        if event == "end":
            element.clear()
