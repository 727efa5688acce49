"""How much the reader takes on, and how it gives up."""

MAX_BYTES = 128 * 2**20  # room for a 50 MB attachment after base64, and more
MAX_DEPTH = 100
MAX_PARTS = 10_000
MAX_ITEMS = 100_000
MAX_VALUES = 1_000_000  # in one JSON message
MAX_ID = 1000  # a longer id is hashed, since ids travel in headers


class Unreadable(Exception):
    """Raised anywhere in reading. The reader turns it into a `Refusal`."""

    def __init__(self, code: str, detail: str) -> None:
        super().__init__(detail)
        self.code = code
        self.detail = detail
        self.id = ""  # the message's own, if reading got that far


def too_deep(what: str, limit: int = MAX_DEPTH) -> Unreadable:
    return Unreadable("too_deep", f"{what} is nested more than {limit:,} levels deep")
