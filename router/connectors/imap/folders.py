"""An account's folders: what each is for, and which ones a destination or an address means."""

import functools
import getpass
import os
import re
import sys
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Literal, NamedTuple, Self
from urllib.parse import quote, unquote

import structlog
from imapclient import imap_utf7
from msgspec.structs import replace
from pydantic import SecretStr, ValidationError

from router.config.mistakes import suggestion
from router.connectors.imap.connection import Connection, Refused
from router.connectors.imap.connector import Account, Address, Settings
from router.connectors.imap.journal import Journal, KnownFolder, read_journal
from router.connectors.imap.mailbox import Mailbox
from router.errors import RouterError
from router.pipeline.read.containers import mailboxes
from router.pipeline.read.containers.mailboxes import from_modified_utf7
from router.unicode import clean

log = structlog.get_logger()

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

_REMEMBERED = 5  # of a folder's oldest mails
_SEARCHED = 200  # of a new folder's

PASSWORD_VARIABLE = "ROUTER_IMAP_PASSWORD"
_OPTIONS = "include", "exclude", "ca_file", "password_file", "token_command"
_NEXT_OPTION = re.compile(r"&(?=\w+=)")  # so that R&D needs no escape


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
        levels = map(str.strip, path.replace(self._separator, "/").split("/"))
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

    def _levels(self, name: str) -> tuple[str, ...]:
        own = name.removeprefix(self._prefix) or name
        return tuple(clean(from_modified_utf7(level)) for level in own.split(self._separator))

    def _role(self, name: str) -> Role:
        if name == INBOX:
            return "inbox"
        levels = self._levels(name)
        top = (mailboxes.without_inbox(levels) or levels)[0].casefold()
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
            or mailboxes.is_trash(top)
            or mailboxes.is_unfiled(levels)
            or (self._is_exchange and top in _EXCHANGE)
            or name.startswith(self._shared)
            or not name.isascii()  # against the standard, and imaplib cannot send it back
        )
        return "special" if special else "topic"


def _text(atom: bytes | str | None) -> str:
    """IMAPClient reads a folder called NIL as None. Only INBOX is the same in any case."""
    text = atom.decode(errors="replace") if isinstance(atom, bytes) else atom
    return "NIL" if text is None else INBOX if text.upper() == INBOX else text


def _successor(
    old: KnownFolder, new: dict[str, KnownFolder], validities: Counter[int]
) -> str | None:
    """Most servers keep UIDVALIDITY through a rename. Some change it, or give all the same one."""
    if old.validity and validities[old.validity] == 2:  # this folder's, and one other's
        for name, folder in new.items():
            if folder.validity == old.validity:
                return name
    for name, folder in new.items():
        if 2 * len(set(old.oldest).intersection(folder.oldest)) > len(set(old.oldest)):
            return name
    return None


class Targets:
    """The output's folders as they are now. People add and rename them: make one for each batch."""

    def __init__(
        self, connection: Connection, parent: str, journal: Journal, *, record: bool = False
    ) -> None:
        """`parent` is the folder in the output's address. Only `record` writes to the journal."""
        self.connection, self.journal = connection, journal
        self._parent = "" if parent.upper() == INBOX else parent
        self.folders = Folders.listed_by(connection)
        known = journal.folders()
        known |= self._changes(known, record=record)
        # Each name that is no longer in use, with the present one, or None for a deleted folder.
        self._former = {it: self._renamed(it, known) for it in known if it not in self.folders}
        self.renamed = {old: new for old, new in self._former.items() if new}
        self.home = self._name_for(self._parent)  # for what is appended with no topic
        self._created: set[str] = set()

    def folder_for(self, destination: str) -> str:
        if destination and self._parent:
            return self._name_for(f"{self._parent}/{destination}")
        return self._name_for(destination) if destination else self.home

    def current(self, name: str) -> str:
        """The name that a folder has now."""
        return self.renamed.get(name, name)

    def was_deleted(self, name: str) -> bool:
        """Its topic is then retired, until the user makes the folder again."""
        return name in self._former and name not in self.renamed

    def shown(self, name: str) -> str:
        return from_modified_utf7(self.current(name))

    def destination_for(self, path: str) -> str:
        """The reverse of `folder_for`, for a folder that belongs to no topic yet."""
        return path.removeprefix(f"{self.folders.path_of(self.home)}/" if self._parent else "")

    def create_if_missing(self, name: str) -> None:
        if name in self.folders:
            return
        shown = from_modified_utf7(name)
        try:
            with self.connection.command(f"create {shown}") as client:
                client.create_folder(name)
        except Refused:
            self.folders = Folders.listed_by(self.connection)
            if name not in self.folders:  # or someone else was quicker
                raise
        else:
            log.info("folder created", folder=shown)
            self.folders = Folders.listed_by(self.connection)
            self._created.add(name)
        # Many mail programs show only the folders that are subscribed to.
        with suppress(Refused), self.connection.command(f"subscribe to {shown}") as client:
            client.subscribe_folder(name)

    def remember_created(self) -> None:
        """Call it once they have been given their first mail."""
        self.journal.save_folders(self._survey(self._created, _REMEMBERED))

    def _changes(self, known: dict[str, KnownFolder], *, record: bool) -> dict[str, KnownFolder]:
        """IMAP does not tell of a rename: one name goes and another comes."""
        live = {name: it for name, it in known.items() if not it.is_gone}
        vanished = {name: it for name, it in live.items() if name not in self.folders}
        if not (vanished or record):
            return {}
        # Mail programs delete a folder by renaming it into the trash, which is not to be followed.
        appeared = {it.name for it in self.folders if it.role in ("topic", "inbox")} - live.keys()
        new = self._survey(appeared, _SEARCHED if vanished else _REMEMBERED)
        changes = {name: replace(it, oldest=it.oldest[:_REMEMBERED]) for name, it in new.items()}
        validities = Counter(it.validity for it in (live | new).values())
        for name, old in vanished.items():
            successor = _successor(old, new, validities)
            changes[name] = replace(old, is_gone=True, renamed_to=successor)
            shown = from_modified_utf7(name)
            if successor and record:
                log.info("following a renamed folder", old=shown, new=from_modified_utf7(successor))
            elif record:
                log.info("a folder was deleted, so nothing more is filed there", folder=shown)
        if record:
            self.journal.save_folders(changes)
        return changes

    def _survey(self, names: Iterable[str], mails: int) -> dict[str, KnownFolder]:
        found = dict.fromkeys(sorted(names), KnownFolder(0, []))
        for name in found:
            with suppress(Refused):
                mailbox = Mailbox(self.connection, name)
                oldest = mailbox.identities(mailbox.uids_from(1)[:mails])
                found[name] = KnownFolder(mailbox.position.validity, list(oldest.values()))
        return found

    def _renamed(self, name: str | None, known: dict[str, KnownFolder]) -> str | None:
        """The folder's current name, through any number of renames. None if it was deleted."""
        for _ in known:
            if name is None or name not in known or name in self.folders:
                break
            name = known[name].renamed_to
        return name if name is not None and name in self.folders else None

    def _name_for(self, path: str) -> str:
        name = self.folders.name_for(path)
        if name in self.folders or not self._former:
            return name
        # The topic may be spelled differently from the former folder, in letter case for one.
        return self.current(self.folders.including(self._former).name_for(path))


@contextmanager
def open_targets(settings: Settings, *, exclusive: bool = False) -> Iterator[Targets]:
    """For a command other than the daemon. It needs `exclusive` to move mail."""
    with (
        closing(read_journal(settings)) as journal,
        closing(Connection(settings.filing_account)) as connection,
        journal.exclusive() if exclusive else nullcontext(),
    ):
        yield Targets(connection, settings.filing_root, journal)


class Choice:
    def __init__(self, text: str) -> None:
        try:
            self.location = Address.parse(text)
        except ValueError as error:
            raise RouterError(f"an IMAP address {error}") from None
        self._options: dict[str, list[str]] = defaultdict(list)
        for option in filter(None, _NEXT_OPTION.split(self.location.query)):
            name, _, value = option.partition("=")
            if name not in _OPTIONS or not value:
                hint = suggestion(name, _OPTIONS) if name not in _OPTIONS else ""
                known = ", ".join(f"{each}=" for each in _OPTIONS)
                raise RouterError(f"an IMAP address takes {known} each with a value{hint}")
            self._options[name].append(unquote(value))

    @property
    def names_folders(self) -> bool:
        return bool(self.location.folder or self._options["include"] or self._options["exclude"])

    def account(self, configured: Iterable[Account] = ()) -> Account:
        """The address's own options count first, then the configuration. Else it asks."""
        scheme, user, host, port, _, _ = self.location
        password_file, command = self.path_option("password_file"), self.option("token_command")
        ca_file = self.path_option("ca_file")
        for known in () if password_file or command else configured:
            if known.location.account == self.location.account:
                return known.model_copy(update={"ca_file": ca_file or known.ca_file})
        host = f"[{host}]" if ":" in host else host
        try:
            return Account(
                address=f"{scheme}://{quote(user, safe='')}@{host}:{port}",
                password=None if password_file or command else _password(self.location.account),
                password_file=password_file,
                token_command=command,
                ca_file=ca_file,
            )
        except ValidationError as error:  # whose own text would show the values
            cause = error.errors()[0]["msg"].removeprefix("Value error, ")
            raise RouterError(f"the address of {self.location.account}: {cause}") from None

    def folders(self, folders: Folders) -> list[Folder]:
        """A special folder is chosen only by its exact name."""
        wanted = [self.location.folder] if self.location.folder else []
        wanted += self._options["include"]
        chosen = {
            folder
            for pattern in wanted or ["*"]
            for folder, is_named in self._matches(pattern, folders)
            if is_named or folder.role == "topic"
        }
        return sorted(chosen - self._excluded(folders))

    def junk(self, folders: Folders) -> list[Folder]:
        """The junk folders that are neither chosen as topics nor excluded."""
        junk = {it for it in folders if it.role == "junk"} - self._excluded(folders)
        return sorted(junk.difference(self.folders(folders)))

    def _excluded(self, folders: Folders) -> set[Folder]:
        return {it for each in self._options["exclude"] for it, _ in self._matches(each, folders)}

    def _matches(self, pattern: str, folders: Folders) -> list[tuple[Folder, bool]]:
        """Each with whether it was named exactly. A folder brings those inside it; INBOX none."""
        exact = None
        if "*" not in pattern:
            exact = folders.name_for(pattern)
            pattern = next((f.path for f in folders if f.name == exact), pattern)
        inside = "" if exact == INBOX else "(?:/.*)?"
        pieces = map(re.escape, clean(pattern).strip("/").split("*"))
        matcher = re.compile(".*".join(pieces) + inside, re.IGNORECASE if exact is None else 0)
        found = [(f, f.name == exact) for f in folders if matcher.fullmatch(f.path)]
        if not found:
            hint = suggestion(pattern, [folder.path for folder in folders])
            raise RouterError(f"{self.location.account} has no folder {pattern}{hint}")
        return found

    def option(self, name: str) -> str | None:
        return self._options[name][-1] if self._options[name] else None

    def path_option(self, name: str) -> Path | None:
        text = self.option(name)
        return Path(os.path.expanduser(text)) if text else None  # noqa: PTH111 - Path's raises for ~unknown


def _password(account: str) -> SecretStr:
    return SecretStr(os.environ.get(PASSWORD_VARIABLE) or _asked(account))


@functools.cache  # DATA and --none may name the same account
def _asked(account: str) -> str:
    with suppress(EOFError):
        if sys.stdin.isatty() and (typed := getpass.getpass(f"Password for {account}: ")):
            return typed
    raise RouterError(
        f"{account} needs a password: set {PASSWORD_VARIABLE},"
        " or add ?password_file= or ?token_command= to the address"
    )
