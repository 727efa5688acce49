"""What form a file has, and the topic that it gets from its name, its folders or its labels."""

import csv
import io
import os
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from enum import Enum, auto
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from router.errors import RouterError
from router.pipeline.read.containers import files, mailboxes, record_files, tables
from router.pipeline.read.containers.files import (
    JSON_LINES,
    MAILDIR_BOXES,
    Clutter,
    File,
    Parts,
    is_bundle,
)
from router.pipeline.read.json import parsing as json_values
from router.pipeline.read.labels import Topics, is_fasttext
from router.pipeline.read.mail.headers import fields, header_text
from router.pipeline.read.reader import Reader
from router.storage.text import decode, needs_recoding, recoded
from router.training.datasets import reuters
from router.training.datasets.example import Record, Skipped
from router.unicode import clean

UNFILED = Skipped("unfiled mail")
DELETED = Skipped("deleted mail")
OTHER_SPLIT = "in the other split"

_SIDE = re.compile(r"(?:.*[-_. ])?(?:(?P<test>test)|train|dev|val|valid|validation)(?:ing)?", re.I)
_DATED = re.compile(r"\d+|(?:19|20)\d\d[-_ ]\w+(?:[-_]\d\d)?")
_MAILBOX_SUFFIX = re.compile(r"\.(?:mbox|mbx|imapmbox|sbd|txt|xml|rss|atom|json)$", re.IGNORECASE)
_START = 16384  # how many bytes tell the form
_BINARY = re.compile(rb"%PDF-|\x89PNG|GIF8[79]a|\xff\xd8\xff|\{\\rtf|[^\0]{0,500}\0\0")
_PACKAGE = re.compile(rb"PK\x03\x04|\xd0\xcf\x11\xe0|!BDN|.{257}ustar", re.DOTALL)
_FEED = re.compile(rb"<.*?\b(?:rss|feed|RDF)[\s>]|\{.*?jsonfeed\.org\\?/version", re.DOTALL)
_HTML = re.compile(rb"<(?:!doctype )?html|<(?:item|entry)[\s>]", re.IGNORECASE)
_RECORDS = re.compile(rb'\[\s*(?:[{"]|\]\s*$)|\{.*\n\s*?^\{', re.MULTILINE)
_MAIL = re.compile(rb"(?:[A-Za-z][\w.-]*:[^\n]*\n(?:[ \t][^\n]*\n)*){2}")


class Form(Enum):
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


_SINGLE = (Form.MESSAGE, Form.JSON_OBJECT, Form.TAB_LINES)
_MAILBOXES = (Form.MBOX, Form.FEED)  # files that are named after their topic
_NOT_TEXT = Skipped("files that are not text")


class Placed(NamedTuple):
    file: File
    form: Form
    topics: Topics | None  # None if the file must name its own
    in_folder: bool = False  # in a topic's folder, rather than among the top files
    stray: bool = False  # found among other files, so it may not be training data at all
    left_out: Skipped | None = None  # why to skip it, unless its mail has labels of its own


def placed_in(
    paths: Sequence[str | Path], split: str | None, left_out: Sequence[Path]
) -> Iterator[Placed | Skipped]:
    """With no `split` they get no topic. A file can be opened until the next path is begun."""
    for path in paths:
        with files.tree_at(path) as tree:
            clutter, found = Clutter(tree), []
            for file in tree.files:
                if left_out and any(map(Path(file.name).resolve().is_relative_to, left_out)):
                    continue
                if isinstance(form := _usable_form(file, clutter, alone=not tree.root), Skipped):
                    yield form
                else:
                    found.append(Placed(file, form, (), stray=bool(tree.root)))
            yield from _Layout(tree.root, clutter, split).place(found) if split else found


def _usable_form(file: File, clutter: Clutter, *, alone: bool) -> Form | Skipped:
    """An unusable file is an error if the user named it, and is otherwise only counted."""
    if reason := clutter.reason(file.parts):
        return Skipped(reason)
    try:
        with files.naming_damage(file):
            form = _form_of(file)
            surely_mailbox = alone or clutter.is_thunderbird_mailbox(file.parts)
            if form == Form.MBOX and not surely_mailbox and not _is_mailbox(file):
                form = Form.MESSAGE
    except RouterError:
        if alone:
            raise
        return Skipped("files that cannot be opened")
    if form == _NOT_TEXT and alone:
        damaged = files.SUFFIX.search(file.name)
        advice = "" if damaged else "; save a table as CSV or .xlsx, and mail as mbox"
        raise RouterError(f"{file.name}: is not text, nor a tar or zip archive{advice}")
    return form


def _form_of(file: File) -> Form | Skipped:
    raw = file.read(_START)
    start = recoded(raw).lstrip()
    if not start:
        return Skipped("empty files")
    if record_files.MAGIC.match(raw):
        return Form.RECORD_FILE
    if record_files.is_workbook(raw, file.basename):
        return Form.TABLE
    if _PACKAGE.match(raw) or (_BINARY.match(start) and not _MAIL.match(start)):
        return _NOT_TEXT
    if mailboxes.is_mbox(start):
        return Form.MBOX
    if reuters.is_sgml(start):
        return Form.SGML
    if _FEED.match(start[:2048]) and not _HTML.match(start):
        return Form.FEED
    code = json_values.without_leading_comments(start)
    if _RECORDS.match(code) or file.suffix in JSON_LINES:
        return Form.JSON_RECORDS
    if re.match(rb'\{\s*"', code):
        return Form.JSON_OBJECT
    if file.suffix in tables.SUFFIXES:
        return Form.TABLE
    if is_fasttext(start):
        return Form.FASTTEXT
    if tables.is_table(raw, file.basename):
        return Form.TABLE
    return Form.TAB_LINES if _has_a_tab_a_line(start) else Form.MESSAGE


def _has_a_tab_a_line(start: bytes) -> bool:
    lines = [line.strip() for line in start.split(b"\n")[:50] if line.strip()]
    return len(lines) > 1 and sum(b"\t" in line for line in lines) >= 0.8 * len(lines)


class _Layout:
    def __init__(self, root: str, clutter: Clutter, split: str) -> None:
        self._root, self._clutter, self._split = root, clutter, split
        self._maildirs = clutter.maildirs

    def place(self, found: list[Placed], depth: int = 0) -> Iterator[Placed | Skipped]:
        """`depth` is how many wrapping or train and test folders stand above the topics."""
        folders: dict[Parts, list[Placed]] = defaultdict(list)
        loose: list[Placed] = []
        for each in found:
            parts = each.file.parts
            (folders[parts[: depth + 1]] if len(parts) > depth + 1 else loose).append(each)
        sides = [_side(folder[-1]) for folder in folders]
        wraps = len(folders) == 1 and not loose and not is_bundle(self._root)
        wraps = wraps and self._is_plain(next(iter(folders)))
        if wraps or (set(sides) == {"train", "test"}):
            for side, inside in zip(sides, folders.values(), strict=True):
                if wraps or self._split in (side, "all"):
                    yield from self.place(inside, depth + 1)
                else:
                    yield from [Skipped(f"files {OTHER_SPLIT}")] * len(inside)
            yield from self._loose(loose, depth, beside_folders=True)
            return
        yield from self._loose(loose, depth, beside_folders=bool(folders))
        named = any(each.form in _MAILBOXES for each in loose)
        has_subfolders = any(not self._is_box(folder) for folder in folders)
        for inside in folders.values():
            for each in inside:
                yield self._filed(each, depth, named=named, has_subfolders=has_subfolders)

    def _loose(
        self, found: list[Placed], depth: int, *, beside_folders: bool
    ) -> Iterator[Placed | Skipped]:
        """The files that lie at the top, and not in a topic's folder."""
        singles = sum(each.form in (Form.MESSAGE, Form.JSON_OBJECT) for each in found)
        is_topic = bool(self._root) and not beside_folders and 2 * singles > len(found)
        sides = {each.file.parts: _side(each.file.basename.partition(".")[0]) for each in found}
        is_split = not is_topic and {"train", "test"} <= set(sides.values())
        for file, form, *_ in found:
            own = (self._own_topic(file, depth),)
            if is_split and sides[file.parts] and self._split not in (sides[file.parts], "all"):
                yield Skipped(f"files {OTHER_SPLIT}")
            elif form in _MAILBOXES and not (is_topic and form == Form.FEED):
                name = _mailbox_name(file)
                topics = (name,) if name else own if self._root else (_spelled(file.basename),)
                left_out = _left_out((name,)) if name and self._root else None
                yield Placed(file, form, topics, left_out=left_out)
            elif is_topic and form in (*_SINGLE, Form.FEED):
                yield Placed(file, Form.MESSAGE if form == Form.TAB_LINES else form, own)
            else:
                stray = beside_folders or is_topic or (bool(self._root) and form in _SINGLE)
                yield Placed(file, form, None, stray=stray)

    def _filed(self, found: Placed, depth: int, *, named: bool, has_subfolders: bool) -> Placed:
        """A file in a topic's folder. `named` says that mailboxes at the top name topics too."""
        file, form, *_ = found
        plain, mail = self._names(file.parts[:-1], depth)
        if form in _MAILBOXES and (name := _mailbox_name(file)):
            if self._clutter.is_thunderbird_mailbox(file.parts):
                mail += (name,)
            elif named and form == Form.MBOX:
                plain += (name,)
        left_out = _left_out(mail) if mail else None
        names = plain + mailboxes.without_inbox(mail)
        if not names:
            names = (self._own_topic(file, depth),)
            left_out = left_out or (UNFILED if has_subfolders and self._maildirs else None)
        form = Form.MESSAGE if form == Form.TAB_LINES else form
        topics = ("/".join(names),)
        return Placed(file, form, topics, in_folder=True, stray=True, left_out=left_out)

    def _names(self, folders: Parts, depth: int) -> tuple[Parts, Parts]:
        """The names of the ordinary folders on the way, and of a mail program's below them."""
        plain: Parts = ()
        mail: Parts = ()
        in_bundle = is_bundle(folders[depth - 1] if depth else self._root)
        for end in range(depth + 1, len(folders) + 1):
            folder, name = folders[:end], folders[end - 1]
            if self._is_box(folder):
                break
            if name.startswith((".", "INBOX.")) and folder in self._maildirs:
                mail += tuple(map(_spelled, filter(None, name.split("."))))
            elif folder in self._maildirs or not self._is_plain(folder):
                mail += (_spelled(name),)
                in_bundle = is_bundle(name)
            elif not in_bundle and not ((plain or mail) and _DATED.fullmatch(name)):
                plain, mail = (plain, (*mail, _text(name))) if mail else ((*plain, _text(name)), ())
        return plain, mail

    def _own_topic(self, file: File, depth: int) -> str:
        """The topic of what lies directly in the folder that the user named."""
        name = file.parts[depth - 1] if depth else self._root
        if name.startswith(".") and file.parts[:depth] in self._maildirs:
            return "/".join(map(_spelled, filter(None, name.split("."))))
        return _spelled(name)

    def _is_box(self, folder: Parts) -> bool:
        return folder[-1] in MAILDIR_BOXES and folder[:-1] in self._maildirs

    def _is_plain(self, folder: Parts) -> bool:
        name = folder[-1]
        special = is_bundle(name) or name.endswith(".sbd") or name.startswith(".")
        return not special and not self._is_box(folder)


def _side(name: str) -> str | None:
    found = _SIDE.fullmatch(name)
    return found and ("test" if found["test"] else "train")


def _left_out(folder: Parts) -> Skipped | None:
    below_inbox = mailboxes.without_inbox(folder)
    if below_inbox and mailboxes.is_trash(below_inbox[0]):
        return DELETED
    return UNFILED if mailboxes.is_unfiled(folder) else None


def _mailbox_name(file: File) -> str:
    """Empty for `mbox` and `2024-May.txt`, which take their folder's name."""
    name = _spelled(file.basename)
    return "" if name == "mbox" or (_DATED.fullmatch(name) and len(name) > 3) else name


def _spelled(name: str) -> str:
    """The topic that a mail program's file or folder stands for."""
    bare = _MAILBOX_SUFFIX.sub("", name) or name
    return _text(mailboxes.from_modified_utf7(bare))


def _text(name: str) -> str:
    return clean(decode(os.fsencode(name))) or repr(name)


# What mail programs note in the mail itself: labels, and that it was deleted.

_DELETED_BITS = {b"x-mozilla-status": 0x8, b"x-mozilla-status2": 0x200000}  # expunged; on IMAP
_MAILDIR_TRASHED = re.compile(r"[:;!_\uf022]2,[A-Z]*T[A-Za-z]*$")  # Windows has no colon
_EMLX_FLAGS = re.compile(rb"<key>flags</key>\s*<integer>(\d{1,20})<")
_EMLX_DELETED = 0x2

Headers = dict[bytes, bytes]  # by lower-case name, still folded and encoded


def _is_mailbox(file: File) -> bool:
    """Whether a file that starts with a From line is a mailbox, rather than one saved mail."""
    is_plainly_named = not (file.suffix or any(map(str.isdigit, file.basename)))
    if is_plainly_named or file.suffix in (".mbox", ".mbx"):
        return True
    first = list(islice(_entries(file), 2))
    return len(first) > 1 or (not file.suffix and first[0].startswith(b"From - "))


def one_message(file: File) -> bytes | None:
    """None if its Maildir name or Apple Mail's flags say that it is deleted."""
    message, property_list = mailboxes.emlx_parts(file.read())
    flags = _EMLX_FLAGS.search(property_list)
    if _MAILDIR_TRASHED.search(file.parts[-1]) or (flags and int(flags[1]) & _EMLX_DELETED):
        return None
    return message


def mails_in(
    file: File, topics: Topics, left_out: Skipped | None, reader: Reader
) -> Iterator[Record | Skipped]:
    """Where a person has given Gmail labels, they count instead of the file's name."""
    has_labels = any(_own_labels(_gmail_labels(headers)) for _, headers in _mails(file))
    for mail, headers in _mails(file):
        if _is_placeholder(headers):
            continue
        labels = _gmail_labels(headers)
        if _is_deleted(headers) or any(map(mailboxes.is_trash, labels)):
            yield DELETED
        elif topics and has_labels and labels:
            own = _own_labels(labels)
            yield Record(reader.read(mail), own) if own else UNFILED
        else:
            yield left_out or Record(reader.read(mail), topics)


def _is_deleted(headers: Headers) -> bool:
    """Deleted mail stays in an mbox until the program compacts it."""
    for name, bit in _DELETED_BITS.items():
        value = headers.get(name, b"").strip()
        if re.fullmatch(rb"[0-9a-fA-F]+", value) and int(value, 16) & bit:
            return True
    return bool(re.fullmatch(rb"[AFT ]*D[AFT ]*", headers.get(b"x-status", b"").strip()))


def _is_placeholder(headers: Headers) -> bool:
    """The first entry of an mbox, where IMAP servers keep their counters."""
    return b"x-imap" in headers and any(b"FOLDER INTERNAL DATA" in it for it in headers.values())


def _gmail_labels(headers: Headers) -> list[str]:
    """States such as Inbox and Opened are among them."""
    text = clean(header_text(headers.get(b"x-gmail-labels", b"")))
    return list(map(clean, next(csv.reader([text], skipinitialspace=True))))


def _own_labels(labels: list[str]) -> Topics:
    """The labels that a person made."""
    return tuple(label for label in labels if label and not mailboxes.is_gmail_state(label))


def _mails(file: File) -> Iterator[tuple[bytes, Headers]]:
    for mail in map(mailboxes.mail_in, _entries(file)):
        yield mail, dict(reversed(fields(mail, 0, len(mail))[0]))


def _entries(file: File) -> Iterator[bytes]:
    with file.open() as stream:
        wide = needs_recoding(stream.read(4096))
        stream.seek(0)
        yield from mailboxes.entries(io.BytesIO(recoded(stream.read())) if wide else stream)
