"""Everything that training learns, as plain arrays and one manifest."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from router.kernels.arrays import LANES, Bytes, Doubles, Floats, Hashes, Ints

TOKENIZER_VERSION = 3

CODE_POINTS = 0x40000  # the planes that hold letters
ROW_BITS = 21
FIELDS = 5

Machine = Literal["accumulator", "random_walk"]
Evidence = Literal["learned", "log-odds"]
Svm = Literal["tf-idf", "dumais"]
MACHINES: tuple[Machine, ...] = ("accumulator", "random_walk")


class Characters(NamedTuple):
    """Unicode as the trainer's Python knew it. `classify/characters.py` has the layout."""

    table: NDArray[np.uint32]
    expansions: NDArray[np.uint32]


class Vocabulary(NamedTuple):
    keys: Hashes
    rows: Ints  # for each key; a plural shares its singular's row. Frequent words come first
    spellings: Bytes  # UTF-8, one line a row

    def words(self) -> list[str]:
        return self.spellings.tobytes().decode().split("\n")


class Weighting(NamedTuple):
    """How much a word counts, by where it stands and how often."""

    gains: Floats  # by field: what its evidence is multiplied by
    counts: Ints  # by field: how many times the SVM counts it
    lead_counts: Ints  # the same, for a field's first `lead` words
    lead: int
    title_salt: int  # when not 0, a word in the title is another word than in the body
    frequency: Floats  # by count: the SVM's term frequency
    terms: Floats  # by row: the SVM's term weight
    unknown: float  # what an unknown word adds to a text's squared length
    normalised: bool


class Weights(NamedTuple):
    """Frequent words have a weight for every topic. Rare ones keep only their largest."""

    evidence: Floats  # frequent words x topics
    svm: Floats
    rare_topics: Ints  # rare words x a few
    rare_evidence: Floats
    rare_svm: Floats
    start: Floats  # by topic: the evidence that both machines hold before the first word
    prior: Floats  # by topic: what the random walk alone starts from
    bias: Floats  # by topic: the SVM's score for an empty text

    def svm_column(self, topic: int) -> Floats:
        """One topic's weight for every row."""
        rare = (self.rare_svm * (self.rare_topics == topic)).sum(1)
        return np.concatenate([self.svm[:, topic], rare])

    def evidence_column(self, topic: int) -> Floats:
        return self._replace(svm=self.evidence, rare_svm=self.rare_evidence).svm_column(topic)


class Levels(msgspec.Struct, frozen=True):
    """What `auto` stands for, for one machine."""

    accept: float
    reject: float
    min_confidence: float
    reject_confidence: float
    min_words: int
    max_words: int
    look_ahead: int = 0  # words of a long body, since its opening may be about something else


Sigmoid = tuple[float, float, float]  # intercept, then the slopes of strength and of margin


class Tuned(msgspec.Struct, frozen=True):
    """What held-out data says of one machine."""

    levels: Levels
    sigmoid: Sigmoid
    confidences: list[float]  # rising; with `priorities`, the points of the percentile curve
    priorities: list[float]
    unknown_share: float = 0.0
    fallback_share: float = 1.0


class TopicQuality(msgspec.Struct, frozen=True):
    examples: int
    precision: float
    recall: float
    f1: float


class Quality(msgspec.Struct, frozen=True):
    messages: int
    micro_f1: float
    macro_f1: float
    precision: float
    recall: float
    accuracy: float  # messages whose first topic is right, or that rightly have none
    coverage: float  # messages routed
    early_share: float
    words_share: float
    calibration_error: float
    upper_half_precision: float  # of the half of the assignments with the higher priority
    topics: dict[str, TopicQuality]


class Sources(msgspec.Struct, frozen=True):
    """What `router train` was given. Paths are absolute, and addresses hold no password."""

    data: tuple[str, ...] = ()
    none: tuple[str, ...] = ()
    unlabelled: tuple[str, ...] = ()
    topics_file: str | None = None
    encoder: str | None = None
    text_columns: tuple[str, ...] = ()
    topic_column: str | None = None
    split: Literal["train", "test", "all"] = "train"


class Manifest(msgspec.Struct, frozen=True):
    topics: tuple[str, ...]
    examples: list[int]  # by topic
    evidence: Evidence
    svm: Svm
    exclusive: bool  # a message gets at most one topic
    svm_thresholds: list[float]  # by topic
    svm_sigmoid: Sigmoid
    machines: dict[Machine, Tuned]
    held_out: Quality | None = None
    tokenizer: int = TOKENIZER_VERSION
    descriptions: dict[str, str] = {}  # by topic, of those that have one
    former_names: dict[str, str] = {}  # each with the topic that it was renamed to
    passages: tuple[str, ...] = ()  # they recur whatever the topic, and are not read
    knows_none: bool = False  # its probabilities allow for messages that fit no topic
    offsets: dict[str, float] = {}  # by topic: added to the log-odds, as some are more reliable
    usual_unknown: float = 1.0  # the share of unknown words in held-out messages, if measured
    independent: bool = False  # each topic is judged alone against the stream
    # By independent topic, two digests: of its description and examples, and of its answers.
    learned_from: tuple[tuple[str, str], ...] = ()


@dataclass(frozen=True, slots=True)
class StoredModel:
    manifest: Manifest
    characters: Characters
    vocabulary: Vocabulary
    weighting: Weighting
    weights: Weights
    id: str = ""  # the start of its checksum; empty until it is loaded from a file
    sources: Sources | None = None

    @property
    def topics(self) -> tuple[str, ...]:
        return self.manifest.topics


def padded(topics: int) -> int:
    return -(-topics // LANES) * LANES


def by_topic(values: Floats | Doubles | list[float], fill: float = 0.0) -> Floats:
    """One value a topic, padded like the weights' columns."""
    column = np.full(padded(len(values)), fill, np.float32)
    column[: len(values)] = values
    return column
