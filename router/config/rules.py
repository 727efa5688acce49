"""Rules that overrule the model."""

import re
from collections.abc import Callable, Iterator, Sequence
from typing import Annotated, Any, Self, get_args
from unicodedata import normalize

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from router.config.mistakes import Key, Mistake, suggestion
from router.config.patterns import topics_named
from router.config.reading import JsonPath
from router.config.section import OneOrMore, Section
from router.config.thresholds import Share
from router.decision import Band

_REGULAR_EXPRESSION = re.compile(r"^\^|\\[.wdsb]|(^|@)\.[*+]|^/.*/i?$")


def _text(text: str) -> str:
    if not text.strip():
        raise ValueError("needs a value")
    return text.strip()


def _pattern(text: str) -> str:
    if _REGULAR_EXPRESSION.search(text):
        raise ValueError("takes * for any text, and no regular expression")
    return _text(text)


def _single(text: str) -> str:
    """An address, a domain or a list's id, perhaps pasted with its name and brackets."""
    pasted = re.fullmatch(r"[^<>]*<([^<>]*)>", text.strip())
    bare = _pattern(pasted[1] if pasted else text).removeprefix("mailto:")
    if re.search(r"[\s,;|<>]", bare):
        raise ValueError("must be one value with no spaces; write several as a list: [a, b]")
    return bare


def _address(text: str) -> str:
    bare = _single(text)
    if "@" not in bare and "*" not in bare:
        raise ValueError(f'is no address; for a whole domain write "*@{bare}"')
    return f"*{bare}" if bare.startswith("@") else f"{bare}*" if bare.endswith("@") else bare


def _sender(text: str) -> str:
    looks_like_a_domain = re.fullmatch(r"[\w.-]+\.[a-z]{2,}", text.strip())
    return _address(text) if "@" in text or looks_like_a_domain else _pattern(text)


def _domain(text: str) -> str:
    bare = _single(text).removeprefix("*@").lstrip("@").strip(".")
    if not bare or re.search("[@/:]", bare):
        raise ValueError("must be a domain, such as example.com; an address goes under sender")
    return bare


def _feed(text: str) -> str:
    if "://" not in text and "*" not in text:
        raise ValueError(f'must be the whole address, or a pattern such as "*{text.strip()}*"')
    return _pattern(text)


def _phrase(text: str) -> str:
    if "*" in text and not re.fullmatch(r"[^*]*[^*\s.?+]\*", text.strip()):
        raise ValueError("takes * only at the end of its last word, as in refund*")
    if ", " in text:
        raise ValueError("write several as a list, [a, b], or one phrase without its commas")
    if not any(map(str.isalnum, text)):
        raise ValueError("has no word in it: only letters and digits are read")
    return text


def _header_name(text: str) -> str:
    if not re.fullmatch("[!-)+-9;-~]+", name := text.strip().removesuffix(":")):
        raise ValueError("is no header's name")
    return name.lower()


def _priority(value: Any) -> str:
    """Kept as text, in which +0.2 can be told from 0.2."""
    text = str(value).strip().lower()
    if text.startswith(("+", "-")):
        raise ValueError("sets the priority; to move it, use raise_priority or lower_priority")
    if text in get_args(Band) or (re.fullmatch(r"\d*\.?\d+", text) and float(text) <= 1):
        return text
    raise ValueError("must be high, normal, low or a number from 0 to 1")


def _each(check: Callable[[str], str]) -> AfterValidator:
    def validate(values: tuple[str, ...]) -> tuple[str, ...]:
        if not values:
            raise ValueError("needs a value")
        checked = []
        for value in values:
            try:
                checked.append(check(value))
            except ValueError as error:
                raise ValueError(f"{value!r}: {error}" if value else str(error)) from None
        return tuple(dict.fromkeys(checked))

    return AfterValidator(validate)


def _no_blanks(values: Any) -> Any:
    """A condition left blank must not vanish, or its rule would match more than was meant."""
    if isinstance(values, dict) and (blank := [k for k, v in values.items() if v in (None, {})]):
        raise ValueError(f"{blank[0]} needs a value")
    return values


Values = Annotated[tuple[str, ...], OneOrMore]
Topics = Annotated[Values, _each(_text)]
Patterns = Annotated[Values, _each(_pattern)]
Headers = dict[Annotated[str, AfterValidator(_header_name)], Patterns | None]
Fields = dict[JsonPath, Patterns | None]
KafkaHeaders = dict[Annotated[str, AfterValidator(_text)], Patterns | None]
Step = Annotated[float, Field(gt=0, le=1)]


class Conditions(Section):
    """Every key that is given must match, by any one of its values."""

    sender: Annotated[Values, _each(_sender)] | None = None
    domain: Annotated[Values, _each(_domain)] | None = None
    recipient: Annotated[Values, _each(_address)] | None = None
    list_id: Annotated[Values, _each(_single)] | None = None
    feed: Annotated[Values, _each(_feed)] | None = None
    header: Annotated[Headers, BeforeValidator(_no_blanks)] | None = None
    field: Annotated[Fields, BeforeValidator(_no_blanks)] | None = None
    kafka_header: Annotated[KafkaHeaders, BeforeValidator(_no_blanks)] | None = None
    input_topic: Patterns | None = None
    subject: Annotated[Values, _each(_phrase)] | None = None
    words: Annotated[Values, _each(_phrase)] | None = None
    topic: Topics | None = None
    band: Annotated[tuple[Band, ...], OneOrMore, Field(min_length=1)] | None = None
    probability_below: Annotated[Share, Field(gt=0)] | None = None

    @model_validator(mode="before")
    @classmethod
    def _given(cls, values: Any) -> Any:
        if values == {}:
            raise ValueError(f"needs one of {', '.join(cls.model_fields)}")
        return _no_blanks(values)


class Rule(Section):
    name: Annotated[str, AfterValidator(_text)]
    when: Conditions | None = None
    unless: Conditions | None = None
    force: Topics = ()
    add: Topics = ()
    forbid: Topics = ()
    priority: Annotated[str, BeforeValidator(_priority)] | None = None
    raise_priority: Step | None = None
    lower_priority: Step | None = None
    urgent: bool = False

    @property
    def moves_priority(self) -> bool:
        return bool(self.priority or self.raise_priority or self.lower_priority)

    @model_validator(mode="after")
    def _makes_sense(self) -> Self:
        for key in {"when", "unless"} & self.model_fields_set:
            if getattr(self, key) is None:
                raise ValueError(f"{key} has no condition under it")
        if not (self.when or self.unless):
            raise ValueError("needs a condition: when or unless")
        if not (self.force or self.add or self.forbid or self.moves_priority or self.urgent):
            raise ValueError(
                "needs an action: force, add, forbid, urgent, priority, raise_priority or"
                " lower_priority"
            )
        if self.urgent and self.moves_priority and self.priority != "high":
            raise ValueError("urgent sets the priority to 1, so it goes with no other priority")
        if self.force and (self.add or self.forbid):
            raise ValueError(
                "force replaces all the topics, so it goes with neither add nor forbid"
            )
        if sum(map(bool, (self.priority, self.raise_priority, self.lower_priority))) > 1:
            raise ValueError("keep one of priority, raise_priority and lower_priority")
        return self


def forced_topics(rules: Sequence[Rule]) -> list[str]:
    """Those that rules can give. The model need not know them."""
    return sorted({topic for rule in rules for topic in (*rule.force, *rule.add)})


def rule_mistakes(rules: Sequence[Rule], topics: Sequence[str]) -> list[Mistake]:
    """What is wrong with rules that are each valid alone. `topics` are the model's."""
    known = sorted({*topics, *forced_topics(rules)})
    mistakes: list[Mistake] = []
    firsts: dict[str, int] = {}
    for index, rule in enumerate(rules):
        if (first := firsts.setdefault(rule.name, index)) != index:
            mistakes.append(Mistake(("rules", index, "name"), f"is the name of rules[{first}] too"))
        for key, complaint in (*_unknown_topics(rule, known), *_misspelled_topics(rule, topics)):
            mistakes.append(Mistake(("rules", index, *key), complaint))
        if both := topics_named(rule.forbid, known).intersection(rule.add):
            mistakes.append(Mistake(("rules", index), f"both adds and forbids {min(both)}"))
    return mistakes


def _unknown_topics(rule: Rule, known: Sequence[str]) -> Iterator[tuple[Key, str]]:
    uses: dict[Key, Sequence[str] | None] = {
        ("forbid",): rule.forbid,
        ("when", "topic"): rule.when.topic if rule.when else None,
        ("unless", "topic"): rule.unless.topic if rule.unless else None,
    }
    for key, patterns in uses.items():
        for pattern in patterns or ():
            if not topics_named([pattern], known):
                yield key, f"there is no topic {pattern}{suggestion(pattern, known)}"


def _misspelled_topics(rule: Rule, topics: Sequence[str]) -> Iterator[tuple[Key, str]]:
    """A rule may name a new topic, but not one that is clearly a mistyped known one."""
    for key, given in ("force", rule.force), ("add", rule.add):
        for topic in (topic for topic in given if topic not in topics):
            if twins := [known for known in topics if _loosely(known) == _loosely(topic)]:
                yield (key,), f"the model spells {topic} as {twins[0]}"
            elif "*" in topic:
                yield (key,), "takes a topic's name, and no pattern"
            elif all(part.strip() in topics for part in topic.split(",")):
                yield (key,), f"write several topics as a list: [{topic}]"


def _loosely(topic: str) -> str:
    return normalize("NFKC", topic).casefold().rstrip(".,;")
