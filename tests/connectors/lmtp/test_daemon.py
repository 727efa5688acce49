"""The real program, stopped and killed while a mail server keeps delivering."""

import signal
import smtplib
import subprocess
import threading
from collections import Counter
from contextlib import closing, contextmanager, suppress
from itertools import count

import pytest

from tests.support.commands import ROUTER, wait_until
from tests.support.daemon import Daemon, decisions_in, write_config
from tests.support.kafka import broker, headers, unique  # noqa: F401 - a fixture
from tests.support.needs import free_port
from tests.support.toy import story

pytestmark = pytest.mark.slow

CLIENTS = smtplib.LMTP, smtplib.LMTP, smtplib.SMTP, smtplib.SMTP


def mail(number):
    told = story("billing", number)
    return f"Message-ID: <{number}>\r\nSubject: {told['title']}\r\n\r\n{told['body']}\r\n".encode()


def deliver(kind, port, number):
    with closing(kind("127.0.0.1", port, "client.example.com", timeout=60)) as client:
        client.sendmail("ann@example.com", "desk@example.com", mail(number))


@contextmanager
def mail_server(port):
    """Sends each message until it is accepted, as a queue does. Yields those that were."""
    accepted, numbers, stopping = [], count(), threading.Event()

    def work(kind):
        number = next(numbers)
        while not stopping.is_set():
            try:
                deliver(kind, port, number)
            except OSError:
                stopping.wait(0.05)
            else:
                accepted.append(number)
                number = next(numbers)

    threads = [threading.Thread(target=work, args=(kind,)) for kind in CLIENTS]
    for thread in threads:
        thread.start()
    try:
        yield accepted
    finally:
        stopping.set()
        for thread in threads:
            thread.join()


def wait_for_more(accepted):
    enough = len(accepted) + 30
    wait_until(lambda: len(accepted) >= enough, timeout=180)


def test_run_loses_nothing_at_a_kill_and_repeats_nothing_at_a_stop(tmp_path, toy_model):
    port = free_port()
    keys = {"input": {"lmtp": port}, "output": {"directory": "out"}, "metrics": {"port": 0}}
    config = write_config(tmp_path, model=toy_model, **keys)
    with mail_server(port) as accepted:
        with Daemon(config) as daemon:
            wait_for_more(accepted)
            assert daemon.metric("router_lmtp_messages_total", outcome="accepted") >= 30
            assert daemon.stop() == 0
            assert not daemon.events("could not close")
        stored = sorted(int(each["id"]) for each in decisions_in(tmp_path))
        wait_until(lambda: sorted(accepted) == stored, timeout=10)
        with Daemon(config):
            wait_for_more(accepted)
    files = {path.read_bytes() for path in (tmp_path / "out/billing").glob("*.eml")}
    assert files >= set(map(mail, accepted))
    assert {int(each["id"]) for each in decisions_in(tmp_path)} >= set(accepted)


@contextmanager
def ingesting(config):
    with subprocess.Popen([*ROUTER, "ingest", "--config", config]) as process:
        try:
            yield
        finally:
            process.send_signal(signal.SIGKILL)


def test_ingest_into_kafka_survives_kills(tmp_path, broker):  # noqa: F811 - the fixture
    port, topic = free_port(), broker.create(unique("inbox"), partitions=3)
    kafka = {"bootstrap_servers": broker.address, "group_id": unique("ingest")}
    keys = {"input": {"lmtp": port}, "output": {"topic": topic}, "metrics": {"port": 0}}
    config, kills = write_config(tmp_path, kafka=kafka, **keys), 3
    with mail_server(port) as accepted:
        for _ in range(kills):
            with ingesting(config):
                wait_for_more(accepted)
    records = broker.read(topic)
    times = Counter(record.value() for record in records)
    assert times.keys() >= set(map(mail, accepted))
    assert times.total() - len(accepted) <= kills * len(CLIENTS)
    assert len({record.partition() for record in records}) == 3
    assert headers(records[0])["smtp.rcpt_to"] == "desk@example.com"


def test_an_output_that_cannot_be_written_defers_until_it_can(tmp_path):
    def is_accepted(number):
        with suppress(OSError):
            deliver(smtplib.LMTP, port, number)
            return True

    port, out = free_port(), tmp_path / "out"
    keys = {"input": {"lmtp": port}, "output": {"directory": "out"}, "metrics": {"port": 0}}
    with ingesting(write_config(tmp_path, **keys)):
        wait_until(lambda: is_accepted(1))
        out.rename(tmp_path / "before")
        out.touch()
        with pytest.raises(smtplib.SMTPDataError, match="451"):
            deliver(smtplib.LMTP, port, 2)
        out.unlink()
        assert is_accepted(2)
    assert [path.read_bytes() for path in out.iterdir()] == [mail(2)]
