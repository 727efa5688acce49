"""What a user can say about labelled data, where its content does not say enough."""

from dataclasses import dataclass, field
from typing import Literal

from router.config.reading import Reading
from router.config.settings import Settings


@dataclass(frozen=True, slots=True)
class Options:
    settings: Settings = field(default_factory=Settings)  # for reading, and for servers' logins
    text_columns: tuple[str, ...] = ()  # names, or numbers from 1; empty to find them
    topic_column: str | None = None
    split: Literal["train", "test", "all"] = "train"  # of data that carries its own split

    @property
    def reading(self) -> Reading:
        return self.settings.read
