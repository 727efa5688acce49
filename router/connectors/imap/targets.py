"""The folder that each destination stands for."""

from contextlib import suppress

import structlog

from router.connectors.imap.connection import Connection
from router.connectors.imap.errors import Refused
from router.connectors.imap.folders import INBOX, Folders
from router.connectors.imap.journal import Journal
from router.connectors.imap.renames import renamed_folders
from router.pipeline.read.containers.mail_folders import from_modified_utf7

log = structlog.get_logger()


class Targets:
    """As the folders are now. People add and rename them, so make one for each batch."""

    def __init__(
        self, connection: Connection, parent: str, journal: Journal, *, record: bool = False
    ) -> None:
        """`parent` is the folder in the output's address. Only `record` writes to the journal."""
        self._connection = connection
        self._parent = "" if parent.upper() == INBOX else parent
        self.folders = Folders.listed_by(connection)
        self.renamed = renamed_folders(connection, self.folders, journal, record=record)
        self.home = self._name_for(self._parent)  # for what is appended with no topic
        self.created: set[str] = set()

    def folder_for(self, destination: str) -> str:
        if destination and self._parent:
            return self._name_for(f"{self._parent}/{destination}")
        return self._name_for(destination) if destination else self.home

    def current(self, name: str) -> str:
        """The name that a folder has now."""
        return self.renamed.get(name, name)

    def shown(self, name: str) -> str:
        return from_modified_utf7(self.current(name))

    def destination_for(self, path: str) -> str:
        """The reverse, for a folder that is no topic's yet."""
        return path.removeprefix(f"{self.folders.path_of(self.home)}/" if self._parent else "")

    def create_if_missing(self, name: str) -> None:
        if name in self.folders:
            return
        shown = from_modified_utf7(name)
        try:
            with self._connection.command(f"create {shown}") as client:
                client.create_folder(name)
        except Refused:
            self.folders = Folders.listed_by(self._connection)
            if name not in self.folders:  # or someone else was quicker
                raise
        else:
            log.info("folder created", folder=shown)
            self.folders = Folders.listed_by(self._connection)
            self.created.add(name)
        # Many mail programs show only the folders that are subscribed to.
        with suppress(Refused), self._connection.command(f"subscribe to {shown}") as client:
            client.subscribe_folder(name)

    def _name_for(self, path: str) -> str:
        name = self.folders.name_for(path)
        if name in self.folders or not self.renamed:
            return name
        # The topic may be spelled otherwise than the folder was, as in its capitals.
        return self.current(self.folders.including(self.renamed).name_for(path))
