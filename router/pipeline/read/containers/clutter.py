"""Which files of a tree are not messages, going by their names and folders."""

import re
from collections import defaultdict

from router.pipeline.read.containers.files import Parts, Tree

MAILDIR_BOXES = frozenset({"cur", "new", "tmp"})

_INDEX = re.compile(
    r".*\.(?:msf|plist|sqlite(?:-\w+)?|db|idx|cmeta|emlxpart|wdseml|ibex\.index(?:\.data)?)"
    r"|dovecot[-.](?:index|uid|key|list|mailbox|acl|sieve|svbin).*|courierimap\w+"
    r"|maildirfolder|maildirsize|table_of_contents|archive_browser\.html|desktop\.ini|Icon\r"
    r"|(?:msgFilterRules|popstate|rules)\.dat|(?:filter|junk)log\.html|feed(?:s|items)\.json|cmds",
    re.IGNORECASE,
)
_TEMPORARY = re.compile(r".*(?:~|\.(?:bak|swp|tmp|lock|part|crdownload))|~\$.*|#.*#", re.IGNORECASE)
_NOTES = re.compile(r"(?i:readme|(?:readme|licen[sc]e)\.(?:md|rst)|readme\.txt)|LICEN[SC]E(\.txt)?")
_SYSTEM_FOLDER = re.compile(r"__MACOSX|__pycache__|@eaDir|\$RECYCLE\.BIN|.*\.mozmsgs|User Settings")


class Clutter:
    def __init__(self, tree: Tree) -> None:
        self.maildirs = _maildirs(tree)
        self._indexes = {file.parts for file in tree.files if file.suffix == ".msf"}
        self._in_bundle = tree.root.lower().endswith(".mbox")

    def reason(self, parts: Parts) -> str | None:
        """Why the file at this path is no message; None if it may be one."""
        folders, name = parts[:-1], parts[-1]
        if name.startswith(".") or any(self._hides(folders[: n + 1]) for n in range(len(folders))):
            return "hidden files"
        if folders and folders[:-1] in self.maildirs and folders[-1] in MAILDIR_BOXES:
            return "temporary files" if folders[-1] == "tmp" else None
        if _INDEX.fullmatch(name) or folders in self.maildirs:
            return "index files"
        if _TEMPORARY.fullmatch(name):
            return "temporary files"
        if _NOTES.fullmatch(name):
            return "read-me and licence files"
        if "Attachments" in folders and (self._in_bundle or any(map(is_bundle, folders))):
            return "attachments"
        return None

    def is_thunderbird_mailbox(self, parts: Parts) -> bool:
        in_subfolder = len(parts) > 1 and parts[-2].endswith(".sbd")
        return in_subfolder or (*parts[:-1], f"{parts[-1]}.msf") in self._indexes

    def _hides(self, folder: Parts) -> bool:
        if folder[-1].startswith("."):
            return folder not in self.maildirs  # Maildir++ starts each folder with a dot
        return _SYSTEM_FOLDER.fullmatch(folder[-1]) is not None


def is_bundle(folder: str) -> bool:
    """Apple Mail keeps each mailbox in a folder of this name."""
    return folder.lower().endswith((".mbox", ".imapmbox"))


def _maildirs(tree: Tree) -> set[Parts]:
    """A topic may be called `new`, and a copy of a Maildir may have lost its empty folders."""
    children = defaultdict(set)
    for folder in tree.folders:
        if not folder[-1].startswith("."):
            children[folder[:-1]].add(folder[-1])
    return {
        folder
        for folder, names in children.items()
        if "cur" in names or names >= {"new", "tmp"} or names == {"new"}
    }
