import os
import re
from collections import Counter

import pytest

from router.cli.demo.tour import TRAINING, captions
from router.pipeline.read.split import raw_messages
from router.training.datasets.load import load
from tests.support.commands import router
from tests.support.kafka import broker  # noqa: F401 - a fixture

NARROW = {**os.environ, "COLUMNS": "80"}


def check_ranking(output):
    priorities = [float(found) for found in re.findall(r"^(\d\.\d\d) ", output, re.MULTILINE)]
    assert len(priorities) >= 15
    assert priorities == sorted(priorities, reverse=True)
    assert all(caption[:20] in output for caption in captions().values())
    assert re.search(r"billing +accumulator +\d+ +Invoice 3307", output)
    assert re.search(r"unrouted .*tomato", output)
    assert re.search(r"unreadable .*invalid_json", output)


@pytest.mark.slow
def test_the_demo_ranks_every_sample_and_leaves_nothing_behind(tmp_path):
    done = router("demo", cwd=tmp_path, env=NARROW)
    check_ranking(done.stdout)
    assert "model-written" in done.stdout
    assert all("compiling the kernels" in it for it in done.stderr.splitlines())  # on first use
    assert not list(tmp_path.iterdir())


def test_the_demo_runs_through_kafka(broker):  # noqa: F811 - the fixture
    output = router("demo", "--kafka", broker.address, env=NARROW).stdout
    check_ranking(output)
    group = re.search(r"demo-\w+", output)[0]
    assert {f"{group}.billing", f"{group}.dead-letter"} <= set(broker.topics())


@pytest.mark.slow
def test_a_malformed_address_is_refused():
    done = router("demo", "--kafka", "no such:place", check=False)
    assert (done.returncode, done.stdout) == (1, "")
    assert "is not HOST:PORT" in done.stderr


def test_every_topic_has_enough_samples_and_none_is_in_the_inbox():
    examples = load([TRAINING]).examples
    assert len(examples) == len(list(raw_messages(TRAINING)))
    assert min(Counter(topic for each in examples for topic in each.topics).values()) >= 35
    assert not {each.message.title for each in examples} & set(captions().values())
