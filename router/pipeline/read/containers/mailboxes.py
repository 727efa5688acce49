"""Mail as mail programs store it: mbox and .emlx files, and the folders that are not topics."""

import codecs
import re
from collections.abc import Iterable, Iterator

from imapclient import imap_utf7


def _names(*groups: str) -> frozenset[str]:
    return frozenset(name.casefold() for group in groups for name in group.split(", "))


# English, German, French, Spanish, Italian, Portuguese, Dutch.
_INBOX = _names(
    "Inbox, Posteingang, Boîte de réception, Recibidos, Bandeja de entrada, Posta in arrivo",
    "Caixa de entrada, Postvak IN, [Gmail], [Google Mail]",
)
_TRASH = _names(
    "Trash, Bin, Deleted, Deleted Items, Deleted Messages, Papierkorb, Gelöschte Elemente",
    "Corbeille, Papelera, Cestino, Lixeira, Prullenbak",
)
_UNFILED = _names(
    "Sent, Sent Items, Sent Mail, Sent Messages, sent-mail, Gesendet, Gesendete Elemente",
    "Messages envoyés, Envoyés, Enviados, Enviado, Inviati, Posta inviata, Verzonden",
    "Draft, Drafts, Entwürfe, Brouillons, Borradores, Bozze, Rascunhos, Concepten",
    "Outbox, Unsent Messages, Templates, All Mail, All mail Including Spam and Trash",
    "Archive, Archives, Archived, Archiviert, Archivés, Archivados, Archiviati, Arquivados",
    "Gearchiveerd",
)
_GMAIL_STATES = _names(
    "Unread, Ungelesen, Non lus, Non lu, No leídos, No leído, Da leggere, Não lidos, Ongelezen",
    "Opened, Geöffnet, Ouverts, Ouvert, Abiertos, Abierto, Aperti, Abertos, Aberto, Geopend",
    "Important, Wichtig, Importants, Importante, Importantes, Importanti, Belangrijk",
    "Starred, Markiert, Messages suivis, Suivis, Destacados, Speciali, Com estrela, Met ster",
    "Spam, Chat, Chats, Snoozed, Scheduled, Muted, Read",
)
_GMAIL_AUTOMATIC = re.compile(
    r"(?:Category|Kategorie|Catégorie|Categoría|Categoria|Categorie)[ _:].*|IMAP_.*|\[Imap\]/.*",
    re.IGNORECASE,
)


def without_inbox(folder: tuple[str, ...]) -> tuple[str, ...]:
    """Many servers hang every folder under the inbox."""
    return folder[1:] if folder and folder[0].casefold() in _INBOX else folder


def is_trash(name: str) -> bool:
    return name.casefold() in _TRASH


def is_unfiled(folder: tuple[str, ...]) -> bool:
    """The inbox, sent mail, drafts, and the archive with its years."""
    if folder[:1] in (("[Gmail]",), ("[Google Mail]",)):
        return True
    folder = without_inbox(folder)
    dated = all(name.replace("-", "").isdecimal() for name in folder[1:])
    return not folder or (folder[0].casefold() in _UNFILED and dated)


def is_gmail_state(label: str) -> bool:
    if label.casefold() in _GMAIL_STATES or _GMAIL_AUTOMATIC.fullmatch(label):
        return True
    return is_trash(label) or is_unfiled((label,))


def from_modified_utf7(name: str) -> str:
    """IMAP's spelling of a folder's name, undone. `R&D` is not in that spelling, and stays."""
    try:
        decoded = imap_utf7.decode(name.encode("ascii"))
    except ValueError:
        return name
    return decoded if imap_utf7.encode(decoded) == name.encode() else name


# Writers that do not quote "From " in a body exist, so a sentence must not pass for a separator.
_SEPARATOR = re.compile(
    rb"From (?:\S*|.{0,200}?\b(?:[A-Za-z]{3} +\d\d?|\d\d? [A-Za-z]{3} \d{4}|\d{4}-\d\d-\d\d)"
    rb"[ T]+\d\d?:\d\d(?::\d\d)?(?: +[-+(]?(?:[\d:]{4,5}|[A-Z]{1,5})\)?){0,3})\s*$"
)
_HEADER = re.compile(rb">From |[A-Za-z][\w.-]*:")
_QUOTED_FROM = re.compile(rb"^>(>*From )", re.MULTILINE)
_LAST_BLANK_LINE = re.compile(rb"(?<=\n)\r?\n\Z")
_EMLX = re.compile(rb"(\d{1,10}) *\r?\n(?=[A-Za-z][\w.-]*:)")
_PLIST = re.compile(rb"\s*<\?xml[^>]*>\s*(?:<!DOCTYPE plist|<plist)")


def is_mbox(start: bytes) -> bool:
    first, _, rest = start.removeprefix(codecs.BOM_UTF8).lstrip().partition(b"\n")
    return _separates(first, rest)


def entries(lines: Iterable[bytes]) -> Iterator[bytes]:
    """The file cut before each separator line. Joined, the entries are the file again."""
    entry: list[bytes] = []
    last = b""
    for line in lines:
        if last[:5] == b"From " and _separates(last, line) and any(map(bytes.strip, entry[:-1])):
            yield b"".join(entry[:-1])
            del entry[:-1]
        entry.append(last := line)
    if entry:
        yield b"".join(entry)


def mail_in(entry: bytes) -> bytes:
    """Without the separator, the blank line before the next one, and one level of quoting."""
    mail = entry.removeprefix(codecs.BOM_UTF8).lstrip().partition(b"\n")[2]
    mail = mail[:-3] + _LAST_BLANK_LINE.sub(b"", mail[-3:])
    return _QUOTED_FROM.sub(rb"\1", mail) if b">From " in mail else mail


def emlx_parts(data: bytes) -> tuple[bytes, bytes]:
    """An .emlx file's mail and its property list. Anything else is all mail."""
    if not (found := _EMLX.match(data)):
        return data, b""
    # The count is off once line ends have been converted.
    for end in found.end() + int(found[1]), data.rfind(b"<?xml"):
        if end == len(data) or (end > 0 and _PLIST.match(data, end)):
            return data[found.end() : end], data[end:]
    return data, b""


def _separates(line: bytes, following: bytes) -> bool:
    return bool(_SEPARATOR.match(line) and _HEADER.match(following))
