"""Which topics corrections may bring, and whether a change to a topic makes sense."""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from difflib import SequenceMatcher
from unicodedata import combining

from router.config.mistakes import suggestion
from router.config.patterns import topics_named
from router.config.rules import forced_topics
from router.config.settings import Settings
from router.connectors.registry import Connectors
from router.corrections.correction import Correction
from router.corrections.topic_changes import TopicChange, TopicChanges
from router.errors import RouterError
from router.labels import clean
from router.pipeline.route.conflicts import conflicts
from router.unicode import normalized

_SHORT, _LONG = 4, 8  # letters. A short name may have no typo, and a long one two
_NUMBER = re.compile(r"\d+")


def probably_meant(name: str, topics: Iterable[str]) -> str | None:
    """The topic of which a name looks like a misspelling. `tier 2` is no slip for `tier 1`."""
    typed = _letters(name)
    candidates = []
    for topic in topics:
        known = _letters(topic)
        shorter, longer = sorted((len(typed), len(known)))
        allowed = (longer >= _SHORT and shorter >= _SHORT - 1) + (shorter >= _LONG)
        if longer - shorter <= allowed and _NUMBER.findall(typed) == _NUMBER.findall(known):
            blocks = SequenceMatcher(None, typed, known).get_matching_blocks()
            if (typos := longer - sum(block.size for block in blocks)) <= allowed:
                candidates.append((typos, topic))
    return min(candidates)[1] if candidates else None


def _letters(name: str) -> str:
    """Without case, accents, spaces or separators. Other signs stay, as in C++ and C#."""
    plain = "".join(it for it in normalized("NFKD", name.casefold()) if not combining(it))
    return normalized("NFC", re.sub(r"[\s_\-./,;:'\"]", "", plain))


def admitted(
    corrections: Sequence[Correction], topics: Collection[str], settings: Settings
) -> tuple[list[Correction], list[str]]:
    """The corrections to learn from, and why each of the others is set aside.

    `Billing` means the topic `billing`. A new topic is left out if `learn.new_topics` does not
    allow it, or if its output would clash with another, for which daemons would refuse the model.
    """
    known = set(topics)
    spelling = {topic.casefold(): topic for topic in sorted(topics)}
    kept, set_aside = [], []
    for correction in corrections:
        named = (
            topic if topic in known else spelling.get(topic.casefold(), topic)
            for topic in correction.topics
        )
        meant = tuple(dict.fromkeys(named))
        new = set(meant) - known
        if why := _clash(new, known, settings) or _objection(new, known, settings):
            set_aside.append(f"the correction of {correction.message.id} is set aside: {why}")
            continue
        known.update(meant)
        spelling = {topic.casefold(): topic for topic in meant} | spelling
        kept.append(replace(correction, topics=meant))
    return kept, set_aside


def _objection(new: set[str], known: set[str], settings: Settings) -> str | None:
    """A topic that a rule gives is one that the operator wants."""
    if not new or settings.learn.new_topics == "any":
        return None
    wanted = forced_topics(settings.rules)
    for topic in sorted(new.difference(wanted)):
        if twin := probably_meant(topic, [*known, *wanted]):
            return (
                f"{topic} looks like a slip for {twin}; correct the message again, or if the new"
                " topic is meant, set learn.new_topics to any"
            )
        if settings.learn.new_topics == "none":
            return f"there is no topic {topic}, and learn.new_topics is none"
    return None


def _clash(new: set[str], known: set[str], settings: Settings) -> str | None:
    if not new:
        return None
    before, after = (
        [it.complaint for it in conflicts(Connectors(settings).routing_table(topics), settings)]
        for topics in (sorted(known), [*sorted(known), *sorted(new)])
    )
    return next((complaint for complaint in after if complaint not in before), None)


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
