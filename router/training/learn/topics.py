"""Which topics corrections may bring."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from router.config.settings import Settings
from router.connectors.registry import Connectors
from router.pipeline.route.conflicts import conflicts
from router.storage.corrections.correction import Correction


def admitted(
    corrections: Sequence[Correction], topics: Collection[str], settings: Settings
) -> tuple[list[Correction], list[str]]:
    """The corrections to learn from, and why each of the others is set aside.

    `Billing` means the topic `billing`. A new topic whose output would clash with another
    is left out, since the daemons would refuse the whole model for it.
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
        if clash := _clash(set(meant) - known, known, settings):
            set_aside.append(f"the correction of {correction.message.id} is set aside: {clash}")
            continue
        known.update(meant)
        spelling = {topic.casefold(): topic for topic in meant} | spelling
        kept.append(replace(correction, topics=meant))
    return kept, set_aside


def _clash(new: set[str], known: set[str], settings: Settings) -> str | None:
    if not new:
        return None
    before, after = (
        [it.complaint for it in conflicts(Connectors(settings).routing_table(topics), settings)]
        for topics in (sorted(known), [*sorted(known), *sorted(new)])
    )
    return next((complaint for complaint in after if complaint not in before), None)
