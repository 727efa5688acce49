"""A topic or a group of messages, by its size, words and sample titles."""

from collections.abc import Sequence

from router.terminal import printable


def show_group(
    name: str, size: int, total: int, words: Sequence[str], titles: Sequence[str]
) -> None:
    share = f": {size:,} message{'s' * (size != 1)}, {size / total:.0%}" if total else ""
    print(printable(name) + share)
    if words:
        print(printable(f"  words: {', '.join(words)}"))
    for title in titles:
        print(printable(f"  - {title}"))
