"""What was loaded, for the user to check."""

import sys
from collections import Counter

from router.terminal import printable
from router.training.datasets.example import Dataset
from router.training.datasets.labels import in_one_spelling

_MOST_REASONS = 12
_MOST_NOTES = 12


def summary(dataset: Dataset, *, labelled: bool = True) -> str:
    examples = dataset.examples
    topics = {topic for example in examples for topic in example.topics}
    line = f"{_counted(len(examples), 'example')} in {_counted(len(topics), 'topic')}"
    if not labelled:
        line = _counted(len(examples), "unlabelled message")
    if several := sum(len(example.topics) > 1 for example in examples):
        line += f", {several:,} with several"
    if labelled and (without := sum(not example.topics for example in examples)):
        line += f", {without:,} with none"
    if undated := sum(bool(example.message.date) and example.time is None for example in examples):
        line += f", {undated:,} with an unclear date"
    if dataset.passed_over.total():
        line += f"; passed over: {reasons(dataset.passed_over)}"
    return line


def report(dataset: Dataset, *, labelled: bool = True) -> None:
    for line in (*notes(dataset), summary(dataset, labelled=labelled)):
        print(printable(line), file=sys.stderr)


def notes(dataset: Dataset) -> list[str]:
    """Which columns were read, and any doubt about them. Files that are alike share a line."""
    lines = []
    for note, files in list(dataset.notes.items())[:_MOST_NOTES]:
        first, *others = dict.fromkeys(files)
        more = f" and {_counted(len(others), 'other file')}" if others else ""
        lines.append(f"{first}{more}: {note}")
    if (rest := len(dataset.notes) - _MOST_NOTES) > 0:
        lines.append(f"and {_counted(rest, 'more note')} on other files")
    topics = [(it,) for it in dict.fromkeys(it for each in dataset.examples for it in each.topics)]
    pairs = zip(topics, in_one_spelling(topics), strict=True)
    if twins := [
        f"{usual!r} and {own!r}" for (own,), same in pairs for usual in same if own != usual
    ]:
        lines.append(f"these look alike, but are separate topics: {', '.join(twins[:_MOST_NOTES])}")
    return lines


def reasons(passed_over: Counter[str]) -> str:
    """The commonest first."""
    ranked = sorted((+passed_over).items(), key=lambda pair: (-pair[1], pair[0]))
    if rest := ranked[_MOST_REASONS:]:
        ranked[_MOST_REASONS:] = [("others", sum(count for _, count in rest))]
    return ", ".join(f"{printable(reason)} ({count:,})" for reason, count in ranked)


def _counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
