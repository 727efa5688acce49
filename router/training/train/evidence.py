"""What a word tells a topic's machine: learned, or the paper's log-odds."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from router.kernels.arrays import Doubles, Flags, Floats, Longs
from router.kernels.compiled import inlined, kernel
from router.model.contents import Weighting
from router.training.train.corpus import OPENING_WORDS, Openings
from router.training.train.svm_solver import Linear

SMOOTHING = 0.01
_CHECKPOINTS = np.array([8, 20, 50, OPENING_WORDS])
_EPOCHS = 4
_LEAST_STEPS = 8000  # little data is gone over more often
_RATE = 0.03
_START_RATE = np.float32(0.1)  # of the words' rate
_HEAD_START = 2.0  # the SVM's weights, times this, are where learning begins
_TEACHER_SHARE = 0.7
_TEACHER_SLOPE = 4.0
_RIVAL_SHARE = 0.35


class _Lesson(NamedTuple):
    openings: Openings
    messages: Longs  # which of the openings are taught
    scales: Floats  # by row
    targets: Floats  # messages x topics
    emphasis: Floats  # by message
    checkpoints: Longs


def log_odds(occurrences: csr_array, labels: Flags) -> Floats:
    """V(w) = ln(share of w in the topic's words / share of w in the others' words).

    The smoothing is in the totals too, or a small topic's shares would add up to far over 1,
    and every word would speak for it.
    """
    inside = np.asarray(occurrences.T @ labels.astype(np.float64))
    everywhere = occurrences.sum(0, dtype=np.float64)[:, None]
    added = SMOOTHING * max(int(np.count_nonzero(everywhere)), 1)
    inside_share = (inside + SMOOTHING) / (inside.sum(0) + added)
    outside_share = (everywhere - inside + SMOOTHING) / (everywhere.sum() - inside.sum(0) + added)
    return np.asarray(np.log(inside_share / outside_share), np.float32)


def prior_odds(labels: Flags) -> Doubles:
    inside = np.maximum(labels.sum(0), 0.5)
    return np.asarray(np.log(inside / np.maximum(len(labels) - inside, 0.5)))


def from_svm(svm: Linear, weighting: Weighting) -> Linear:
    """A word speaks for the topics that it suits nearly as well as its best, and against others."""
    weights = svm.weights * (weighting.terms / np.float32(np.sqrt(weighting.unknown)))[:, None]
    best = np.maximum(weights.max(1, keepdims=True), 0)
    return Linear(weights - _RIVAL_SHARE * best, np.zeros_like(svm.bias))


def learn(
    openings: Openings,
    messages: Longs,
    terms: Floats,
    labels: Flags,
    emphasis: Floats,
    weights: Floats,
    scores: Floats,
) -> Linear:
    """Logistic regression on each message's first words, taught by the labels and the SVM.

    The SVM has read every word of every message, so it knows words that no opening holds.
    Learning starts from its `weights`, and overwrites them.
    """
    fed = terms[openings.rows]
    scales = terms / np.sqrt(np.mean(fed[fed > 0] ** 2) if fed.any() else 1, dtype=np.float32)
    taught = 0.5 + 0.5 * np.tanh(_TEACHER_SLOPE / 2 * scores)
    targets = (_TEACHER_SHARE * taught + (1 - _TEACHER_SHARE) * labels).astype(
        np.float32, order="C"
    )
    lesson = _Lesson(openings, messages, scales, targets, emphasis, _CHECKPOINTS)
    weights *= np.float32(_HEAD_START)
    fitted = Linear(weights, prior_odds(labels).astype(np.float32))
    errors = np.zeros((len(_CHECKPOINTS) + 1, labels.shape[1]), np.float32)
    epochs = max(_EPOCHS, min(_LEAST_STEPS // len(messages), 10 * _EPOCHS))
    shuffler = np.random.RandomState(0)
    for epoch in range(epochs):
        rate = np.float32(_RATE * (1 - epoch / epochs))
        _descend(lesson, shuffler.permutation(len(messages)), rate, fitted, errors)
    np.multiply(fitted.weights, scales[:, None], out=fitted.weights)
    return fitted


@kernel
def _descend(
    lesson: _Lesson, order: Longs, rate: np.float32, fitted: Linear, errors: Floats
) -> None:
    for example in order:
        stages = _errors_at_checkpoints(lesson, example, fitted, errors)
        # A word has a part in the error at every checkpoint from its own on.
        for stage in range(stages - 2, -1, -1):
            for topic in range(errors.shape[1]):
                errors[stage, topic] += errors[stage + 1, topic]

        openings, message, stage = lesson.openings, lesson.messages[example], 0
        for at in range(openings.firsts[message], openings.firsts[message + 1]):
            while openings.positions[at] > lesson.checkpoints[stage]:
                stage += 1
            step = rate * openings.gains[at] * lesson.scales[openings.rows[at]]
            row, error = fitted.weights[openings.rows[at]], errors[stage]
            for topic in range(len(row)):
                row[topic] += step * error[topic]
        for topic in range(len(fitted.bias)):
            fitted.bias[topic] += rate * _START_RATE * errors[0, topic]


@inlined
def _errors_at_checkpoints(lesson: _Lesson, example: int, fitted: Linear, errors: Floats) -> int:
    """Return how many checkpoints the message reaches. The last row of `errors` is scratch."""
    openings, message, logits = lesson.openings, lesson.messages[example], errors[-1]
    at, end = openings.firsts[message], openings.firsts[message + 1]
    for topic in range(len(logits)):
        logits[topic] = fitted.bias[topic]
    stage = 0
    while stage == 0 or at < end:
        while at < end and openings.positions[at] <= lesson.checkpoints[stage]:
            value = openings.gains[at] * lesson.scales[openings.rows[at]]
            row = fitted.weights[openings.rows[at]]
            for topic in range(len(logits)):
                logits[topic] += value * row[topic]
            at += 1
        for topic in range(len(logits)):
            error = lesson.targets[example, topic] - 1 / (1 + np.exp(-logits[topic]))
            errors[stage, topic] = lesson.emphasis[example] * error
        stage += 1
    return stage
