"""Reuters as the papers divide it."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from router.errors import RouterError
from router.studies import published
from router.studies.features import Sample, topics_of
from router.training.datasets import reuters
from router.training.datasets.example import Example

Results = dict[str, Any]  # a part of results.json


class Sides(NamedTuple):
    train: list[Example]
    test: list[Example]


def read_reuters(path: Path) -> tuple[Sides, Sides]:
    """ModApte and R90."""
    stories = sorted(reuters.stories(path), key=lambda story: (len(story.id), story.id))
    modapte = Sides(*map(_examples, reuters.modapte(stories)))
    for side, examples in zip(("training", "test"), modapte, strict=True):
        held = topics_of(examples)
        if lacking := [topic for topic in published.TOP_TEN if topic not in held]:
            raise RouterError(
                f"{path}: has no ModApte {side} story on {', '.join(lacking)}; "
                "give the whole Reuters-21578 archive or folder"
            )
    return modapte, Sides(*map(_examples, reuters.r90(stories)))


def fitting_size(stories: int) -> int:
    """The earlier stories fit and the later ones validate, in the proportion of Dumais's split."""
    return stories * published.FITTING_STORIES // published.MODAPTE[0]


def validation_split(train: Sample) -> tuple[Sample, Sample]:
    cut = fitting_size(len(train.labels))
    return train.rows(slice(cut)), train.rows(slice(cut, None))


def _examples(stories: Sequence[reuters.Story]) -> list[Example]:
    return [Example(story.message, story.topics) for story in stories]
