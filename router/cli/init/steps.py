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
from router.cli.init.configuration import beside, configuration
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

_ROWS_SHOWN = 25


def set_up(answers: Answers, config: Path, *, confirmed: bool, overwrite: bool) -> None:
    model, topics = beside(config, "model"), beside(config, "topics.yaml")
    if not overwrite and (taken := [it for it in (config, model) if it.exists()]):
        raise RouterError(f"{taken[0]} exists; choose another --config, or add --overwrite")
    is_asked = complete(answers, may_ask=not confirmed)
    if answers.typed_descriptions:
        if topics.exists() and not (overwrite or typer.confirm(f"Replace {topics}?")):
            raise RouterError(f"to use {topics} as it is, give it as --topics")
        write_files({topics: topics_yaml(answers.typed_descriptions).encode()}, PUBLIC)
        answers.topics_file = topics
    file = _draft(answers, config)
    # The dry run speaks for itself, so only its errors are logged.
    configure_logs(file.variables.conceal)
    structlog.configure(wrapper_class=structlog.make_filtering_bound_logger("error"))
    with ExitStack() as undo:
        if not model.exists():
            undo.callback(history.delete, model)
        with file.concealing():
            _try_out(answers, file, model)
        is_live = not answers.mailbox or confirmed
        if is_asked and not is_live:
            is_live = typer.confirm("Let `router run` do this? `router undo` takes it back.")
        if answers.saves_password:
            write_files({beside(config, "password"): f"{answers.typed_password}\n".encode()}, 0o600)
        text = configuration(
            answers, config, dry_run=not is_live, password_saved=answers.saves_password
        )
        write_files({config: text.encode()}, PUBLIC)
        undo.pop_all()
    _say_what_is_next(answers, config, is_live)


def _draft(answers: Answers, config: Path) -> ConfigFile:
    """Checks a draft in the configuration's own folder, since relative paths start from there."""
    draft = config.with_name(f".{config.name}.draft")
    typed = {PASSWORD_VARIABLE: answers.typed_password} if answers.typed_password else {}
    text = configuration(answers, config, dry_run=True, password_saved=False)
    write_files({draft: text.encode()})
    try:
        file = ConfigFile(draft, {**os.environ, **typed})
        file.refuse()
    except RouterError as error:
        lines = (it.removeprefix(str(draft)) for it in str(error).split("\n"))
        raise RouterError("\n".join(it.partition(": ")[2] for it in lines)) from None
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


def _say_what_is_next(answers: Answers, config: Path, is_live: bool) -> None:
    lines = [f"Wrote {config}."]
    if not is_live:
        lines.append("It is a dry run until you set dry_run: false there.")
    has_login = answers.saves_password or answers.password_file or answers.token_command
    if answers.mailbox and not has_login:
        lines.append(f"It takes the password from {PASSWORD_VARIABLE}.")
    lines.append(f"Next: router run --config {shlex.quote(str(config))}")
    print(*map(printable, lines), sep="\n")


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
    address, _, query = answers.mailbox.partition("?")
    # Mail that waits in the watched folder has no topic yet.
    if (watched := Choice(answers.mailbox).location.folder) and watched.upper() != "INBOX":
        query = "&".join(filter(None, (query, f"exclude={quote(watched)}")))
    return ["/".join(address.split("/")[:3]) + (f"?{query}" if query else "")]
