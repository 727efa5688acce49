from contextlib import AsyncExitStack

import pytest
from aiohttp.test_utils import TestClient, TestServer

from router.web.server import build_app
from tests.support.browser import chromium, session
from tests.support.site import TOKEN, Reviewer, Site
from tests.support.toy import WORDS, story


@pytest.fixture
def keys():
    """Further keys of the configuration. A test overrides them by parametrizing."""
    return {}


@pytest.fixture
async def site(tmp_path, toy_model, keys):
    made = Site(tmp_path, toy_model, **keys)
    await made.route(*(story(topic, number) for topic in WORDS for number in range(3)))
    yield made
    made.kept.close()


@pytest.fixture
async def connect(site):
    """Gives a new client of one server each time."""
    async with AsyncExitStack() as stack:
        server = await stack.enter_async_context(TestServer(build_app(site.workspace, TOKEN)))
        yield lambda: stack.enter_async_context(TestClient(server))


@pytest.fixture
async def client(connect):
    return await connect()


@pytest.fixture
async def ann(connect):
    return await Reviewer(await connect()).sign_in("Ann")


@pytest.fixture
async def bo(connect):
    return await Reviewer(await connect()).sign_in("Bo")


@pytest.fixture(scope="module")
def browser():
    with chromium() as launched:
        yield launched


@pytest.fixture
def page(browser):
    with session(browser) as opened:
        yield opened
