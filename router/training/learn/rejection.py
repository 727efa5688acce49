"""Turning down the model that waits for approval. The command and the web page use it."""

from dataclasses import replace
from pathlib import Path

from router.errors import RouterError
from router.storage.corrections.topic_changes import TopicChange, TopicChanges
from router.training.corrections.store import Store
from router.training.learn import history, versions


def reject(
    path: Path, store: Store | None, model_id: str | None = None, *, origin: str, by: str = ""
) -> list[TopicChange]:
    """Returns the topic changes that go with it, which the next update would otherwise repeat.

    `model_id` is the candidate that was looked at.
    """
    with versions.one_update_at_a_time(path):
        versions.existing_candidate(path)
        if model_id:
            versions.candidate_id(path, model_id)
        unapproved = []
        if (first := history.read(path).first_unapproved_change) is not None:
            if store is None:
                raise RouterError(
                    "the candidate changes topics, which must be taken back in the corrections:"
                    " give --corrections FILE, or a --config that has learn.corrections"
                )
            changes = [it for it in store.entries()[0] if isinstance(it, TopicChange)]
            unapproved = changes[first:]
            if reversal := _reversal(TopicChanges(changes), TopicChanges(changes[:first])):
                store.append([replace(it, origin=origin, by=by) for it in reversal])
        versions.drop_candidate(path)
        versions.settle_topic_changes(path)
    return unapproved


def _reversal(now: TopicChanges, before: TopicChanges) -> list[TopicChange]:
    """What leads from `now` back to `before`. A change that was restored is made again."""
    unwanted, wanted = now.in_force, before.in_force
    while unwanted and wanted and unwanted[0] == wanted[0]:
        del unwanted[0], wanted[0]
    return [TopicChange("restore", it.topic) for it in reversed(unwanted)] + wanted
