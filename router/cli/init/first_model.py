"""The model that `router init` trains, and what it would do with the messages there are."""

import sys
from collections import Counter
from contextlib import redirect_stdout
from io import StringIO
from pathlib import Path
from urllib.parse import quote

from router.cli.init.answers import Answers
from router.cli.show.console import progress_bar
from router.cli.show.learning import warn
from router.cli.show.training import show_training
from router.config.settings import Settings
from router.connectors.imap.dry_run import Report
from router.connectors.imap.folder_choice import Choice
from router.connectors.tailing import caption
from router.daemon.assembly import drain
from router.errors import RouterError
from router.model.contents import Sources, StoredModel
from router.pipeline.classify.classifier import Classifier
from router.training.datasets.example import Example, Options
from router.training.datasets.gather import gather, labelled
from router.training.learn.data import TrainingData
from router.training.learn.updater import install_trained
from router.training.start.sources import hints_for, recorded
from router.training.start.topics_file import read_topics
from router.training.train.trainer import train

_ROWS_SHOWN = 25


def train_first(answers: Answers, settings: Settings, path: Path) -> list[Example]:
    """Writes the model. Returns the messages that are now in the feeds or in Kafka."""
    options = Options(settings)
    descriptions = read_topics(answers.topics_file) if answers.topics_file else {}
    data = answers.data or ([] if descriptions else _folders(answers))
    try:
        examples = labelled(data, (), options) if data else []
    except RouterError as error:
        if answers.data:
            raise
        raise RouterError(f"{error}\nwith no folders, describe the topics: --topics FILE") from None
    stream = _stream(answers) if descriptions or not answers.mailbox else []
    messages = gather((), stream, options).examples if stream else []
    pool = messages if descriptions else []
    hints = hints_for(examples, descriptions, pool)
    with progress_bar() as progress:
        trained = train(examples, hints, progress=progress)
    sources = Sources(
        data=tuple(data),
        unlabelled=tuple(stream if pool else ()),
        topics_file=str(answers.topics_file) if answers.topics_file else None,
    )
    kept = TrainingData(examples, hints, recorded(sources))
    live, notes = install_trained(trained.model, kept, path, settings)
    show_training(trained, examples, settings, path, live.id, next_step=False)
    warn(notes)
    return messages


def show_mailbox_dry_run(settings: Settings, model: StoredModel) -> None:
    """The first rows of `router run --once`, and its totals."""
    with redirect_stdout(_Screen()) as printed:
        drain(settings.model_copy(update={"state": None}), model)
    rows, _, totals = printed.getvalue().rpartition("\n\n")
    shown = rows.split("\n")
    if len(shown) > 1 + _ROWS_SHOWN:
        shown[1 + _ROWS_SHOWN :] = [f"and {len(shown) - 1 - _ROWS_SHOWN:,} more"]
    print("", *shown, "", totals, sep="\n")


def show_dry_run(messages: list[Example], settings: Settings, model: StoredModel) -> None:
    print()
    decisions, _ = Classifier(model, settings).classify([it.message for it in messages])
    topics = [", ".join(it.topic for it in each.topics) or "(unrouted)" for each in decisions]
    report = Report(sys.stdout, "Topic", noun="message")
    for example, topic in zip(messages[:_ROWS_SHOWN], topics, strict=False):
        report.row(*caption(example.message), topic)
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


def _stream(answers: Answers) -> list[str]:
    """Messages like those to be routed. A mailbox's are still there once they are filed."""
    if answers.mailbox:
        return [f"{_account(answers.mailbox)}?include=INBOX&include=*"]
    return answers.feeds or [f"kafka:///{','.join(answers.input_topics)}"]


def _account(address: str) -> str:
    return "/".join(address.partition("?")[0].split("/")[:3])
