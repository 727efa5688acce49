"""Two routers that share no disk follow one control process, on real Kafka."""

import asyncio
import json
import re
import shutil
from contextlib import ExitStack

import aiohttp

from router.training.learn.feedback import HEADER
from tests.support.commands import wait_until
from tests.support.corrections import particular
from tests.support.daemon import Daemon, write_config
from tests.support.kafka import broker, unique  # noqa: F401 - broker is a fixture
from tests.support.needs import free_port
from tests.support.site import BEARER, TOKEN, Reviewer, serving
from tests.support.toy import story


async def test_routers_follow_learn_approve_rename_and_roll_back(broker, tmp_path, toy_model):  # noqa: F811
    name, port, metrics_port = unique("fleet"), free_port(), free_port()
    inbox, feedback = broker.create(f"{name}-in", 2), broker.create(f"{name}-feedback", 2)
    shared = {
        "kafka": {"bootstrap_servers": broker.address, "group_id": name},
        "input": {"topics": [inbox]},
        "output": {"topic": "{group}.{topic}", "routes": {"billing": f"{name}.accounts"}},
        "rules": [{"name": "odd", "when": {"words": "quagga"}, "force": "billing"}],
        "metrics": {"port": 0},
    }
    for folder in "control", "one", "two":
        (tmp_path / folder).mkdir()
    control = write_config(
        tmp_path / "control",
        model=shutil.copy(toy_model, tmp_path / "control/model"),
        learn={"corrections": "corrections.jsonl", "feedback_topic": feedback},
        serve={"port": port, "token": TOKEN, "metrics_port": metrics_port},
        **shared,
    )
    source = {"url": f"http://127.0.0.1:{port}/api/model", "token": TOKEN, "poll_seconds": 0.2}
    configs = [write_config(tmp_path / it, model=source, **shared) for it in ("one", "two")]
    odd, routers, sent = particular("sport", 1), [], iter(range(1000))

    def restart(stack):
        assert [it.stop() for it in routers] == [0] * len(routers)
        routers[:] = [stack.enter_context(Daemon(it)) for it in configs]

    def assert_both_run(model, topic, odd_topic):
        wait_until(lambda: all(it.metric("router_model_info", model=model) for it in routers), 180)
        told = {"ruled": {"body": "quagga"}, "own": story("billing"), "odd": odd}
        ids = {f"{key}-{next(sent)}": (key, n) for key in told for n in range(2)}
        records = [
            {"value": json.dumps(told[key] | {"id": it}), "partition": n}
            for it, (key, n) in ids.items()
        ]
        broker.produce(inbox, records)

        def found():
            outputs = [it for it in broker.topics() if it.startswith(f"{name}.")]
            pairs = [(it.topic(), dict(it.headers())) for it in broker.read(*outputs)]
            own = {
                h["router.id"].decode(): (
                    output,
                    h["router.topic"].decode(),
                    h["router.model"].decode(),
                )
                for output, h in pairs
            }
            return ids.keys() <= own.keys() and {(ids[it][0], *own[it]) for it in ids}

        assert wait_until(found, 180) == {
            ("ruled", f"{name}.accounts", topic, model),
            ("own", f"{name}.accounts", topic, model),
            ("odd", f"{name}.{odd_topic}", odd_topic, model),
        }

    with ExitStack() as stack:
        async with aiohttp.ClientSession(
            f"http://127.0.0.1:{port}",
            cookie_jar=aiohttp.CookieJar(unsafe=True),
            connector=aiohttp.TCPConnector(force_close=True),
        ) as client:
            with serving("serve", "--config", control, log=tmp_path / "control.log"):
                ann = await Reviewer(client).sign_in("Ann")

                async def page_says(words):
                    async with asyncio.timeout(180):
                        while words not in (text := await ann.get("/models")):
                            assert "did not work" not in text
                            await asyncio.sleep(0.2)

                async def press(action):
                    button = rf'action="{action}".*?name="model" value="(\w+)"'
                    await ann.post(action, model=re.search(button, ann.html, re.DOTALL)[1])
                    assert ann.status == 200

                async def assert_followed(*topics):
                    live = re.search(r"In use.*?Id ?(\w{8})", await ann.get("/models"))[1]
                    assert_both_run(live, *topics)
                    restart(stack)
                    assert_both_run(live, *topics)
                    return live

                assert (await client.get("/api/model")).status == 401
                tag = (await client.head("/api/model", headers=BEARER)).headers["ETag"]
                assert (
                    await client.get("/api/model", headers=BEARER | {"If-None-Match": tag})
                ).status == 304
                restart(stack)
                broker.produce(
                    feedback, [{"value": json.dumps(odd), "headers": [(HEADER, "legal")]}]
                )
                await page_says("1 answer")
                async with aiohttp.request(
                    "GET", f"http://127.0.0.1:{metrics_port}/metrics"
                ) as page:
                    assert (
                        f'router_corrections_unlearned{{group="{name}"}} 1.0' in await page.text()
                    )
                await ann.post("/models/learn")
                await page_says("A new model is ready")
                first = await assert_followed("billing", "sport")
                await press("/models/approve")
                taught = await assert_followed("billing", "legal")
                await ann.post("/topics/change", action="rename", topic="billing", value="Money")
                await page_says("A new model is ready")
                await press("/models/approve")
                renamed = await assert_followed("Money", "legal")
                await press("/models/roll-back")
                assert await assert_followed("billing", "legal") == taught not in (first, renamed)
        restart(stack)  # with the control process down
        assert_both_run(taught, "billing", "legal")
        wait_until(lambda: routers[0].metric("router_model_fetch_failed"))
