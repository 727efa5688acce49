"""One message as the pages show it: marked text, the model's view, and the topics to offer."""

from typing import NamedTuple

import numpy as np

from router.message import Message
from router.pipeline.classify import account
from router.pipeline.classify.explanation import Explanation, explain
from router.pipeline.decider import Decider
from router.storage.kept.records import Kept
from router.web.charts import Chart, walk_chart
from router.web.marking import Marked, marked
from router.web.problems import not_kept
from router.web.workspace import Workspace

_DIGIT_KEYS = 9
_TELLING_WORDS = 5


class Reading(NamedTuple):
    message: Message
    explanation: Explanation
    text: Marked
    chart: Chart | None
    figures: list[str]
    words_for: list[str]
    words_against: list[str]


def read_with(decider: Decider, message: Message) -> Reading:
    explanation = explain(decider.classifier, message)
    text = marked(message, explanation)
    pieces = sorted((it for field in text for it in field), key=lambda it: -abs(it.weight))

    def telling(sign: int) -> list[str]:
        words = (it.text.lower() for it in pieces if sign * it.shade > 0)
        return list(dict.fromkeys(words))[:_TELLING_WORDS]

    figures = list(account.sentences(explanation))
    chart = walk_chart(explanation)
    return Reading(message, explanation, text, chart, figures, telling(+1), telling(-1))


def question(workspace: Workspace, kept: Kept) -> dict[str, object]:
    """The values of the template that asks for a message's topic."""
    loaded, message = workspace.live.current(), workspace.kept.message(kept.number)
    if message is None:
        raise not_kept()
    reading = read_with(loaded.decider, message) if kept.has_text else None
    topics = workspace.topics()
    keyed = topics
    if len(topics) > _DIGIT_KEYS:  # with fewer, each topic keeps its key from message to message
        (scores,) = loaded.scorer.scores([message])
        keyed = [loaded.model.topics[at] for at in np.argsort(-scores)[:_DIGIT_KEYS]]
    nearest = (reading.explanation.leader.topic,) if reading else ()
    return {
        "kept": kept,
        "reading": reading,
        "proposed": kept.topics if kept.review else kept.topics or nearest,
        "keyed": keyed,
        "topics": topics,
        "model_id": loaded.model.id,
    }
