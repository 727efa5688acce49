"""Whether a configuration's rules, routes and thresholds name the topics that a model has."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, TypeVar

from router.config.mistakes import Key, Mistake, dotted, suggestion
from router.config.patterns import topics_named
from router.config.rules import Conditions, Rule, rule_mistakes
from router.config.settings import Settings
from router.errors import RouterError

if TYPE_CHECKING:
    from router.model.contents import StoredModel

Value = TypeVar("Value")


def for_model(settings: Settings, model: "StoredModel") -> Settings:
    return with_current_names(settings, model.topics, model.manifest.former_names)


def with_current_names(
    settings: Settings, topics: Sequence[str], former_names: Mapping[str, str]
) -> Settings:
    """A key that has a topic's former name goes on applying, so a rename leaves no gap."""
    if not former_names:
        return settings
    known = settings.with_parents(topics)

    def names(*patterns: str) -> tuple[str, ...]:
        found = []
        for pattern in patterns:
            former = () if topics_named([pattern], known) else topics_named([pattern], former_names)
            found += sorted(former_names[it] for it in former) or [pattern]
        return tuple(dict.fromkeys(found))

    def keyed(section: Mapping[str, Value]) -> dict[str, Value]:
        """Where both names are written, the new one counts."""
        return {new: section.get(new, it) for key, it in section.items() for new in names(key)}

    def asked(it: Conditions | None) -> Conditions | None:
        return it.model_copy(update={"topic": names(*it.topic)}) if it and it.topic else it

    def rule(it: Rule) -> Rule:
        given = {key: names(*getattr(it, key)) for key in ("force", "add", "forbid")}
        return it.model_copy(update={**given, "when": asked(it.when), "unless": asked(it.unless)})

    return settings.model_copy(
        update={
            "rules": tuple(map(rule, settings.rules)),
            "topics": keyed(settings.topics),
            "output": settings.output.model_copy(update={"routes": keyed(settings.output.routes)}),
        }
    )


def naming_mistakes(settings: Settings, topics: Sequence[str]) -> Iterator[Mistake]:
    yield from rule_mistakes(settings.rules, settings.with_parents(topics))
    known = settings.all_topics(topics)
    keys: list[Key] = [("topics", topic) for topic in settings.topics]
    keys += [("output", "routes", topic) for topic in settings.output.routes]
    for key in keys:
        if not topics_named([str(key[-1])], known):
            yield Mistake(key, f"the model has no such topic{suggestion(str(key[-1]), known)}")


def refuse(mistakes: Iterable[Mistake]) -> None:
    if lines := [f"{dotted(it.key)}: {it.complaint}" for it in mistakes]:
        raise RouterError("\n".join(lines))
