"""scikit-learn, fastText and bogofilter, each set up as its own users would."""

import string
import subprocess
import time
from collections.abc import Iterable, Sequence
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import fasttext
import msgspec
import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.preprocessing import MultiLabelBinarizer
from sklearn.svm import LinearSVC

from router.message import Message
from router.training.datasets.example import Example

_TO_SPACES = str.maketrans(dict.fromkeys(string.punctuation + string.whitespace, " "))


class Story(msgspec.Struct):
    title: str
    body: str


decode_story = msgspec.json.Decoder(Story).decode


def text_of(message: Message) -> str:
    return f"{message.sender_name} {message.sender} {(message.title + ' ') * 3}{message.body}"


class ScikitLearn:
    """Sublinear tf-idf, the title three times, balanced classes, all topics in one product."""

    def __init__(self, examples: Sequence[Example]) -> None:
        self._vectorizer = TfidfVectorizer(sublinear_tf=True, dtype=np.float32)
        vectors = self._vectorizer.fit_transform(text_of(it.message) for it in examples)
        binarizer = MultiLabelBinarizer()
        labels = binarizer.fit_transform(it.topics for it in examples)
        fitted = [
            LinearSVC(class_weight="balanced", random_state=0, max_iter=10_000).fit(vectors, y)
            for y in labels.T
        ]
        self._weights = np.ascontiguousarray(np.vstack([it.coef_ for it in fitted]).T, np.float32)
        self._bias = np.array([it.intercept_[0] for it in fitted], np.float32)
        self._topics, self._several = binarizer.classes_, labels.sum(1).max() > 1

    def scores(self, texts: Sequence[str]) -> np.ndarray:
        return self._vectorizer.transform(texts) @ self._weights + self._bias

    def predict(self, texts: Sequence[str]) -> list[list[str]]:
        scores = self.scores(texts)
        taken = (scores > 0) & self._several
        taken[np.arange(len(scores)), scores.argmax(1)] = True
        return [self._topics[row].tolist() for row in taken]

    def predict_json(self, raws: Sequence[bytes]) -> list[list[str]]:
        return self.predict([f"{(it.title + ' ') * 3}{it.body}" for it in map(decode_story, raws)])


class FastText:
    """One-vs-all loss, 100 epochs, one thread, lower-cased text without punctuation."""

    def __init__(self, examples: Sequence[Example], folder: Path) -> None:
        lines = (
            "".join(f"__label__{topic} " for topic in it.topics) + self._clean(it.message) + "\n"
            for it in examples
        )
        (folder / "fasttext.txt").write_text("".join(lines))
        # On one thread fastText leaves most of its matrix unset, so it needs fresh memory.
        with ProcessPoolExecutor(1, get_context("spawn")) as fresh:
            self.training_seconds = fresh.submit(_train_fasttext, folder).result()
        self.file = folder / "fasttext.bin"
        self._model = fasttext.load_model(str(self.file))

    def predict_pairs(self, pairs: Iterable[tuple[str, str]]) -> list[list[str]]:
        """The timed call, on titles and bodies: the topics that pass, with their prefix left on."""
        texts = [f"{title} {body}".lower().translate(_TO_SPACES) for title, body in pairs]
        return self._model.predict(texts, k=-1, threshold=0.5)[0]

    def predict(self, messages: Sequence[Message]) -> list[list[str]]:
        """Those that pass, or else the best."""
        found = zip(*self._model.predict([self._clean(it) for it in messages], k=-1), strict=True)
        return [
            [label.removeprefix("__label__") for label in labels[: max(1, (chances >= 0.5).sum())]]
            for labels, chances in found
        ]

    @staticmethod
    def _clean(story: Message) -> str:
        return f"{story.title} {story.body}".lower().translate(_TO_SPACES)


def _train_fasttext(folder: Path) -> float:
    start = time.perf_counter()
    model = fasttext.train_supervised(
        str(folder / "fasttext.txt"), loss="ova", epoch=100, lr=0.5, thread=1, verbose=0
    )
    took = time.perf_counter() - start
    model.save_model(str(folder / "fasttext.bin"))
    return took


class Bogofilter:
    """One process in bulk mode, given the files' names."""

    def __init__(self, spam: Sequence[Path], ham: Sequence[Path], folder: Path) -> None:
        self._folder = folder
        self._run("-s", spam)
        self._run("-n", ham)

    def classify(self, files: Sequence[Path]) -> None:
        verdicts = self._run("-T", files).splitlines()
        if len(verdicts) != len(files):
            raise RuntimeError(f"bogofilter judged {len(verdicts)} of {len(files)} mails")

    def _run(self, action: str, files: Sequence[Path]) -> bytes:
        command = ["bogofilter", "-C", "-d", str(self._folder), "-b", action]
        names = "".join(f"{file}\n" for file in files).encode()
        done = subprocess.run(command, input=names, capture_output=True, check=False)
        if done.returncode > 2:  # 0 to 2 are the last verdict
            raise RuntimeError(done.stderr.decode())
        return done.stdout
