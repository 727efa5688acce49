"""The peer that a Python team would otherwise build: Quix Streams around fastText.

python -m benchmarks.kafka.quix ADDRESS GROUP FROM MODEL

A record goes unchanged to GROUP.TOPIC for each topic that passes, or else to GROUP.unrouted.
A batching sink does the work, because that costs less than a chain of steps for each record.
"""

import gc
import string
import sys

import fasttext
import msgspec
from confluent_kafka import Producer
from quixstreams import Application
from quixstreams.sinks import BatchingSink, SinkBatch

_TO_SPACES = str.maketrans(dict.fromkeys(string.punctuation + string.whitespace, " "))


class Story(msgspec.Struct):
    title: str
    body: str


class RoutingSink(BatchingSink):
    def __init__(self, address: str, group: str, model_file: str) -> None:
        super().__init__()
        self._model, self._decode = (
            fasttext.load_model(model_file),
            msgspec.json.Decoder(Story).decode,
        )
        self._outputs = {
            label: f"{group}.{label.removeprefix('__label__')}"
            for label in [*self._model.labels, "unrouted"]
        }
        self._producer = Producer(
            {
                "bootstrap.servers": address,
                "enable.idempotence": True,
                "linger.ms": 1000,  # for large batches; `flush` does not wait for it
                "delivery.report.only.error": True,
                "on_delivery": lambda error, _: sys.exit(str(error)),
            }
        )

    def write(self, batch: SinkBatch) -> None:
        raws = [item.value for item in batch]
        texts = [
            f"{it.title} {it.body}".lower().translate(_TO_SPACES) for it in map(self._decode, raws)
        ]
        found = self._model.predict(texts, k=-1, threshold=0.5)
        for raw, labels, chances in zip(raws, *found, strict=True):
            for label, chance in zip(labels or ["unrouted"], chances.tolist() or [0], strict=True):
                headers = [("topic", label), ("probability", f"{chance:.4f}")]
                self._producer.produce(self._outputs[label], raw, headers=headers)
        self._producer.flush()


def route(address: str, group: str, origin: str, model_file: str) -> None:
    app = Application(
        address,
        consumer_group=group,
        auto_offset_reset="earliest",
        commit_interval=1,
        commit_every=10_000,
        loglevel="WARNING",
        consumer_extra_config={"fetch.queue.backoff.ms": 10},
    )
    stream = app.dataframe(app.topic(origin, value_deserializer="bytes"))
    stream.sink(RoutingSink(address, group, model_file))
    gc.freeze()  # as in the daemon
    gc.set_threshold(50_000)
    app.run()


if __name__ == "__main__":
    route(*sys.argv[1:])
