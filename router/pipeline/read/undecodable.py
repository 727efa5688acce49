"""What stands among raw messages for a record that could not be decoded."""

from typing import Self

from router.message import Refusal


class Undecodable(bytes):
    """It is empty, so it passes through splitting and rules. The reader gives its refusal."""

    refusal: Refusal

    def __new__(cls, refusal: Refusal) -> Self:
        self = super().__new__(cls)
        self.refusal = refusal
        return self
