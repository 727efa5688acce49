"""Groups unlabelled messages by what they are about, and drafts a topics file from the groups."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from statistics import median_low
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

from router.errors import RouterError
from router.kernels.arrays import Floats, Longs
from router.message import Message
from router.pipeline.classify import characters
from router.pipeline.classify.words import STANDARD
from router.training.encoders.base import load_encoder, unit, word_vectors
from router.training.pool import space as points
from router.training.pool.space import Space, clusters, means, tf_idf
from router.training.start.overview import sample_titles
from router.training.start.topics_file import topics_yaml
from router.training.train import corpus
from router.training.train.corpus import presence

# Finding a message's own text.
_LONGEST_BODY = 20_000
_MOST_THREADS = 2  # a line that more threads share is a footer, a signature or a greeting
_SIGNATURE = re.compile(r"^-- ?\r?$(?=(?:\n.*){,12}\s*\Z)", re.MULTILINE)
_LINE_OR_SENTENCE = re.compile(r"\n|(?<=[.!?])\s+|(?<=。)")
_ADDRESS = re.compile(r"(?<!\S)[!-~]{,80}?(?:@|://|www\.)[!-~]+")
_WORD = re.compile(r"[^\W\d]+")
_REPLY = re.compile(r"^(?:\s*(?:\w{2,3}:|\[[^\]]{,40}\]))+")

# Naming the groups.
_WORDS = 8
_NAME_WORDS = 2
_LEAST_LIFT = 2.0  # so the stop words of any language fail, since every group has them
_FILLERS = ENGLISH_STOP_WORDS | set(
    "hi hello dear thank thanks regards cheers sincerely wrote write writes said say says just "
    "like don doesn didn isn ve ll does doe did ha wa ok".split()
)

# Choosing how many there are.
MOST_GROUPS = 500
_COUNTS = 2, 3, 4, 5, 6, 7, 8, 10, 12, 14, 17, 20, 24, 29, 35, 42, 50
_SIZE_A_COUNT = 3  # ten groups must average 30 messages, and twenty 60
_NEARLY_BEST = 0.02
_SMOOTHING = 0.8, 4
_TRIES = 8

_HEADING = (
    "# Rename the topics, reword their descriptions, and delete those that you do not want.\n"
)


class Group(NamedTuple):
    name: str
    words: list[str]
    members: list[int]  # indexes of its messages, the most typical first

    @property
    def description(self) -> str:
        return ", ".join(self.words) or self.name


def discover(
    messages: Sequence[Message], count: int | None = None, encoder_name: str | None = None
) -> list[Group]:
    """The largest first. Every message is in one group. Copies can make them fewer than `count`."""
    most = min(len(messages), MOST_GROUPS)
    if count and count > most:
        asked = f"{count:,} groups of {len(messages):,} messages"
        raise RouterError(f"cannot make {asked}; the most is {most}")
    if not messages:
        return []
    own, encoder = own_text(messages), load_encoder(encoder_name)
    read = corpus.build(own, characters.current(), STANDARD)
    if not read.counts.nnz:
        raise RouterError("the messages hold no words")
    spellings, (words, _) = read.vocabulary.words(), tf_idf(read.counts)
    sample = points.sample(read.counts, np.arange(len(own)), encoder)
    vectors = word_vectors(load_encoder(None), spellings)
    sampled, counts = [own[at] for at in sample], read.counts[sample]
    space = Space.of(words[sample], points.message_vectors(sampled, counts, vectors, encoder))
    smooth = unit(space.smoothed(space.points, *_SMOOTHING))
    count = count or _best_count(space, smooth)
    found = max((clusters(smooth, count, seed) for seed in range(_TRIES)), key=space.modularity)

    # A message outside the sample joins the group whose words are most like its own.
    groups, typical = np.zeros(len(own), np.int64), np.full(len(own), -1.0)
    if len(sample) < len(own):
        centres = [words[sample[found == it]].mean(0) for it in range(found.max() + 1)]
        groups = (words @ unit(np.array(centres)).T).argmax(1)
    groups[sample] = found
    typical[sample] = (space.points * unit(means(space.points, found))[found]).sum(1)
    groups = np.argsort(np.argsort(-np.bincount(groups), kind="stable"))[groups]

    telling = telling_words(read.counts, groups, spellings, _personal_names(messages))
    order = np.argsort(-typical, kind="stable")
    return [
        Group(name, telling[number], order[groups[order] == number].tolist())
        for number, name in enumerate(names(telling))
    ]


def own_text(messages: Sequence[Message]) -> list[Message]:
    """Drops signatures, addresses, and the lines that many threads share.

    A message with nothing else, such as a notice made from a template, keeps its body.
    """
    titles = [_REPLY.sub("", message.title) for message in messages]
    bodies = [list(_pieces(message)) for message in messages]
    threads: dict[int, set[str | int]] = defaultdict(set)
    for index, (title, pieces) in enumerate(zip(titles, bodies, strict=True)):
        for key, _ in pieces:
            if len(threads[key]) <= _MOST_THREADS:
                threads[key].add(title.strip().casefold() or index)
    stripped = []
    for message, title, pieces in zip(messages, titles, bodies, strict=True):
        own = " ".join(piece for key, piece in pieces if len(threads[key]) <= _MOST_THREADS)
        body = own or " ".join(piece for _, piece in pieces if not title.strip())
        stripped.append(Message(message.id, title, body))
    return stripped


def _pieces(message: Message) -> list[tuple[int, str]]:
    """Each line or sentence, with a key that ignores its numbers, case and punctuation."""
    body = _SIGNATURE.split(message.body[:_LONGEST_BODY], maxsplit=1)[0]
    pieces = (_ADDRESS.sub(" ", it) for it in _LINE_OR_SENTENCE.split(body))
    return [(hash(tuple(words)), it) for it in pieces if (words := _WORD.findall(it.casefold()))]


def telling_words(
    counts: csr_array, groups: Longs, spellings: Sequence[str], unfit: Iterable[str]
) -> list[list[str]]:
    """For each group, the words that many of its messages have and few others do."""
    banned = _FILLERS | set(unfit)
    present = presence(counts)
    everywhere, sizes = present.sum(0), np.bincount(groups)
    usable = np.array([_is_word(it) and it not in banned for it in spellings], bool)
    columns = np.flatnonzero(usable & (everywhere >= min(2, sizes.min())))
    found = []
    for group, size in enumerate(sizes):
        inside = present[groups == group].sum(0)[columns]
        outside = (everywhere[columns] - inside + 0.5) / (len(groups) - size + 1)
        lift = np.maximum(inside / size / outside, 1e-9) if len(sizes) > 1 else _LEAST_LIFT
        scores = inside * np.log(lift) * (lift >= _LEAST_LIFT)
        best = np.argsort(-scores, kind="stable")[:_WORDS]
        found.append([spellings[columns[at]] for at in best if scores[at] > 0])
    return found


def names(words: Sequence[Sequence[str]]) -> list[str]:
    """No two are the same."""
    found: list[str] = []
    for number, own in enumerate(words, 1):
        longer = ("-".join(own[:length]) for length in range(_NAME_WORDS, _WORDS + 1))
        found.append(next((it for it in longer if it and it not in found), f"group-{number}"))
    return found


def _is_word(spelling: str) -> bool:
    has_letters = any(map(str.isalpha, spelling)) and not spelling[0].isdigit()
    return has_letters and len(spelling) > 1 and ":" not in spelling


def _best_count(space: Space, smooth: Floats) -> int:
    """Modularity is nearly level over a range of counts, and this is the middle of that range."""
    counts = [it for it in _COUNTS if _SIZE_A_COUNT * it**2 <= len(smooth)]
    scores = {it: space.modularity(clusters(smooth, it)) for it in counts}
    level = [it for it, score in scores.items() if score >= max(scores.values()) - _NEARLY_BEST]
    return median_low(level) if level else 1


def _personal_names(messages: Sequence[Message]) -> set[str]:
    """Words of senders' names, unless titles use them more: `Billing Team` also sends mail."""
    senders = Counter(word for it in messages for word in it.sender_name.casefold().split())
    titles = Counter(word for it in messages for word in it.title.casefold().split())
    return {word for word, times in senders.items() if titles[word] < times / 4}


def draft_topics(
    groups: Sequence[Group], messages: Sequence[Message], described: Mapping[str, str]
) -> str:
    """`described` are a model's own topics, which come first so that the file is complete."""
    parts = [_HEADING, *([topics_yaml(described)] if described else [])]
    taken = {topic.casefold() for topic in described}
    for group in groups:
        name = group.name
        while name in taken:
            name += "-new"
        taken.add(name)
        titles = sample_titles(messages[at] for at in group.members)
        comments = [f"{len(group.members):,} messages, such as:", *(f"  {it}" for it in titles)]
        shown = "".join(f"# {''.join(filter(str.isprintable, it))}\n" for it in comments)
        parts.append(shown + topics_yaml({name: group.description}))
    return "\n".join(parts)
