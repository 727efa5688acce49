"""A language model as teacher: what it is asked, and which of its answers are learned."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np
from scipy.stats import rankdata

from router.config.servers import Llm
from router.connectors.base import grouped
from router.corrections.correction import Correction
from router.corrections.file import CorrectionsFile
from router.corrections.standing import Standing, digest, latest
from router.errors import RouterError
from router.message import Message
from router.model.contents import StoredModel
from router.training.datasets.example import Example
from router.training.evaluate import strongest_words
from router.training.learn.chat import Chat, Topics
from router.training.learn.retrainer import as_example
from router.training.learn.usefulness import Ranking, Scorer
from router.training.pool.answers import Answers, spread

_ROUNDS, _SMALLEST_ROUND = 10, 10
_DOUBT_POWER = 8  # steeper than for people, since the doubts are renewed after every round
_MOST_CANDIDATES, _MOST_LEARNED = 12_000, 5000  # the newest
_SLOPE = 2  # from scores to log-odds: low, so that a subject the model has not met is asked about
_CHECKS = 30  # messages so clear that they test the teacher
_LEAST_MERIT = 0.7  # about where wrong answers undo what the right ones teach
_LEAST_CLEAR_YESES, _ONE_TOPIC_SLACK = 0.25, 0.1
_STANDARD_ERRORS, _FEWEST_TO_GIVE_UP = 2.5, 100


class Teacher:
    """`base` is the model of the data alone."""

    def __init__(self, base: StoredModel) -> None:
        self._base, self._scorer, self._described = base, Scorer(base), base.manifest.descriptions
        self._wordings = {it: digest(self._described.get(it, it))[:6] for it in base.topics}
        self._several = base.manifest.independent or not base.manifest.exclusive

    def trusted(self, standing: Standing) -> tuple[list[Example], list[str]]:
        """The answers to learn from, and why others are left out."""
        current = self._current(standing)
        by_teacher = grouped(current, lambda it: [it.by])
        useless = {name: own for name, own in by_teacher.items() if not self._is_useful(own)}
        kept = latest(it for it in current if it.by not in useless)
        return [*map(as_example, kept)], [
            f"left out {len(own):,} answers of {name}, which seems too often wrong"
            for name, own in useless.items()
        ]

    def consult(
        self,
        llm: Llm,
        pool: Sequence[Message],
        store: CorrectionsFile,
        since: float,
        say: Callable[[str], None],
    ) -> list[str]:
        """Stores each answer as it comes, and returns warnings.

        What was asked about these topics `since` that time counts towards `max_messages`.
        """
        earlier = [it for it in store.read().asked if it.by == llm.model]
        spent = Counter(each for it in earlier if it.seconds >= since for each in {*it.question})
        room = {topic: llm.max_messages - spent[it] for topic, it in self._wordings.items()}
        # An independent topic is not asked about again for the sake of a new one.
        topics = tuple(it for it in room if room[it] > 0 or not self._base.manifest.independent)
        question = tuple(self._wordings[it] for it in topics)
        shown: dict[tuple[str, str], set[str]] = defaultdict(set)
        for it in earlier:
            shown[_text(it.message)].update(it.question)
        done = {text for text, own in shown.items() if own.issuperset(question)}
        done |= {_text(it.message) for it in store.read().corrections}
        candidates = {_text(it): it for it in pool[-_MOST_CANDIDATES:]}
        if not (total := min(max(0, *room.values()), len(candidates.keys() - done))):
            return [] if pool else [f"there are no unlabelled messages to ask {llm.model} about"]
        answered, notes, sent = list[Topics](), [], 0

        def keep(message: Message, said: Topics) -> None:
            judged = () if said is None else topics
            store.append([Correction(message, said or (), "llm", "", llm.model, judged, question)])
            answered.append(said)

        def so_far() -> list[Correction]:
            return [it for it in self._current(store.read()) if it.by == llm.model]

        say(f"Sending up to {total:,} messages to {llm}")
        try:
            chat = Chat(llm, explained(self._base, topics), several=self._several)
            for chosen in self._rounds([*candidates.values()], done, topics, total, so_far):
                chat.ask(chosen, keep)
                say(f"Asked about {(sent := sent + len(chosen)):,} of {total:,} messages")
        except RouterError as error:
            notes.append(f"stopped asking after {len(answered):,} answers: {error}")
        else:
            notes += [f"{sent - len(answered):,} requests failed"] * (sent > len(answered))
        if dropped := answered.count(None):
            notes.append(f"dropped {dropped:,} answers that were no list of known topics")
        return notes

    def _rounds(
        self,
        messages: list[Message],
        done: set[tuple[str, str]],
        topics: tuple[str, ...],
        total: int,
        so_far: Callable[[], list[Correction]],
    ) -> Iterator[list[Message]]:
        """First the clearest messages, then those in most doubt after the answers so far."""
        ranking = Ranking(messages, self._base)
        index = {_text(it): at for at, it in enumerate(messages)}
        known = {index[it] for it in done if it in index}
        columns = [self._base.topics.index(it) for it in topics]
        belief = self._scorer.scores([messages[at] for at in ranking.distinct])[:, columns]
        clearest = dict.fromkeys(np.argsort(-belief, axis=0)[:_CHECKS].ravel())  # topics take turns
        checks = [*clearest][: min(_CHECKS, (total + 1) // 2)]
        chosen, left = [at for row in checks if (at := ranking.distinct[row]) not in known], total
        while True:
            if chosen:
                yield [messages[at] for at in chosen]
            known, left, own = known.union(chosen), left - len(chosen), so_far()
            if not left or (len(own) >= _FEWEST_TO_GIVE_UP and self._is_hopeless(own)):
                return
            said = [as_example(it) for it in latest(own) if _text(it.message) in index]
            rows = [ranking.rows[index[_text(it.message)]] for it in said]
            answers = Answers.of(rows, said, topics)
            odds = spread(ranking.space, _SLOPE * belief, answers, several=self._several)
            with_none = np.sort(np.pad(odds, ((0, 0), (0, 1))))
            margins = np.abs(odds).min(1) if self._several else np.diff(with_none)[:, -1]
            count = min(max(total // _ROUNDS, _SMALLEST_ROUND), left)
            if not (chosen := ranking.most_useful(margins, known, count, _DOUBT_POWER)):
                return

    def _current(self, standing: Standing) -> list[Correction]:
        """An answer speaks for a topic only as long as that keeps its description."""
        found = []
        for it in standing.llm_answers[-_MOST_LEARNED:]:
            stale = {own for own in self._described if self._wordings[own] not in it.question}
            if judged := self._wordings.keys() & {*(it.judged or ())} - stale:
                topics = tuple(own for own in it.topics if own in judged)
                found.append(replace(it, topics=topics, judged=tuple(sorted(judged))))
        return found

    def _merit(self, answers: Sequence[Correction]) -> tuple[float, float]:
        """The chance that the base scores a yes above a no, and its standard error.

        This is the area under the ROC curve. It is a half for a teacher that guesses, and stays
        high for a good one even where the base files the wrong messages.
        """
        _, labels, unjudged = Answers.of([], [*map(as_example, answers)], self._base.topics)
        scores = np.where(unjudged, np.nan, self._scorer.scores([it.message for it in answers]))
        clearest = np.argsort(-scores, axis=None)[: min(_CHECKS, (len(answers) + 1) // 2)]
        if labels.flat[clearest].mean() < _LEAST_CLEAR_YESES:
            return 0.5, 0.0
        judged, yeses = np.maximum((~unjudged).sum(0), 1), labels.sum(0)
        ranks = (rankdata(scores, axis=0, nan_policy="omit") - 0.5) / judged
        leads = np.where(labels, ranks - 0.5, 0).sum(0)
        # Small models give one topic to nearly everything. A few good answers must not hide that.
        pairs, favourite = yeses * np.maximum(1 - yeses / judged, 0.5), yeses.argmax()
        of_favourite = leads[favourite] / pairs[favourite]
        lead = min(leads.sum() / pairs.sum(), of_favourite + _ONE_TOPIC_SLACK)
        return 0.5 + float(lead), float(12 * pairs.sum()) ** -0.5

    def _is_useful(self, answers: Sequence[Correction]) -> bool:
        merit, error = self._merit(answers)
        return merit >= max(_LEAST_MERIT, 0.5 + _STANDARD_ERRORS * error)

    def _is_hopeless(self, answers: Sequence[Correction]) -> bool:
        merit, error = self._merit(answers)
        return merit + _STANDARD_ERRORS * error < _LEAST_MERIT


def explained(model: StoredModel, topics: Sequence[str]) -> dict[str, str]:
    """What the teacher is told of each topic: its description, or else its strongest words."""
    words = dict(zip(model.topics, map(", ".join, strongest_words(model)), strict=True))
    described = model.manifest.descriptions
    return {it: described.get(it) or f"words such as {words[it]}" for it in topics}


def _text(message: Message) -> tuple[str, str]:
    return message.title, message.body
