import pytest

from tests.support.commands import router
from tests.support.daemon import directory_config, drop

pytestmark = pytest.mark.slow


def test_what_was_refused_is_posted_again_under_the_same_key(receiver, toy_model, tmp_path):
    output = {"webhook": {"url": receiver.url}, "spool": "spool"}
    config = directory_config(tmp_path, toy_model, output=output)
    drop(tmp_path, "billing", [1, 2])
    receiver.answer = lambda _: 403
    router("run", "--config", config, "--once")
    keys = {request.headers["Idempotency-Key"] for request in receiver.requests}

    receiver.requests = []
    receiver.answer = lambda it: 403 if it.json["decision"]["id"] == "billing-1" else 200
    assert "1 were refused again" in router("replay", "--config", config).stdout
    assert {request.headers["Idempotency-Key"] for request in receiver.requests} == keys
    [left] = (tmp_path / "spool").glob("*.message")
    assert b"billing-1" in left.read_bytes()
