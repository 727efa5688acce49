"""Logs on standard error: JSON lines, or colour on a terminal."""

import logging
import os
import sys
from collections.abc import Callable
from contextlib import suppress

import structlog
from structlog.typing import EventDict, Processor, WrappedLogger

from router.terminal import printable


def configure_logs(conceal: Callable[[str], str] = str, worker: int | None = None) -> None:
    """`conceal` rewrites every cause, which may quote a library that quotes the configuration."""

    def annotate(_: WrappedLogger, __: str, event: EventDict) -> EventDict:
        if isinstance(cause := event.get("cause"), str):
            event["cause"] = conceal(cause)
        return event if worker is None else {**event, "worker": worker}

    shared: list[Processor] = [
        structlog.processors.add_log_level,
        structlog.processors.TimeStamper(fmt="iso"),
        annotate,
    ]
    # Plain tracebacks: Rich's show local variables, which hold messages and secrets.
    rendering: list[Processor] = [structlog.processors.format_exc_info]
    if sys.stderr.isatty():
        console = structlog.dev.ConsoleRenderer(
            colors=not os.environ.get("NO_COLOR"), exception_formatter=structlog.dev.plain_traceback
        )
        rendering += [_printable_values, console]
    else:
        rendering.append(structlog.processors.JSONRenderer())
    structlog.configure(
        processors=[*shared, *rendering],
        wrapper_class=structlog.make_filtering_bound_logger(logging.INFO),
        logger_factory=lambda *_: _Writer(),
    )
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(
        structlog.stdlib.ProcessorFormatter(
            foreign_pre_chain=[*shared, structlog.stdlib.add_logger_name],
            processors=[structlog.stdlib.ProcessorFormatter.remove_processors_meta, *rendering],
        )
    )
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.captureWarnings(True)


class _Writer:
    def info(self, line: str) -> None:
        with suppress(OSError):  # a log on a full disk or a closed pipe must not stop the mail
            sys.stderr.write(f"{line}\n")
            sys.stderr.flush()

    warning = error = critical = info


def _printable_values(_: WrappedLogger, __: str, event: EventDict) -> EventDict:
    return {
        key: printable(value) if isinstance(value, str) and key != "exception" else value
        for key, value in event.items()
    }
