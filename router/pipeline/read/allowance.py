"""How many items of lists one binary record may have. A byte of it can become 200 in memory."""

import threading

from router.pipeline.read.limits import MAX_VALUES, Unreadable


class Allowance(threading.local):
    left = MAX_VALUES

    def renew(self) -> None:
        """Before each record."""
        self.left = MAX_VALUES

    def spend(self, items: int) -> None:
        self.left -= items
        if self.left < 0:
            raise Unreadable("too_many_parts", f"the record has more than {MAX_VALUES:,} values")


ALLOWANCE = Allowance()
