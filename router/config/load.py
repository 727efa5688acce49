"""A configuration file to Settings, or to a list of everything that is wrong with it."""

import os
import re
import types
import typing
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal, get_args, get_origin

import yaml
from pydantic import BaseModel, SecretStr, ValidationError
from pydantic_core import ErrorDetails

from router.config.mistakes import Key, Mistake, dotted, nearest
from router.config.settings import Settings
from router.errors import RouterError, TransientError
from router.storage.text import Text, read_text

# YAML text to plain values, read by the shape of the settings and remembering each key's line.
# `yaml.safe_load` would lose the lines, accept a key given twice, and read the password 010 as 8.

_REFERENCE = re.compile(r"\$(\$?)\{([A-Za-z_][A-Za-z0-9_]*)(?::-([^{}\n]*))?\}")
_STAND_IN = re.compile("\ue000([0-9]+)\ue001")
_NULL, _MERGE = "tag:yaml.org,2002:null", "tag:yaml.org,2002:merge"
_NO_BREAK = "\xa0"
_ABSENT: Any = object()


class Variables:
    """Expands ${NAME} after parsing, so that no value can change the shape of the document."""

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


class Shape:
    """What the settings' annotations allow at one place in the document."""

    def __init__(self, *annotations: Any) -> None:
        self._options = [option for annotation in annotations for option in _options(annotation)]

    @cached_property
    def fields(self) -> dict[str, "Shape"]:
        """The keys of a section; empty for anything else."""
        return {
            field.alias or name: Shape(field.annotation)
            for option in self._options
            if _is(option, BaseModel)
            for name, field in option.model_fields.items()
        }

    @property
    def values(self) -> "Shape":
        """The values of a mapping whose keys the user chooses."""
        return Shape(*(get_args(o)[1] for o in self._options if _is(get_origin(o), Mapping)))

    @property
    def items(self) -> "Shape":
        sequences = (o for o in self._options if get_origin(o) in (tuple, list, frozenset))
        return Shape(*(get_args(sequence)[0] for sequence in sequences))

    @property
    def choices(self) -> list[str]:
        literals = (get_args(o) for o in self._options if get_origin(o) is Literal)
        return [choice for literal in literals for choice in literal if isinstance(choice, str)]

    @property
    def wants_text(self) -> bool:
        """Whether to ignore YAML's guess at a scalar's type: to it, `no` is false and 010 is 8."""
        if self.allows(bool):
            return False
        textual, numeric = self.allows(str, Path, SecretStr), self.allows(int, float)
        if textual or numeric:
            return textual != numeric
        return bool(self.choices) or (bool(self.items._options) and self.items.wants_text)

    def allows(self, *kinds: type) -> bool:
        return any(_is(get_origin(o) or o, kind) for o in self._options for kind in kinds)


def _options(annotation: Any) -> Iterator[Any]:
    origin = get_origin(annotation)
    if origin is Annotated:
        yield from _options(get_args(annotation)[0])
    elif origin in (typing.Union, types.UnionType):
        for member in get_args(annotation):
            yield from _options(member)
    else:
        yield annotation


def _is(option: Any, kind: type) -> bool:
    return isinstance(option, type) and issubclass(option, kind)


class Document:
    def __init__(self, file: Text, shape: Shape, variables: Variables) -> None:
        self.lines: dict[Key, int] = {}
        self.mistakes: list[Mistake] = []
        self.values: dict[str, Any] = {}
        self._shape = shape
        self._variables = variables
        self._is_unicode = file.is_unicode
        self._source = variables.shield(re.sub("\r\n?", "\n", file.text).rstrip("\x1a\0"))
        # YAML pasted from a web page has no-break spaces, which YAML does not take for spaces.
        text = self._source.replace(_NO_BREAK, " ")
        try:
            self._read(text)
        except yaml.MarkedYAMLError as error:
            self.mistakes = [_syntax_mistake(error, text)]
        except yaml.reader.ReaderError as error:
            line = text.count("\n", 0, error.position) + 1
            self.mistakes = [Mistake((), "not YAML: it holds a control character", line)]
        except RecursionError:
            self.mistakes = [Mistake((), "it is nested too deeply, or an alias holds itself")]

    def _read(self, text: str) -> None:
        roots = [root for root in yaml.compose_all(text, yaml.SafeLoader) if root.tag != _NULL]
        if len(roots) > 1:
            self._complain((), "a second YAML document starts here; keep to one", roots[1])
        elif roots and isinstance(root := roots[0], yaml.MappingNode):
            self.values = self._mapping(root, self._shape, ())
        elif roots:
            self._complain((), "expected lines of `key: value`", roots[0])

    def _value(self, node: yaml.Node, shape: Shape, key: Key) -> Any:
        if not node.tag.startswith("tag:yaml.org,2002:") or "python" in node.tag:
            return self._complain(key, "YAML tags are not used; quote a value that starts with !")
        if isinstance(node, yaml.MappingNode):
            return self._mapping(node, shape, key)
        if isinstance(node, yaml.SequenceNode):
            return self._sequence(node, shape.items, key)
        if node.tag == _NULL:
            # A section with every line commented out means its defaults.
            is_container = shape.allows(BaseModel, Mapping, tuple, list, frozenset)
            return _ABSENT if is_container and not shape.allows(types.NoneType) else None
        try:
            text = self._variables.expand(self._scalar(node, shape))
        except ValueError as error:
            return self._complain(key, str(error))
        if shape.allows(Path) and (not text or "\0" in text):
            return self._complain(key, "needs a path")
        if choice := _spelled_like(text, shape.choices):
            return choice
        if shape.wants_text or text != node.value:
            return text
        try:
            return yaml.constructor.SafeConstructor().construct_document(node)
        except (ValueError, LookupError, AttributeError, yaml.YAMLError):
            return text  # such as the date 2024-13-01

    def _scalar(self, node: Any, shape: Shape) -> str:
        """Quoted text is kept exactly. Raises ValueError for a secret that could be misread."""
        start, end = node.start_mark.index, node.end_mark.index
        written, is_quoted = self._source[start:end], node.style in ("'", '"')
        if shape.allows(SecretStr) or "://" in written:  # an address may hold a password
            if not (self._is_unicode or self._variables.as_written(written).isascii()):
                raise ValueError("has letters outside ASCII, so save this file as UTF-8")
            if "\x85" in written:
                raise ValueError("holds U+0085, which YAML takes for a line end; write it as \\N")
        if shape.allows(SecretStr) and not is_quoted:
            before = self._source[:start].rpartition(":")[2][1:]  # less the colon's own space
            if _NO_BREAK in before.rpartition("\n")[2][-1:] + self._source[start : end + 1]:
                raise ValueError("has a no-break space; delete it, or put the value in quotes")
        if is_quoted and _NO_BREAK in written:
            return str(yaml.load(written, yaml.BaseLoader))
        return str(node.value)

    def _sequence(self, node: yaml.SequenceNode, shape: Shape, key: Key) -> list[Any]:
        items = []
        for index, item in enumerate(node.value):
            self.lines[*key, index] = item.start_mark.line + 1
            value = self._value(item, shape, (*key, index))
            items.append(None if value is _ABSENT else value)
        return items

    def _mapping(self, node: yaml.MappingNode, shape: Shape, key: Key) -> dict[str, Any]:
        values: dict[str, Any] = {}
        seen: set[str] = set()
        for name_node, value_node, merged in _pairs(node):
            if not isinstance(name_node, yaml.ScalarNode):
                self._complain(key, "quote a value that starts with {", name_node)
                continue
            name = self._variables.as_written(name_node.value)
            if shape.allows(BaseModel):
                known = _spelled_like(name, shape.fields)
                if known is None:
                    self._unknown(name, shape, key, name_node)
                    continue
                name = known
            if name in seen:
                if not merged:
                    first = self.lines[*key, name]
                    self._complain((*key, name), f"already given on line {first}", name_node)
                continue
            seen.add(name)
            self.lines[*key, name] = name_node.start_mark.line + 1
            value = self._value(value_node, shape.fields.get(name) or shape.values, (*key, name))
            if value is not _ABSENT:
                values[name] = value
        return values

    def _unknown(self, name: str, shape: Shape, key: Key, node: yaml.Node) -> None:
        # In `{password:hunter2}` the secret is part of the key.
        name, *rest = re.split("[:=]", name, maxsplit=1)
        nearby = _keys(shape if any(isinstance(step, int) for step in key) else self._shape)
        homes = [home for home in nearby if _spelled_like(name, [str(home[-1])])]
        close = nearest(name, shape.fields)
        if rest:
            advice = "put a colon and a space before its value"
        elif close or homes:
            guesses = [close] if close else []
            advice = f"did you mean {' or '.join(guesses + [dotted(h) for h in homes[:2]])}?"
        else:
            advice = f"the keys here are {', '.join(shape.fields)}"
        self._complain((*key, name), f"unknown key; {advice}", node)

    def _complain(self, key: Key, complaint: str, node: yaml.Node | None = None) -> Any:
        self.mistakes.append(Mistake(key, complaint, node.start_mark.line + 1 if node else None))
        return _ABSENT


def _pairs(node: yaml.MappingNode) -> Iterator[tuple[yaml.Node, yaml.Node, bool]]:
    """The mapping's own keys, then those that `<<` brings in, which yield to them."""
    yield from ((name, value, False) for name, value in node.value if name.tag != _MERGE)
    for merged in (value for name, value in node.value if name.tag == _MERGE):
        for other in merged.value if isinstance(merged, yaml.SequenceNode) else [merged]:
            if not isinstance(other, yaml.MappingNode):
                raise yaml.MarkedYAMLError(None, None, "<< needs a mapping", other.start_mark)
            yield from ((name, value, True) for name, value, _ in _pairs(other))


def _keys(shape: Shape) -> Iterator[Key]:
    for name, inner in shape.fields.items():
        yield (name,)
        yield from ((name, *key) for key in _keys(inner))


def _spelled_like(text: str, names: Iterable[str]) -> str | None:
    """The name that differs from `text` at most in letter case and in its separators."""

    def folded(name: str) -> str:
        return re.sub(r"[\s_.-]", "", name).casefold()

    return next((name for name in names if folded(name) == folded(text)), None)


def _syntax_mistake(error: yaml.MarkedYAMLError, text: str) -> Mistake:
    before = text[: error.problem_mark.index] if error.problem_mark else ""
    problem = error.problem or "it cannot be parsed"
    if r"'\t'" in problem:
        problem = "it holds a tab; use spaces"
    elif before.endswith(("{topic}", "{band}", "{group}")) or "but got '{'" in problem:
        problem = "quote a value that starts with { or, inside braces, holds one"
    elif "'`'" in problem:
        problem = "it holds a backtick, as a Markdown fence does"
    elif "'@'" in problem or "alias" in f"{error.context} {problem}":
        problem = "quote a value that starts with * or @"
    elif "escape" in problem:
        problem = "a backslash is special between double quotes; use single quotes"
    # PyYAML quotes what it found, which may be part of a secret.
    problem = re.sub(r"""(alias|anchor|handle|character|found) (['"]).*\2""", r"\1", problem)
    if error.context and error.context_mark:
        context = error.context.split("'")[0].strip()
        problem += f" ({context} from line {error.context_mark.line + 1})"
    line = error.problem_mark.line + 1 if error.problem_mark else None
    return Mistake((), f"not valid YAML: {problem}", line)


_PLAINER = {
    "missing": "is required",
    "model_type": "must be a section of `key: value` lines",
    "dict_type": "must be a section of `key: value` lines",
    "tuple_type": "must be a list",
    "list_type": "must be a list",
    "string_type": "must be text; quote a value that starts with { or [",
    "path_type": "must be a path",
    "int_type": "must be a whole number",
    "int_parsing": "must be a whole number",
    "float_type": "must be a number",
    "float_parsing": "must be a number, such as 0.5",
    "bool_type": "must be true or false",
    "bool_parsing": "must be true or false",
}


class SettingsFile:
    """Reads past mistakes, so that later checks can add theirs to the same report."""

    def __init__(self, path: Path, schema: type[Settings], environment: Mapping[str, str]) -> None:
        self.path, self._schema = path, schema
        self.variables = Variables(environment)
        document = Document(read_text(path, "the configuration"), Shape(schema), self.variables)
        self._lines = document.lines
        self.mistakes = document.mistakes
        # Symbolic links are not followed: Kubernetes swaps them to deliver a new file.
        folder = path.absolute().parent
        settings = self._validate(document.values, folder)
        if settings.state is None:
            settings = settings.model_copy(update={"state": Path(f"{path.stem}.state")})
        self.settings: Settings = _anchored(settings, folder)

    def refuse(self, further: Iterable[Mistake] = ()) -> None:
        """Raise a RouterError if the file has mistakes, or there are `further` ones."""
        mistakes = self.mistakes + [m for m in further if not self._may_follow_from_known(m)]
        if mistakes:
            mistakes.sort(key=lambda mistake: self._line(mistake) or 0)
            raise RouterError("\n".join(dict.fromkeys(map(self._describe, mistakes))))

    @contextmanager
    def concealing(self) -> Iterator[None]:
        """An error may quote the configuration, so what came from variables is taken out of it."""
        try:
            yield
        except (RouterError, TransientError) as error:
            raise RouterError(self.variables.conceal(str(error))) from None

    def _validate(self, values: dict[str, Any], folder: Path) -> Settings:
        """Drop what is refused and try again: a section's own checks wait for its keys to pass."""
        while True:
            try:
                return self._schema.model_validate(values, context={"folder": folder})
            except ValidationError as error:
                found = [(_written_key(values, details), details) for details in error.errors()]
            for key, details in found:
                if details["type"] == "missing":
                    key = (*key, details["loc"][-1])
                # The members of a union each complain, and a key that was dropped seems missing.
                if not any(known.key == key and not known.line for known in self.mistakes):
                    self.mistakes.append(Mistake(key, _complaint(details)))
            if not all(key for key, _ in found):
                return self._schema()
            for key, _ in found:
                _drop(values, key)

    def _may_follow_from_known(self, mistake: Mistake) -> bool:
        """A key that was dropped seems to be missing, and so may the section that it was in."""
        key = mistake.key
        return any(
            key[: len(known.key)] == known.key or (len(key) == 1 and known.key[:1] == key)
            for known in self.mistakes
        )

    def _line(self, mistake: Mistake) -> int | None:
        enclosing = (mistake.key[:end] for end in range(len(mistake.key), 0, -1))
        return mistake.line or next((self._lines[k] for k in enclosing if k in self._lines), None)

    def _describe(self, mistake: Mistake) -> str:
        line = self._line(mistake)
        where = f"{self.path}:{line}" if line else str(self.path)
        parts = where, dotted(mistake.key), self.variables.conceal(mistake.complaint)
        return ": ".join(filter(None, parts)).replace("\n", " ")


def _written_key(values: Any, details: ErrorDetails) -> Key:
    """The error's location, less the steps that only exist inside pydantic."""
    key: list[str | int] = []
    for step in details["loc"]:
        in_list = isinstance(values, list) and isinstance(step, int) and step < len(values)
        if in_list or (isinstance(values, dict) and step in values):
            key.append(step)
            values = values[step]
    return tuple(key)


def _drop(values: dict[str, Any], key: Key) -> None:
    """A list goes whole, so that no item changes its number."""
    *parents, last = key[: next((n for n, s in enumerate(key) if isinstance(s, int)), len(key))]
    for step in parents:
        values = values.get(str(step), {})
    values.pop(str(last), None)


def _complaint(details: ErrorDetails) -> str:
    if details["input"] is None and details["type"].endswith(("_type", "literal_error")):
        return "needs a value"
    message = details["msg"].removeprefix("Value error, ").replace("Input should", "must")
    return _PLAINER.get(details["type"], message)


def _anchored(value: Any, folder: Path) -> Any:
    """The same value, with every path in it taken from `folder`."""
    if isinstance(value, Path):
        return folder / os.path.expanduser(value)  # noqa: PTH111 - Path's raises for ~unknown
    if isinstance(value, BaseModel):
        changed = {name: new for name, old in value if (new := _anchored(old, folder)) != old}
        return value.model_copy(update=changed) if changed else value
    if isinstance(value, dict):
        return {name: _anchored(item, folder) for name, item in value.items()}
    if type(value) in (tuple, list):
        return type(value)(_anchored(item, folder) for item in value)
    return value
