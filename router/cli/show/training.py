"""What `router train` says when it is done."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from shlex import quote

from router.cli.show.console import console, show_overall
from router.config.settings import Settings
from router.pipeline.classify.classifier import Classifier
from router.terminal import printable
from router.training.datasets.example import Example
from router.training.evaluate.quality import likely_range
from router.training.recurring import advice
from router.training.start.overview import is_guessing, overview
from router.training.train.extra_inputs import Hints
from router.training.train.trainer import Trained


def show_group(
    name: str, size: int, total: int, words: Sequence[str], titles: Sequence[str]
) -> None:
    share = f": {size:,} message{'s' * (size != 1)}, {size / total:.0%}" if total else ""
    print(printable(name) + share)
    if words:
        print(printable(f"  words: {', '.join(words)}"))
    for title in titles:
        print(printable(f"  - {title}"))


_FEW_EXAMPLES = 20
_SMALL_POOL = 300


def show_training(
    trained: Trained,
    examples: Sequence[Example],
    hints: Hints,
    path: Path,
    model_id: str,
    *,
    next_step: bool = True,
) -> None:
    model = trained.model
    size = f"{len(model.topics)} topics, {len(model.weighting.terms):,} words"
    print(f"Wrote {printable(str(path))}: model {model_id}, {size}")
    decisions, _ = Classifier(model, Settings()).classify(hints.pool)
    routed = [[it.topic for it in decision.topics] for decision in decisions]
    if hints.descriptions or hints.pool:
        print()
        for it in overview(model, hints.pool, decisions):
            show_group(it.topic or "(unrouted)", it.messages, len(hints.pool), it.words, it.titles)
        print()
    _show_quality(trained, hints)
    _show_off_topic(trained, hints)
    for warning in _warnings(trained, hints):
        console(stderr=True).print(printable(f"warning: {warning}"), style="yellow", soft_wrap=True)
    messages = [*(it.message for it in examples), *hints.pool]
    if recurring := advice(messages, [*(it.topics for it in examples), *routed]):
        print(f"\n{recurring}\n")
    if next_step:
        print(printable(f"Next: {_next_step(trained, hints, quote(str(path)))}"))


def _show_quality(trained: Trained, hints: Hints) -> None:
    manifest = trained.model.manifest
    if manifest.held_out:
        how = "folds forward in time" if trained.forward else "cross-validated"
        print(f"Held-out quality ({manifest.held_out.messages:,} messages, {how}):")
        show_overall(manifest.held_out)
        if unmeasured := manifest.examples.count(0):
            print(f"That leaves out the topics that have no examples ({unmeasured}).")
    elif hints.descriptions or hints.pool:
        print("Its accuracy is unknown, since there are no labelled messages to measure it on.")
    else:
        print("There are too few messages to hold any out, so the SVM decides them all.")


def _show_off_topic(trained: Trained, hints: Hints) -> None:
    if trained.off_topic:
        found = trained.off_topic.quality(trained.model.manifest, Settings())
        low, high = likely_range(found.coverage, found.messages)
        print(
            f"Expect it to file {found.coverage:.0%} of the messages that fit no topic "
            f"({low:.0%} to {high:.0%}, from {found.messages:,} of topics left out as a test)."
        )
    elif hints.descriptions:
        print("There are too few messages to tell how many off-topic ones it will file.")


def _warnings(trained: Trained, hints: Hints) -> Iterator[str]:
    manifest = trained.model.manifest
    if trained.held_out and is_guessing(trained.held_out, manifest):
        yield (
            "the model is no better than guessing. Check that the topics and the text came from "
            "the right columns or folders; --topic-column and --text-column choose others"
        )
    for topic in trained.unmatched:
        yield (
            f"the description of {topic} matches no unlabelled message. "
            "Use words that its messages use, or add some that are about it"
        )
    for one, other in trained.overlapping:
        yield f"the descriptions of {one} and {other} overlap. Set them apart, or merge them"
    sizes = zip(manifest.topics, manifest.examples, strict=True)
    if small := [
        f"{topic} ({size})"
        for topic, size in sizes
        if size < _FEW_EXAMPLES and topic not in hints.descriptions
    ]:
        yield f"topics with under {_FEW_EXAMPLES} examples are unreliable: {', '.join(small)}"


def _next_step(trained: Trained, hints: Hints, model: str) -> str:
    examples = trained.model.manifest.examples
    if min(examples) < _FEW_EXAMPLES and not hints.pool:
        return "train again with --unlabelled DATA. Messages with no labels make it more accurate."
    if hints.pool and not trained.held_out:
        more = " More unlabelled messages would help too." * (len(hints.pool) < _SMALL_POOL)
        return (
            "if the titles look right, route with `router run`, and mend mistakes with "
            f"`router correct`. `router discover DATA --model {model}` shows what it leaves "
            f"unrouted.{more}"
        )
    return f"try it with `router classify --model {model} FILE`, or route with `router run`."
