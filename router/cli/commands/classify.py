"""`router classify`."""

from typing import Annotated

import typer

from router.cli.options import ConfigFile, ModelFile, model_and_settings

_BATCH = 512
_BATCH_BYTES = 16 << 20


def command(
    inputs: Annotated[
        list[str],
        typer.Argument(
            metavar="INPUT...",
            help="Mail, JSON, mbox, table, feed or text files, folders, an imaps:// address, "
            "or - for standard input.",
        ),
    ],
    model: ModelFile = None,
    config: ConfigFile = None,
) -> None:
    """Print one decision a line, as JSON, in input order."""
    import sys

    from router.cli.inputs import input_messages
    from router.pipeline.decider import Decider
    from router.terminal import json_lines

    model, settings = model_and_settings(model, config)
    decider = Decider.load(model, settings)
    waiting: list[bytes | str] = []
    size = 0

    def flush() -> None:
        sys.stdout.buffer.write(json_lines(decider.decide(waiting).decisions))
        sys.stdout.buffer.flush()
        waiting.clear()

    try:
        for raw in input_messages(inputs, settings):
            waiting.append(raw)
            size += len(raw)
            if len(waiting) >= _BATCH or size >= _BATCH_BYTES:
                flush()
                size = 0
    finally:
        flush()  # what was read before a missing file still gets its decisions
