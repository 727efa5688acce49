"""Which topics corrections may bring."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from router.config.rules import forced_topics
from router.config.settings import Settings
from router.connectors.registry import Connectors
from router.pipeline.route.conflicts import conflicts
from router.storage.corrections.correction import Correction
from router.training.learn.slips import probably_meant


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
