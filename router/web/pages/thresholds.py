"""Thresholds: what reading less, or routing less, costs. And a box to try a message in."""

from typing import TYPE_CHECKING

from aiohttp import web

from router.errors import RouterError
from router.message import Message
from router.model.contents import Manifest
from router.pipeline.decider import Decider
from router.pipeline.read.split import split_one
from router.training.datasets.example import Example
from router.web.charts import line_chart
from router.web.jobs import Job, Measured
from router.web.live import Loaded
from router.web.pages.reading import read_with
from router.web.visit import Visit
from router.web.workspace import Workspace

if TYPE_CHECKING:
    from router.training.train.stream import Stream
    from router.training.train.tradeoff import Point

FEWEST_ANSWERS = 100


def overview(visit: Visit) -> web.Response:
    """A POST brings a message to try."""
    loaded, measured = visit.workspace.live.current(), visit.workspace.measured
    values: dict[str, object] = {"measured": measured, "model_id": loaded.model.id, "trial": None}
    point = None
    if measured:
        points = [*measured.by_words, *measured.by_caution]
        index = visit.number("point")
        if index is None or index >= len(points):
            index = points.index(measured.found.chosen)
        point = points[index]
        values |= {"chosen": index, "point": point, **_drawn(measured, point)}
    if (text := visit.fields.get("text", "")).strip():
        values["trial"] = _try(loaded, text, point if visit.fields.get("point") else None)
    return visit.show("thresholds", 200, **values)


def measure(visit: Visit) -> web.Response:
    def work(job: Job) -> str:
        from router.training.train.levels import BUDGET
        from router.training.train.tradeoff import explore

        loaded = workspace.live.current()
        unseen, manifest, basis = _unseen(workspace, loaded, job)
        job.advance("Trying settings", 0)
        found = explore(unseen, manifest, loaded.settings.skim.machine, BUDGET)
        workspace.measured = Measured(found, loaded.model.id, basis)
        return ""

    workspace = visit.workspace
    workspace.jobs.start("Measuring", "/thresholds", work)
    return visit.go("/thresholds")


def _unseen(workspace: Workspace, loaded: Loaded, job: Job) -> tuple["Stream", Manifest, str]:
    """The training data, as `router tune` uses it. Failing that, the reviewed messages."""
    from router.training.learn.data import recorded_data
    from router.training.train.tradeoff import unseen_by
    from router.training.train.trainer import train

    model = loaded.model
    if model.sources:
        job.advance("Reading the training data", 0)
        data = recorded_data(workspace.versions().backlog(), loaded.settings)
        kinds = model.manifest
        trained = train(
            data.examples, data.hints, evidence=kinds.evidence, svm=kinds.svm, progress=job.advance
        )
        if trained.unseen and trained.held_out:
            return trained.unseen, trained.model.manifest, "messages that were held out of training"
    examples = [Example(it.message, it.topics) for it in workspace.reviews.standing(loaded.written)]
    if len(examples) < FEWEST_ANSWERS:
        raise RouterError(
            f"There is too little to measure on. It takes training data, or {FEWEST_ANSWERS} "
            f"answers that the model has not learned yet, and there are {len(examples)}."
        )
    return unseen_by(model, examples), model.manifest, "reviewed messages that it has not learned"


def _drawn(measured: Measured, point: "Point") -> dict[str, object]:
    from router.training.train.tradeoff import to_yaml

    effort = [(100 * it.quality.words_share, 100 * it.quality.micro_f1) for it in measured.by_words]
    caution = [
        (100 * it.quality.coverage, 100 * it.quality.precision) for it in measured.by_caution
    ]
    whole = {"reading every word": 100 * measured.found.svm_alone.micro_f1}
    return {
        "words_chart": line_chart(effort, whole, "%"),
        "caution_chart": line_chart(caution, {}, "%") if caution else None,
        "yaml": to_yaml(measured.found, point),
    }


def _try(loaded: Loaded, text: str, point: "Point | None") -> dict[str, object]:
    """With the configuration's rules, and the chosen point's thresholds."""
    decider = loaded.decider
    if point:
        own = type(loaded.settings).model_validate(point.keys)
        changes = {name: getattr(own, name) for name in point.keys}
        decider = Decider(loaded.model, loaded.settings.model_copy(update=changes))
    items = split_one(text.replace("\r\n", "\n"), loaded.settings.read)
    (decision,), (message,), _ = decider.decide(items[:1])
    reading = read_with(decider, message) if isinstance(message, Message) else None
    return {"decision": decision, "message": message, "reading": reading, "count": len(items)}
