"""The methods' names, and what the papers print. No figure is measured, and no method reads one."""

from typing import Any

Results = dict[str, Any]  # a part of results.json, which is set beside these figures

TITLES = {
    "router": "Router's default",
    "find_similar": "Find Similar",
    "naive_bayes": "Naive Bayes",
    "bayes_net": "Bayes net",
    "decision_tree": "Decision tree",
    "svm": "SVM",
    "all_words_svm": "SVM, all words",
    "knn": "kNN",
    "least_squares": "Least squares",
    "neural_net": "Neural net",
    "random_walk": "Random walk",
    "accumulator": "Accumulator",
}

DUMAIS_METHODS = ("find_similar", "naive_bayes", "bayes_net", "decision_tree", "svm")
_BREAKEVEN = {
    "earn": (92.9, 95.9, 95.8, 97.8, 98.0),
    "acq": (64.7, 87.8, 88.3, 89.7, 93.6),
    "money-fx": (46.7, 56.6, 58.8, 66.2, 74.5),
    "grain": (67.5, 78.8, 81.4, 85.0, 94.6),
    "crude": (70.1, 79.5, 79.6, 85.0, 88.9),
    "trade": (65.1, 63.9, 69.0, 72.5, 75.9),
    "interest": (63.4, 64.9, 71.3, 67.1, 77.7),
    "ship": (49.2, 85.4, 84.4, 74.2, 85.6),
    "wheat": (68.9, 69.7, 82.7, 92.5, 91.8),
    "corn": (48.2, 65.3, 76.4, 91.8, 90.3),
    "top10": (64.6, 81.5, 85.0, 88.4, 92.0),
    "all": (61.7, 75.2, 80.0, None, 87.0),
}
BREAKEVEN = {row: dict(zip(DUMAIS_METHODS, it, strict=True)) for row, it in _BREAKEVEN.items()}
TOP_TEN = tuple(BREAKEVEN)[:10]
MODAPTE = (9603, 3299)
FITTING_STORIES = 7147  # of the training stories; the rest validate
FASTEST_FIRST = ("find_similar", "svm", "naive_bayes", "decision_tree", "bayes_net")
INTEREST_WORDS = {
    "up": ("prime", "rate", "interest", "rates", "discount"),
    "down": ("dlrs", "world", "sees", "year", "group"),
}
TOP_TEN_BY_PERCENT = {10: 89.6, 5: 86.2, 1: 72.6}  # of the positive examples
STABLE_EXAMPLES = 20
PHRASES_CHANGE = -0.2

THRESHOLDS = (0, 1, 2, 5, 10, 25, 50, 75, 100, 200)
USUAL_THRESHOLD = 25
LEE = {
    "random_walk": {
        "words": (1.06, 1.59, 1.99, 3.45, 6.72, 15.7, 29.0, 40.4, 49.9, 75.1),
        "error_percent": (18.5, 8.1, 4.7, 1.8, 1.1, 1.0, 1.0, 1.0, 1.0, 1.0),
    },
    "accumulator": {
        "words": (1.06, 1.54, 1.88, 2.96, 5.48, 12.8, 24.9, 35.9, 45.3, 71.2),
        "error_percent": (18.5, 8.5, 5.4, 2.4, 1.6, 1.2, 1.1, 1.1, 1.1, 1.1),
    },
}
MEAN_WORDS = 120
MACHINE_PRECISION = (0.6, 0.7)
BASELINE_PRECISION = 0.9
