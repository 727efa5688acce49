"""What a model is trained on: read for training, and recorded in the model for the learner."""

import os
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import median

from msgspec.structs import replace

from router.config.settings import Settings
from router.connectors.feeds.connector import shown
from router.model.contents import Sources
from router.training.datasets.example import Example, Options
from router.training.datasets.load import labelled, sample_input, unlabelled
from router.training.datasets.remote import is_address, is_mailbox
from router.training.start.topics_file import read_topics
from router.training.train.extra_inputs import Hints

_FEW_EXAMPLES = 30  # of the median topic; with more, word vectors add next to nothing
_SERVER = re.compile(r"\w+://")
_PASSWORD = re.compile(r"^(\w+://[^/?:]*):[^/?]*@")
_CREDENTIALS = re.compile(r"(?<=[?&])(?:token_command|password_file)=.*?(?:&(?=\w+=)|$)")


def load_sources(
    sources: Sources, settings: Settings, *, may_sample: bool = False
) -> tuple[list[Example], Hints]:
    """The arguments for `train`. With `may_sample`, the pool is the input unless one is named."""
    described = read_topics(Path(sources.topics_file)) if sources.topics_file else {}
    options = Options(settings, sources.text_columns, sources.topic_column, sources.split)
    has_examples = sources.data or sources.none
    examples = labelled(sources.data, sources.none, options) if has_examples else []
    pool = unlabelled(sources.unlabelled, options) if sources.unlabelled else []
    if may_sample and not pool:
        pool = sampled_pool(sources, examples, settings)
    return examples, hints_for(examples, described, pool, sources.encoder)


def sampled_pool(
    sources: Sources, examples: Sequence[Example], settings: Settings
) -> list[Example]:
    return sample_input(settings, examples if any(map(is_mailbox, sources.data)) else ())


def hints_for(
    examples: Sequence[Example],
    descriptions: Mapping[str, str] | None = None,
    pool: Sequence[Example] = (),
    encoder: str | None = None,
) -> Hints:
    """A description of `billing` belongs to the examples of `Billing`."""
    sizes = Counter(topic for example in examples for topic in example.topics)
    spelling = {topic.casefold(): topic for topic in sizes}
    described = {
        topic if topic in sizes else spelling.get(topic.casefold(), topic): text
        for topic, text in (descriptions or {}).items()
    }
    few = bool(sizes) and median(sizes.values()) < _FEW_EXAMPLES
    return Hints(described, [it.message for it in pool], encoder, similar_words=few)


def recorded(sources: Sources) -> Sources:
    """As a model keeps them: good from any folder, and with no way to a secret.

    A model file may be passed around, so it must not make the learner run a command or send a
    file's content as a password.
    """
    is_folder = sources.encoder and Path(sources.encoder).is_dir()
    return replace(
        sources,
        data=tuple(map(_lasting, sources.data)),
        none=tuple(map(_lasting, sources.none)),
        unlabelled=tuple(map(_lasting, sources.unlabelled)),
        topics_file=sources.topics_file and _lasting(sources.topics_file),
        encoder=_lasting(sources.encoder) if sources.encoder and is_folder else sources.encoder,
    )


def _lasting(name: str) -> str:
    if is_address(name):
        name = shown(name)
    elif _SERVER.match(name):
        name = _CREDENTIALS.sub("", _PASSWORD.sub(r"\1@", name)).rstrip("?&")
    else:
        name = str(Path(name).absolute())
    return os.fsencode(name).decode(errors="replace")
