"""How common each English word is, from SymSpell's list."""

from functools import cache
from importlib.metadata import distribution
from pathlib import Path

# Model-written. It leaves out "us", which may be the country, and words such as "down" and "out".
_FUNCTION_WORDS = """
    a about above after again against all also although always am among an and another any anyone
    anything are around as at be because been before being below between both but by can cannot
    could did do does doing during each either else enough even ever every everything few for
    from further had has have having he her here hers herself him himself his how however i if in
    into is it its itself just least less many may me might more most much must my myself neither
    never no nor not nothing now of often on once one only onto or other others our ours
    ourselves over own perhaps rather same shall she should since so some someone something
    still such than that the their theirs them themselves then there therefore these they this
    those though through thus to too toward under until upon very was we were what whatever when
    where whether which while who whom whose why will with within without would yet you your yours
    yourself yourselves re fw fwd
"""
FUNCTION_WORDS = frozenset(_FUNCTION_WORDS.split())


def packaged_file(package: str, name: str) -> Path:
    """The package is not imported.

    WordLlama's import would set up logging for the whole process, and its loader would go to the
    network for a file that it already has.
    """
    return Path(str(distribution(package).locate_file(f"{package}/{name}")))


@cache
def english_counts() -> dict[str, float]:
    """Lower-case, commonest first."""
    path = packaged_file("symspellpy", "frequency_dictionary_en_82_765.txt")
    lines = map(str.split, path.read_text("utf-8-sig").splitlines())
    return {word: float(count) for word, count in lines if word.isalpha()}


def english_words() -> list[str]:
    return list(english_counts())
