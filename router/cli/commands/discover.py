"""`router discover`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from router.cli.options import AsJson, ConfigFile, EncoderName, Split, SplitChoice, TextColumns
from router.errors import RouterError
from router.terminal import print_json, printable


def command(
    data: Annotated[
        list[str],
        typer.Argument(
            metavar="DATA...",
            help="Messages in any form that `router train` reads. Their labels are ignored.",
        ),
    ],
    model: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Group only the messages that it leaves unrouted."),
    ] = None,
    count: Annotated[
        int | None,
        typer.Option(min=1, metavar="N", help="How many groups to make. Chosen if not given."),
    ] = None,
    out: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Write a topics file, for `router train --topics`."),
    ] = None,
    as_json: AsJson = False,
    encoder: EncoderName = None,
    config: ConfigFile = None,
    text_column: TextColumns = None,
    split: SplitChoice = Split.ALL,
) -> None:
    """Group unlabelled messages by subject, and name each group."""
    from router.cli.show.training import show_group
    from router.connectors.configuration import load
    from router.model import store
    from router.pipeline.classify.classifier import Classifier
    from router.storage.atomic import write_files
    from router.training.datasets.example import Options
    from router.training.datasets.gather import unlabelled
    from router.training.discover import discover, draft_topics
    from router.training.start.overview import sample_titles

    settings = load(config)
    stored = store.load(model) if model else None
    options = Options(settings, tuple(text_column or ()), split=split.value)
    messages = [it.message for it in unlabelled(data, options)]
    if stored:
        decisions, _ = Classifier(stored, settings).classify(messages)
        messages = [it for it, made in zip(messages, decisions, strict=True) if not made.topics]
        print(f"The model leaves {len(messages):,} of them unrouted.", file=sys.stderr)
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
        note = f"Wrote {out}. Edit it, then give it to `router train --topics`."
        print(printable(note), file=sys.stderr)
