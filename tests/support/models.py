"""Small models, made in the test's own process."""

import numpy as np

from router.config.settings import Settings
from router.message import Message
from router.model.contents import MACHINES, Manifest, StoredModel, Vocabulary, padded
from router.pipeline.classify import characters, words
from router.pipeline.classify.classifier import Classifier
from router.pipeline.classify.texts import pack
from router.pipeline.classify.words import EVEN_GAINS, STANDARD
from router.training.datasets.example import Example
from router.training.train.calibration import UNTUNED, USUAL_SVM
from router.training.train.fitting import empty_tables
from tests.support.toy import WORDS, story


def toy_examples(each=60):
    return [
        Example(Message(**story(topic, number)), (topic,))
        for number in range(each)
        for topic in WORDS
    ]


def decide(model, text, **keys):
    message = text if isinstance(text, Message) else Message("id", body=text)
    return Classifier(model, Settings.model_validate(keys)).classify([message])[0][0]


def topics_of(decision):
    return [assignment.topic for assignment in decision.topics]


def model_from(spellings, evidence, svm, *, final=False, exclusive=False, **per_topic):
    """A model with the given words x topics weights, whose topics are t0, t1..."""
    rows, topics = np.shape(evidence)
    tables = characters.current()
    keys = words.features(pack([Message("", body=" ".join(spellings))]), tables, STANDARD).keys
    text = np.frombuffer("\n".join(spellings).encode(), np.uint8).copy()
    weights = empty_tables(rows, padded(topics), None)
    weights.evidence[:, :topics], weights.svm[:, :topics] = evidence, svm
    for name, values in per_topic.items():
        getattr(weights, name)[:topics] = values
    weighting = STANDARD._replace(
        gains=EVEN_GAINS, terms=np.linspace(1, 2, rows, dtype=np.float32), unknown=1.5
    )
    manifest = Manifest(
        topics=tuple(f"t{number}" for number in range(topics)),
        examples=[1] * topics,
        evidence="log-odds" if final else "learned",
        svm="tf-idf",
        exclusive=exclusive,
        svm_thresholds=[0.0] * topics,
        svm_sigmoid=USUAL_SVM,
        machines=dict.fromkeys(MACHINES, UNTUNED),
    )
    vocabulary = Vocabulary(keys.copy(), np.arange(rows, dtype=np.int32), text)
    return StoredModel(manifest, tables, vocabulary, weighting, weights)
