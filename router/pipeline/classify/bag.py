"""The known words of one message, which the machines and the SVM both draw on."""

from typing import NamedTuple

import numpy as np

from router.kernels.arrays import Floats, Ints
from router.kernels.compiled import inlined

Term = tuple[int, np.float32]  # where a word's row starts in a table, and the word's value


class Bag(NamedTuple):
    """Kernels index it with unsigned numbers, which spares Numba's test for negative ones."""

    counts: Ints  # by row; all 0 between messages
    rows: Ints  # the rows met, in order
    values: Floats  # for each of those, its gain while skimming, and its part of x / |x| after


@inlined
def count(bag: Bag, size: int, row: int, times: int) -> int:
    """Count a word, and return how many distinct ones the bag now holds."""
    before = bag.counts[np.uint64(row)]
    bag.counts[np.uint64(row)] = before + times
    bag.rows[np.uint64(size)] = row  # kept only if it is new: a branch here could not be predicted
    return size + int(before == 0)


@inlined
def empty(bag: Bag, size: int) -> None:
    for at in range(size):
        bag.counts[np.uint32(bag.rows[at])] = 0


@inlined
def four_terms(bag: Bag, at: int, size: int, table: Floats) -> tuple[Term, Term, Term, Term]:
    """Words are summed in fours, so that a total is loaded and stored once for them all."""
    return (
        term(bag, at, size, table),
        term(bag, at + 1, size, table),
        term(bag, at + 2, size, table),
        term(bag, at + 3, size, table),
    )


@inlined
def term(bag: Bag, at: int, size: int, table: Floats) -> Term:
    """A word that is too rare for the table, or past the last, counts for nothing."""
    if at < size and bag.rows[np.uint64(at)] < len(table):
        return bag.rows[np.uint64(at)] * table.shape[1], bag.values[np.uint64(at)]
    return 0, np.float32(0)
