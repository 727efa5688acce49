"""How cost grows with the training data, the messages' length, and topics and words."""

import random
import subprocess
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import msgspec
import numpy as np

import router
from benchmarks import corpora
from benchmarks.corpora import examples
from benchmarks.figures import MEGABYTES, TIMES, Figure, at_most
from benchmarks.models import model_file, scratch
from benchmarks.timing import race, seconds
from router.message import Message
from router.model.store import load
from router.training.datasets.example import Example
from router.training.train.trainer import train

_TOPICS, _WORDS, _EACH, _LENGTH = 1000, 200_000, 20, 100

# ru_maxrss would count the memory of the process that forked this one.
_REPORT_PEAK = """
import atexit, re, runpy, sys
peak = lambda: re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]
atexit.register(lambda: print(peak(), file=sys.stderr))
runpy.run_module("router", run_name="__main__")
"""


def figures() -> Iterator[Figure]:
    yield _more_data()
    yield _longer_messages()
    yield from _many_topics()
    yield from _start_up()


def _more_data() -> Figure:
    """Ten copies of each story, each with a tenth of its words left out."""
    stories, chance = examples(corpora.reuters_r90().train), random.Random(0)
    copies = [
        Example(
            Message(
                "",
                it.message.title,
                " ".join(w for w in it.message.body.split() if chance.random() > 0.1),
            ),
            it.topics,
        )
        for it in stories * 10
    ]
    small, large = seconds(lambda: train(stories)), seconds(lambda: train(copies))
    beside = f"{large:.0f} s for {len(copies):,} stories"
    return Figure("Training time, ten times the data", TIMES.format(large / small), beside=beside)


def _longer_messages() -> Figure:
    corpus = corpora.reuters_r90()
    model, stories = router.Model.load(model_file(corpus)), [it.raw for it in corpus.test]
    longer = [
        msgspec.json.encode(story | {"body": f"{story['body']} " * 10})
        for story in map(msgspec.json.decode, stories)
    ]
    short, long = race(partial(model.classify_many, stories), partial(model.classify_many, longer))
    return Figure("Classifying time, each body ten times over", TIMES.format(long / short))


def _many_topics() -> Iterator[Figure]:
    data, model = scratch("large") / "data.jsonl", scratch("large") / "large.model"
    data.write_bytes(msgspec.json.Encoder().encode_lines(list(_generated())))
    peaks: list[float] = []
    took = seconds(lambda: peaks.append(peak_megabytes("train", data, "--model", model)))
    size = (
        f"{len(load(model).weighting.terms):,} words, a file of {model.stat().st_size / 1e6:.0f} MB"
    )
    serving = peak_megabytes("classify", "--model", model, data)
    yield at_most("Memory to classify, 1,000 topics", serving, 1000, MEGABYTES, size)
    yield at_most("Memory to train, 1,000 topics", peaks[0], 1000, MEGABYTES, f"{took:.0f} s")


def _generated() -> Iterator[dict[str, object]]:
    """Half of a message's words are its topic's own, and half follow Zipf's law."""
    chance, own = np.random.default_rng(0), _WORDS // _TOPICS
    for number in range(_TOPICS * _EACH):
        topic, turn = divmod(number, _EACH)
        surely = np.arange(turn, own, _EACH)  # so that every word occurs
        mine = np.r_[surely, chance.integers(0, own, _LENGTH // 2 - len(surely))] * _TOPICS + topic
        words = chance.permutation(np.r_[mine, chance.zipf(1.2, _LENGTH // 2) % _WORDS])
        body = " ".join(f"w{word}" for word in words)
        yield {"id": number, "title": "", "body": body, "topics": [f"t{topic}"]}


def _start_up() -> Iterator[Figure]:
    config = scratch("start") / "router.yaml"
    config.write_text(f"model: {model_file(corpora.reuters_r90())}\ninput: {{topics: [inbox]}}\n")
    commands = ["-c", "import numba, sklearn.svm"], ["-m", "router", "--help"]
    commands += (["-m", "router", "check", "--config", str(config)],)
    run = partial(subprocess.run, check=True, capture_output=True)
    loading, *own = (
        min(seconds(partial(run, [sys.executable, *it])) for _ in range(3)) for it in commands
    )
    for name, took in zip(("--help", "check"), own, strict=True):
        beside = f"{took:.2f} s, against {loading:.2f} s"
        yield Figure(
            f"`router {name}`, against loading Numba and scikit-learn",
            TIMES.format(took / loading),
            beside=beside,
        )


def peak_megabytes(*arguments: str | Path) -> float:
    """The most memory, in MB, that a `router` command holds."""
    command = [sys.executable, "-c", _REPORT_PEAK, *map(str, arguments)]
    done = subprocess.run(command, check=True, capture_output=True, text=True)
    return int(done.stderr.split()[-1]) * 1024 / 1e6
