"""The peer that a Python team would otherwise build: Quix Streams around fastText.

python -m benchmarks.kafka.quix ADDRESS GROUP FROM MODEL

A record goes unchanged to GROUP.TOPIC for each topic that passes, or else to GROUP.unrouted.
"""

import gc
import string
import sys

import fasttext
import msgspec
from quixstreams import Application

_TO_SPACES = str.maketrans(dict.fromkeys(string.punctuation + string.whitespace, " "))


class Story(msgspec.Struct):
    title: str
    body: str


def route(address: str, group: str, origin: str, model_file: str) -> None:
    model, decode = fasttext.load_model(model_file), msgspec.json.Decoder(Story).decode
    app = Application(
        address,
        consumer_group=group,
        auto_offset_reset="earliest",
        commit_interval=1,
        auto_create_topics=False,
        loglevel="WARNING",
        consumer_extra_config={"fetch.queue.backoff.ms": 10},
        producer_extra_config={"linger.ms": 100},  # for large batches
    )
    outputs = {
        label: app.topic(f"{group}.{label.removeprefix('__label__')}", value_serializer="bytes")
        for label in [*model.labels, "unrouted"]
    }

    def classify(raw: bytes) -> list[tuple[bytes, str, float]]:
        story = decode(raw)
        text = f"{story.title} {story.body}".lower().translate(_TO_SPACES)
        [labels], [chances] = model.predict([text], k=-1, threshold=0.5)
        found = list(zip(labels, chances.tolist(), strict=True)) or [("unrouted", 0.0)]
        return [(raw, label, chance) for label, chance in found]

    stream = app.dataframe(app.topic(origin, value_deserializer="bytes"))
    stream = stream.apply(classify, expand=True)
    stream = stream.set_headers(lambda it, *_: [("topic", it[1]), ("probability", f"{it[2]:.4f}")])
    stream = stream.apply(lambda it: it[0])
    stream.to_topic(lambda value, key, timestamp, headers: outputs[headers[0][1]])
    gc.freeze()  # as in the daemon
    gc.set_threshold(50_000)
    app.run()


if __name__ == "__main__":
    route(*sys.argv[1:])
