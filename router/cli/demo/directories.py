"""The daemon's pipeline, from the sample inbox to a directory."""

from pathlib import Path

import msgspec

from router.cli.demo.catalogue import INBOX
from router.cli.demo.outcome import Outcome
from router.config.endpoints import Input, Output
from router.config.settings import Settings
from router.daemon.assembly import drain
from router.decision import Decision
from router.pipeline.route.names import DECISIONS_FILE


def route_to_directory(settings: Settings, directory: Path) -> list[Outcome]:
    endpoints = {"input": Input(directory=INBOX), "output": Output(directory=directory)}
    drain(settings.model_copy(update=endpoints))
    lines = (directory / DECISIONS_FILE).read_bytes()
    return list(map(_outcome, msgspec.json.Decoder(Decision).decode_lines(lines)))


def _outcome(it: Decision) -> Outcome:
    topics = tuple(assignment.topic for assignment in it.topics)
    return Outcome(it.id, topics, it.priority, it.band, it.decided_by, it.words_read, it.error)
