"""What `router train` says when it is done."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from shlex import quote
from statistics import mean
from textwrap import shorten

import numpy as np

from router.cli.show.console import console, progress_bar, show_overall
from router.cli.show.learning import warn
from router.config.settings import Settings
from router.decision import Decision
from router.model.contents import Evidence, Sources, Svm
from router.pipeline.classify.classifier import Classifier
from router.terminal import counted, printable
from router.training.datasets.example import Example
from router.training.learn.data import TrainingData
from router.training.learn.updater import install_trained
from router.training.start.overview import is_english, is_guessing, overlapping, overview
from router.training.start.sources import recorded
from router.training.train.extra_inputs import Hints
from router.training.train.trainer import Trained, train

_FEW_EXAMPLES = 20
_SMALL_POOL = 300
_ALONE = "train with --independent, which gives a message every topic that fits"
_MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"


def show_group(
    name: str, size: int, total: int, words: Sequence[str], titles: Sequence[str]
) -> None:
    share = f": {counted(size, 'message')}, {size / total:.0%}" if total else ""
    print(printable(name) + share)
    if words:
        print(printable(f"  words: {', '.join(words)}"))
    for title in titles:
        print(printable(f"  - {title}"))


def train_aloud(
    examples: Sequence[Example],
    hints: Hints,
    sources: Sources,
    settings: Settings,
    path: Path,
    evidence: Evidence = "learned",
    svm: Svm = "tf-idf",
) -> Trained:
    """Trains a model, puts it in use and reports on it."""
    with progress_bar() as progress:
        trained = train(examples, hints, evidence=evidence, svm=svm, progress=progress)
    kept = TrainingData(examples, hints, recorded(sources))
    live, notes = install_trained(trained, kept, path, settings)
    model, hints = trained.model, trained.hints
    size = f"{len(model.topics)} topics, {len(model.weighting.terms):,} words"
    print(f"Wrote {printable(str(path))}: model {live.id}, {size}")
    decisions, _ = Classifier(model, settings).classify(hints.pool)
    if hints.descriptions or hints.pool:
        print()
        for it in overview(model, hints.pool, decisions):
            show_group(it.topic or "(unrouted)", it.messages, len(hints.pool), it.words, it.titles)
        print()
    _show_quality(trained)
    print(_expectation(trained, settings, decisions))
    for warning in _warnings(trained, {it.topic for each in decisions for it in each.topics}):
        console(stderr=True).print(printable(f"warning: {warning}"), style="yellow", soft_wrap=True)
    if passages := model.manifest.passages:
        print("\nThese passages recur whatever the topic, so the model does not read them:")
        print(*(f"  {printable(shorten(it, 200))}" for it in passages), "", sep="\n")
    warn(notes)
    return trained


def _show_quality(trained: Trained) -> None:
    manifest, hints = trained.model.manifest, trained.hints
    if manifest.held_out:
        how = "folds forward in time" if trained.forward else "cross-validated"
        print(f"Held-out quality ({manifest.held_out.messages:,} messages, {how}):")
        show_overall(manifest.held_out)
        if unmeasured := manifest.examples.count(0):
            print(f"That leaves out the topics that have no examples ({unmeasured}).")
    elif hints.independent:
        print("Each topic is judged alone. `router evaluate` measures them on labelled messages.")
    elif hints.descriptions or hints.pool:
        print("Its accuracy is unknown, since there are no labelled messages to measure it on.")
    else:
        print("There are too few messages to hold any out, so the SVM decides them all.")


def _expectation(trained: Trained, settings: Settings, decisions: Sequence[Decision]) -> str:
    stream, pool = trained.unseen, trained.hints.pool
    stated = [it.probability for each in decisions for it in each.topics]
    if trained.hints.independent and len(stated) >= _FEW_EXAMPLES:
        filed, right = mean(bool(it.topics) for it in decisions), mean(stated)
    elif stream and np.count_nonzero(stream.right) >= _FEW_EXAMPLES:
        filed, right = stream.forecast(trained.model.manifest, settings)
    else:
        return (
            "There is too little to go on to say how much it will file, or how much of that "
            "rightly. Its probabilities are rough."
        )
    text = f"Expect it to file about {filed:.0%} of your messages"
    text += f", about {right:.0%} of them rightly, and to leave the rest." if filed else "."
    if not trained.held_out:
        return f"{text} That is rough, since no labelled message checks it."
    if len(pool) < _SMALL_POOL:
        return f"{text} That is rough: it saw too little of your stream to know what else is in it."
    return text


def _warnings(trained: Trained, given: set[str]) -> Iterator[str]:
    """`given` are the topics that some message of the pool gets."""
    manifest, hints = trained.model.manifest, trained.hints
    idle = [it for it in hints.descriptions if hints.pool and it not in given]
    if trained.held_out and is_guessing(trained.held_out, manifest):
        yield (
            "the model is no better than guessing. Check that the topics and the text came from "
            "the right columns or folders; --topic-column and --text-column choose others"
        )
    if hints.descriptions and not (hints.encoder or is_english(hints.pool)):
        yield (
            "the unlabelled messages are not in English, which is all that the built-in word "
            f"vectors know. Train with --encoder {_MULTILINGUAL}"
        )
    else:
        for topic in idle if hints.independent else trained.unmatched:
            yield (
                f"the description of {topic} matches no unlabelled message. "
                "Use words that its messages use, or add some that are about it"
            )
    if not hints.independent:
        for one, other in overlapping(hints.descriptions, hints.encoder):
            yield f"the descriptions of {one} and {other} overlap. Set them apart, or {_ALONE}"
        for topic in sorted({*idle} - {*trained.unmatched}):
            yield f"{topic} gets no unlabelled message. If other topics take them, {_ALONE}"
    sizes = zip(manifest.topics, manifest.examples, strict=True)
    undescribed = (it for it in sizes if it[0] not in hints.descriptions)
    if small := [f"{topic} ({size})" for topic, size in undescribed if size < _FEW_EXAMPLES]:
        yield f"topics with under {_FEW_EXAMPLES} examples are unreliable: {', '.join(small)}"


def next_step(trained: Trained, path: Path) -> str:
    hints, model = trained.hints, printable(quote(str(path)))
    if not hints.pool:
        return (
            "train again with --config FILE or --unlabelled DATA. A sample of your stream "
            "teaches it what to leave alone."
        )
    if not trained.held_out:
        more = " More unlabelled messages would help too." * (len(hints.pool) < _SMALL_POOL)
        return (
            "if the titles look right, route with `router run`, and mend mistakes with "
            f"`router correct`. `router discover DATA --model {model}` shows what it leaves "
            f"unrouted.{more}"
        )
    return f"try it with `router classify --model {model} FILE`, or route with `router run`."
