"""An address given as training data: its account, and the folders that it chooses."""

import functools
import getpass
import os
import re
import sys
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from urllib.parse import quote, unquote

from pydantic import SecretStr, ValidationError

from router.config.mistakes import suggestion
from router.connectors.imap.folders import INBOX, Folder, Folders
from router.connectors.imap.settings import Account, Address
from router.errors import RouterError
from router.unicode import clean

PASSWORD_VARIABLE = "ROUTER_IMAP_PASSWORD"
_OPTIONS = "include", "exclude", "ca_file", "password_file", "token_command"
_NEXT_OPTION = re.compile(r"&(?=\w+=)")  # so that R&D needs no escape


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
        for known in () if password_file or command else configured:
            if known.location.account == self.location.account:
                return known.model_copy(
                    update={"ca_file": self.path_option("ca_file") or known.ca_file}
                )
        host = f"[{host}]" if ":" in host else host
        try:
            return Account(
                address=f"{scheme}://{quote(user, safe='')}@{host}:{port}",
                password=None if password_file or command else _password(self.location.account),
                password_file=password_file,
                token_command=command,
                ca_file=self.path_option("ca_file"),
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
        for pattern in self._options["exclude"]:
            chosen -= {folder for folder, _ in self._matches(pattern, folders)}
        return sorted(chosen)

    def junk(self, folders: Folders) -> list[Folder]:
        """The junk folders that are neither chosen as topics nor excluded."""
        excluded = (
            it for each in self._options["exclude"] for it, _ in self._matches(each, folders)
        )
        return sorted(
            {it for it in folders if it.role == "junk"} - {*self.folders(folders), *excluded}
        )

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
    try:
        if sys.stdin.isatty() and (typed := getpass.getpass(f"Password for {account}: ")):
            return typed
    except EOFError:
        pass
    raise RouterError(
        f"{account} needs a password: set {PASSWORD_VARIABLE},"
        " or add ?password_file= or ?token_command= to the address"
    )
