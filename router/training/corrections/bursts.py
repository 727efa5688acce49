"""Many mails moved to one folder at once, which wait for the user's word.

Someone who drags a week's filing back to the Inbox is starting again, and does not mean that none
of it has a topic. The held-out guard cannot see the harm, since it lies in mail newer than the
training data.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import datetime

from router.corrections.correction import Correction

MOST_TO_NO_TOPIC = 20
MOST_TO_A_TOPIC = 50  # filling a new folder is ordinary teaching
_LONGEST_GAP_SECONDS = 15 * 60
_UNSPOKEN_ORIGIN = "imap"  # any other correction was made on purpose


def set_bursts_apart(
    corrections: Sequence[Correction],
) -> tuple[list[Correction], list[Correction]]:
    """Those to learn from, and those that wait."""
    moves: dict[tuple[str, ...], list[tuple[float, int]]] = defaultdict(list)
    for index, correction in enumerate(corrections):
        if correction.origin == _UNSPOKEN_ORIGIN:
            moves[correction.topics].append((_seconds(correction.at), index))
    waiting = {
        index
        for topics, timed in moves.items()
        for burst in _bursts(sorted(timed))
        if len(burst) > (MOST_TO_A_TOPIC if topics else MOST_TO_NO_TOPIC)
        for index in burst
    }
    kept = [it for index, it in enumerate(corrections) if index not in waiting]
    return kept, [corrections[index] for index in sorted(waiting)]


def advice(waiting: int) -> str:
    return (
        f"{waiting:,} moves were made at once, and are not learned yet;"
        " `router correct --confirm` takes them as corrections, and `--discard` drops them"
    )


def _bursts(timed: list[tuple[float, int]]) -> Iterator[list[int]]:
    burst: list[int] = []
    last = timed[0][0]
    for seconds, index in timed:
        if seconds - last > _LONGEST_GAP_SECONDS:
            yield burst
            burst = []
        burst.append(index)
        last = seconds
    yield burst


def _seconds(written: str) -> float:
    with suppress(ValueError, OverflowError):
        return datetime.fromisoformat(written).timestamp()
    return 0.0
