import asyncio
import threading

import pytest

from router.connectors.base import UnfinishedError
from router.connectors.configuration import Settings
from router.daemon.crashes import CrashGuard
from router.daemon.health import Monitor
from router.daemon.loop import MAX_MESSAGES, Loop
from router.daemon.metrics import Metrics
from router.daemon.runtime import Runtime
from router.errors import RouterError, TransientError
from tests.support.memory_endpoints import MemorySink, MemorySource, NumberProcessor


class Rig:
    def __init__(self, batches, source=(), sink=(), window_ms=0, once=True, patience=None):
        self.story, self.metrics = [], Metrics("group")
        self.settings = Settings.model_validate({"priority": {"window_ms": window_ms}})
        self.sink = MemorySink(self.story, sink)
        self.loop = Loop(
            MemorySource(self.story, batches, source, once),
            self.sink,
            Runtime(self.settings, NumberProcessor()),
            Monitor(self.metrics),
            CrashGuard(),
            patience,
        )

    async def run(self):
        await asyncio.wait_for(self.loop.run(), 30)
        assert self.story[:2] == [("prepare", "out"), ("start",)]
        return self.story[2:]

    def while_publishing(self, action):
        publish = self.sink.publish

        async def interrupted(outgoing):
            self.sink.publish = publish
            action()
            await publish(outgoing)

        self.sink.publish = interrupted


async def test_each_batch_is_published_in_order_and_then_acknowledged():
    assert await Rig([[b"1", b"2"], [], [b"3"]]).run() == [
        ("publish", b"1", b"2"),
        ("acknowledge", 0),
        ("acknowledge", 1),
        ("publish", b"3"),
        ("acknowledge", 2),
    ]


async def test_a_batch_that_cannot_be_published_comes_again_and_is_counted_once():
    rig = Rig([[b"1"]], source=["start", "release"], sink=["prepare", "publish"])
    assert await rig.run() == [("release", 0), ("publish", b"1"), ("acknowledge", 0)]
    assert (rig.metrics.retries, rig.metrics.by_status()["routed"]) == (3, 1)


async def test_a_batch_that_cannot_be_acknowledged_comes_again():
    story = await Rig([[b"1"]], source=["acknowledge"]).run()
    assert story == [("publish", b"1"), ("release", 0), ("publish", b"1"), ("acknowledge", 0)]


async def test_a_sink_that_has_published_part_of_a_batch_is_left_to_finish():
    rig = Rig([[b"1", b"2"]])
    publish = rig.sink.publish

    async def only_the_first(outgoing):
        await publish(outgoing[:1])
        raise UnfinishedError("the rest failed", lambda: publish(outgoing[1:]))

    rig.sink.publish = only_the_first
    assert await rig.run() == [("publish", b"1"), ("publish", b"2"), ("acknowledge", 0)]


async def test_with_limited_patience_it_gives_up_and_acknowledges_nothing():
    rig = Rig([[b"1"]], sink=["publish"] * 99, patience=0.01)
    with pytest.raises(RouterError, match="publish failed; nothing was lost"):
        await rig.run()
    assert ("acknowledge", 0) not in rig.story


async def test_a_window_is_published_by_priority_and_settled_whole():
    assert await Rig([[b"2", b"1"], [b"3"]], sink=["publish"], window_ms=60_000).run() == [
        ("release", 0),
        ("release", 1),
        ("publish", b"3", b"2", b"1"),
        ("acknowledge", 0),
        ("acknowledge", 1),
    ]


async def test_a_window_closes_when_its_time_is_up():
    rig = Rig([[b"1"], [b"2"]], window_ms=200, once=False)
    rig.while_publishing(rig.loop.stop)
    assert (await rig.run())[0] == ("publish", b"2", b"1")


@pytest.mark.slow
@pytest.mark.parametrize("batch", [[b"1"] * MAX_MESSAGES, [b"1" + b" " * (1 << 20)] * 64])
async def test_a_window_closes_when_it_is_full(batch):
    story = await Rig([batch, [b"2"]], window_ms=60_000).run()
    assert story[1:] == [("acknowledge", 0), ("publish", b"2"), ("acknowledge", 1)]


async def test_a_stop_finishes_the_batch_in_hand_and_takes_no_other():
    rig = Rig([[b"1"], [b"2"]], once=False)
    rig.while_publishing(rig.loop.stop)
    assert await rig.run() == [("publish", b"1"), ("acknowledge", 0)]


async def test_a_new_runtime_is_prepared_and_used_between_batches():
    rig = Rig([[b"1"], [b"2"]])
    runtime = Runtime(rig.settings, NumberProcessor("new"))
    rig.while_publishing(lambda: rig.loop.offer(runtime))
    assert (await rig.run())[1:4] == [("acknowledge", 0), ("prepare", "new"), ("publish", b"2")]
    assert rig.loop.runtime is runtime


@pytest.mark.parametrize("failure", [RouterError, TransientError])
async def test_a_runtime_that_the_sink_cannot_prepare_leaves_the_old_one_routing(failure):
    async def refuse(_):
        raise failure("may not create the topic")

    def offer():
        rig.sink.prepare = refuse
        rig.loop.offer(Runtime(rig.settings, NumberProcessor("new")))

    rig = Rig([[b"1"], [b"2"]])
    rig.while_publishing(offer)
    assert (await rig.run())[-1] == ("acknowledge", 1)
    assert rig.loop.runtime.processor.destinations == ["out"]


@pytest.mark.parametrize(
    ("batch", "in_thread"), [([b"1"], False), ([b"1"] * 1000, True), ([b"1" + b" " * 10**6], True)]
)
async def test_only_a_brief_batch_may_hold_up_the_event_loop(batch, in_thread):
    class Noting(NumberProcessor):
        def process(self, batch):
            threads.append(threading.current_thread())
            return super().process(batch)

    rig, threads = Rig([batch]), []
    rig.loop.runtime = Runtime(rig.settings, Noting())
    await rig.run()
    assert [thread is not threading.main_thread() for thread in threads] == [in_thread]
