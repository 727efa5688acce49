"""`router init` from start to end. Until all has gone well, it writes no configuration."""

import os
import shlex
import sys
from collections import Counter
from collections.abc import Sequence
from contextlib import ExitStack, redirect_stdout
from dataclasses import replace
from io import StringIO
from pathlib import Path
from urllib.parse import quote

import structlog
import typer

from router.cli.init.answers import Answers, complete
from router.cli.init.configuration import Files, configuration
from router.cli.show.training import train_aloud
from router.config.settings import Settings
from router.connectors.configuration import ConfigFile
from router.connectors.imap.folders import PASSWORD_VARIABLE, Choice
from router.connectors.registry import Connectors
from router.connectors.tailing import Report, caption
from router.daemon.logs import configure_logs
from router.daemon.runtime import check_routing
from router.daemon.service import drain
from router.errors import RouterError
from router.message import Message
from router.model import history
from router.model.contents import Sources, StoredModel
from router.pipeline.classify.classifier import Classifier
from router.storage.atomic import PUBLIC, write_files
from router.terminal import printable
from router.training.start.sources import load_sources
from router.training.start.topics_file import topics_yaml


def set_up(answers: Answers, config: Path, *, confirmed: bool, overwrite: bool) -> None:
    paths = Files(config)
    if not overwrite and (taken := [it for it in (config, paths.model) if it.exists()]):
        raise RouterError(f"{taken[0]} exists; choose another --config, or add --overwrite")
    is_asked = complete(answers, may_ask=not confirmed)
    if answers.typed_descriptions:
        if paths.topics.exists() and not (overwrite or typer.confirm(f"Replace {paths.topics}?")):
            raise RouterError(f"to use {paths.topics} as it is, give it as --topics")
        write_files({paths.topics: topics_yaml(answers.typed_descriptions).encode()}, PUBLIC)
        answers.topics_file = paths.topics
    file = _draft(answers, paths)
    # The dry run speaks for itself, so only its errors are logged.
    configure_logs(file.variables.conceal)
    structlog.configure(wrapper_class=structlog.make_filtering_bound_logger("error"))
    with ExitStack() as undo:
        if not paths.model.exists():
            undo.callback(history.delete, paths.model)
        try:
            _try_out(answers, file, paths.model)
        except RouterError as error:
            raise RouterError(file.variables.conceal(str(error))) from None
        is_live = not answers.mailbox or confirmed
        if is_asked and not is_live:
            is_live = typer.confirm("Let `router run` do this? `router undo` takes it back.")
        if answers.saves_password:
            _save_password(answers.typed_password, paths.password)
        text = configuration(
            answers, paths, dry_run=not is_live, password_saved=answers.saves_password
        )
        write_files({config: text.encode()}, PUBLIC)
        undo.pop_all()
    _say_what_is_next(answers, config, is_live)


def _draft(answers: Answers, paths: Files) -> ConfigFile:
    """In the configuration's own folder, from which its paths start."""
    draft = paths.config.with_name(f".{paths.config.name}.draft")
    typed = {PASSWORD_VARIABLE: answers.typed_password} if answers.typed_password else {}
    text = configuration(answers, paths, dry_run=True, password_saved=False)
    write_files({draft: text.encode()})
    try:
        file = ConfigFile(draft, {**os.environ, **typed})
        file.refuse()
    except RouterError as error:
        causes = (
            line.removeprefix(str(draft)).partition(": ")[2] for line in str(error).split("\n")
        )
        raise RouterError("\n".join(causes)) from None
    finally:
        draft.unlink()
    return file


def _try_out(answers: Answers, file: ConfigFile, model_path: Path) -> None:
    settings = file.settings
    for line in Connectors(settings).source.probe([]):
        print(printable(file.variables.conceal(line)))
    messages = _train_first(answers, settings, model_path)
    model = check_routing(file).model
    if answers.mailbox:
        _show_mailbox_dry_run(settings, model)
    else:
        _show_dry_run(messages, settings, model)


def _save_password(password: str, path: Path) -> None:
    path.unlink(missing_ok=True)
    path.touch(0o600, exist_ok=False)
    path.write_text(f"{password}\n", "utf-8")


def _say_what_is_next(answers: Answers, config: Path, is_live: bool) -> None:
    lines = [f"Wrote {config}."]
    if not is_live:
        lines.append("It is a dry run until you set dry_run: false there.")
    if answers.mailbox and not (
        answers.saves_password or answers.password_file or answers.token_command
    ):
        lines.append(f"It takes the password from {PASSWORD_VARIABLE}.")
    lines.append(f"Next: router run --config {shlex.quote(str(config))}")
    print(*map(printable, lines), sep="\n")


_ROWS_SHOWN = 25


def _train_first(answers: Answers, settings: Settings, path: Path) -> Sequence[Message]:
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


def _show_mailbox_dry_run(settings: Settings, model: StoredModel) -> None:
    """The first rows of `router run --once`, and its totals."""
    with redirect_stdout(_Screen()) as printed:
        drain(settings.model_copy(update={"state": None}), model)
    rows, _, totals = printed.getvalue().rpartition("\n\n")
    shown = rows.split("\n")
    if len(shown) > 1 + _ROWS_SHOWN:
        shown[1 + _ROWS_SHOWN :] = [f"and {len(shown) - 1 - _ROWS_SHOWN:,} more"]
    print("", *shown, "", totals, sep="\n")


def _show_dry_run(messages: Sequence[Message], settings: Settings, model: StoredModel) -> None:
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
