import asyncio
import base64
import gzip
import ssl
import subprocess
import threading
import time
import tracemalloc
import zlib

import pytest

from router.connectors.feeds.connector import Feeds
from router.connectors.feeds.fetching import AskedToWait, Guard, Network, Web
from router.errors import RouterError
from tests.support.needs import free_port, program
from tests.support.web import WebServer, redirect, toy_feed

FEED = toy_feed("sport", [1, 2])


def client(overdue=60, **options):
    return Web(Feeds(addresses=["https://example.com/"], **options), overdue)


async def get(address, conditions=None, using=None, **options):
    return await (using or client(**options)).get(address, Guard(Network()), conditions or {})


async def test_a_page_says_how_to_ask_for_it_again(web):
    headers = {"ETag": 'W/"1"', "Last-Modified": "Mon, 02 Mar 2026 08:00:00 GMT"}
    headers["Content-Type"] = "text/xml; charset=koi8-r"
    page = await get(web.serve("/f", (200, headers, FEED)))
    assert (page.content, page.charset) == (FEED, "koi8-r")
    assert await get(web.serve("/f", (304, {}, b"")), page.conditions) is None
    sent = web.requests[-1].headers
    assert (sent["If-None-Match"], sent["If-Modified-Since"]) == ('W/"1"', headers["Last-Modified"])
    assert sent["User-Agent"].startswith("skim-router/")


async def test_an_etag_that_cannot_be_sent_back_is_dropped(web):
    assert (await get(web.serve("/f", (200, {"ETag": "caf\xe9"}, FEED)))).conditions == {}


@pytest.mark.parametrize(
    ("coding", "body"),
    [("gzip", gzip.compress(FEED)), ("deflate", zlib.compress(FEED)), ("utf-8", FEED)],
    ids=["gzip", "deflate", "a charset in its place"],
)
async def test_content_encodings(web, coding, body):
    assert (await get(web.serve("/f", (200, {"Content-Encoding": coding}, body)))).content == FEED


async def test_the_size_cap_counts_after_decompression_and_bounds_memory(web):
    address = web.serve("/f", (200, {"Content-Encoding": "gzip"}, gzip.compress(bytes(50 << 20))))
    tracemalloc.start()
    with pytest.raises(RouterError, match="larger than max_bytes"):
        await get(address, max_bytes=1 << 20)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10 << 20


async def test_a_page_of_exactly_the_cap_is_taken(web):
    assert (await get(web.serve("/f", FEED), max_bytes=len(FEED))).content == FEED


async def test_the_timeout_covers_a_body_that_trickles(web):
    def trickle(handler):
        handler.wfile.write(b"HTTP/1.0 200 OK\r\n\r\n")
        while not web.closing.wait(0.02):
            handler.wfile.write(b" ")

    with pytest.raises(RouterError, match=r"timed out after 0\.2 s"):
        await get(web.serve("/f", trickle), timeout_seconds=0.2)


@pytest.mark.parametrize(
    ("page", "cause"),
    [
        ((404, {}, b""), "HTTP 404 Not Found"),
        ((304, {}, b""), "HTTP 304"),
        ((302, {}, b""), "HTTP 302"),
        ((200, {"Content-Length": 9999}, FEED), "cut short"),
        ((200, {"Content-Encoding": "gzip"}, FEED), "compression is damaged"),
        (lambda _: None, "closed the connection"),
        (lambda handler: handler.wfile.write(b"hello\r\n\r\n") and None, "not valid HTTP"),
        (redirect("/f?token=hunter2"), "more than 10 times"),
        (redirect("file:///feed.xml"), "not http or https"),
        (redirect("http://["), "malformed"),
    ],
)
async def test_a_failure_names_its_cause_and_no_secret(web, page, cause):
    with pytest.raises(RouterError, match=cause) as refusal:
        await get(web.serve("/f?token=hunter2", page))
    assert "hunter2" not in str(refusal.value)


async def test_a_closed_port():
    with pytest.raises(
        RouterError, match=r"cannot connect to 127\.0\.0\.1:\d+: Connection refused"
    ):
        await get(f"http://127.0.0.1:{free_port()}/")


async def test_a_certificate_that_nobody_vouches_for_is_refused(tmp_path):
    pem = tmp_path / "own.pem"
    command = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=127.0.0.1"
    line = [program("openssl", "openssl"), *command.split(), "-keyout", pem, "-out", pem]
    await asyncio.to_thread(subprocess.run, line, check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(pem)
    with WebServer(tls=tls) as server, pytest.raises(RouterError, match=r"certificate .* refused"):
        await get(server.serve("/f", FEED))


@pytest.mark.parametrize("status", [301, 302, 303, 307, 308])
async def test_redirects_are_followed(web, status):
    web.serve("/new/feed", FEED)
    assert (await get(web.serve("/old/feed", redirect("../new/feed", status)))).content == FEED


async def test_a_password_follows_a_redirect_on_its_own_server_only(web):
    with WebServer() as other:
        second = web.serve("/second", redirect(other.serve("/third", FEED)))
        await get(web.serve("/first", redirect(second)).replace("//", "//ann:p%40ss@"))
    expected = f"Basic {base64.b64encode(b'ann:p@ss').decode()}"
    assert [request.headers["Authorization"] for request in web.requests] == [expected] * 2
    assert "Authorization" not in other.requests[0].headers


@pytest.mark.parametrize(
    "headers",
    [
        {"Retry-After": "120"},
        {"Retry-After": "Mon, 02 Mar 2020 08:02:00 GMT", "Date": "Mon, 02 Mar 2020 08:00:00 GMT"},
    ],
)
async def test_retry_after_in_seconds_or_by_the_servers_clock(web, headers):
    with pytest.raises(AskedToWait) as asked:
        await get(web.serve("/f", (429, headers, b"")))
    assert asked.value.seconds == 120


@pytest.mark.parametrize("written", ["soon", "-5", "²", "Mon, 02 Mar 2020 08:02:00 GMT"])
async def test_a_useless_retry_after_is_a_plain_failure(web, written):
    with pytest.raises(RouterError) as failure:
        await get(web.serve("/f", (503, {"Retry-After": written}, b"")))
    assert not isinstance(failure.value, AskedToWait)


async def test_a_host_gets_so_many_requests_at_once(web):
    three, inside, seen = threading.Barrier(3), [], []

    def page(handler):
        inside.append(handler)
        three.wait(10)
        time.sleep(0.03)
        seen.append(len(inside))
        inside.remove(handler)
        return FEED

    using = client(per_host=3)
    await asyncio.gather(*(get(web.serve(f"/{n}", page), using=using) for n in range(9)))
    assert max(seen) == 3


@pytest.mark.parametrize(("hanging", "gets_through"), [(3, True), (4, False)])
async def test_requests_that_hang_give_up_their_turn_to_a_point(web, hanging, gets_through):
    using = client(overdue=0.01, per_host=1)
    addresses = [web.serve(f"/{n}", web.hang) for n in range(hanging)] + [web.serve("/f", FEED)]
    tasks = [asyncio.create_task(get(address, using=using)) for address in addresses]
    done, _ = await asyncio.wait(tasks[-1:], timeout=20 if gets_through else 0.3)
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)
    assert bool(done) == bool(web.asked("/f")) == gets_through
