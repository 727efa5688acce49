"""Label Studio's exports. A task of the full export is made like one of the flat ones."""

from collections import Counter, defaultdict
from collections.abc import Collection
from typing import Any

from router.pipeline.read.containers.tables.table import Fields
from router.training.datasets.label_cells import names_in

# The columns that the flat exports, JSON-MIN and CSV, add to a task's own.
BOOKKEEPING = frozenset({"annotator", "annotationid", "leadtime", "updatedat", "agreement"})


def is_flat_export(names: Collection[str]) -> bool:
    return "annotation_id" in names


def flattened(objects: list[Fields]) -> tuple[list[Fields], list[str]]:
    """Each annotated task as its data and its answers, and the questions that were answered.

    An object that is no task stays as it is.
    """
    rows: list[Fields] = []
    questions: Fields = {}
    for it in objects:
        if not (isinstance(it.get("data"), dict) and isinstance(it.get("annotations"), list)):
            rows.append(it)
        elif (answers := _answers(it)) is not None:
            rows.append({"id": it.get("id"), **it["data"], **answers})
            questions |= answers
    return rows, list(questions)


def _answers(task: Fields) -> dict[str, list[str]] | None:
    """The choices for each question. None if nobody has annotated the task yet.

    An annotation marked as the ground truth decides. Otherwise a choice counts if at least half
    of the annotations make it. A model's predictions never count.
    """
    annotations = [it for it in _objects(task["annotations"]) if not it.get("was_cancelled")]
    annotations = [it for it in annotations if it.get("ground_truth")] or annotations
    if not annotations:
        return None
    votes: dict[str, Counter[str]] = defaultdict(Counter)
    for result in (it for each in annotations for it in _objects(each.get("result"))):
        if (kind := result.get("type")) in ("choices", "taxonomy"):
            value = result.get("value")
            choices = names_in({kind: value.get(kind)}) if isinstance(value, dict) else []
            votes[str(result.get("from_name", kind))].update(choices)
    return {
        question: [choice for choice, count in counts.items() if 2 * count >= len(annotations)]
        for question, counts in votes.items()
    }


def _objects(value: Any) -> list[Fields]:
    return [it for it in value if isinstance(it, dict)] if isinstance(value, list) else []
