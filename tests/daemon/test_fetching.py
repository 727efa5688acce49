"""A model from a plain web server."""

import shutil
import threading
from dataclasses import replace
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
from msgspec import structs

from router.connectors.configuration import load
from router.daemon.fetching import Fetcher, fetch_or_keep
from router.errors import RouterError
from router.model import store
from tests.support.daemon import directory_config
from tests.support.in_process import command


@pytest.fixture
def server(tmp_path, toy_model):
    (tmp_path / "www").mkdir()
    shutil.copy(toy_model, tmp_path / "www/m")
    with ThreadingHTTPServer(
        ("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path / "www")
    ) as made:
        threading.Thread(target=made.serve_forever, args=(0.01,), daemon=True).start()
        made.url = f"http://127.0.0.1:{made.server_port}/m"
        yield made
        made.shutdown()


def with_topics(path, *topics):
    model = store.load(path)
    manifest = structs.replace(model.manifest, topics=topics)
    return store.encoded(replace(model, manifest=manifest))[1]


def test_only_a_whole_model_that_fits_replaces_the_copy(server, tmp_path, toy_model):
    output = {"directory": "out", "routes": {"billing": "accounts"}}
    settings, fetcher = (
        load(directory_config(tmp_path, {"url": server.url}, output=output)),
        Fetcher(),
    )
    fetcher.refresh(settings)
    good, written = toy_model.read_bytes(), settings.model.stat().st_ino
    fetcher.refresh(settings)
    assert settings.model.stat().st_ino == written
    other = with_topics(toy_model, "a", "b", "c")
    for content, cause in (
        (b"<html>Sign in</html>", "is not a skim-router model"),
        (b"", "is not a skim-router model"),
        (other[:-1], "checksum does not match"),
        (other, "would refuse .* output.routes.billing"),
    ):
        (tmp_path / "www/m").write_bytes(content)
        with pytest.raises(RouterError, match=cause):
            fetcher.refresh(settings)
        assert settings.model.read_bytes() == good
    fetcher.refresh(load(directory_config(tmp_path, server.url)))  # the route has been taken out
    assert settings.model.read_bytes() == other


def test_the_last_good_copy_serves_while_the_url_is_down(server, tmp_path, toy_model):
    config = directory_config(tmp_path, {"url": f"{server.url}?signature=hidden"})
    assert f"model {store.load(toy_model).id}" in command("check", "--config", config)
    settings = load(config)
    settings.model.write_bytes(toy_model.read_bytes()[:-1])
    fetch_or_keep(settings)
    (tmp_path / "www/m").unlink()
    said = command("check", "--config", config)
    assert f"last good copy of the model: cannot fetch the model from {server.url}: the" in said
    assert settings.model.read_bytes() == toy_model.read_bytes()
    with pytest.raises(RouterError, match="where it is served"):
        command("learn", "--rollback", "--config", config)
    settings.model.unlink()
    with pytest.raises(RouterError, match="model: cannot fetch the model"):
        command("check", "--config", config)


@pytest.mark.parametrize(
    ("model", "complaint"),
    [
        ({"url": "file:///m"}, "model: needs a url"),
        ({"url": "http://me:secret@127.0.0.1/m"}, "model: needs a url .* no password"),
        ({"url": "http://127.0.0.1/m", "poll_seconds": 0}, "model.poll_seconds: must be greater"),
        ({"token": "x"}, "model.url: is required"),
    ],
)
def test_a_mistake_in_the_section_is_named(tmp_path, model, complaint):
    with pytest.raises(RouterError, match=complaint):
        load(directory_config(tmp_path, model))
