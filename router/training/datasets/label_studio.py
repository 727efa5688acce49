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


def is_task(row: Fields) -> bool:
    return isinstance(row.get("data"), dict) and isinstance(row.get("annotations"), list)


def flattened(task: Fields) -> Fields | None:
    """The task's data, with a key for each question. None if nobody has answered yet.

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
    answers = {
        question: [choice for choice, count in counts.items() if 2 * count >= len(annotations)]
        for question, counts in votes.items()
    }
    return {"id": task.get("id"), **task["data"], **answers, "annotation_id": None}


def _objects(value: Any) -> list[Fields]:
    return [it for it in value if isinstance(it, dict)] if isinstance(value, list) else []
