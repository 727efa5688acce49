"""Both servers are on loopback. The tests say which of them counts as public."""

import ipaddress

import pytest

from router.connectors.feeds.fetching import Network, is_public, look_up
from router.errors import RouterError
from tests.support.web import WebServer, redirect, toy_feed

PUBLIC, PRIVATE = "127.0.0.2", "127.0.0.1"
FEED = toy_feed("sport", [1])
REFUSED = "a public feed may not lead to the private address"


@pytest.fixture
def outside(web):
    """On the same port as `web`, so that one name can lead to either."""
    with WebServer(PUBLIC, web.port) as server:
        yield server


def network(**names):
    """Each name has its answers in turn, then the last for ever."""

    async def answer(host):
        if host in names:
            return names[host].pop(0) if len(names[host]) > 1 else names[host][0]
        return await look_up(host)

    return Network(answer, is_public=lambda address: address == PUBLIC)


@pytest.mark.parametrize("host", [PRIVATE, "intranet", "2130706433", "[::ffff:127.0.0.1]"])
async def test_a_public_feed_cannot_redirect_to_a_private_address(poller, web, outside, host):
    target = web.serve("/secret", FEED).replace(PRIVATE, host)
    with pytest.raises(RouterError, match=REFUSED):
        await poller.once(
            outside.serve("/f", redirect(target)), network=network(intranet=[[PRIVATE]])
        )
    assert outside.requests and not web.requests


async def test_nor_can_it_when_a_private_feed_led_there(poller, web, outside):
    address = web.serve("/f", redirect(outside.serve("/f", redirect(web.serve("/secret", FEED)))))
    with pytest.raises(RouterError, match=REFUSED):
        await poller.once(address, network=network())
    assert not web.asked("/secret")
    web.serve("/f", FEED)
    assert await poller.once(address, network=network()) == ["sport-1"]


async def test_like_may_redirect_to_like(poller, web, outside):
    addresses = [
        server.serve("/old", redirect(server.serve("/new", toy_feed(topic, [1]))))
        for server, topic in ((web, "sport"), (outside, "weather"))
    ]
    assert sorted(await poller.once(addresses, network=network())) == ["sport-1", "weather-1"]


@pytest.mark.parametrize("answers", [[[PUBLIC], [PRIVATE]], [[PRIVATE, PUBLIC]]])
async def test_the_connection_goes_to_the_address_that_was_judged(poller, web, outside, answers):
    address = outside.serve("/f", FEED).replace(PUBLIC, "news")
    assert await poller.once(address, network=network(news=answers)) == ["sport-1"]
    assert not web.requests


async def test_a_public_name_cannot_turn_private_until_it_is_listed_anew(poller, web, outside):
    address = outside.serve("/f", FEED).replace(PUBLIC, "news")
    web.serve("/f", toy_feed("sport", [1, 2]))
    names = network(news=[[PUBLIC], [PRIVATE]])
    await poller.once(address, network=names)
    for _ in range(2):
        with pytest.raises(RouterError, match=REFUSED):
            await poller.once(address, network=names)
    assert not web.requests
    await poller.once(outside.serve("/other", FEED), network=names)
    assert await poller.once(address, network=names) == ["sport-2"]


@pytest.mark.parametrize("written", [PRIVATE, PUBLIC, "::1", "::ffff:127.0.0.1"])
def test_loopback_is_not_public(written):
    assert not is_public(written)


@pytest.mark.parametrize(("prefix", "shift"), [("64:ff9b::", 0), ("2002::", 80), ("::", 0)])
def test_loopback_is_not_public_inside_an_ipv6_address(prefix, shift):
    wrapped = ipaddress.ip_address(prefix) + (int(ipaddress.ip_address(PRIVATE)) << shift)
    assert not is_public(str(wrapped))
