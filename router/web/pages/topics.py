"""Topics: how each is doing, and changing them."""

import time
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple, TypeVar
from urllib.parse import urlencode

from aiohttp import web
from msgspec.structs import replace

from router.corrections.backlog import GROUP_ORIGIN
from router.corrections.topic_changes import TopicChange
from router.errors import RouterError
from router.message import Message
from router.review_store.schema import Kept, Review, Routing
from router.review_store.search import Filter
from router.review_store.store import utc_day
from router.terminal import counted
from router.training.evaluate import likely_range
from router.web.jobs import FoundGroup, Job
from router.web.pages.models import report, start_learning
from router.web.pages.review import topic_name
from router.web.problems import Problem, sentence
from router.web.reviews import Answer
from router.web.visit import Visit
from router.web.workspace import Workspace

LATEST_CHECKS = 500


class Estimate(NamedTuple):
    right: int
    checked: int

    @property
    def share(self) -> float:
        return self.right / self.checked

    @property
    def range(self) -> tuple[float, float]:
        return likely_range(self.share, self.checked)


def by_topic(sample: Sequence[Kept]) -> dict[str, Estimate]:
    """Of the messages that were routed to each topic, those that belong there."""
    verdicts = defaultdict(list)
    for kept in sample:
        for topic in kept.routing.topics:
            verdicts[topic].append(topic in kept.topics)
    return {topic: Estimate(sum(own), len(own)) for topic, own in verdicts.items()}


Part = TypeVar("Part", Routing, Review)

_DAYS = 14
_MOST_GROUPED = 3000
_FEWEST_GROUPED = 6
_TAUGHT_SHARE = 0.7  # of a group, the most typical first; its edge is too unsure to teach
_MOST_TAUGHT = 50
_OTHERS_SHARE = 2 / 3
_DESCRIPTION_CHARACTERS = 1000
_TITLES = {
    "describe": "Learning a topic",
    "rename": "Renaming a topic",
    "merge": "Merging topics",
    "retire": "Retiring a topic",
}


class Row(NamedTuple):
    name: str
    description: str
    words: list[str]
    total: int
    days: list[int]  # today last
    estimate: Estimate | None

    @property
    def trend(self) -> float | None:
        """The past week against the one before."""
        before, now = sum(self.days[: _DAYS // 2]), sum(self.days[_DAYS // 2 :])
        return now / before - 1 if before else None


def overview(visit: Visit, refusal: str = "") -> web.Response:
    workspace = visit.workspace
    sample, by_status = _sample(workspace), workspace.kept.volume().by_status
    return visit.show(
        "topics",
        422 if refusal else 200,
        refusal=refusal,
        rows=sorted(_rows(workspace, sample), key=lambda row: -row.total),
        estimate=Estimate(sum(it.was_right for it in sample), len(sample)),
        counts={status: days.total() for status, days in by_status.items()},
        groups=workspace.groups,
        drift=workspace.drift(),
        is_independent=workspace.live.current().model.manifest.independent,
    )


def one(visit: Visit, refusal: str = "") -> web.Response:
    workspace = visit.workspace
    name = visit.fields.get("name") or visit.fields.get("topic")
    if not (found := [it for it in _rows(workspace, _sample(workspace)) if it.name == name]):
        if refusal:
            return overview(visit, refusal)
        raise Problem(404, "There is no such topic. It may have been renamed or merged.")
    status, topics = 422 if refusal else 200, workspace.live.current().model.topics
    return visit.show("topic", status, refusal=refusal, row=found[0], topics=topics)


def change(visit: Visit) -> web.Response:
    """A topic's own page sends its `name` too. Without that, to describe is to add a topic."""
    fields, workspace = visit.fields, visit.workspace
    is_added = fields.get("action") == "describe" and "name" not in fields
    try:
        workspace.jobs.refuse_if_busy()
        workspace.reviews.require_store()
        wanted, updater = _wanted(visit), workspace.updater()
        known = {it.casefold(): it for it in workspace.topics.names()}
        if is_added and (taken := known.get(wanted.topic.casefold())):
            raise RouterError(f"there is a topic {taken} already. Describe it on its own page")
        updater.checked([wanted], hold=True)
    except RouterError as error:
        return (overview if is_added else one)(visit, workspace.conceal(sentence(error)))

    def work(job: Job) -> str:
        return report(updater.learn([wanted], hold=True, progress=job.advance))

    typed = {"action": wanted.action, "topic": wanted.topic, "value": wanted.value}
    form = f"{'/topics' if is_added else '/topic'}?{urlencode(typed)}"
    workspace.jobs.start(_TITLES[wanted.action], "/models", work, form)
    return visit.go("/models")


def _wanted(visit: Visit) -> TopicChange:
    fields = visit.fields
    action, topic = fields.get("action", ""), topic_name(fields.get("topic", ""))
    value = " ".join(fields.get("value", "").split())
    if action not in _TITLES or not topic or bool(value) == (action == "retire"):
        raise Problem(400, "Fill in every field of the form.")
    if len(value) > _DESCRIPTION_CHARACTERS:
        raise Problem(400, f"Keep it under {_DESCRIPTION_CHARACTERS:,} characters.")
    value = value if action in ("describe", "retire") else topic_name(value)
    return TopicChange(action, topic, value, by=visit.session.name)  # type: ignore[arg-type]  # checked above


def find_groups(visit: Visit) -> web.Response:
    def work(job: Job) -> str:
        from router.training.discover import discover

        job.advance("Reading the messages", 0.1)
        page = store.page(Filter(marks=("unrouted", "unreviewed")), _MOST_GROUPED)
        pairs = [*store.with_texts(page.messages).items()]
        if len(pairs) < _FEWEST_GROUPED:
            raise RouterError(f"It takes {_FEWEST_GROUPED} or more messages that were not routed.")
        job.advance("Grouping them", 0.3)
        groups = []
        for group in discover([text for _, text in pairs]):
            count = min(max(round(_TAUGHT_SHARE * len(group.members)), 1), _MOST_TAUGHT)
            typical = [pairs[index][0] for index in group.members[:count]]
            groups.append(FoundGroup(group.name, [*group.words], len(group.members), typical))
        workspace.groups = groups
        return f"Found {counted(len(groups), 'group')} in {counted(len(pairs), 'message')}."

    workspace, store = visit.workspace, visit.workspace.kept
    workspace.jobs.start("Looking for groups", "/topics", work)
    return visit.go("/topics")


def adopt_group(visit: Visit) -> web.Response:
    """Its most typical messages become the new topic's examples, in one step that can be undone."""
    workspace, session = visit.workspace, visit.session
    groups, first = workspace.groups or [], visit.number("group")
    if (group := next((it for it in groups if it.typical[0].number == first), None)) is None:
        raise Problem(409, "The groups have changed since that page was shown. Look again.")
    try:
        if not (name := topic_name(visit.fields.get("topic", ""))):
            raise Problem(400, "The topic needs a name.")
        workspace.jobs.refuse_if_busy()
        (name,) = workspace.topics.checked([name])
    except RouterError as error:
        return overview(visit, sentence(error))
    judged = (name,) if workspace.live.current().model.manifest.independent else None
    answers = [Answer(it.number, (name,), it.revision, judged) for it in group.typical]
    answered = workspace.reviews.record(answers, session.name, GROUP_ORIGIN)
    session.history.append(answered)
    session.answers += len(answered)
    groups.remove(group)
    start_learning(workspace, _surely_others(workspace, groups))
    notice = f"Saved {counted(len(answered), 'message')} as examples of {name}."
    return visit.go("/models", notice, can_undo=True)


def _surely_others(workspace: Workspace, groups: list[FoundGroup]) -> list[Message]:
    """The other groups' messages, without those near a known topic, which may belong to it."""
    messages = [*workspace.kept.with_texts(it for each in groups for it in each.typical).values()]
    nearness = workspace.live.current().scorer.scores(messages).max(1)
    return [messages[at] for at in nearness.argsort()[: round(_OTHERS_SHARE * len(messages))]]


def _sample(workspace: Workspace) -> list[Kept]:
    def renamed(part: Part) -> Part:
        names = map(workspace.topics.named_now, part.topics)
        return replace(part, topics=tuple(dict.fromkeys(names)))

    return [
        it._replace(routing=renamed(it.routing), review=it.review and renamed(it.review))
        for it in workspace.kept.sample(LATEST_CHECKS)
    ]


def _rows(workspace: Workspace, sample: list[Kept]) -> list[Row]:
    loaded, by_name = workspace.live.current(), workspace.kept.volume().by_topic
    volume: dict[str, Counter[int]] = defaultdict(Counter)
    for name, counts in by_name.items():
        volume[workspace.topics.named_now(name)].update(counts)
    estimates, today = by_topic(sample), utc_day(time.time())
    return [
        Row(
            topic,
            loaded.model.manifest.descriptions.get(topic, ""),
            loaded.strongest_words.get(topic, []),
            (days := volume[topic]).total(),
            [days[day] for day in range(today + 1 - _DAYS, today + 1)],
            estimates.get(topic),
        )
        for topic in loaded.decider.topics
    ]
