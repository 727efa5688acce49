"""Listens, follows the output, and stops on a signal."""

import asyncio
import logging
import os
import secrets
import signal
import threading
import time
from collections.abc import Callable

import structlog
from aiohttp import web
from yarl import URL

from router.connectors.configuration import ConfigFile
from router.errors import RouterError
from router.web.app import build_app
from router.web.workspace import Workspace

log = structlog.get_logger()

_MIRROR_SECONDS = 1.0
_MIRROR_REST = 10  # times as long as it took
_SHORTEST_SAFE_TOKEN = 16
_STOP_SECONDS = 3.0
_EVERY_ADDRESS = {"0.0.0.0": "127.0.0.1", "::": "::1"}


def serve(file: ConfigFile, announce: Callable[[str], None]) -> None:
    """Until SIGTERM or SIGINT. `announce` is given the link, with the token if it was made here."""
    workspace = Workspace(file.path, file.settings, file.variables.conceal)
    # Its complaints about malformed requests quote them, and they may hold a token or a message.
    logging.getLogger("aiohttp.server").setLevel(logging.CRITICAL)
    asyncio.run(_serve(workspace, announce))


async def _serve(workspace: Workspace, announce: Callable[[str], None]) -> None:
    keys = workspace.serve
    token = keys.token.get_secret_value() if keys.token else secrets.token_urlsafe(24)
    if len(token) < _SHORTEST_SAFE_TOKEN:
        log.warning(f"serve.token is easy to guess; use {_SHORTEST_SAFE_TOKEN} characters or more")
    stopping = asyncio.Event()
    for number in signal.SIGTERM, signal.SIGINT:
        asyncio.get_running_loop().add_signal_handler(number, stopping.set)
    app = build_app(workspace, token)
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=_STOP_SECONDS)
    await runner.setup()
    try:
        link = await _listen(runner, keys.host, keys.port)
        announce(str(link if keys.token else link.with_query(token=token)))
        # Neither holds anything that a sudden end could lose.
        for work in lambda: asyncio.run(workspace.intake.follow()), lambda: _mirror(workspace):
            threading.Thread(target=work, daemon=True).start()
        await stopping.wait()
    finally:
        await runner.cleanup()


async def _listen(runner: web.AppRunner, host: str, port: int) -> URL:
    try:
        await web.TCPSite(runner, host, port).start()
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
        raise RouterError(
            f"cannot listen on {host}:{port}: {cause}; see serve.host and serve.port"
        ) from None
    shown = _EVERY_ADDRESS.get(host, host)
    return URL.build(scheme="http", host=shown, port=runner.addresses[0][1], path="/")


def _mirror(workspace: Workspace) -> None:
    trouble = ""
    while True:
        began = time.monotonic()
        try:
            workspace.reviews.mirror()
            trouble = ""
        except RouterError as error:
            if str(error) != trouble:
                log.warning("cannot read the corrections; trying again", cause=str(error))
            trouble = str(error)
        time.sleep(max(_MIRROR_SECONDS, _MIRROR_REST * (time.monotonic() - began)))
