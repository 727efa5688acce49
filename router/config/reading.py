"""Where a JSON message keeps its text, and which passages are not read."""

import re
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator

from router.config.section import OneOrMore, Section

_MAX_PASSAGE = 10_000
_STEP = r"""\[(\d{1,9}|\*)\]|\[["']([^"']+)["']\]|(?:^|\.)([^.\[\]]+)"""


def path_steps(path: str) -> tuple[str, ...]:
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


def _path(path: str) -> str:
    path_steps(path)
    return path.strip()


def _passage(text: Any) -> Any:
    if isinstance(text, dict):
        raise ValueError('has ": " in it, so YAML needs quotes around it')
    if not (isinstance(text, str) and any(map(str.isalnum, text))):
        raise ValueError("needs the text of a passage: only letters and digits are compared")
    if len(text) > _MAX_PASSAGE:
        raise ValueError(f"has over {_MAX_PASSAGE:,} characters; give each paragraph by itself")
    return text


Passages = Annotated[tuple[Annotated[str, BeforeValidator(_passage)], ...], OneOrMore]
JsonPath = Annotated[str, AfterValidator(_path)]
Paths = Annotated[tuple[JsonPath, ...], BeforeValidator(_listed)]


class Reading(Section):
    """A field with no path is looked for under its usual names."""

    id: Paths = ()
    title: Paths = ()
    body: Paths = ()
    sender: Paths = ()
    date: Paths = ()
    attachments: bool = False  # read PDF and Word files when the mail itself says too little
    ignore: Passages = ()  # such as a gateway's banner

    def paths(self) -> dict[str, tuple[tuple[str, ...], ...]]:
        """The steps of each path, for the fields that have any."""
        given = {field: getattr(self, field) for field in ("id", "title", "body", "sender", "date")}
        return {field: tuple(map(path_steps, paths)) for field, paths in given.items() if paths}
