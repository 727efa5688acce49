"""What `router init` needs to know, from flags or from questions."""

import os
import re
import socket
import sys
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import quote, urlsplit

import typer
from pydantic import ValidationError

from router.connectors.feeds.opml import read_opml
from router.connectors.imap.folders import PASSWORD_VARIABLE, Choice
from router.connectors.kafka.settings import Kafka
from router.errors import RouterError
from router.terminal import printable
from router.training.datasets.remote import is_address
from router.training.start.overview import overlapping
from router.training.start.topics_file import read_topics

_CONNECT_SECONDS = 10


@dataclass(slots=True)
class Answers:
    mailbox: str | None = None
    feeds: list[str] = field(default_factory=list)  # addresses, and at most one file
    kafka: str | None = None
    input_topics: list[str] = field(default_factory=list)
    data: list[str] = field(default_factory=list)
    topics_file: Path | None = None
    password_file: Path | None = None
    token_command: str | None = None
    ca_file: Path | None = None
    independent: bool = False
    label: bool = False
    ready_rules: bool = False
    typed_descriptions: dict[str, str] = field(default_factory=dict)
    typed_password: str = field(default="", repr=False)
    saves_password: bool = False

    @property
    def feeds_file(self) -> Path | None:
        return next((Path(it) for it in self.feeds if not is_address(it)), None)

    @property
    def has_descriptions(self) -> bool:
        return bool(self.topics_file or self.typed_descriptions)


def complete(answers: Answers, *, may_ask: bool) -> bool:
    """Asks for what the flags leave open. Returns whether somebody is there to answer."""
    kinds = sum(map(bool, (answers.mailbox, answers.feeds, answers.kafka)))
    if kinds > 1:
        raise RouterError("give only one of --mailbox, --feeds and --kafka")
    is_asked = may_ask and (not kinds or sys.stdin.isatty())
    if not kinds:
        if not may_ask:
            raise RouterError("give --mailbox, --feeds or --kafka")
        _ask_everything(answers)
    if answers.mailbox:
        _complete_login(answers, Choice(answers.mailbox), is_asked)
    _check(answers)
    if is_asked and answers.has_descriptions and not answers.independent:
        described = read_topics(answers.topics_file) if answers.topics_file else {}
        if pairs := overlapping(described | answers.typed_descriptions, None):
            question = "{} and {} overlap. Give a message every topic that fits?".format(*pairs[0])
            answers.independent = typer.confirm(printable(question), True)
    return is_asked


def _ask_everything(answers: Answers) -> None:
    kind = _one_of("What should be routed?", "mailbox", "feeds", "kafka")
    if kind == "mailbox":
        answers.mailbox = _text("IMAP server, such as imap.example.org")
        scheme, _, server = answers.mailbox.rpartition("://")
        if "@" not in re.split("[/?]", server)[0]:
            user = quote(_text("User name"), safe="@+")
            answers.mailbox = f"{scheme or 'imaps'}://{user}@{server}"
        elif not scheme:
            answers.mailbox = f"imaps://{server}"
        location = Choice(answers.mailbox).location
        _reach([(location.host, location.port)])
    elif kind == "feeds":
        typed = _text("An OPML file, or the feeds' addresses with spaces between them")
        answers.feeds = typed.split() if is_address(typed) else [_file(typed)]
        if answers.feeds_file:
            read_opml(answers.feeds_file)
    else:
        answers.kafka = _text("Kafka's bootstrap servers", "127.0.0.1:9092")
        try:
            _reach(Kafka(bootstrap_servers=answers.kafka).servers)
        except ValidationError:
            raise RouterError(f"{answers.kafka} is not a list of HOST:PORT") from None
        answers.input_topics = _text("The topics to read").replace(",", " ").split()
    if not (answers.data or answers.topics_file):
        _ask_topics(answers)
    if answers.mailbox:
        action = _one_of("Move mail into folders, or only label it?", "move", "label")
        answers.label = answers.label or action == "label"
        answers.ready_rules = answers.ready_rules or typer.confirm(
            "Set newsletters, notifications and auto-replies apart?"
        )


def _reach(servers: Sequence[tuple[str, int]]) -> None:
    """So that a wrong address is found before any more questions. One server will do."""
    faults = []
    for host, port in servers:
        try:
            socket.create_connection((host, port), _CONNECT_SECONDS).close()
            return
        except OSError as error:
            faults.append(f"cannot reach {host}:{port}: {error.strerror or error}")
    raise RouterError("\n".join(faults))


def _ask_topics(answers: Answers) -> None:
    has_folders = answers.mailbox or answers.feeds_file
    choices = ("folders", "descriptions") if has_folders else ("descriptions", "examples")
    choice = _one_of("Learn the topics from", *choices)
    if choice == "examples":
        answers.data = [_file(_text("A file or folder of labelled messages"))]
    elif choice == "descriptions":
        print("Type a topic on each line, such as `Bills: invoices and payments`.")
        print("An empty line ends the list.")
        while line := _text("Topic", "" if answers.typed_descriptions else None):
            name, _, description = line.partition(":")
            answers.typed_descriptions[name.strip()] = description.strip() or name.strip()


def _complete_login(answers: Answers, choice: Choice, is_asked: bool) -> None:
    answers.ca_file = answers.ca_file or choice.path_option("ca_file")
    answers.password_file = answers.password_file or choice.path_option("password_file")
    answers.token_command = answers.token_command or choice.option("token_command")
    if answers.password_file and answers.token_command:
        raise RouterError("give only one of --password-file and --token-command")
    if answers.password_file or answers.token_command or os.environ.get(PASSWORD_VARIABLE):
        return
    if not is_asked:
        raise RouterError(
            f"{choice.location.account} needs a password: set {PASSWORD_VARIABLE},"
            " or give --password-file or --token-command"
        )
    answers.typed_password = typer.prompt("Password", hide_input=True)
    answers.saves_password = typer.confirm("Keep it in a file that only you can read?", True)


def _check(answers: Answers) -> None:
    login = answers.password_file, answers.token_command, answers.ca_file
    if not answers.mailbox and (any(login) or answers.label or answers.ready_rules):
        raise RouterError("the login's options, --label and --ready-rules go with --mailbox")
    if bool(answers.kafka) != bool(answers.input_topics):
        raise RouterError("--kafka and --input-topic go together")
    if sum(not is_address(it) for it in answers.feeds) > 1:
        raise RouterError("--feeds takes addresses that start with https://, and at most one file")
    if any("@" in urlsplit(it).netloc for it in answers.feeds if is_address(it)):
        raise RouterError("--feeds: keep an address with a password in a file, and give the file")
    if not (answers.mailbox or answers.feeds_file or answers.data or answers.has_descriptions):
        raise RouterError("give descriptions by --topics FILE, or labelled messages by --data")


def _one_of(question: str, *choices: str) -> str:
    """The first is the default, and the start of a word will do."""
    while True:
        typed = _text(f"{question} ({', '.join(choices)})", choices[0]).lower()
        if chosen := next((it for it in choices if it.startswith(typed)), None):
            return chosen


def _text(question: str, default: str | None = None) -> str:
    return str(typer.prompt(question, default, show_default=bool(default))).strip()


def _file(typed: str) -> str:
    return os.path.expanduser(typed)  # noqa: PTH111 - Path's raises for ~unknown
