"""Logistic regression with soft targets, drawn towards the usual coefficients."""

from collections.abc import Sequence

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from router.kernels.arrays import Doubles


def logistic(
    inputs: Doubles, right: Doubles, wrong: Doubles, usual: Sequence[float], pull: float = 1.0
) -> Doubles:
    """A row stands for so many `right` cases and so many `wrong`. No usual slope turns negative."""
    weights = right + wrong

    def loss(coefficients: Doubles) -> tuple[float, Doubles]:
        logits, away = np.einsum("ij,j", inputs, coefficients), coefficients - usual
        value = (weights * np.logaddexp(0, logits) - right * logits).sum()
        slopes = np.einsum("ij,i", inputs, weights * expit(logits) - right)
        return value + pull * (away**2).sum() / 2, slopes + pull * away

    bounds = [(0 if at and it > 0 else None, None) for at, it in enumerate(usual)]
    return np.asarray(minimize(loss, usual, jac=True, bounds=bounds).x)


def platt(
    scores: Sequence[Doubles],
    right: Doubles,
    wrong: Doubles,
    usual: Sequence[float],
    pull: float = 1.0,
) -> list[float]:
    """The intercept, then a slope for each of the `scores`, by Platt's softened targets."""
    targets = right * (right.sum() + 1) / (right.sum() + 2) + wrong / (wrong.sum() + 2)
    inputs = np.column_stack([np.ones(len(right)), *scores])
    return list(map(float, logistic(inputs, targets, right + wrong - targets, usual, pull)))
