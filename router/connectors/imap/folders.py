"""An account's folders: what each is for, and how its name and a topic's correspond."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Literal, NamedTuple, Self

from imapclient import imap_utf7

from router.config.mistakes import suggestion
from router.connectors.imap.connection import Connection
from router.errors import RouterError
from router.labels import clean
from router.pipeline.read.containers import mail_folders

INBOX = "INBOX"
Role = Literal["topic", "inbox", "junk", "special"]

_NO_MAIL = {"\\noselect", "\\nonexistent"}
_SPECIAL_USE = {"\\sent", "\\drafts", "\\trash", "\\all", "\\flagged", "\\important"}  # RFC 6154
_JUNK = {
    *("junk", "spam", "junk email", "junk e-mail", "junk mail", "bulk mail", "junk-e-mail"),
    *("spamverdacht", "courrier indésirable", "indésirables", "correo no deseado"),
    *("posta indesiderata", "lixo eletrônico", "ongewenste e-mail"),
}
# Exchange lists its address book and diary as if they held mail.
_EXCHANGE_SIGNS = {"calendar", "contacts", "tasks"}
_EXCHANGE = {*_EXCHANGE_SIGNS, "journal", "notes", "sync issues", "conversation history"}


class Listed(NamedTuple):
    name: str  # as on the wire
    attributes: frozenset[str] = frozenset()  # in lower case


class Folder(NamedTuple):
    name: str  # as on the wire
    path: str  # as a topic: Unicode, / between levels, without the server's prefix
    role: Role


class Folders:
    def __init__(
        self, listed: Sequence[Listed], separator: str, prefix: str = "", shared: Iterable[str] = ()
    ) -> None:
        """`prefix` begins the names of the user's own folders, and `shared` those of others."""
        self._separator, self._prefix, self._shared = separator, prefix, tuple(shared)
        self._attributes = {self._levels(each.name): each.attributes for each in listed}
        tops = {levels[0].casefold() for levels in self._attributes}
        self._is_exchange = tops >= _EXCHANGE_SIGNS
        self._by_name = {
            name: Folder(name, "/".join(self._levels(name)), self._role(name))
            for name in sorted(each.name for each in listed if not each.attributes & _NO_MAIL)
        }
        self._by_path: dict[str, Folder] = {}
        for folder in self:
            # Two folders must not become one topic, as "a/b" and b inside a would.
            while folder.path in self._by_path:
                folder = self._by_name[folder.name] = folder._replace(path=f"{folder.path}'")
            self._by_path[folder.path] = folder
        self._by_folded_path = {folder.path.casefold(): folder for folder in self}

    @classmethod
    def listed_by(cls, connection: Connection) -> Self:
        with connection.command("list the folders") as client:
            rows = client.list_folders()
            has_namespaces = client.has_capability("NAMESPACE")
            personal, *others = client.namespace() if has_namespaces else [None]
        listed = [
            Listed(_text(name), frozenset(_text(flag).lower() for flag in flags))
            for flags, _, name in rows
        ]
        separator = next((_text(separator) for _, separator, _ in rows if separator), "/")
        prefix = _text(personal[0][0]) if personal else ""
        shared = [_text(start) for group in others for start, _ in group or () if start]
        return cls(listed, separator, prefix, shared)

    def __iter__(self) -> Iterator[Folder]:
        return iter(list(self._by_name.values()))

    def __contains__(self, name: str) -> bool:
        return name == INBOX or name in self._by_name

    def including(self, names: Iterable[str]) -> "Folders":
        """As if these existed too."""
        listed = [Listed(name) for name in (*self._by_name, *names)]
        return Folders(listed, self._separator, self._prefix, self._shared)

    def path_of(self, name: str) -> str:
        """The topic that a folder of this name stands for, whether or not it exists."""
        return self._by_name[name].path if name in self._by_name else "/".join(self._levels(name))

    def name_for(self, path: str) -> str:
        """The folder that a topic or a user means by `path`, or the name to create it with."""
        path = clean(path)
        if path.upper() in ("", INBOX):
            return INBOX
        levels = (piece.strip() for level in path.split("/") for piece in self._pieces(level))
        spelled = str(imap_utf7.encode(self._separator.join(filter(None, levels))).decode())
        fresh = spelled if spelled.startswith(self._prefix) else self._prefix + spelled
        # A model trained on mail on disk has no INBOX/ in its topics, and its own capitals.
        found = (
            self._by_path.get(path)
            or self._by_name.get(fresh)
            or self._by_folded_path.get(path.casefold())
            or self._by_folded_path.get(f"inbox/{path.casefold()}")
        )
        return found.name if found else fresh

    def existing(self, path: str, account: str) -> str:
        if (name := self.name_for(path)) not in self:
            raise RouterError(f"{account} has no folder {path}{suggestion(path, self._by_path)}")
        return name

    def _pieces(self, name: str) -> list[str]:
        return name.split(self._separator)

    def _levels(self, name: str) -> tuple[str, ...]:
        own = name.removeprefix(self._prefix) or name
        return tuple(clean(mail_folders.from_modified_utf7(level)) for level in self._pieces(own))

    def _role(self, name: str) -> Role:
        if name == INBOX:
            return "inbox"
        levels = self._levels(name)
        top = (mail_folders.without_inbox(levels) or levels)[0].casefold()
        ancestry = (self._attributes.get(levels[: end + 1], ()) for end in range(len(levels)))
        inherited = {attribute for attributes in ancestry for attribute in attributes}
        if "\\junk" in inherited or top in _JUNK:
            return "junk"
        # An archive's years say nothing about a mail, but the folders that a person named do.
        is_archive = "\\archive" in self._attributes[levels] or (
            "\\archive" in inherited and levels[-1].replace("-", "").isdecimal()
        )
        special = (
            is_archive
            or inherited & _SPECIAL_USE
            or mail_folders.is_trash(top)
            or mail_folders.is_unfiled(levels)
            or (self._is_exchange and top in _EXCHANGE)
            or name.startswith(self._shared)
            or not name.isascii()  # against the standard, and imaplib cannot send it back
        )
        return "special" if special else "topic"


def _text(atom: bytes | str | None) -> str:
    """IMAPClient reads a folder called NIL as None. Only INBOX is the same in any case."""
    text = atom.decode(errors="replace") if isinstance(atom, bytes) else atom
    return "NIL" if text is None else INBOX if text.upper() == INBOX else text
