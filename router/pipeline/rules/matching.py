"""Which rules' conditions a message meets. A set of rules is an integer, with a bit for each."""

from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, reduce
from itertools import accumulate, chain, compress, count, repeat
from operator import contains, itemgetter, or_
from typing import NamedTuple

import numpy as np

from router.config.reading import path_steps
from router.config.rules import Conditions
from router.kernels.arrays import Bytes, Hashes
from router.kernels.compiled import called, inlined, kernel
from router.message import Message
from router.model.contents import FIELDS, Characters
from router.pipeline.classify import lexicon
from router.pipeline.classify.characters import every_word
from router.pipeline.classify.texts import ENDED, PADDING, Texts, pack, pack_encoded
from router.pipeline.classify.tokenizer import (
    Token,
    before_first,
    mix,
    mixed,
    next_token,
    next_word,
)
from router.pipeline.classify.words import word_keys, words
from router.pipeline.envelope import Envelope, input_topic
from router.pipeline.read.batches import Batch
from router.pipeline.read.encoded import (
    BODY,
    FEED,
    LIST_ID,
    RECIPIENTS,
    SENDER,
    SENDER_NAME,
    TITLE,
    Encoded,
    encode_words,
)
from router.pipeline.read.mail.headers import header_values
from router.pipeline.read.own_fields import RawRecords
from router.unicode import normalized

_NO_WORDS = np.uint64(0x243F6A8885A308D3)  # the key of an empty ending
_STEM = np.uint64(0x13198A2E03707344)  # the same, before a last word that ends in *
_MAX_STEM_BYTES = 256

_Bucket = list[tuple[list[str], int]]
_Find = Callable[["Arrivals"], list[int]]


def _matches(parts: Sequence[str], text: str) -> bool:
    """`parts` are what stands around the stars. Each is matched as early as it can be."""
    first, last = parts[0], parts[-1]
    at, end = len(first), len(text) - len(last)
    if at > end or not (text.startswith(first) and text.endswith(last)):
        return False
    for part in parts[1:-1]:
        if (at := text.find(part, at, end)) < 0:
            return False
        at += len(part)
    return True


def _folded(text: str) -> str:
    return text.lower() if text.isascii() else normalized("NFC", text.casefold())


class Globs:
    """Many patterns in which * is any text, each standing for some bits. Letter case is ignored.

    A pattern is filed under its longer fixed end, so a text is tried only on those that may match.
    Nothing backtracks, so no pattern can stall the router.
    """

    def __init__(self) -> None:
        self._exact: dict[str, int] = {}
        self._by_end: dict[tuple[int, int | None], dict[str, _Bucket]] = {}  # by where that end is
        self._by_middle: dict[str, _Bucket] = {}  # those with no fixed end

    def add(self, pattern: str, bits: int) -> None:
        parts = _folded(pattern).split("*")
        first, last = parts[0], parts[-1]
        if len(parts) == 1:
            self._exact[first] = self._exact.get(first, 0) | bits
        elif not (first or last):
            self._by_middle.setdefault(max(parts, key=len), []).append((parts, bits))
        else:
            place = (-len(last), None) if len(last) > len(first) else (0, len(first))
            end = max(first, last, key=len)
            self._by_end.setdefault(place, {}).setdefault(end, []).append((parts, bits))

    def find(self, texts: Sequence[str]) -> list[int]:
        """For each text, the bits of the patterns that match it whole. An empty one has none."""
        distinct = list(dict.fromkeys(filter(None, texts)))
        folded = list(map(str.lower if "".join(distinct).isascii() else _folded, distinct))
        found = list(map(self._exact.get, folded, repeat(0)))
        for index, bucket in self._candidates(folded):
            for parts, bits in bucket:
                if _matches(parts, folded[index]):
                    found[index] |= bits
        matching = dict(compress(zip(distinct, found, strict=True), found))
        return list(map(matching.get, texts, repeat(0)))

    def _candidates(self, texts: list[str]) -> Iterator[tuple[int, _Bucket]]:
        """A table at a time, since most texts are in none."""
        for (start, stop), buckets in self._by_end.items():
            own = list(map(buckets.get, map(itemgetter(slice(start, stop)), texts)))
            yield from ((index, own[index] or []) for index in compress(count(), own))
        for middle, bucket in self._by_middle.items():
            holders = compress(count(), map(contains, texts, repeat(middle)))
            yield from zip(holders, repeat(bucket))


class _Endings(NamedTuple):
    """The last word of each phrase, its last two, and so on."""

    rows: lexicon.Lexicon
    bits: Bytes  # by row: those of the phrases that the ending is the whole of
    has_stems: bool


class Phrases:
    """One pass over the words, however many phrases there are."""

    def __init__(self, phrases: dict[str, int], characters: Characters) -> None:
        """Each phrase stands for some bits."""
        self._characters = characters = every_word(characters)
        stemmed = [it for it in phrases if it.rstrip().endswith("*")]
        stems = [stem for it in stemmed for stem in words(Message("", body=it), characters)[-1:]]
        # Every beginning of a stem is listed, so that a word can be followed a letter at a time.
        phrases = {f"{stem[:end]}*": 0 for stem in stems for end in range(1, len(stem))} | phrases
        endings: dict[int, int] = {}
        self._longest = 1
        for phrase, keys in zip(phrases, word_keys(phrases, characters), strict=True):
            ending = int(_STEM if phrase.rstrip().endswith("*") else _NO_WORDS)
            for length, key in enumerate(reversed(keys.tolist()), 1):
                ending = mixed(ending, key)
                endings[ending] = endings.get(ending, 0) | phrases[phrase] * (length == len(keys))
            self._longest = max(self._longest, len(keys))
        self._width = max(phrases.values(), default=0).bit_length() // 8 + 1
        table = b"".join(bits.to_bytes(self._width) for bits in endings.values())
        self._endings = _Endings(
            lexicon.build(np.fromiter(endings, np.uint64), np.arange(len(endings), dtype="i4")),
            np.frombuffer(table, np.uint8).reshape(-1, self._width),
            bool(stemmed),
        )
        self.find(pack([]))  # compiles the kernel

    def find(self, texts: Texts) -> list[int]:
        """For each message, the bits of the phrases that it holds."""
        found = np.zeros((len(texts.bounds) // FIELDS, self._width), np.uint8)
        recent = np.empty(1 << self._longest.bit_length(), np.uint64)
        stem = np.zeros(_MAX_STEM_BYTES + PADDING, np.uint8)
        _find(texts, self._characters, self._endings, recent, stem, found)
        bits = [0] * len(found)
        for index in np.flatnonzero(found.any(axis=1)).tolist():
            bits[index] = int.from_bytes(found[index].data)
        return bits


@kernel
def _find(
    texts: Texts,
    characters: Characters,
    endings: _Endings,
    recent: Hashes,
    stem: Bytes,
    found: Bytes,
) -> None:
    """`recent` is a ring of the last words' keys, whose length is a power of two."""
    for message in range(len(found)):
        token = next_token(texts, message, characters, before_first(texts, message))
        while token.field < ENDED:
            recent[token.ordinal & len(recent) - 1] = token.key
            _note_endings(mix(_NO_WORDS, token.key), token.ordinal, endings, recent, found[message])
            if endings.has_stems:
                _note_stems(texts.data, token, characters, endings, recent, stem, found[message])
            token = next_token(texts, message, characters, token)


@inlined
def _note_endings(
    ending: np.uint64, ordinal: int, endings: _Endings, recent: Hashes, found: Bytes
) -> bool:
    """Goes back from a last word for as long as some phrase ends so. False if none does."""
    ring = len(recent) - 1
    for back in range(min(ordinal, ring) + 1):
        row = lexicon.row_of(endings.rows, ending)
        if row == lexicon.UNKNOWN:
            return back > 0
        for byte in range(len(found)):
            found[byte] |= endings.bits[row, byte]
        ending = mix(ending, recent[(ordinal - back - 1) & ring])
    return True


@called
def _note_stems(
    data: Bytes,
    token: Token,
    characters: Characters,
    endings: _Endings,
    recent: Hashes,
    stem: Bytes,
    found: Bytes,
) -> None:
    """Tries ever longer beginnings of a word, copied to `stem`, until no phrase has one."""
    for size in range(1, min(token.stop - token.start, _MAX_STEM_BYTES) + 1):
        stem[size - 1], stem[size] = data[token.start + size - 1], 0
        if data[token.start + size] & 0xC0 != 0x80:  # a character ends here
            ending = mix(_STEM, next_word(stem, 0, size, characters).key)
            if not _note_endings(ending, token.ordinal, endings, recent, found):
                return


@dataclass
class Arrivals:
    """Messages as they came and as they were read, in step."""

    raws: Sequence[bytes | str]
    messages: Batch
    envelopes: Sequence[Envelope]  # empty outside the daemon

    @cached_property
    def records(self) -> RawRecords:
        return RawRecords(self.raws)

    def only(self, chosen: Sequence[object]) -> "Arrivals":
        return Arrivals(
            list(compress(self.raws, chosen)),
            Batch(list(compress(self.messages, chosen))),
            list(compress(self.envelopes, chosen)),
        )


def _senders(batch: Batch, globs: Globs) -> list[int]:
    """A name with an @ is ignored, so that it cannot pose as an address."""
    names = ["" if "@" in name else name for name in batch.column(SENDER_NAME)]
    return list(map(or_, globs.find(batch.column(SENDER)), globs.find(names)))


# How each kind of pattern is matched with messages.
_TEXTS: dict[str, Callable[[Batch, Globs], list[int]]] = {
    "sender": _senders,
    "domain": lambda batch, globs: globs.find(
        [it.rpartition("@")[2].rstrip(".") for it in batch.column(SENDER)]
    ),
    "recipient": lambda batch, globs: _in_any(map(str.split, batch.column(RECIPIENTS)), globs),
    "list_id": lambda batch, globs: globs.find(batch.column(LIST_ID)),
    "feed": lambda batch, globs: globs.find(batch.column(FEED)),
}
_PASSAGES = {"subject": (TITLE,), "words": (TITLE, BODY)}
_NAMED = "header", "field", "kafka_header"  # each is a mapping from a name to patterns
_BY_COST = *_TEXTS, "input_topic", "kafka_header", "subject", "field", "header", "words"


class Matcher:
    """Every condition but those on the decision, which changes as the rules act."""

    def __init__(self, conditions: Sequence[Conditions | None], characters: Characters) -> None:
        asked: dict[str, dict[str, int]] = {}
        for index, each in enumerate(conditions):
            for kind, values in _questions(each) if each else ():
                bits = asked.setdefault(kind, {})
                for value in values:
                    bits[value] = bits.get(value, 0) | 1 << index
        # Cheap tests come first, so that a costly one runs only on messages that still need it.
        kinds = sorted(asked, key=lambda kind: _BY_COST.index(kind.partition(":")[0]))
        self._tests = [
            (reduce(or_, asked[kind].values(), 0), _finder(kind, asked[kind], characters))
            for kind in kinds
        ]

    def narrow(self, arrivals: Arrivals, rules: Sequence[int]) -> list[int]:
        """For each message, those of its `rules` whose conditions it meets."""
        left = list(rules)
        for askers, find in self._tests:
            others, needed = ~askers, [bits & askers for bits in left]
            if needed and all(needed):
                left = [
                    bits & (met | others) for bits, met in zip(left, find(arrivals), strict=True)
                ]
            elif any(needed):
                indices = compress(range(len(left)), needed)
                for index, met in zip(indices, find(arrivals.only(needed)), strict=True):
                    left[index] &= met | others
        return left


def members(bits: int) -> Iterator[int]:
    """In rising order."""
    while bits:
        lowest = bits & -bits
        yield lowest.bit_length() - 1
        bits ^= lowest


def _questions(conditions: Conditions) -> Iterator[tuple[str, Sequence[str]]]:
    for kind in (*_TEXTS, *_PASSAGES, "input_topic"):
        if values := getattr(conditions, kind):
            yield kind, list(_with_subdomains(values)) if kind == "domain" else values
    for kind in _NAMED:
        for name, values in (getattr(conditions, kind) or {}).items():
            yield f"{kind}:{name}", values


def _with_subdomains(domains: Sequence[str]) -> Iterator[str]:
    for domain in domains:
        yield from (domain, f"*.{domain}")
        with suppress(UnicodeError):  # mail spells bücher.example as xn--bcher-kva.example
            spelled = domain.encode("idna").decode()
            yield from (spelled, f"*.{spelled}")


def _finder(kind: str, values: dict[str, int], characters: Characters) -> _Find:
    if fields := _PASSAGES.get(kind):
        phrases = Phrases(values, characters)

        def find(messages: Encoded) -> list[int]:
            return phrases.find(pack_encoded(messages.only(*fields)))

        return lambda arrivals: arrivals.messages.each(find, lambda it: find(encode_words(it)))
    globs = Globs()
    for pattern, bits in values.items():
        globs.add(pattern, bits)
    if in_messages := _TEXTS.get(kind):
        return lambda arrivals: in_messages(arrivals.messages, globs)
    kind, _, name = kind.partition(":")
    return lambda arrivals: _in_any(_texts_beside(arrivals, kind, name), globs)


def _in_any(texts: Iterable[Sequence[str]], globs: Globs) -> list[int]:
    """For each message, the bits that any of its texts has."""
    texts = list(texts)
    found = globs.find(list(chain.from_iterable(texts)))
    ends, bits = list(accumulate(map(len, texts))), [0] * len(texts)
    for at in compress(count(), found):
        bits[bisect_right(ends, at)] |= found[at]
    return bits


def _texts_beside(arrivals: Arrivals, kind: str, name: str) -> Iterable[Sequence[str]]:
    """For each message, texts that the reader does not keep: fields, headers or the input topic."""
    if kind == "field":
        return arrivals.records.values_at(path_steps(name))
    if kind == "header":  # one with no value is still there, for `*` to find
        return ([it or " " for it in header_values(raw, name)] for raw in arrivals.raws)
    if not arrivals.envelopes:
        return [()] * len(arrivals.raws)
    if kind == "input_topic":
        return zip(map(input_topic, arrivals.envelopes), strict=True)
    return (_kafka_header(it, name.lower()) if it.headers else () for it in arrivals.envelopes)


def _kafka_header(envelope: Envelope, name: str) -> list[str]:
    return [
        (value or b"").decode(errors="replace").strip() or " "
        for own, value in envelope.headers
        if own.lower() == name
    ]
