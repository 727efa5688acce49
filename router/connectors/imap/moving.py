"""Mail from the account's own input folder, moved on the server. It blocks."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import structlog

from router.connectors.imap.connection import Connection
from router.connectors.imap.errors import Refused
from router.connectors.imap.identity import Location, header_id
from router.connectors.imap.ledger import Filed, Ledger
from router.connectors.imap.mailbox import Mailbox
from router.connectors.imap.metrics import Outcome
from router.connectors.imap.targets import Targets
from router.errors import TransientError
from router.pipeline.envelope import Outgoing

log = structlog.get_logger()


class Move(NamedTuple):
    out: Outgoing
    location: Location
    identity: str
    folder: str | None  # None if it has nowhere else to be
    is_back: bool  # it was filed before, under another UID


class Mover:
    def __init__(self, connection: Connection, ledger: Ledger) -> None:
        self._connection, self._ledger = connection, ledger

    def plan(self, outgoing: Sequence[Outgoing], targets: Targets) -> Iterator[Move]:
        """Changes nothing. A mail that was split into items follows the first."""
        firsts: dict[str, Outgoing] = {}
        for out in outgoing:
            firsts.setdefault(out.envelope.source, out)
        names = {name: targets.folder_for(name) for name in {out.destination for out in outgoing}}
        for url, out in firsts.items():
            location, identity = Location.from_url(url), header_id(out.envelope.value)
            stays = not out.destination or names[out.destination] == location.folder
            folder = None if stays else names[out.destination]
            filed = self._ledger.filed.get(identity)
            is_back = filed is not None and _has_returned(filed, location)
            yield Move(out, location, identity, folder, is_back)

    def publish(self, outgoing: Sequence[Outgoing], targets: Targets) -> Counter[Outcome]:
        planned = list(self.plan(outgoing, targets))
        moves = [move for move in planned if not move.is_back]
        outcomes: Counter[Outcome] = Counter()
        outcomes["moved_back"] = len(planned) - len(moves)
        if not moves:
            return outcomes
        inbox = self._open(moves)
        self._note(moves)
        present = set(inbox.present([move.location.uid for move in moves]))
        by_folder: dict[str, list[Move]] = defaultdict(list)
        for move in moves:
            if move.folder is None:
                outcomes["unrouted"] += 1
            elif move.location.uid in present:
                by_folder[move.folder].append(move)
            else:
                outcomes["gone"] += 1
        can_move = inbox.can_move
        for folder, group in by_folder.items():
            try:
                targets.create_if_missing(folder)
                if can_move:
                    inbox.move([move.location.uid for move in group], folder)
                else:
                    self._copy(group, folder)
            except Refused as error:
                log.error("mail stays where it is", messages=len(group), cause=str(error))
                self._note([move._replace(folder=None) for move in group])
                outcomes["refused"] += len(group)
            else:
                outcomes["moved"] += len(group)
        return outcomes

    def _open(self, moves: list[Move]) -> Mailbox:
        inbox = Mailbox(self._connection, moves[0].location.folder, writable=True)
        # Under another validity, these UIDs may be other mail's.
        if any(move.location.validity != inbox.mark.validity for move in moves):
            raise TransientError(f"the input folder at {self._connection.name} was renumbered")
        return inbox

    def _note(self, moves: list[Move]) -> None:
        entries: dict[str, Filed] = {}
        for move in moves:
            entry = entries.setdefault(move.identity, Filed(move.folder))
            entry.origins.append(move.location.url)
        self._ledger.filed.put(entries)

    def _copy(self, moves: list[Move], folder: str) -> None:
        """For servers without MOVE. An original goes only after its copy is safe."""
        mails = {move.location.url: move.out.envelope.value for move in moves}
        landed = self._ledger.begin(self._connection, folder, mails)
        inbox = self._open(moves)
        inbox.copy([m.location.uid for m in moves if m.location.url not in landed], folder)
        inbox.remove([move.location.uid for move in moves])
        self._ledger.finish(folder, list(mails))


def _has_returned(filed: Filed, location: Location) -> bool:
    return filed.folder is not None and location.url not in filed.origins
