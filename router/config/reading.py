"""Where a JSON message keeps its text."""

import re
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator

from router.config.section import Section

_STEP = r"""\[(\d{1,9}|\*)\]|\[["']([^"']+)["']\]|(?:^|\.)([^.\[\]]+)"""


def _steps(path: str) -> tuple[str, ...]:
    """Takes `a.b[0].c`, the same after JSONPath's `$.`, or the JSON Pointer `/a/b/0/c`."""
    path = path.strip()
    if path.startswith("/") and len(path) > 1:
        return tuple(step.replace("~1", "/").replace("~0", "~") for step in path[1:].split("/"))
    dotted = re.sub(r"^\$(?=[.\[])", "", path).replace("[]", "[*]")
    if not dotted or re.sub(_STEP, "", dotted):
        raise ValueError(f"{path!r} is no path: write it like article.paragraphs[0].text")
    return tuple("".join(spellings) for spellings in re.findall(_STEP, dotted))


def _listed(value: Any) -> Any:
    if value is None or isinstance(value, str):
        return () if value is None else (value,)
    if not isinstance(value, list | tuple):
        raise ValueError("must be a path, such as article.text, or a list of paths")
    return value


def _checked(paths: tuple[str, ...]) -> tuple[str, ...]:
    for path in paths:
        _steps(path)
    return paths


Paths = Annotated[tuple[str, ...], BeforeValidator(_listed), AfterValidator(_checked)]


class Reading(Section):
    """A field with no path is looked for under its usual names."""

    id: Paths = ()
    title: Paths = ()
    body: Paths = ()
    sender: Paths = ()
    date: Paths = ()
    attachments: bool = False  # read PDF and Word files when the mail itself says too little

    def paths(self) -> dict[str, tuple[tuple[str, ...], ...]]:
        """The steps of each path, for the fields that have any."""
        given = {field: getattr(self, field) for field in ("id", "title", "body", "sender", "date")}
        return {field: tuple(map(_steps, paths)) for field, paths in given.items() if paths}
