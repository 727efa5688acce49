"""Puts back the mail that the user has not moved since, and takes the router's marks off."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from router.connectors.imap.connection import Refused
from router.connectors.imap.folders import Targets
from router.connectors.imap.journal import IN_FORCE, Filing, UidRange, grouped
from router.connectors.imap.mailbox import chunks
from router.connectors.imap.moving import Found, Transfers


class Step(NamedTuple):
    filing: Filing
    at: Found | None  # where the mail is; None if the user has moved or deleted it
    copies: list[Found]  # the router's own, which are removed
    refusal: str = ""

    @property
    def moves(self) -> bool:
        return self.at is not None and self.at.folder != self.filing.origin.folder


class Undo:
    """It needs only the journal, so the daemon may be running. It blocks."""

    def __init__(self, targets: Targets, since: float) -> None:
        self.targets, self._journal, self._transfers = targets, targets.journal, Transfers(targets)
        # What a killed undo began is finished, whatever the time.
        filings = self._journal.with_status("undoing")
        filings += self._journal.with_status(*IN_FORCE, since=since)
        self._keys = [it.key for it in filings if _can_be_undone(it)]

    def preview(self) -> Iterator[Step]:
        for keys in chunks(self._keys):
            yield from self._locate(keys)

    def carry_out(self) -> Iterator[Step]:
        """Only what was there for the preview, though the daemon may have filed more."""
        for keys in chunks(self._keys):
            with self._journal.exclusive():
                steps = self._reverse(self._locate(keys))
            yield from steps

    def forget_missing(self) -> None:
        """For when there is nothing to carry out. It changes only the journal."""
        with self._journal.exclusive():
            for keys in chunks([it.key for it in self._journal.with_status("undoing")]):
                self._give_up([step for step in self._locate(keys) if step.at is None])

    def _give_up(self, missing: list[Step]) -> None:
        """An undo that was begun cannot be finished once the user has taken the mail away."""
        begun = [step.filing for step in missing if step.filing.status == "undoing"]
        for filing in begun:
            filing.status = "gone"
        self._journal.save(begun)

    def _locate(self, keys: Sequence[str]) -> list[Step]:
        filings = [it for it in map(self._journal.get, keys) if it and it.status != "undone"]
        placed = {
            folder: self._transfers.find_placed(folder, group)
            for folder, group in grouped(filings, lambda it: it.placed).items()
        }
        steps = []
        for home, group in grouped(filings, lambda it: [it.origin.folder]).items():
            unmoved = self._transfers.find_unmoved(
                home, [it for it in group if it.status not in ("moved", "appended")]
            )
            # In order of preference. Whatever else is found of the mail is then a spare copy.
            found = {
                it.key: [
                    at
                    for at in (unmoved, *(placed.get(name) for name in (home, it.folder or home)))
                    if at and it in at
                ]
                for it in group
            }
            missing = [it for it in group if not found[it.key]]
            brought_back = self._transfers.find(
                home, [(it, UidRange(*it.origin[2:])) for it in missing]
            )
            for filing in group:
                places = found[filing.key] or [brought_back] * (filing in brought_back)
                copies = [at for at in map(placed.get, filing.copies) if at and filing in at]
                spares = [at for at in places[1:] if at.folder != home] + copies
                steps.append(Step(filing, places[0], spares) if places else Step(filing, None, []))
        return self._with_true_copies(steps)

    def _with_true_copies(self, steps: list[Step]) -> list[Step]:
        """Two names can lead to one message, as after a rename. That one is never a spare."""

        def message(at: Found, step: Step) -> tuple[str, int]:
            return self.targets.current(at.folder), at.uids[step.filing.key]

        kept = {message(step.at, step) for step in steps if step.at}
        return [
            step._replace(copies=[at for at in step.copies if message(at, step) not in kept])
            for step in steps
        ]

    def _reverse(self, steps: list[Step]) -> list[Step]:
        """Each part is safe to repeat, and the mail itself moves last."""
        for step in steps:
            if step.at:
                step.filing.status, step.filing.reason = "undoing", ""
        self._journal.save(step.filing for step in steps if step.at)
        results = [step for step in steps if step.at is None]
        self._give_up(results)
        for at, group in grouped(steps, lambda it: [it.at] if it.at else []).items():
            try:
                self._put_back(group, at)
            except Refused as error:
                results += [step._replace(refusal=str(error)) for step in group]
            else:
                results += group
        return results

    def _put_back(self, steps: list[Step], at: Found) -> None:
        filings = [step.filing for step in steps]
        mailbox = self._transfers.open(at)
        for marks, group in grouped(filings, lambda it: [tuple(it.added)] * bool(it.added)).items():
            mailbox.remove_flags(at.of(group), marks)
        for copy, owners in grouped(steps, lambda it: it.copies).items():
            self._transfers.open(copy).remove(copy.of([step.filing for step in owners]))
        moving = [step.filing for step in steps if step.moves]
        for home, group in grouped(moving, lambda it: [it.origin.folder]).items():
            self._transfers.send(group, at, home, keep=False)
        for filing in filings:
            filing.status = "undone"
        self._journal.save(filings)


def _can_be_undone(filing: Filing) -> bool:
    """Whether the router did something to it, or is going to, and knows where it came from."""
    is_at_home = filing.folder in (None, filing.origin.folder)
    return bool(filing.origin.folder and (filing.added or filing.copies or not is_at_home))
