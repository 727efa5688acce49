import math

import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.sparse import csr_array

from router.message import Message
from router.training.datasets.example import Example
from router.training.train.calibration import priority_curve
from router.training.train.svm_solver import fit_svm
from router.training.train.trainer import train


@pytest.mark.parametrize("seed", range(3))
def test_the_svm_reaches_the_minimum_that_a_general_solver_finds(seed):
    chance = np.random.default_rng(seed)
    features = chance.random((60, 20)) * (chance.random((60, 20)) < 0.2)
    labels, costs = chance.random((60, 3)) < 0.3, chance.uniform(0.5, 2, (60, 3))
    fitted = fit_svm(csr_array(features), labels, costs)
    for topic in range(3):

        def objective(weights, topic=topic):
            signs, cost = np.where(labels[:, topic], 1, -1), costs[:, topic]
            return (
                weights @ weights / 2
                + cost @ np.maximum(0, 1 - signs * (features @ weights - 1)) ** 2
            )

        assert objective(fitted.weights[:, topic]) == pytest.approx(
            minimize(objective, np.zeros(20)).fun, rel=1e-3
        )


def test_log_odds_of_a_worked_example():
    texts = {"wheat wheat price": "grain", "oil price price price barrel": "crude", "oil": "crude"}
    examples = [Example(Message("", body=text), (topic,)) for text, topic in texts.items()]
    model = train(examples, evidence="log-odds").model
    grain = dict(zip(model.vocabulary.words(), model.weights.evidence[:, 1], strict=True))
    assert grain["wheat"] == pytest.approx(math.log((2.01 / 3.04) / (0.01 / 6.04)))
    assert grain["price"] == pytest.approx(math.log((1.01 / 3.04) / (3.01 / 6.04)))
    assert model.weights.prior[1] == pytest.approx(math.log(1 / 2))


def test_priority_is_the_percentile_of_confidence():
    confidences = np.random.default_rng(0).beta(2, 5, 5000)
    curve = priority_curve(confidences)
    quantiles = np.quantile(confidences, [0.1, 0.5, 0.8])
    assert np.interp(quantiles, *curve) == pytest.approx([0.1, 0.5, 0.8], abs=0.005)
