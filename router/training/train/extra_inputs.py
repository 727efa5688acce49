"""What training may know besides its examples."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from router.message import Message
from router.model.contents import StoredModel
from router.training.datasets.example import Example

_LARGE_POOL = 1000


@dataclass(frozen=True, slots=True)
class Hints:
    descriptions: Mapping[str, str] = field(default_factory=dict)  # by topic
    pool: Sequence[Message] = ()  # unlabelled
    encoder: str | None = None  # a name or a folder; None for the default
    similar_words: bool = False  # a word like those of a topic's examples speaks for it too
    answers: Sequence[Example] = ()  # a teacher's, on messages of the pool
    independent: bool = False  # each topic is judged alone against the stream
    earlier: Sequence[StoredModel] = ()  # lend independent topics; the last has all their words

    def __bool__(self) -> bool:
        return bool(self.descriptions or self.pool or self.similar_words)

    @property
    def word_encoder(self) -> str | None:
        """A sentence encoder takes minutes over a vocabulary, which a large pool hardly needs."""
        return self.encoder if len(self.pool) < _LARGE_POOL else None

    def without(self, labelled: Sequence[Message]) -> "Hints":
        """A message whose topic is known leaves the pool, so that no guess contradicts it.

        So do copies, which would be each other's only neighbours, and seem to fit no topic.
        """
        known = {(it.title, it.body) for it in labelled}
        distinct = {(it.title, it.body): it for it in self.pool}
        return replace(self, pool=[it for text, it in distinct.items() if text not in known])
