"""Thresholds: what reading less, or routing less, costs. And a box to try a message in."""

from typing import TYPE_CHECKING

from aiohttp import web

from router.errors import RouterError
from router.message import Message
from router.model.contents import Manifest
from router.pipeline.decider import Decider
from router.pipeline.read.split import split_one
from router.training.datasets.example import Example
from router.web.charts import Chart, line_chart
from router.web.jobs import Job, Measured
from router.web.live import Loaded
from router.web.pages.messages import read_with
from router.web.visit import Visit
from router.web.workspace import Workspace

if TYPE_CHECKING:
    from router.training.train.held_out import Stream
    from router.training.train.tradeoff import Point

FEWEST_CHECKS, _MOST_CHECKS = 60, 3000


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
        job.advance("Preparing the model", 0)
        unseen, manifest, basis = _unseen(workspace, loaded)
        job.advance("Trying settings", 0)
        found = explore(unseen, manifest, loaded.settings.skim.machine, BUDGET)
        today = unseen.held_out.quality(manifest, loaded.settings)
        workspace.measured = Measured(found, loaded.model.id, basis, today)
        return ""

    workspace = visit.workspace
    workspace.jobs.start("Measuring", "/thresholds", work)
    return visit.go("/thresholds")


def _unseen(workspace: Workspace, loaded: Loaded) -> tuple["Stream", Manifest, str]:
    """The spot checks, which are a random sample of the stream. Failing that, the training data.

    The other answers will not do: the review queue picks the hardest messages there are.
    """
    from router.training.train.held_out import as_given
    from router.training.train.tradeoff import unseen_by

    workspace.reviews.mirror()
    checks = [
        Example(message, tuple(map(workspace.topics.named_now, it.topics)))
        for it, message in workspace.kept.with_texts(workspace.kept.sample(_MOST_CHECKS)).items()
    ]
    model, backlog = loaded.model, workspace.backlog()
    if len(checks) >= FEWEST_CHECKS:
        ids, held = {it.message.id for it in checks}, set(backlog.live.answers)
        if any(it.mark in held and it.message.id in ids for it in backlog.standing.with_copies):
            model = workspace.updater().remake_live(without=ids).model
        return unseen_by(model, checks), model.manifest, "spot checks"
    if model.manifest.held_out and (model.sources or backlog.live.data):
        taught = workspace.updater().remake_live()
        if taught.folds:
            basis = "messages held out of training, which may be unlike those that you route"
            return as_given(taught.folds, taught.model.manifest), taught.model.manifest, basis
    raise RouterError(
        f"There is too little to measure on. It takes {FEWEST_CHECKS} spot checks, and there are "
        f"{len(checks)}. Make more under Review"
    )


def _drawn(measured: Measured, point: "Point") -> dict[str, object]:
    from router.training.train.tradeoff import to_yaml

    def chart(points: list["Point"], across: str, up: str, levels: dict[str, float]) -> Chart:
        qualities = [*(it.quality for it in points), measured.today]
        *tried, today = ((100 * getattr(it, across), 100 * getattr(it, up)) for it in qualities)
        return line_chart(tried, levels, "%", today)

    whole = {"reading every word": 100 * measured.found.svm_alone.micro_f1}
    cautious = measured.by_caution
    return {
        "words_chart": chart(measured.by_words, "words_share", "micro_f1", whole),
        "caution_chart": chart(cautious, "coverage", "precision", {}) if cautious else None,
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
