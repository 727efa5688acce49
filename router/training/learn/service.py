"""The learner that keeps running: it stores feedback as it comes, and learns what has changed."""

import asyncio
import os
import signal
import sys
import time
from collections.abc import Coroutine, Sequence
from contextlib import AbstractContextManager, redirect_stderr
from io import StringIO
from typing import NoReturn

import structlog

from router.config.settings import Settings
from router.connectors.configuration import ConfigFile, load
from router.corrections.file import CorrectionsFile
from router.corrections.standing import waiting_advice
from router.corrections.topic_changes import TopicChange
from router.errors import RouterError, TransientError
from router.model.history import locked
from router.retrying import Backoff
from router.storage.atomic import FileVersion, file_version
from router.training.learn.feedback import Feedback
from router.training.learn.updater import Outcome, Updater

log = structlog.get_logger()

_POLL_SECONDS = 0.25
_FIRST_RETRY_SECONDS, _LONGEST_RETRY_SECONDS = 60.0, 3600.0
_MOST_NAMED = 10


def drain_feedback(store: CorrectionsFile, settings: Settings) -> None:
    if topic := settings.learn.feedback_topic:
        asyncio.run(Feedback(settings, topic, store, once=True).follow())


def keep_learning(
    updater: Updater, file: ConfigFile, first: Sequence[TopicChange] | None = None
) -> NoReturn:
    """With `first`, an update with those changes is made at once, and must succeed."""
    asyncio.run(_serve(updater, file, first))


def update(updater: Updater, changes: Sequence[TopicChange] | None = None) -> None:
    """Learns. Without `changes`, it does so only if there is something new."""
    with locked(updater.versions.path, "learner"):  # a second learner then finds the work done
        backlog = updater.versions.backlog()
        has_new_teacher = updater.versions.settings.llm and not backlog.standing.asked
        is_due = backlog.is_due or (has_new_teacher and backlog.digest != backlog.history.settled)
        if changes is not None or is_due or backlog.is_candidate_outdated:
            updater.say = lambda line: log.info("asking the teacher", progress=line)
            began = time.monotonic()
            with _only_logs_on_stderr():
                outcome = updater.learn(changes or ())
            _log(outcome, seconds=round(time.monotonic() - began, 1))


async def _serve(
    updater: Updater, file: ConfigFile, first: Sequence[TopicChange] | None
) -> NoReturn:
    steps: list[Coroutine[None, None, object]] = []
    if topic := file.settings.learn.feedback_topic:
        steps.append(Feedback(file.settings, topic, updater.corrections, once=False).follow())
    stopped = asyncio.Event()
    for number in signal.SIGTERM, signal.SIGINT:
        asyncio.get_running_loop().add_signal_handler(number, stopped.set)
    steps += [_follow_files(updater, file, first), stopped.wait()]
    tasks = list(map(asyncio.create_task, steps))
    ended, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    for task in tasks:
        task.cancel()
    await asyncio.wait(tasks)
    for task in ended:
        task.result()
    log.info("learner stopped")
    # A fit cannot be interrupted, and its corrections are safe in the file.
    with updater.replacing:
        os._exit(0)


async def _follow_files(
    updater: Updater, file: ConfigFile, first: Sequence[TopicChange] | None
) -> NoReturn:
    """Corrections that come during an update are learned together in the next."""
    if first is not None:
        await asyncio.to_thread(update, updater, first)
    seen: list[FileVersion] = []
    backoff, retry_at = Backoff(_FIRST_RETRY_SECONDS, _LONGEST_RETRY_SECONDS), float("inf")
    while True:
        await asyncio.sleep(_POLL_SECONDS)
        watched = updater.corrections.path, updater.versions.path, file.path
        versions = [*map(file_version, watched)]
        if versions == seen and time.monotonic() < retry_at:
            continue
        seen = versions
        updater.versions.settings = _latest(file)
        try:
            await asyncio.to_thread(update, updater)
        except (RouterError, TransientError) as error:
            log.error("cannot learn now; trying again", cause=str(error))
            retry_at = time.monotonic() + backoff.failed()
        else:
            backoff.succeeded()
            retry_at = float("inf")


def _only_logs_on_stderr() -> AbstractContextManager[object]:
    """Reading the data prints notes for a person, which do not belong among JSON lines."""
    structlog.configure(logger_factory=structlog.WriteLoggerFactory(sys.stderr))
    return redirect_stderr(StringIO())


def _latest(file: ConfigFile) -> Settings:
    """A running daemon reloads its thresholds and routes, so the learner does too."""
    try:
        return load(file.path)
    except RouterError:
        return file.settings  # the daemon reports it, and goes on as it was


def _log(outcome: Outcome, seconds: float) -> None:
    for cause in outcome.notes[:_MOST_NAMED]:
        log.warning("learning has a warning", cause=cause)
    if outcome.waiting:
        log.warning("moves wait for your word", cause=waiting_advice(outcome.waiting))
    if outcome.model_id is None:
        log.error("refused a clearly worse model; corrections stay stored", cause=outcome.objection)
        return
    event = "model replaced" if outcome.is_new else "model is up to date"
    log.info(
        "model waits for approval" if outcome.is_held else event,
        model=outcome.model_id,
        corrections=outcome.corrections,
        model_labelled=outcome.llm_answers,
        not_holding=len(outcome.missed),
        new_topics=outcome.new_topics,
        held_out=outcome.held_out and round(outcome.held_out.micro_f1, 3),
        held_out_messages=outcome.held_out and outcome.held_out.messages,
        seconds=seconds,
    )
