"""The commented configuration that `router init` writes. It never holds a secret."""

import json
import os
from importlib.resources import files
from pathlib import Path
from shlex import quote

from router.cli.init.answers import Answers
from router.connectors.imap.folders import PASSWORD_VARIABLE
from router.training.datasets.remote import is_address

_START = """\
# Written by `router init`. Paths start from this file's folder.
#
#   router run --config {config}
#   router tail --config {config}

model: {model}
state: {state}  # which messages are done

"""
_MAILBOX = """\
input:
  imap:
    address: {address}
{login}
  start: earliest  # `latest` leaves alone what is in the Inbox at the first start

output:
  imap:
    dry_run: {dry_run}  # true: only say what would be done
    action: {action}  # `move` mail into its topic's folder, or only `label` it
    leave: [flagged, urgent]  # what stays in the Inbox; also `unread` and `recent`

metrics:
  port: null  # a number serves Prometheus metrics and probes
"""
_FEEDS = """\
input:
  feeds:
{feeds}
    interval_seconds: 900

output:
  directory: routed  # a folder for each topic
  atom: true  # and routed/TOPIC.atom, for any feed reader

metrics:
  port: null  # a number serves Prometheus metrics and probes
"""
_KAFKA = """\
kafka:
  bootstrap_servers: {servers}
  group_id: router

input:
  topics: {topics}

output:
  topic: "routed.{{topic}}"  # created when it is missing
"""
_LEARN = """
learn:
  corrections: {corrections}  # it holds the text of the corrected messages
  automatic: true  # `router run` also learns from them
  approve: false  # true: a new model waits for `router learn --approve`
"""
_URGENT_EXAMPLE = """
# rules:
#   - name: the boss
#     when: {sender: ann@example.org}
#     urgent: true
"""


def beside(config: Path, suffix: str) -> Path:
    """Every file is named after the configuration, so that several can share a folder."""
    return config.with_name(f"{config.stem}.{suffix}")


def ready_rules() -> str:
    return files(__package__).joinpath("ready_rules.yaml").read_text("utf-8")


def configuration(answers: Answers, config: Path, *, dry_run: bool, password_saved: bool) -> str:
    text = _START.format(
        config=" ".join(quote(config.name).split()),
        model=_value(beside(config, "model").name),
        state=_value(beside(config, "state").name),
    )
    if answers.mailbox:
        text += _MAILBOX.format(
            address=_value(answers.mailbox.partition("?")[0]),
            login=_login(answers, config, password_saved),
            dry_run=str(dry_run).lower(),
            action="label" if answers.label else "move",
        )
    elif answers.feeds:
        text += _FEEDS.format(feeds=_feeds(answers, config))
    else:
        text += _KAFKA.format(servers=_value(answers.kafka), topics=_value(answers.input_topics))
    text += _LEARN.format(corrections=_value(beside(config, "corrections.jsonl").name))
    return text + (f"\n{ready_rules()}" if answers.ready_rules else _URGENT_EXAMPLE)


def _login(answers: Answers, config: Path, password_saved: bool) -> str:
    if answers.token_command:
        lines = [f"token_command: {_value(answers.token_command)}"]
    elif answers.password_file or password_saved:
        password_file = answers.password_file or beside(config, "password")
        lines = [f"password_file: {_path(password_file, config)}"]
    else:
        lines = [f"password: ${{{PASSWORD_VARIABLE}}}  # from the environment"]
    if answers.ca_file:
        lines.append(f"ca_file: {_path(answers.ca_file, config)}")
    return "\n".join(f"    {line}" for line in lines)


def _feeds(answers: Answers, config: Path) -> str:
    lines = [f"opml_file: {_path(answers.feeds_file, config)}"] if answers.feeds_file else []
    if addresses := list(filter(is_address, answers.feeds)):
        lines += ["addresses:", *(f"  - {_value(address)}" for address in addresses)]
    return "\n".join(f"    {line}" for line in lines)


def _path(path: Path, config: Path) -> str:
    """A file in the configuration's folder is named from there, so that the folder can move."""
    path, folder = Path(os.path.abspath(path)), os.path.abspath(config.parent)  # noqa: PTH100 - it takes out `..`
    return _value(str(path.relative_to(folder) if path.is_relative_to(folder) else path))


def _value(value: str | list[str] | None) -> str:
    """JSON is YAML too, and quotes whatever the user typed."""
    return json.dumps(value, ensure_ascii=False).replace("${", "$${")
