"""What was loaded, in one line."""

from router.datasets.example import Dataset


def summary(dataset: Dataset) -> str:
    examples = dataset.examples
    topics = {topic for example in examples for topic in example.topics}
    line = f"{_counted(len(examples), 'example')} in {_counted(len(topics), 'topic')}"
    if several := sum(len(example.topics) > 1 for example in examples):
        line += f", {several:,} with several"
    if without := sum(not example.topics for example in examples):
        line += f", {without:,} with none"
    if reasons := sorted(+dataset.passed_over, key=lambda r: (-dataset.passed_over[r], r)):
        counts = (f"{reason} ({dataset.passed_over[reason]:,})" for reason in reasons)
        line += f"; passed over: {', '.join(counts)}"
    return line


def _counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
