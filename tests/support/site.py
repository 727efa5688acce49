"""The web page: in the test's own process, or as `router serve` with a real browser."""

import asyncio
import html
import json
import re
import shutil
import subprocess
from contextlib import AsyncExitStack, aclosing, asynccontextmanager, contextmanager
from email.message import EmailMessage
from email.policy import SMTP
from functools import partial
from unittest.mock import patch

from aiohttp.test_utils import TestClient, TestServer
from yarl import URL

from router.connectors.configuration import load
from router.connectors.directory import source
from router.connectors.registry import Connectors
from router.corrections.file import CorrectionsFile
from router.daemon.service import drain
from router.model import store
from router.web.server import build_app
from router.web.workspace import Workspace
from tests.support.commands import ROUTER
from tests.support.daemon import directory_config

TOKEN = "a-token-for-the-tests"
BEARER = {"Authorization": f"Bearer {TOKEN}"}


def mail_with(attachments, text):
    made = EmailMessage()
    made["Message-ID"], made["Subject"] = "<attached@example.org>", "Match report"
    made["From"], made["To"] = "Club <club@example.org>", "desk@example.org"
    made["Date"] = "Tue, 03 Mar 2026 09:15:00 +0100"
    made.set_content(text)
    for name, content in attachments.items():
        made.add_attachment(content, "application", "octet-stream", filename=name)
    return made.as_bytes(policy=SMTP)


class Site:
    """A directory's daemon, run by hand, and the workspace that follows it."""

    def __init__(self, folder, model, **keys):
        self.folder = folder
        shutil.copy(model, folder / "site.model")
        keys = {"learn": {"corrections": "corrections.jsonl"}, **keys}
        self.config = directory_config(folder, "site.model", **keys)
        self.settings = load(self.config)
        self.workspace = Workspace(self.config, self.settings)
        self.kept = self.workspace.kept
        self._files = 0

    async def route(self, *messages):
        for message in messages:
            self._files += 1
            raw = message if isinstance(message, bytes) else json.dumps(message).encode()
            (self.folder / "in" / f"{self._files:04}").write_bytes(raw)
        # The files are whole, so the daemon need not wait to see whether they grow.
        with patch.object(source, "DirectorySource", partial(source.DirectorySource, settle=0)):
            await asyncio.to_thread(drain, self.settings, store.load(self.settings.model))
        await self.catch_up()

    async def catch_up(self):
        intake = self.workspace.intake
        async with aclosing(Connectors(self.settings).sink.follower(intake.wanted)) as follower:
            while await intake.take_in(follower):
                pass

    def seen(self, message_id):
        """As a form names it."""
        kept = self.kept.with_id(message_id)[0]
        return f"{kept.number}:{kept.revision}"

    def corrections(self):
        found = CorrectionsFile(self.folder / "corrections.jsonl").read().corrections
        return [(it.message.id, it.topics, it.by) for it in found]


@asynccontextmanager
async def reviewers_of(site, *names):
    async with AsyncExitStack() as stack:
        server = await stack.enter_async_context(TestServer(build_app(site.workspace, TOKEN)))
        clients = [await stack.enter_async_context(TestClient(server)) for _ in names]
        yield [await Reviewer(it).sign_in(name) for it, name in zip(clients, names, strict=True)]


class Reviewer:
    """Someone who is signed in, with a browser that runs no script."""

    def __init__(self, client):
        self.client, self.form_key, self.status = client, "", 0

    async def sign_in(self, name):
        await self._page(await self.client.post("/signin", data={"token": TOKEN, "name": name}))
        return self

    async def get(self, path):
        return await self._page(await self.client.get(path))

    async def post(self, path, **fields):
        pairs = [
            (name, value)
            for name, values in {"form_key": self.form_key, **fields}.items()
            for value in (values if isinstance(values, list) else [values])
        ]
        return await self._page(await self.client.post(path, data=pairs))

    async def _page(self, response):
        self.status, self.html = response.status, await response.text()
        if found := re.search(r'name="form_key" value="(.*?)"', self.html):
            self.form_key = found[1]
        return " ".join(html.unescape(re.sub("<[^>]*>", "", self.html)).split())

    @property
    def asked(self):
        """The messages that the page's form would send."""
        return re.findall(r'name="message" value="(.*?)"', self.html)


@contextmanager
def serving(*arguments, log):
    """Gives the link that the command prints."""
    with log.open("w") as errors:
        process = subprocess.Popen(
            [*ROUTER, *map(str, arguments)], stdout=subprocess.PIPE, stderr=errors, text=True
        )
    try:
        link = next((line for line in process.stdout if line.startswith("Open ")), None)
        assert link, log.read_text()
        yield URL(link.split()[1])
        process.terminate()
        assert process.wait(60) == 0, log.read_text()
    finally:
        process.terminate()
        process.communicate(timeout=60)
