"""`router init` from start to end. Until all has gone well, it writes no configuration."""

import os
from contextlib import ExitStack
from pathlib import Path
from shlex import quote

import structlog
import typer

from router.cli.init import first_model
from router.cli.init.answers import Answers, complete
from router.cli.init.configuration import Files, configuration
from router.connectors.configuration import ConfigFile
from router.connectors.imap.folders import PASSWORD_VARIABLE
from router.connectors.registry import Connectors
from router.daemon.logs import configure_logs
from router.daemon.runtime import check_routing
from router.errors import RouterError
from router.model import history
from router.storage.atomic import PUBLIC, write_files
from router.terminal import printable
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
    messages = first_model.train_first(answers, settings, model_path)
    model = check_routing(file).model
    if answers.mailbox:
        first_model.show_mailbox_dry_run(settings, model)
    else:
        first_model.show_dry_run(messages, settings, model)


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
    lines.append(f"Next: router run --config {quote(str(config))}")
    print(*map(printable, lines), sep="\n")
