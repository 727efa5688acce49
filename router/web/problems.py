"""A request that cannot be met, with words for the person or program that made it."""

from router.errors import RouterError


class Problem(RouterError):
    def __init__(self, status: int, detail: str, **headers: str) -> None:
        super().__init__(detail)
        self.status = status
        self.headers = {name.replace("_", "-"): value for name, value in headers.items()}


def not_kept() -> Problem:
    return Problem(404, "That message is not kept here. Old ones are forgotten after a time.")


def sentence(error: object) -> str:
    """A command's complaint, as the page says it."""
    text = str(error).rstrip(".")
    return f"{text[:1].upper()}{text[1:]}." if text.partition(" ")[0].isalpha() else f"{text}."
