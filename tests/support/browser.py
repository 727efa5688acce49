"""Pages in Chromium."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from playwright.sync_api import expect, sync_playwright

from tests.support.needs import program

PATIENCE_MS = 180_000
_OFFLINE = [
    *("--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update"),
]


@contextmanager
def chromium():
    path = program("chromium", "chromium")
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=_OFFLINE)


@contextmanager
def session(browser, **options):
    """It fails on any script error, and on any request that the page's policy had to block."""

    def on_console(line):
        if line.type == "error" and not line.text.startswith("Failed to load resource"):
            faults.append(line.text)

    faults = []
    with browser.new_context(**options) as context:
        page = context.new_page()
        page.set_default_timeout(PATIENCE_MS)
        page.on("pageerror", faults.append)
        page.on("console", on_console)
        yield page
    assert faults == []


def press(page, key):
    with page.expect_navigation():
        page.keyboard.press(key)


def route(site, *messages):
    with ThreadPoolExecutor() as pool:  # Playwright has this thread's event loop
        pool.submit(asyncio.run, site.route(*messages)).result()
