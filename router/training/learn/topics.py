"""Which topics corrections may bring, and whether a change to a topic makes sense."""

import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from difflib import SequenceMatcher
from itertools import chain
from unicodedata import combining

from router.config.mistakes import dotted, suggestion
from router.config.rules import forced_topics
from router.config.settings import Settings
from router.connectors.configuration import misfits
from router.corrections.correction import Correction
from router.corrections.standing import Standing, text_of_mark
from router.corrections.topic_changes import LATEST, TopicChange, TopicChanges
from router.errors import RouterError
from router.model.contents import Manifest
from router.model.fit import with_current_names
from router.training.learn.data import TrainingData
from router.unicode import clean, normalized

_SHORT, _LONG = 4, 8  # letters. A short name may have no typo, and a long one two
_NUMBER = re.compile(r"\d+")


def probably_meant(name: str, topics: Iterable[str]) -> str | None:
    """The topic of which a name looks like a misspelling. `tier 2` is no typo for `tier 1`."""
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

    def spelled(topic: str) -> str:
        return topic if topic in known else spelling.get(topic.casefold(), topic)

    for correction in corrections:
        meant = tuple(dict.fromkeys(map(spelled, correction.topics)))
        if why := refusal(set(meant) - known, known, settings):
            set_aside.append(f"the correction of {correction.message.id} is set aside: {why}")
            continue
        known.update(meant)
        spelling = {topic.casefold(): topic for topic in meant} | spelling
        judged = correction.judged and tuple(map(spelled, correction.judged))
        kept.append(replace(correction, topics=meant, judged=judged))
    return kept, set_aside


def as_meant(
    corrections: list[Correction], standing: Standing, data: TrainingData
) -> list[Correction]:
    """For independent topics: a complete answer speaks for just those that there were at the time.

    So it says nothing of one that is added, and goes on saying no when its own is retired.
    """
    changes, stand = standing.changes, {text_of_mark(it.mark) for it in standing.corrections}
    written = Standing(it for it in standing.entries if not isinstance(it, TopicChange)).corrections
    orphans = [it for it in written if not (it.judged or text_of_mark(it.mark) in stand)]
    named = [(it.at, topic) for it in corrections for topic in it.topics]
    named += [(it.at or "later", changes.current(it.topic) or "") for it in changes.in_force]
    given = data.changed_by(TopicChanges(it for it in changes.in_force if it.removes_name))
    since = {topic: at for at, topic in sorted(named, reverse=True)}
    from_the_start = chain(given.hints.descriptions, *(it.topics for it in given.examples))
    since |= dict.fromkeys(from_the_start, "")
    return [
        it if it.judged else replace(it, judged=tuple(own for own in since if since[own] <= it.at))
        for it in [*(replace(it, topics=()) for it in orphans), *corrections]
    ]


def refusal(new: set[str], known: set[str], settings: Settings) -> str | None:
    """Why a correction may not bring these new topics, if it may not."""
    return _clash(new, known, settings) or _objection(new, known, settings)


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
        [it.complaint for it in misfits(settings, topics)]
        for topics in (sorted(known), [*sorted(known), *sorted(new)])
    )
    return next((complaint for complaint in after if complaint not in before), None)


def checked(
    change: TopicChange,
    pending: Sequence[TopicChange],
    model: Manifest,
    stored: TopicChanges,
    settings: Settings,
) -> TopicChange:
    """The change with its names tidied. `model` is the live one, without the `pending`."""
    change = replace(change, topic=clean(change.topic), value=clean(change.value))
    earlier = TopicChanges([*stored.all, *pending])
    before = {earlier.current(topic, after=len(stored.all)) or "" for topic in model.topics} - {""}
    before |= earlier.descriptions({}).keys()
    if complaint := _complaint(change, before, earlier):
        raise RouterError(complaint)
    if change.action == "restore":
        return change  # only the new model shows which topics it brings back
    later = TopicChanges([*earlier.all, change])
    after = before - {change.topic} if change.removes_name else before | {change.topic}
    if change.action == "rename":
        after.add(change.value)
    fewest, needed = (1, "a topic") if model.independent else (2, "two topics")
    if len(after) < min(fewest, len(before)):
        raise RouterError(f"cannot {change.action} {change.topic}: a model needs {needed}")
    old, new = _misfits(before, earlier, settings), _misfits(after, later, settings)
    if causes := [it for it in new if it not in old]:
        raise RouterError(
            f"cannot {change.action} {change.topic} until the configuration is changed: "
            + "; ".join(causes)
        )
    return change


def _complaint(change: TopicChange, topics: set[str], earlier: TopicChanges) -> str | None:
    action, topic, value = change.action, change.topic, change.value
    if not topic or (not value and action in ("rename", "merge")):
        return "a topic needs a name"
    if action == "restore":
        return f"{topic} has no change to take back" if earlier.latest(topic) is None else None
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
    taken = value if value in topics else _twin(value, topics - {topic})
    if action == "rename" and taken:
        return f"there is a topic {taken} already; to join the two, merge them"
    return None


def _twin(name: str, topics: set[str]) -> str | None:
    twins = (it for it in sorted(topics) if it.casefold() == name.casefold())
    return None if name in topics else next(twins, None)


def _misfits(topics: set[str], changes: TopicChanges, settings: Settings) -> list[str]:
    """Why a daemon would refuse these topics, and the rules that would bring an old one back."""
    former = {was: it for was, it in changes.former_names().items() if it in topics}
    settings = with_current_names(settings, sorted(topics), former)
    found = [f"{dotted(it.key)}: {it.complaint}" for it in misfits(settings, sorted(topics))]
    return found + [
        f"the rule {rule.name} gives {topic}"
        for rule in settings.rules
        for topic in forced_topics([rule])
        if changes.current(topic, after=LATEST) != topic and topic not in topics
    ]
