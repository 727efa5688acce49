"""Whether a change to a topic makes sense, asked before any training."""

from collections.abc import Collection, Iterator
from dataclasses import replace

from router.config.mistakes import suggestion
from router.config.patterns import topics_named
from router.config.settings import Settings
from router.connectors.registry import Connectors
from router.errors import RouterError
from router.labels import clean
from router.pipeline.route.conflicts import conflicts
from router.storage.corrections.topic_changes import TopicChange, TopicChanges


def checked(
    change: TopicChange, topics: Collection[str], earlier: TopicChanges, settings: Settings
) -> TopicChange:
    """The change with its names tidied. `topics` are the model's."""
    change = replace(change, topic=clean(change.topic), value=clean(change.value))
    # The model lags behind a change that still waits for approval.
    before = {earlier.current(topic) or "" for topic in topics} - {""}
    before |= earlier.descriptions({}).keys()
    if complaint := _complaint(change, before, earlier):
        raise RouterError(complaint)
    after = before - {change.topic} if change.removes_name else before | {change.topic}
    if change.action == "rename":
        after.add(change.value)
    if len(after) < min(2, len(before)):
        raise RouterError(f"cannot {change.action} {change.topic}: a model needs two topics")
    if keys := list(_stale_keys(change, before, after, settings)):
        raise RouterError(
            f"the configuration names {change.topic} in {', '.join(keys)}; change that first"
        )
    old, new = (_clashes(it, settings) for it in (before, after))
    if clash := next((it for it in new if it not in old), None):
        raise RouterError(f"cannot {change.action} {change.topic}: {clash}")
    return change


def _complaint(change: TopicChange, topics: set[str], earlier: TopicChanges) -> str | None:
    action, topic, value = change.action, change.topic, change.value
    if not topic or (not value and action in ("rename", "merge")):
        return "a topic needs a name"
    if action == "restore":
        can = earlier.can_restore(topic)
        return None if can else f"{topic} has no change to take back"
    if action == "describe":
        if twin := _twin(topic, topics):
            return f"the model spells {topic} as {twin}"
        return None if value else f"{topic} needs a description"
    for name in (topic, value) if action == "merge" else (topic,):
        if name not in topics:
            return f"there is no topic {name}{suggestion(name, sorted(topics))}"
    if (twin := _twin(topic, topics - {topic})) and twin != value:
        return f"{topic} and {twin} differ only in letter case; merge those two first"
    if topic == value:
        return f"give two different names, not {topic} twice"
    if action == "rename" and (
        taken := value if value in topics else _twin(value, topics - {topic})
    ):
        return f"there is a topic {taken} already; to join the two, merge them"
    return None


def _twin(name: str, topics: set[str]) -> str | None:
    twins = (it for it in sorted(topics) if it.casefold() == name.casefold())
    return None if name in topics else next(twins, None)


def _stale_keys(
    change: TopicChange, before: set[str], after: set[str], settings: Settings
) -> Iterator[str]:
    """A daemon would refuse the new model for these, or a rule would bring the old name back."""
    if not change.removes_name:
        return
    patterns = [(f"topics.{key}", key) for key in settings.topics]
    patterns += [(f"output.routes.{key}", key) for key in settings.output.routes]
    for rule in settings.rules:
        tested = (name for it in (rule.when, rule.unless) if it for name in it.topic or ())
        named = *rule.force, *rule.add, *rule.forbid, *tested
        patterns += [(f"the rule {rule.name}", pattern) for pattern in named]
    old, new = (settings.with_parents(sorted(it)) for it in (before, after))
    yield from dict.fromkeys(
        key
        for key, pattern in patterns
        if topics_named([pattern], old) and not topics_named([pattern], new)
    )


def _clashes(topics: set[str], settings: Settings) -> list[str]:
    table = Connectors(settings).routing_table(settings.all_topics(sorted(topics)))
    return [it.complaint for it in conflicts(table, settings)]
