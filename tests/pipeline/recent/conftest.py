import json
from itertools import count

import pytest

from router.connectors.configuration import Settings
from router.daemon.runtime import routing_runtime
from router.model import store
from router.pipeline.envelope import Envelope


class Desk:
    """A daemon's processor, fed by hand."""

    def __init__(self, model, keys):
        self.runtime = routing_runtime(Settings.model_validate(keys), model)
        self.memory, self._offsets = self.runtime.recall.memory, count()

    def envelopes(self, *messages, topic="in", at=0):
        raws = [(it if isinstance(it, str) else json.dumps(it)).encode() for it in messages]
        return [Envelope(raw, f"{topic}/0/{next(self._offsets)}", at) for raw in raws]

    def process(self, envelopes):
        return self.runtime.processor.process(envelopes)

    def decide(self, *messages, **origin):
        return self.process(self.envelopes(*messages, **origin)).decisions

    def learn_from(self, other):
        for name, segment in other.memory.unsaved.items():
            assert self.memory.restore(name, segment)
        return self


@pytest.fixture
def desk(toy_model):
    return lambda **keys: Desk(store.load(toy_model), keys)
