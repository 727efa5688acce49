"""The daemon's pipeline, from the sample inbox to a directory."""

from pathlib import Path

import msgspec

from router.cli.demo.catalogue import INBOX
from router.cli.demo.outcome import Outcome
from router.config.settings import Settings
from router.connectors.configuration import with_sections
from router.connectors.directory.names import DECISIONS_FILE
from router.daemon.assembly import drain
from router.decision import Decision
from router.model.contents import StoredModel


def route_to_directory(settings: Settings, model: StoredModel, directory: Path) -> list[Outcome]:
    drain(
        with_sections(settings, input={"directory": INBOX}, output={"directory": directory}), model
    )
    lines = (directory / DECISIONS_FILE).read_bytes()
    return list(map(_outcome, msgspec.json.Decoder(Decision).decode_lines(lines)))


def _outcome(it: Decision) -> Outcome:
    topics = tuple(assignment.topic for assignment in it.topics)
    return Outcome(it.id, topics, it.priority, it.band, it.decided_by, it.words_read, it.error)
