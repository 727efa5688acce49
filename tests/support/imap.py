"""Mail, the IMAP endpoints driven by hand, and a line to Dovecot that fails on cue."""

import json
import re
import socket
import sqlite3
import threading
from contextlib import asynccontextmanager, closing, suppress
from functools import partial

from router.connectors.configuration import Settings, load
from router.connectors.imap.connector import ImapConnector
from router.connectors.imap.source import ImapSource
from router.daemon.service import drain
from router.model import store
from router.pipeline.envelope import Outgoing
from tests.support.daemon import write_config
from tests.support.toy import story


def mail(topic, number=0):
    text = story(topic, number)
    headers = f"Message-ID: <{text['id']}@example.org>\r\nSubject: {text['title']}\r\n"
    return f"{headers}From: someone@example.org\r\n\r\n{text['body']}\r\n".encode()


def topic_of(raw):
    return re.search(rb"Message-ID: <([a-z]+)", raw)[1].decode()


def settings_for(user, *, start="earliest", output=None, keys=None, **account):
    source = {"imap": user.account(**account), "start": start}
    sink = {"imap": {"dry_run": False}, **(output or {})}
    return Settings.model_validate({"input": source, "output": sink, **(keys or {})})


@asynccontextmanager
async def reading(settings, state, *, once=True):
    source = ImapSource(settings, state, once=once)
    try:
        await source.start()
        yield source
    finally:
        await source.close()


@asynccontextmanager
async def writing(settings, state, destinations=()):
    sink = ImapConnector(settings, is_source=False, is_sink=True).open_sink(lambda: state)
    try:
        await sink.prepare(destinations)
        yield sink
    finally:
        await sink.close()


async def drained(source, sink=None, destination=topic_of):
    """Every message, published if there is a sink, and acknowledged."""
    values = []
    while (batch := await source.fetch(1)) is not None:
        if sink:
            await sink.publish(addressed(batch, destination))
        await source.acknowledge(batch)
        values += [envelope.value for envelope in batch.envelopes]
    return values


async def run_once(settings, state, destination=topic_of, destinations=()):
    async with writing(settings, state, destinations) as sink, reading(settings, state) as source:
        return await drained(source, sink, destination)


def addressed(batch, destination=topic_of):
    return [Outgoing(destination(e.value), e, e.value, None, None) for e in batch.envelopes]


class Filer:
    """`router run --once` on a user's Inbox, inside the test's process."""

    def __init__(self, user, model, folder, *, imap=None, address=None, **keys):
        self.folder, self.config = folder, folder / "router.yaml"
        self._imap = {"dry_run": False, **(imap or {})}
        self._keys = {
            "model": model,
            "input": {"imap": user.account(address=address or user.address)},
            "learn": {"corrections": "corrections.jsonl"},
            "metrics": {"port": None},
            **keys,
        }

    def settings(self, **imap):
        return load(write_config(self.folder, **self._keys, output={"imap": self._imap | imap}))

    def run(self, **imap):
        settings = self.settings(**imap)
        drain(settings, store.load(settings.model))

    def corrections(self):
        path = self.folder / "corrections.jsonl"
        lines = path.read_text().splitlines() if path.exists() else []
        return [(row["id"], row["topics"]) for row in map(json.loads, lines)]

    def state_entries(self, prefix):
        with closing(sqlite3.connect(self.folder / "router.state")) as database:
            names = database.execute("SELECT CAST(namespace AS TEXT) FROM entries").fetchall()
        return sum(name.startswith(prefix) for (name,) in names)


class Line:
    """Passes unencrypted IMAP on to a real server, and keeps what the client said."""

    def __init__(self, server):
        self.said = []
        self.cut_at_reply = None  # a pattern: the server has done it, and the client never hears
        self.rewrite = lambda line: line  # each line from the client
        self.rewrite_reply = lambda line: line
        self.refusals = {}  # by pattern of a command: the answers to give in the server's place
        self._server = server
        self._listener = socket.create_server(("127.0.0.1", 0))
        threading.Thread(target=self._accept, daemon=True).start()

    def address(self, user):
        return f"imap://{user.name}@127.0.0.1:{self._listener.getsockname()[1]}"

    def close(self):
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def _accept(self):
        with suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                server = socket.create_connection(("127.0.0.1", self._server.port))
                command = partial(self._command, client)
                for ends in (client, server, command), (server, client, self._reply):
                    threading.Thread(target=self._pass_on, args=ends, daemon=True).start()

    def _pass_on(self, source, target, change):
        with suppress(OSError), source.makefile("rb") as lines:
            target.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            for line in lines:
                if (changed := change(line)) is None:
                    break
                target.sendall(changed)
        with suppress(OSError):
            target.shutdown(socket.SHUT_RDWR)
        source.close()

    def _command(self, client, line):
        self.said.append(line)
        for pattern, answers in self.refusals.items():
            if answers and re.search(pattern, line):
                client.sendall(b"%b %b\r\n" % (line.split()[0], answers.pop()))
                return b""
        return self.rewrite(line)

    def _reply(self, line):
        if self.cut_at_reply and re.search(self.cut_at_reply, line):
            self.cut_at_reply = None
            return None
        return self.rewrite_reply(line)
