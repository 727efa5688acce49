"""Patterns for topics' names, in which * is any text and nothing else is special."""

import re
from collections.abc import Collection, Iterable
from fnmatch import fnmatchcase


def matches(pattern: str, name: str) -> bool:
    if "*" not in pattern:
        return pattern == name
    return fnmatchcase(name, re.sub(r"[?\[]", r"[\g<0>]", pattern))


def matching(patterns: Iterable[str], *spellings: str) -> list[str]:
    """The patterns that match any spelling of a name, the most specific first.

    The name itself leads, then the pattern with the most fixed characters. Equals keep their order.
    """
    found = [it for it in patterns if any(matches(it, name) for name in spellings)]
    return sorted(found, key=lambda it: (it != spellings[0], -len(it.replace("*", ""))))


def topics_named(patterns: Iterable[str], topics: Collection[str]) -> frozenset[str]:
    """A pattern that is itself a topic's name means only that topic."""
    return frozenset(
        topic
        for pattern in patterns
        for topic in ([pattern] if pattern in topics else topics)
        if matches(pattern, topic)
    )
