"""python -m benchmarks.soak: exits 0 if memory stays flat and the audit passes.

One daemon routes Reuters stories and bad records at a steady rate. Its metrics are scraped
every five seconds, and its model is reloaded every minute.
"""

import argparse
import statistics
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import msgspec

from benchmarks.chaos.feeder import Feeder
from benchmarks.chaos.fleet import Fleet
from benchmarks.corpora import examples, reuters_r90
from benchmarks.kafka.usage import open_files, resident_mb
from router.model.store import save
from router.training.train.trainer import train
from tests.support.kafka import Broker

_SAMPLE_SECONDS, _SAMPLES_A_RELOAD = 5, 12
_FLAT = 1.03  # the last quarter's median memory, over the second's


class Sample(NamedTuple):
    megabytes: float
    files: int
    lag: float


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.soak", description=__doc__)
    parser.add_argument("--minutes", type=int, default=20)
    parser.add_argument("--rate", type=int, default=500, help="messages a second")
    parser.add_argument("--delivery", default="at_least_once")
    parser.add_argument("--model", type=Path, help="one trained on Reuters, to save training it")
    options = parser.parse_args()
    corpus = reuters_r90()
    stories = [msgspec.json.decode(story.raw) for story in corpus.test]

    def numbered(number: int) -> bytes:
        return msgspec.json.encode({**stories[number % len(stories)], "id": f"soak-{number}"})

    with tempfile.TemporaryDirectory() as scratch, Broker(Path(scratch, "kafka")) as broker:
        model = options.model or Path(scratch, "reuters.model")
        if not options.model:
            save(train(examples(corpus.train)).model, model)
        kafka = {"bootstrap_servers": broker.address, "delivery": options.delivery}
        feeder = Feeder(broker, numbered, options.rate)
        with Fleet(Path(scratch), broker, feeder.topic, [model], kafka) as fleet:
            samples = _watch(fleet, feeder, 60 * options.minutes)
            fleet.drain(feeder.sent)
            audit = fleet.audit()
            reloads = fleet.logged()["reloaded"]

    quarter = len(samples) // 4
    quarters = [samples[n * quarter : (n + 1) * quarter] for n in range(4)]
    medians = [statistics.median(sample.megabytes for sample in part) for part in quarters]
    is_flat = medians[3] <= _FLAT * medians[1]
    passes = audit.passes(feeder.sent, "exactly_once")  # with no fault, there is no duplicate
    print(f"{options.delivery}: {feeder.sent} messages, {reloads} reloads")
    print("median MB by quarter: ", *(f"{median:.1f}" for median in medians))
    print("most open files by quarter: ", *(max(s.files for s in part) for part in quarters))
    print(f"greatest lag: {max(sample.lag for sample in samples):.0f}")
    print(f"memory {'is flat' if is_flat else 'GROWS'}; {audit} {'passes' if passes else 'FAILS'}")
    return 0 if is_flat and passes else 1


def _watch(fleet: Fleet, feeder: Feeder, seconds: int) -> list[Sample]:
    daemon = fleet.add().ready()
    feeder.start()
    start, pid, samples = time.monotonic(), daemon.process.pid, []
    for number in range(1, seconds // _SAMPLE_SECONDS + 1):
        time.sleep(max(0, start + number * _SAMPLE_SECONDS - time.monotonic()))
        samples.append(Sample(resident_mb(pid), open_files(pid), daemon.metric("router_lag")))
        if number % _SAMPLES_A_RELOAD == 0:
            fleet.swap_model()
    feeder.finish()
    return samples


if __name__ == "__main__":
    sys.exit(main())
