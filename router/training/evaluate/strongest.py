"""The words that speak most for each topic."""

import numpy as np

from router.model.contents import StoredModel


def strongest_words(model: StoredModel, count: int = 8) -> list[list[str]]:
    """By the SVM's weight, which one odd message cannot make large as it can a word's evidence."""
    spellings, found = model.spellings(), []
    for topic in range(len(model.topics)):
        weights = model.weights.svm_column(topic)
        if model.manifest.descriptions:  # a word that counts for little is given a large weight
            weights = weights * model.weighting.terms
        best = np.argpartition(-weights, min(count, len(weights) - 1))[:count]
        ranked = best[np.argsort(-weights[best])]
        found.append([spellings[row] for row in ranked if weights[row] > 0])
    return found
