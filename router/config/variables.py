"""`${NAME}` and `${NAME:-default}` in values."""

import re
from collections.abc import Mapping

_REFERENCE = re.compile(r"\$(\$?)\{([A-Za-z_][A-Za-z0-9_]*)(?::-([^{}\n]*))?\}")
_STAND_IN = re.compile("\ue000([0-9]+)\ue001")


class Variables:
    """Expands after parsing, so that no value can change the shape of the document."""

    def __init__(self, environment: Mapping[str, str]) -> None:
        self._environment = environment
        self._references: dict[str, re.Match[str]] = {}
        self._expanded: dict[str, str] = {}

    def shield(self, text: str) -> str:
        """Hide the braces from YAML, to which `{port: ${PORT}}` is a syntax error."""

        def stand_in(reference: re.Match[str]) -> str:
            number = str(len(self._references))
            self._references[number] = reference
            return f"\ue000{number}\ue001"

        return _REFERENCE.sub(stand_in, text)

    def as_written(self, text: str) -> str:
        return _STAND_IN.sub(lambda found: (self._references.get(found[1]) or found)[0], text)

    def expand(self, text: str) -> str:
        """Raises ValueError, naming the variables that are not set."""
        unset: list[str] = []

        def value(found: re.Match[str]) -> str:
            if (reference := self._references.get(found[1])) is None:
                return found[0]
            escaped, name, default = reference.groups()
            if escaped:
                return reference[0][1:]
            if given := self._environment.get(name):
                self._expanded[given] = name
                return given
            if default is None and given is None:
                unset.append(name)
            return default or ""

        expanded = _STAND_IN.sub(value, text)
        if unset:
            raise ValueError(f"the environment variable {' and '.join(unset)} is not set")
        return expanded

    def conceal(self, message: str) -> str:
        """Put references back in place of their values, any of which may be a secret."""
        if not self._expanded:
            return message
        values = "|".join(map(re.escape, sorted(self._expanded, key=len, reverse=True)))
        return re.sub(
            rf"(?<![^\W_])(?:{values})(?![^\W_])",
            lambda found: f"${{{self._expanded[found[0]]}}}",
            message,
        )
