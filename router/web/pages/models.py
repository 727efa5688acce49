"""Models: learn, compare, approve and roll back."""

from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

import structlog
from aiohttp import web

from router.corrections.standing import waiting_advice
from router.errors import RouterError
from router.review_store.schema import Kept
from router.training.evaluate.differences import Change, Differences, Sample, Setup
from router.training.learn.versions import Versions
from router.web.jobs import Job
from router.web.live import Loaded
from router.web.problems import Problem
from router.web.rendering import counted
from router.web.visit import Visit
from router.web.workspace import Workspace

if TYPE_CHECKING:
    from router.training.learn.updater import Outcome

log = structlog.get_logger()

COMPARED = 500
_MOVES_SHOWN = 12


class Move(NamedTuple):
    old: str
    new: str
    change: Change
    examples: list[Kept]


class Comparison(NamedTuple):
    messages: int
    moved: int
    better: int
    worse: int
    moves: list[Move]  # the commonest
    added_topics: list[str]
    lost_topics: list[str]


def overview(visit: Visit) -> web.Response:
    workspace = visit.workspace
    current, candidate = workspace.live.current(), workspace.live.candidate()
    workspace.reviews.mirror()
    return visit.show(
        "models",
        current=current,
        candidate=candidate,
        previous=workspace.live.previous(),
        comparison=candidate and _compare(workspace, current, candidate),
        corrections=len(workspace.reviews.standing()),
        unlearned=len(workspace.reviews.standing(since=(candidate or current).written)),
    )


def progress(visit: Visit) -> web.Response:
    job = visit.workspace.jobs.latest or Job("", "/", is_running=False)
    return web.json_response({"running": job.is_running, "stage": job.stage, "done": job.done})


def learn(visit: Visit) -> web.Response:
    start_learning(visit.workspace)
    return visit.go("/models")


def start_learning(workspace: Workspace) -> None:
    """What is learned on the page always waits for approval, whatever `learn.approve` says."""

    def work(job: Job) -> str:
        return report(updater.learn(hold=True, progress=job.advance))

    updater = workspace.updater()
    workspace.jobs.start("Learning", "/models", work)


def report(outcome: "Outcome") -> str:
    if outcome.model_id is None:
        raise RouterError(
            f"The new model was clearly worse, so it was dropped: {outcome.objection}. "
            "Your answers are kept. Look for wrong ones among the corrected messages, "
            "or take the model anyway with `router learn --force`."
        )
    held = outcome.corrections - len(outcome.missed)
    sentences = ["A new model is ready." if outcome.is_held else "There was nothing new to learn."]
    if outcome.corrections:
        sentences.append(f"It agrees with {held:,} of {counted(outcome.corrections, 'answer')}.")
    notes = [*outcome.notes[:3], *[waiting_advice(outcome.waiting)] * bool(outcome.waiting)]
    sentences += (f"Note: {it}." for it in notes)
    return " ".join(sentences)


def approve(visit: Visit) -> web.Response:
    _act(visit, "approved", visit.workspace.live.candidate(), Versions.approve)
    return visit.go("/models", "Approved. The running router takes it up within seconds.")


def reject(visit: Visit) -> web.Response:
    _act(visit, "discarded", visit.workspace.live.candidate(), Versions.reject)
    return visit.go("/models", "Discarded. Your answers are kept.")


def roll_back(visit: Visit) -> web.Response:
    previous = visit.workspace.live.previous()
    _act(visit, "rolled back to", previous, Versions.roll_back)
    return visit.go("/models", "Rolled back. The running router takes it up within seconds.")


def _act(
    visit: Visit, verb: str, on: Loaded | None, action: Callable[[Versions, str], object]
) -> None:
    """Only on the model that the page showed: a second click must not undo the first."""
    workspace = visit.workspace
    if on is None or on.model.id != visit.fields.get("model"):
        raise Problem(409, "The models have changed since that page was shown. Look again.")
    action(workspace.versions(visit.session.name), on.model.id)
    log.info(f"{verb} a model", model=on.model.id, by=visit.session.name)
    workspace.jobs.forget_finished()


def _compare(workspace: Workspace, old: Loaded, new: Loaded) -> Comparison:
    store = workspace.kept
    recent = store.latest(COMPARED)
    needs_originals = old.settings.rules and not old.settings.schema_registry  # for their headers
    samples = []
    for kept in recent:
        original = store.original(kept.number) if needs_originals else None
        if content := (original and original.value) or store.message(kept.number):
            truth = workspace.reviews.changes.applied(kept.topics) if kept.review else None
            samples.append(Sample(content, truth))
    found = Differences(Setup(old.decider), Setup(new.decider))
    found.add(samples)
    by_id = {kept.id: kept for kept in recent}
    moves = [
        Move(was, now, it, [by_id[e.decision.id] for e in it.examples if e.decision.id in by_id])
        for (kind, was, now), it in found.changes.items()
        if kind == "topic"
    ]
    before, after = set(old.model.topics), set(new.model.topics)
    return Comparison(
        found.messages,
        sum(it.change.count for it in moves),
        sum(it.change.better for it in moves),
        sum(it.change.worse for it in moves),
        sorted(moves, key=lambda it: -it.change.count)[:_MOVES_SHOWN],
        sorted(after - before),
        sorted(before - after),
    )
