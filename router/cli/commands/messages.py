"""The commands that show what the router makes of some messages."""

import sys
from pathlib import Path

import msgspec

from router.cli import options
from router.cli.options import AsJson, ConfigFile, ModelFile, argument, flag, optional
from router.errors import RouterError
from router.message import Refusal
from router.terminal import print_json, say

_BATCH = 512
_BATCH_BYTES = 16 << 20
_INPUT = "A mail, JSON, feed or text file, or - for standard input."


def explain(
    source: str = argument("INPUT", f"{_INPUT} With --config, a Message-ID will do."),
    model: ModelFile = None,
    config: ConfigFile = None,
    as_json: AsJson = False,
    html: bool = flag("--html", "Print a web page, with a plot of the walk."),
) -> None:
    """Show each word's evidence, where reading stopped, and why."""
    if as_json and html:
        raise RouterError("give --json or --html, not both")

    from router.cli.inputs import input_messages
    from router.cli.show.explained import as_record, page, show
    from router.pipeline.classify.explanation import explain
    from router.pipeline.decider import Decider

    model, settings = options.model_and_settings(model, config)
    decider = Decider.load(model, settings)
    explained, faults = [], []
    for item in input_messages([source], settings, by_id=True):
        (decision,), (message,), _ = decider.decide([item])
        if isinstance(message, Refusal):
            faults.append(f"{source}: {message.code}: {message.detail}")
            record = msgspec.to_builtins(decision) | {"words": []}
        else:
            explanation = explain(decider.classifier, message)
            explanation.decision = decision  # with what the rules made of it
            explained.append((message, explanation))
            record = as_record(explanation)
            if not (as_json or html):
                show(explanation)
        if as_json:
            print_json(record)
    if html and explained:
        sys.stdout.buffer.write(page(explained).encode())
    if faults and not as_json:
        raise RouterError("\n".join(faults))


def classify(
    inputs: list[str] = argument(
        "INPUT...",
        "Mail, JSON, mbox, table, feed or text files, folders, an imaps:// address, "
        "or - for standard input.",
    ),
    model: ModelFile = None,
    config: ConfigFile = None,
) -> None:
    """Print one decision a line, as JSON, in input order."""
    from router.cli.inputs import input_messages
    from router.pipeline.decider import Decider

    model, settings = options.model_and_settings(model, config)
    decider = Decider.load(model, settings)
    waiting: list[bytes | str] = []
    size = 0

    def flush() -> None:
        print_json(*decider.decide(waiting).decisions)
        sys.stdout.buffer.flush()
        waiting.clear()

    try:
        for raw in input_messages(inputs, settings):
            waiting.append(raw)
            size += len(raw)
            if len(waiting) >= _BATCH or size >= _BATCH_BYTES:
                flush()
                size = 0
    finally:
        flush()  # what was read before a missing file still gets its decisions


def words(source: str = argument("INPUT", _INPUT), config: ConfigFile = None) -> None:
    """Print the words that are read from a message, in order, one a line."""
    from router.connectors.configuration import load
    from router.pipeline.classify.words import words
    from router.pipeline.read.reader import Reader
    from router.schemas.decoders import messages_at

    settings = load(config)
    faults = []
    for message in map(Reader(settings.read).read, messages_at([source], settings)):
        if isinstance(message, Refusal):
            faults.append(f"{source}: {message.code}: {message.detail}")
        else:
            sys.stdout.buffer.write("".join(f"{word}\n" for word in words(message)).encode())
    if faults:
        raise RouterError("\n".join(faults))


def discover(
    data: list[str] = argument(
        "DATA...", "Anything that `router train` reads. Labels are ignored."
    ),
    model: Path | None = optional("FILE", "Group only the messages that it leaves unrouted."),
    count: int | None = optional("N", "How many groups to make. Chosen if not given.", min=1),
    out: Path | None = optional("FILE", "Write a topics file, for `router train --topics`."),
    as_json: AsJson = False,
    encoder: options.EncoderName = None,
    config: ConfigFile = None,
    text_column: options.TextColumns = None,
    split: options.SplitChoice = "all",
) -> None:
    """Group unlabelled messages by subject, and name each group."""
    from router.cli.show.training import show_group
    from router.connectors.configuration import load
    from router.model import store
    from router.pipeline.classify.classifier import Classifier
    from router.storage.atomic import write_files
    from router.training.datasets.example import Options
    from router.training.datasets.load import unlabelled
    from router.training.discover import discover, draft_topics
    from router.training.start.overview import sample_titles

    settings = load(config)
    stored = store.load(model) if model else None
    reading = Options(settings, text_column or (), split=split)
    messages = [it.message for it in unlabelled(data, reading)]
    if stored:
        decisions, _ = Classifier(stored, settings).classify(messages)
        messages = [it for it, made in zip(messages, decisions, strict=True) if not made.topics]
        say(f"The model leaves {len(messages):,} of them unrouted.")
    groups = discover(messages, count, encoder)

    if as_json:
        records = [
            {"name": name, "words": words, "size": len(own), "ids": [messages[at].id for at in own]}
            for name, words, own in groups
        ]
        print_json(records)
    else:
        for name, words, members in groups:
            titles = sample_titles(messages[at] for at in members)
            show_group(name, len(members), len(messages), words, titles)
    if out:
        draft = draft_topics(groups, messages, stored.manifest.descriptions if stored else {})
        try:
            write_files({out: draft.encode()})
        except OSError as error:
            raise RouterError(f"cannot write {out}: {error.strerror}") from None
        say(f"Wrote {out}. Edit it, then give it to `router train --topics`.")
