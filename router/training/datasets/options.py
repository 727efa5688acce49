"""What a user can say about labelled data, where its content does not say enough."""

from dataclasses import dataclass, field
from typing import Literal

from router.config.reading import Reading


@dataclass(frozen=True, slots=True)
class Options:
    reading: Reading = field(default_factory=Reading)
    text_columns: tuple[str, ...] = ()  # names, or numbers from 1; empty to find them
    topic_column: str | None = None
    split: Literal["train", "test", "all"] = "train"  # of data that carries its own split
