import asyncio
import smtplib
import socket
from contextlib import asynccontextmanager, closing

import pytest
from prometheus_client import REGISTRY

from router.connectors.configuration import Settings, load
from router.connectors.lmtp.connector import Lmtp
from router.connectors.lmtp.source import LmtpSource
from router.errors import RouterError
from tests.support.needs import ROOT

MAIL = b"From: ann@example.com\r\nSubject: Hello\r\n\r\nSome words.\r\n"
DESK, TEAM = "desk@example.com", "team@example.com"
CLIENTS = pytest.mark.parametrize("kind", [smtplib.SMTP, smtplib.LMTP])


@asynccontextmanager
async def listening(once=False, **options):
    settings = Settings.model_validate({"input": {"lmtp": {"port": 0, **options}}})
    source = LmtpSource(settings, once=once, quiet=0.2)
    await source.start()
    try:
        yield source
    finally:
        await source.close()


def talk(source, conversation, kind=smtplib.LMTP):
    """Runs `conversation(client)` beside the test."""

    def run():
        with closing(kind("127.0.0.1", source.port, "client.example.com", timeout=20)) as client:
            return conversation(client)

    return asyncio.create_task(asyncio.to_thread(run))


def send(source, message=MAIL, kind=smtplib.LMTP):
    return talk(source, lambda client: client.sendmail("ann@example.com", [DESK], message), kind)


async def next_batch(source):
    async with asyncio.timeout(20):
        while not (batch := await source.fetch(0.05)).envelopes:
            pass
    return batch


async def stored(source, task):
    """Acknowledges everything until the client is done."""
    envelopes = []
    while not task.done():
        batch = await source.fetch(0.01)
        envelopes += batch.envelopes
        await source.acknowledge(batch)
    return envelopes


async def refusal(task):
    with pytest.raises(smtplib.SMTPResponseException) as raised:
        await task
    return raised.value.smtp_code


def pipelined(text, answers):
    def conversation(client):
        client.ehlo()
        client.send(text)
        return [client.getreply()[0] for _ in range(answers)]

    return conversation


def transaction(message, *recipients):
    commands = "MAIL FROM:<>\r\n" + "".join(f"RCPT TO:<{each}>\r\n" for each in recipients)
    return f"{commands}DATA\r\n".encode() + message + b".\r\n"


@CLIENTS
async def test_the_answer_waits_for_the_sink(kind):
    async with listening() as source:
        sending = send(source, kind=kind)
        batch = await next_batch(source)
        assert not (await asyncio.wait([sending], timeout=0.2))[0]
        assert source.health().lag == {"lmtp": 1}
        await source.acknowledge(batch)
        assert await sending == {}
    (envelope,) = batch.envelopes
    assert envelope.value == MAIL
    assert envelope.headers == [
        ("smtp.mail_from", b"ann@example.com"),
        ("smtp.rcpt_to", DESK.encode()),
    ]


@CLIENTS
async def test_a_failing_sink_defers_and_leaves_the_retry_to_the_sender(kind):
    async with listening() as source:
        sending = send(source, kind=kind)
        await source.release(await next_batch(source))
        assert await refusal(sending) == 451
        assert not (await source.fetch(0)).envelopes


async def test_a_message_that_waited_too_long_is_deferred_and_not_published():
    async with listening(timeout_seconds=0.05) as source:
        assert await refusal(send(source)) == 451
        assert not (await source.fetch(0)).envelopes


async def test_a_late_acknowledgement_is_harmless():
    async with listening(timeout_seconds=0.3) as source:
        sending = send(source)
        batch = await next_batch(source)
        assert await refusal(sending) == 451
        await source.acknowledge(batch)
        assert source.health().lag == {"lmtp": 0}


async def test_closing_answers_everyone_truthfully():
    async with listening() as source:
        first = send(source)
        batch = await next_batch(source)
        second = send(source)
        await next_batch(source)
        await source.acknowledge(batch)
    assert await first == {}
    assert await refusal(second) == 451


@pytest.mark.parametrize(
    ("kind", "after_data"), [(smtplib.LMTP, [250, 250]), (smtplib.SMTP, [250])]
)
async def test_lmtp_answers_for_each_recipient_and_smtp_once(kind, after_data):
    expected = [250, 250, 250, 354, *after_data] * 2 + [221]
    text = transaction(MAIL, DESK, TEAM) * 2 + b"QUIT\r\n"
    async with listening() as source:
        talking = talk(source, pipelined(text, len(expected)), kind)
        assert len(await stored(source, talking)) == 2
    assert await talking == expected


async def test_too_large_is_said_for_each_recipient_and_the_next_message_is_taken():
    text = transaction(MAIL * 2, DESK, TEAM) + transaction(MAIL, DESK)
    async with listening(max_bytes=len(MAIL)) as source:
        talking = talk(source, pipelined(text, 10))
        assert [envelope.value for envelope in await stored(source, talking)] == [MAIL]
        assert await talking == [250, 250, 250, 354, 552, 552, 250, 250, 354, 250]
        with pytest.raises(smtplib.SMTPSenderRefused, match="552"):  # by its announced size
            await send(source, MAIL * 2)


@pytest.mark.parametrize(
    "body", [b"x" * 3_000_000, b".\r\n..\r\n.x", bytes(range(256))], ids=["long", "dots", "binary"]
)
async def test_bodies_arrive_unchanged(body):
    async with listening() as source:
        sending = send(source, MAIL + body + b"\r\n")
        (envelope,) = await stored(source, sending)
    assert envelope.value == MAIL + body + b"\r\n"


@pytest.mark.slow
@pytest.mark.parametrize(
    "address",
    [f"bounce+{'a=' * 900}@example.com", "a..b.@example.com", "用户@例子.example", "root"],
)
async def test_addresses_that_real_senders_use(address):
    text = (
        f"MAIL FROM:<{address}> SMTPUTF8 ENVID=1\r\nRCPT TO: <{address}> NOTIFY=NEVER\r\nDATA\r\n"
    )
    async with listening() as source:
        talking = talk(source, pipelined(text.encode() + MAIL + b".\r\n", 4))
        (envelope,) = await stored(source, talking)
    assert await talking == [250, 250, 354, 250]
    assert [value for _, value in envelope.headers] == [address.encode()] * 2


async def test_commands_out_of_order_and_a_reset():
    lines = "DATA", "RCPT TO:<a>", "MAIL", "MAIL FROM:<>", "MAIL FROM:<>", "RCPT TO:<>"
    lines += "RCPT TO:<a>", "RSET", "DATA", "NOOP", "STARTTLS", "WHAT"
    async with listening() as source:
        codes = await talk(source, pipelined("\r\n".join(lines) + "\r\n", len(lines)))
    assert codes == [503, 503, 501, 250, 503, 501, 250, 250, 503, 250, 454, 500]


async def test_other_recipients_can_be_refused():
    text = transaction(MAIL, "stranger@example.org", DESK) + b"QUIT\r\n"
    async with listening(recipients="example.com") as source:
        talking = talk(source, pipelined(text, 6))
        await stored(source, talking)
    assert await talking == [250, 550, 250, 354, 250, 221]


@pytest.mark.parametrize(
    ("protocol", "codes"), [("lmtp", [250, 500, 500]), ("smtp", [500, 250, 250])]
)
async def test_one_protocol_can_be_required(protocol, codes):
    def greet(client):
        return [client.docmd(verb, "client")[0] for verb in ("LHLO", "EHLO", "HELO")]

    async with listening(protocol=protocol) as source:
        assert await talk(source, greet) == codes


async def test_half_a_message_is_never_published():
    async with listening() as source:
        await talk(source, pipelined(transaction(MAIL, DESK)[:-3], 3))
        assert not (await source.fetch(0.1)).envelopes


async def test_connections_over_the_limit_are_told_to_return():
    def turned_away():
        return REGISTRY.get_sample_value("router_lmtp_turned_away_total", {"group": "router"})

    async with listening(max_connections=1) as source:
        before, first = turned_away(), send(source)
        batch = await next_batch(source)
        assert await refusal(send(source, kind=smtplib.SMTP)) == 421
        assert turned_away() == before + 1
        await source.acknowledge(batch)
        await first
        await source.fetch(0.1)
        assert len(await stored(source, send(source))) == 1


@pytest.mark.slow
async def test_once_ends_when_the_senders_have_gone():
    async with listening(once=True) as source:
        sending = send(source)
        batch = await next_batch(source)
        assert await source.fetch(0.3) is not None
        await source.acknowledge(batch)
        await sending
        async with asyncio.timeout(20):
            while await source.fetch(0.05) is not None:
                pass


async def test_a_port_in_use_is_named():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        with pytest.raises(
            RouterError, match=f"listen on 127.0.0.1:{port}: Address already in use"
        ):
            async with listening(port=port):
                pass


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        ("{}", ("127.0.0.1", 2424)),
        ("2525", ("127.0.0.1", 2525)),
        ("localhost:24", ("localhost", 24)),
        ("'[::1]:24'", ("::1", 24)),
    ],
)
def test_the_short_forms_and_loopback_by_default(tmp_path, written, expected):
    (tmp_path / "a.yaml").write_text(f"input:\n  lmtp: {written}\n")
    options = load(tmp_path / "a.yaml").input.lmtp
    assert (options.host, options.port) == expected


def test_the_example_shows_the_defaults():
    assert load(ROOT / "config/lmtp.yaml").input.lmtp.model_dump() == Lmtp().model_dump()
