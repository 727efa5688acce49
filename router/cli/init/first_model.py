"""The model that `router init` trains, and what it would do with the messages there are."""

import sys
from collections import Counter
from collections.abc import Sequence
from contextlib import redirect_stdout
from dataclasses import replace
from io import StringIO
from pathlib import Path
from urllib.parse import quote

from router.cli.init.answers import Answers
from router.cli.show.training import train_aloud
from router.config.settings import Settings
from router.connectors.imap.folders import Choice
from router.connectors.tailing import Report, caption
from router.daemon.service import drain
from router.errors import RouterError
from router.message import Message
from router.model.contents import Sources, StoredModel
from router.pipeline.classify.classifier import Classifier
from router.training.start.sources import load_sources

_ROWS_SHOWN = 25


def train_first(answers: Answers, settings: Settings, path: Path) -> Sequence[Message]:
    """Writes the model. Returns its sample of the input."""
    sources = Sources(
        data=tuple(answers.data or ([] if answers.topics_file else _folders(answers))),
        topics_file=str(answers.topics_file) if answers.topics_file else None,
    )
    try:
        examples, hints = load_sources(sources, settings, may_sample=True)
    except RouterError as error:
        if answers.data or answers.topics_file:
            raise
        raise RouterError(f"{error}\nwith no folders, describe the topics: --topics FILE") from None
    train_aloud(examples, replace(hints, independent=answers.independent), sources, settings, path)
    return hints.pool


def show_mailbox_dry_run(settings: Settings, model: StoredModel) -> None:
    """The first rows of `router run --once`, and its totals."""
    with redirect_stdout(_Screen()) as printed:
        drain(settings.model_copy(update={"state": None}), model)
    rows, _, totals = printed.getvalue().rpartition("\n\n")
    shown = rows.split("\n")
    if len(shown) > 1 + _ROWS_SHOWN:
        shown[1 + _ROWS_SHOWN :] = [f"and {len(shown) - 1 - _ROWS_SHOWN:,} more"]
    print("", *shown, "", totals, sep="\n")


def show_dry_run(messages: Sequence[Message], settings: Settings, model: StoredModel) -> None:
    print()
    decisions, _ = Classifier(model, settings).classify(messages)
    topics = [", ".join(it.topic for it in each.topics) or "(unrouted)" for each in decisions]
    report = Report(sys.stdout, "Topic", noun="message")
    for message, topic in zip(messages[:_ROWS_SHOWN], topics, strict=False):
        report.row(*caption(message), topic)
    report.totals(Counter(topics), "Dry run of {}. Nothing was changed.")
    print()


class _Screen(StringIO):
    """Takes what is meant for the screen, so that the dry run does not log each mail as well."""

    def isatty(self) -> bool:
        return True


def _folders(answers: Answers) -> list[str]:
    if not answers.mailbox:
        return [str(answers.feeds_file)]
    query = answers.mailbox.partition("?")[2]
    # Mail that waits in the watched folder has no topic yet.
    if (watched := Choice(answers.mailbox).location.folder) and watched.upper() != "INBOX":
        query = "&".join(filter(None, (query, f"exclude={quote(watched)}")))
    return [_account(answers.mailbox) + (f"?{query}" if query else "")]


def _account(address: str) -> str:
    return "/".join(address.partition("?")[0].split("/")[:3])
