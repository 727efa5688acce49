"""The text of a PDF's first pages. A scan has none."""

from collections.abc import Iterator
from itertools import islice

import pypdfium2

from router.pipeline.read.attachments.formats.entities import text_entity
from router.pipeline.read.limits import MAX_PAGES

# PDFium's marks for the hyphen of a word that was split at the end of a line.
_LINE_END_HYPHENS = dict.fromkeys((0x02, 0xFFFE))


def convert(data: bytes) -> bytes:
    with pypdfium2.PdfDocument(data) as document:
        return text_entity(_pages(document))


def _pages(document: pypdfium2.PdfDocument) -> Iterator[str]:
    for page in islice(document, MAX_PAGES):
        yield page.get_textpage().get_text_range().translate(_LINE_END_HYPHENS) + "\n"
        page.close()
