"""What form a file has, going by how it starts."""

import re
from enum import Enum, auto

from router.pipeline.read.containers import fasttext, json_values, mbox, record_files
from router.pipeline.read.containers.files import File
from router.pipeline.read.containers.lines import recoded
from router.pipeline.read.containers.tables import table, workbooks
from router.training.datasets import reuters

_START = 16384
_BINARY = re.compile(rb"%PDF-|\x89PNG|GIF8[79]a|\xff\xd8\xff|\{\\rtf|[^\0]{0,500}\0\0")
_PACKAGE = re.compile(rb"PK\x03\x04|\xd0\xcf\x11\xe0|!BDN|.{257}ustar", re.DOTALL)
_FEED = re.compile(rb"<.*?\b(?:rss|feed|RDF)[\s>]|\{.*?jsonfeed\.org\\?/version", re.DOTALL)
_HTML = re.compile(rb"<(?:!doctype )?html|<(?:item|entry)[\s>]", re.IGNORECASE)
_RECORDS = re.compile(rb'\[\s*(?:[{"]|\]\s*$)|\{.*\n\s*?^\{', re.MULTILINE)
_MAIL = re.compile(rb"(?:[A-Za-z][\w.-]*:[^\n]*\n(?:[ \t][^\n]*\n)*){2}")


class Form(Enum):
    EMPTY = auto()
    BINARY = auto()
    MESSAGE = auto()
    FEED = auto()
    MBOX = auto()
    JSON_OBJECT = auto()
    JSON_RECORDS = auto()
    RECORD_FILE = auto()  # Avro or Parquet
    TABLE = auto()
    TAB_LINES = auto()  # a table, unless it is in a folder of messages
    FASTTEXT = auto()
    SGML = auto()


def form_of(file: File) -> Form:
    raw = file.read(_START)
    start = recoded(raw).lstrip()
    if not start:
        return Form.EMPTY
    if record_files.MAGIC.match(raw):
        return Form.RECORD_FILE
    if workbooks.is_workbook(raw, file.basename):
        return Form.TABLE
    if _PACKAGE.match(raw) or (_BINARY.match(start) and not _MAIL.match(start)):
        return Form.BINARY
    if mbox.is_mbox(start):
        return Form.MBOX
    if reuters.is_sgml(start):
        return Form.SGML
    if _FEED.match(start[:2048]) and not _HTML.match(start):
        return Form.FEED
    code = json_values.without_leading_comments(start)
    if _RECORDS.match(code) or file.suffix in (".jsonl", ".ndjson"):
        return Form.JSON_RECORDS
    if re.match(rb'\{\s*"', code):
        return Form.JSON_OBJECT
    if file.suffix in table.SUFFIXES:
        return Form.TABLE
    if fasttext.is_fasttext(start):
        return Form.FASTTEXT
    if table.is_table(raw, file.basename):
        return Form.TABLE
    return Form.TAB_LINES if _has_a_tab_a_line(start) else Form.MESSAGE


def _has_a_tab_a_line(start: bytes) -> bool:
    lines = [line.strip() for line in start.split(b"\n")[:50] if line.strip()]
    return len(lines) > 1 and sum(b"\t" in line for line in lines) >= 0.8 * len(lines)
