"""The folders and labels that mail programs make for themselves, which are not topics."""

import re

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
