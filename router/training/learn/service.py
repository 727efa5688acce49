"""`router learn --config`: stores feedback as it comes, and learns whenever the file changes."""

import asyncio
import os
import signal
import time
from collections.abc import Coroutine
from typing import NoReturn

import structlog

from router.config.settings import Settings
from router.connectors.configuration import ConfigFile, load
from router.connectors.kafka import settings as kafka
from router.errors import RouterError
from router.training.corrections.feedback import Feedback
from router.training.corrections.store import Store
from router.training.learn.learner import Learner, Outcome

log = structlog.get_logger()

_POLL_SECONDS = 0.25
_RETRY_SECONDS = 60.0
_MOST_NAMED = 10


def drain_feedback(store: Store, settings: Settings) -> None:
    if topic := settings.learn.feedback_topic:
        asyncio.run(Feedback(settings.seen_as(kafka.Settings), topic, store, once=True).follow())


def keep_learning(learner: Learner, store: Store, file: ConfigFile) -> NoReturn:
    asyncio.run(_serve(learner, store, file))


async def _serve(learner: Learner, store: Store, file: ConfigFile) -> NoReturn:
    steps: list[Coroutine[None, None, object]] = []
    if topic := file.settings.learn.feedback_topic:
        steps.append(
            Feedback(file.settings.seen_as(kafka.Settings), topic, store, once=False).follow()
        )
    stopped = asyncio.Event()
    for number in signal.SIGTERM, signal.SIGINT:
        asyncio.get_running_loop().add_signal_handler(number, stopped.set)
    steps += [_follow_file(learner, store, file), stopped.wait()]
    tasks = list(map(asyncio.create_task, steps))
    ended, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    for task in tasks:
        task.cancel()
    await asyncio.wait(tasks)
    for task in ended:
        task.result()
    log.info("stopped")
    # A fit cannot be interrupted, and its corrections are safe in the file.
    with learner.replacing:
        os._exit(0)


async def _follow_file(learner: Learner, store: Store, file: ConfigFile) -> NoReturn:
    """Corrections that come during an update are learned together in the next."""
    learned = _version(store)
    await asyncio.to_thread(_update, learner, store, file.settings)  # a fault here ends the start
    while True:
        await asyncio.sleep(_POLL_SECONDS)
        if (version := _version(store)) == learned:
            continue
        try:
            await asyncio.to_thread(_update, learner, store, _latest(file))
        except RouterError as error:
            log.error("cannot learn now; trying again", cause=str(error))
            deadline = time.monotonic() + _RETRY_SECONDS
            while _version(store) == version and time.monotonic() < deadline:  # noqa: ASYNC110 - files give no event
                await asyncio.sleep(_POLL_SECONDS)
        else:
            learned = version


def _latest(file: ConfigFile) -> Settings:
    """Thresholds and routes change under a running daemon, so they do here."""
    try:
        return load(file.path)
    except RouterError:
        return file.settings  # the daemon reports it, and goes on as it was


def _update(learner: Learner, store: Store, settings: Settings) -> None:
    began = time.monotonic()
    corrections, faults = store.read()
    outcome = learner.learn(corrections, settings)
    for cause in [*faults, *outcome.set_aside][:_MOST_NAMED]:
        log.warning("passed over a correction", cause=cause)
    _log(outcome, seconds=round(time.monotonic() - began, 1))


def _log(outcome: Outcome, seconds: float) -> None:
    if outcome.model_id is None:
        log.error("refused a clearly worse model; corrections stay stored", cause=outcome.objection)
        return
    log.info(
        "model replaced" if outcome.is_new else "model is up to date",
        model=outcome.model_id,
        corrections=outcome.corrections,
        not_holding=len(outcome.missed),
        new_topics=outcome.new_topics,
        held_out=outcome.held_out and round(outcome.held_out, 3),
        seconds=seconds,
    )


def _version(store: Store) -> tuple[int, int, int] | None:
    try:
        status = store.path.stat()
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns
