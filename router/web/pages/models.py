"""Models: learn, compare, approve and roll back."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import datetime
from typing import TYPE_CHECKING, NamedTuple

import structlog
from aiohttp import web

from router.corrections.backlog import learning_state
from router.corrections.correction import Withdrawal
from router.corrections.standing import waiting_advice
from router.corrections.topic_changes import TopicChange, TopicChanges
from router.errors import RouterError
from router.message import Message
from router.review_store.schema import Kept
from router.terminal import counted
from router.training.evaluate import Change, Differences, Sample
from router.training.learn.versions import Overtaken, Switch, Versions
from router.web.jobs import Job
from router.web.live import Loaded
from router.web.problems import sentence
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


def overview(visit: Visit, refusal: str = "") -> web.Response:
    workspace = visit.workspace
    current, candidate = workspace.live.current(), workspace.live.candidate()
    workspace.reviews.mirror()
    backlog = workspace.backlog()
    history, trouble = backlog.history, ""
    if workspace.reviews.store:
        _, trouble = learning_state(current.path, workspace.reviews.store, current.settings.learn)
    earlier = [it for it in history.versions.values() if history.state(it.id) == "earlier"]
    changes = [TopicChange(*it) for it in backlog.candidate.proposed]
    return visit.show(
        "models",
        409 if refusal else 200,
        refusal=refusal,
        current=current,
        candidate=candidate,
        backlog=backlog,
        llm=(llm := current.settings.llm) and (llm.max_messages, workspace.conceal(str(llm))),
        earlier=earlier[::-1],
        trouble=trouble and workspace.conceal(sentence(trouble)),
        comparison=candidate and _compare(workspace, current, candidate, changes),
        held=lambda changes: [str(TopicChange(*it)) for it in changes or ()],
        seconds=lambda version: datetime.fromisoformat(version.made_at).timestamp(),
    )


def progress(visit: Visit) -> web.Response:
    job = visit.workspace.jobs.latest or Job("", "/", is_running=False)
    return web.json_response({"running": job.is_running, "stage": job.stage, "done": job.done})


def learn(visit: Visit) -> web.Response:
    start_learning(visit.workspace)
    return visit.go("/models")


def start_learning(workspace: Workspace, beside: Sequence[Message] = ()) -> None:
    """What is learned on the page always waits for approval, whatever `learn.approve` says."""

    def work(job: Job) -> str:
        updater.say = lambda line: job.advance(workspace.conceal(line), 0)
        return report(updater.learn(hold=True, beside=beside, progress=job.advance))

    workspace.reviews.require_store()
    updater = workspace.updater()
    workspace.jobs.start("Learning", "/models", work)


def withdraw_llm(visit: Visit) -> web.Response:
    withdrawal = Withdrawal("", "web", by=visit.session.name, of_llm=True)
    visit.workspace.reviews.require_store().append([withdrawal])
    return visit.go("/models", "The model-labelled answers are withdrawn. Learn to forget them.")


def mend_candidate(workspace: Workspace) -> None:
    """Drops or remakes the candidate after an answer is taken back. A running job does so too."""
    with suppress(RouterError):
        if (backlog := workspace.backlog()).is_candidate_spent:
            workspace.versions().reject(backlog.candidate.id)
        elif backlog.is_candidate_outdated:
            start_learning(workspace)


def report(outcome: "Outcome") -> str:
    if outcome.model_id is None:
        raise RouterError(
            f"The new model was clearly worse, so it was dropped: {outcome.objection}. "
            "Your answers are kept. Look for wrong ones among the corrected messages"
        )
    held = outcome.corrections - len(outcome.missed)
    sentences = ["A new model is ready." if outcome.is_held else "There was nothing new to learn."]
    if outcome.corrections:
        sentences.append(f"It agrees with {held:,} of {counted(outcome.corrections, 'answer')}.")
    notes = [*outcome.notes[:3], *[waiting_advice(outcome.waiting)] * bool(outcome.waiting)]
    sentences += (f"Note: {it}." for it in notes)
    return " ".join(sentences)


def switch(said: str, action: Callable[[Versions, str], Switch], visit: Visit) -> web.Response:
    """Approves, rolls back or uses a version."""

    def work(versions: Versions, model_id: str) -> str:
        notes = map(sentence, action(versions, model_id).notes)
        return " ".join([f"{said}. The running router takes it up within seconds.", *notes])

    return _act(visit, "switched to", work)


def reject(visit: Visit) -> web.Response:
    def work(versions: Versions, model_id: str) -> str:
        dropped = versions.reject(model_id)
        went = f", with {'; '.join(dropped)}" if dropped else ""
        return f"Discarded{went}. Your {'other ' * bool(dropped)}answers are kept."

    return _act(visit, "discarded", work)


def _act(visit: Visit, verb: str, action: Callable[[Versions, str], str]) -> web.Response:
    """Only on the model that the page showed: a second click must not undo the first."""
    workspace, model_id = visit.workspace, visit.fields.get("model", "")
    try:
        notice = action(workspace.versions(visit.session.name), model_id)
    except Overtaken:
        return overview(visit, "The models have changed since that page was shown. Look again.")
    except RouterError as error:
        return overview(visit, f"Nothing has changed. {workspace.conceal(sentence(error))}")
    log.info(f"{verb} a model", model=model_id, by=visit.session.name)
    workspace.jobs.forget_finished()
    return visit.go("/models", notice)


def _compare(
    workspace: Workspace, old: Loaded, new: Loaded, changes: list[TopicChange]
) -> Comparison:
    store = workspace.kept
    recent = store.latest(COMPARED)
    needs_originals = old.settings.rules and not old.settings.schema_registry  # for their headers
    samples = []
    for kept in recent:
        original = store.original(kept.number) if needs_originals else None
        if content := (original and original.value) or store.message(kept.number):
            truth = [*map(workspace.topics.named_now, kept.topics)] if kept.review else None
            samples.append(Sample(content, truth))
    renamed = {it: TopicChanges(changes).current(it) or it for it in old.model.topics}
    found = Differences(old.decider, new.decider, renamed)
    found.add(samples)
    by_id = {kept.id: kept for kept in recent}
    moves = [
        Move(was, now, it, [by_id[e.decision.id] for e in it.examples if e.decision.id in by_id])
        for (kind, was, now), it in found.changes.items()
        if kind == "topic"
    ]
    before, after = set(renamed.values()), set(new.model.topics)
    return Comparison(
        found.messages,
        sum(it.change.count for it in moves),
        sum(it.change.better for it in moves),
        sum(it.change.worse for it in moves),
        sorted(moves, key=lambda it: -it.change.count)[:_MOVES_SHOWN],
        sorted(after - before),
        sorted(before - after),
    )
