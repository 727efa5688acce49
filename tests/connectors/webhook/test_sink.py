import base64
import hashlib
import hmac
from contextlib import AsyncExitStack

import pytest

from router.connectors.configuration import ConfigFile, Settings
from router.connectors.webhook.connector import Webhook, signing_key
from router.connectors.webhook.sink import WebhookSink, request_headers
from router.daemon.reload import with_reloadable
from router.daemon.runtime import check_routing
from router.errors import RouterError, TransientError
from router.message import Message
from router.pipeline.envelope import Envelope, Outgoing
from tests.support.daemon import decision, write_config
from tests.support.needs import ROOT


def out(name, destination="billing", title="Refund", body="Please"):
    made, item = decision(name, billing=0.5), b'{"id": "%s"}' % name.encode()
    envelope = Envelope(item, f"in/0/{name}", 0, b"key", [("tier", b"gold")])
    message = Message(name, title, body)
    return Outgoing(destination, envelope, item, made, made.topics[0], "normal", message)


def ids(receiver):
    return [request.json["decision"]["id"] for request in receiver.requests]


@pytest.fixture
async def open_sink(receiver, tmp_path):
    async def opened(**keys):
        output = {"webhook": {"url": f"{receiver.url}/s3cret", **keys}, "spool": tmp_path / "spool"}
        sink = WebhookSink(Settings.model_validate({"output": output}))
        stack.push_async_callback(sink.close)
        await sink.prepare([])
        return sink

    async with AsyncExitStack() as stack:
        yield opened


async def test_messages_are_posted_signed_and_in_order(receiver, open_sink):
    sink = await open_sink(secret="hush", headers={"Authorization": "Bearer t"})
    await sink.publish([out("a"), out("b"), out("c")])
    assert ids(receiver) == ["a", "b", "c"]
    _, headers, body, _ = first = receiver.requests[0]
    signed = f"{headers['webhook-id']}.{headers['webhook-timestamp']}.".encode() + body
    expected = base64.b64encode(hmac.new(b"hush", signed, hashlib.sha256).digest()).decode()
    assert headers["webhook-signature"] == f"v1,{expected}"
    assert headers["Authorization"] == "Bearer t"
    assert first.json["original"] == {"id": "a"} and first.json["message"]["title"] == "Refund"


def test_the_signature_is_that_of_the_standard_webhooks_test_vector():
    secret = Webhook(url="http://127.0.0.1", secret="whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw").secret
    key, body = "msg_p5jXN8AQM9LWM0D4loKWxJek", b'{"test": 2432232314}'
    headers = request_headers(key, body, signing_key(secret), 1614265330)
    assert headers["webhook-signature"] == "v1,g0hM9SsE+OTPJTGt/tmIKtSyZlE3uFJELVlNIOLJ1OE="


async def test_the_key_names_one_message_at_one_destination(receiver, open_sink):
    for batch in [out("a"), out("a", "audit"), out("b")], [out("a")]:
        await (await open_sink()).publish(batch)
    first, other_destination, other_message, again = (
        request.headers["Idempotency-Key"] for request in receiver.requests
    )
    assert first == again and len({first, other_destination, other_message}) == 3


async def test_a_destination_with_no_url_goes_to_the_spool(receiver, open_sink):
    sink = await open_sink(url=None, urls={"billing": receiver.url})
    await sink.publish([out("a", "new-tenant"), out("b")])
    assert ids(receiver) == ["b"]
    assert [sink.spool.restore(name)[0] for name in sink.spool.names()] == [b'{"id": "a"}']


def test_the_form_of_the_body_is_not_reloaded():
    running, written = (
        Settings.model_validate({"output": {"webhook": {"url": "http://127.0.0.1"}, "value": it}})
        for it in ("original", "decision")
    )
    assert with_reloadable(running, written).output.value == "original"


async def test_each_route_may_have_a_url(receiver, open_sink):
    sink = await open_sink(urls={"comp.*": f"{receiver.url}/it", "sales": f"{receiver.url}/sales"})
    await sink.publish([out("a", "comp.x"), out("b", "sales"), out("c")])
    paths = {request.json["destination"]: request.path for request in receiver.requests}
    assert paths == {"comp.x": "/it", "sales": "/sales", "billing": "/s3cret"}


@pytest.mark.slow
@pytest.mark.parametrize("failure", [500, 503, 408, 429, None])
async def test_a_passing_failure_is_tried_again(receiver, open_sink, failure):
    receiver.answer = lambda _: failure if len(receiver.requests) == 1 else 204
    sink = await open_sink()
    await sink.publish([out("a"), out("b")])
    assert ids(receiver) == ["a", "a", "b"] and not sink.spool.names()


@pytest.mark.slow
async def test_retry_after_is_honoured(receiver, open_sink):
    receiver.answer = lambda _: (429, {"Retry-After": "1"}) if len(receiver.requests) == 1 else 200
    await (await open_sink()).publish([out("a")])
    first, second = receiver.requests
    assert second.at - first.at >= 1


@pytest.mark.slow
async def test_requests_keep_to_the_receivers_pace(receiver, open_sink):
    taken = [0.0]

    def one_each_tenth_of_a_second(request):
        if request.at - taken[-1] < 0.1:
            return 429, {"Retry-After": "0.1"}
        taken.append(request.at)
        return 200

    receiver.answer = one_each_tenth_of_a_second
    await (await open_sink()).publish([out(str(number)) for number in range(30)])
    assert len(taken[1:]) == 30
    assert len(receiver.requests) < 40  # with no pace, every second request is refused


async def test_a_long_retry_after_fails_the_batch_and_spares_the_receiver(receiver, open_sink):
    receiver.answer = lambda _: (503, {"Retry-After": "600"})
    sink = await open_sink()
    for _ in range(2):
        with pytest.raises(TransientError, match="left alone"):
            await sink.publish([out("a")])
    assert len(receiver.requests) == 1


@pytest.mark.slow
async def test_a_failed_batch_comes_again_without_what_was_taken(receiver, open_sink):
    receiver.answer = lambda request: 500 if request.json["decision"]["id"] == "b" else 200
    sink, batch = await open_sink(), [out("a"), out("b"), out("c")]
    with pytest.raises(TransientError, match="for billing: it answers 500") as raised:
        await sink.publish(batch)
    assert "s3cret" not in str(raised.value)
    receiver.requests, receiver.answer = [], lambda _: 200
    await sink.publish(batch)
    assert ids(receiver) == ["b", "c"]


@pytest.mark.parametrize("refusal", [400, 410, 413, (307, {"Location": "/elsewhere"})])
async def test_what_is_refused_for_good_goes_to_the_spool(receiver, open_sink, refusal):
    receiver.answer = lambda request: refusal if request.json["decision"]["id"] == "a" else 200
    sink = await open_sink()
    await sink.publish([out("a"), out("b")])
    [name] = sink.spool.names()
    headers = [("tier", b"gold"), ("router.source", b"in/0/a")]
    assert sink.spool.restore(name) == (b'{"id": "a"}', b"key", headers)
    assert ids(receiver) == ["a", "b"]


async def test_a_refusal_is_not_settled_until_the_spool_holds_it(receiver, open_sink, tmp_path):
    receiver.answer = lambda _: 400
    (tmp_path / "spool").write_text("in the way")
    with pytest.raises(TransientError, match="spool"):
        await (await open_sink()).publish([out("a")])


async def test_text_stays_text_in_slack(receiver, open_sink):
    body = "@channel _@here <@U1> <https://a.example|bank> & ann@a.example " + "x" * 9000
    await (await open_sink(format="slack")).publish([out("a", title="<!channel> hi", body=body)])
    sent = receiver.requests[0].json
    assert sent["text"].startswith("[billing] &lt;!channel&gt; hi\n") and sent["mrkdwn"] is False
    assert not any(it in sent["text"] for it in ("<", "@channel", "@here", "@U1"))
    assert "ann@a.example" in sent["text"] and len(sent["text"]) < 1000


@pytest.mark.parametrize(
    ("output", "expected"),
    [
        ({"webhook": {"secret": "hush"}}, "needs url or urls"),
        ({"webhook": {"url": "127.0.0.1/hush"}}, "must be an address"),
        ({"webhook": {"url": "http://127.0.0.1:x/hush"}}, "must be an address"),
        ({"webhook": {"urls": {"sport": "http://127.0.0.1/hush"}}}, "urls for billing"),
        (
            {"webhook": {"url": "http://127.0.0.1", "urls": {"spot": "http://127.0.0.1"}}},
            "mean sport",
        ),
        ({"webhook": {"url": "http://127.0.0.1", "headers": {"A": "hush\nB: c"}}}, "one line"),
        (
            {"webhook": {"url": "http://127.0.0.1"}, "routes": {"sport": "http://127.0.0.1"}},
            "webhook.urls",
        ),
    ],
)
def test_mistakes_are_named_without_their_secrets(toy_model, tmp_path, output, expected):
    path = write_config(tmp_path, model=toy_model, input={"directory": "."}, output=output)
    with pytest.raises(RouterError, match=expected) as raised:
        check_routing(ConfigFile(path))
    assert "hush" not in str(raised.value)


async def test_the_manuals_check_accepts_only_what_we_signed(receiver, open_sink):
    manual, scope = (ROOT / "docs/webhook.md").read_text(), {}
    exec(manual.split("```python\n")[1].split("```")[0], scope)
    await (await open_sink(secret=(secret := "whsec_aHVzaCBodXNo"))).publish([out("a")])
    _, headers, body, _ = receiver.requests[0]
    assert scope["is_genuine"](headers, body, secret)
    assert not scope["is_genuine"](headers, body + b" ", secret)
