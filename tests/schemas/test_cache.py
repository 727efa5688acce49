"""Asking the registry: how seldom, with what credentials, and what its failures mean."""

import json
import ssl
import subprocess

import pytest
from pydantic import ValidationError

from router.config.servers import SchemaRegistry
from router.config.settings import Settings
from router.errors import RouterError, TransientError
from router.schemas import registry as cache
from router.schemas.decoders import RecordDecoder
from router.schemas.registry import SchemaCache, probe
from tests.support.needs import free_port, program
from tests.support.registry import STORY_AVRO, STORY_PROTO, StandIn, framed, message_classes
from tests.support.toy import story

STORY = story("sport")


def cache_of(url, **keys):
    return SchemaCache(SchemaRegistry(url=url, **keys))


async def decoded(schemas, value):
    found = (await schemas.decoders([value[:5]])).content(value)
    return json.loads(found) if found else found.refusal.code


async def test_a_schema_is_fetched_once_and_outlasts_the_registry(registry):
    schemas, value = cache_of(registry.url), registry.avro(STORY_AVRO)(STORY)
    assert await decoded(schemas, value) == STORY
    registry.fault = 503, {}, b""
    assert await decoded(schemas, value) == STORY
    assert len(registry.requests) == 1


async def test_an_unknown_id_is_asked_for_again_only_after_a_while(registry, monkeypatch):
    schemas, value = cache_of(registry.url), framed(1, b"\2")
    assert [await decoded(schemas, value) for _ in range(3)] == ["unknown_schema"] * 3
    assert len(registry.requests) == 1
    monkeypatch.setattr(cache, "MISSING_SECONDS", 0)
    schemas = cache_of(registry.url)
    assert await decoded(schemas, value) == "unknown_schema"
    assert registry.register("late", '{"type": "array", "items": "int"}', "AVRO") == 1
    assert await decoded(schemas, framed(1, b"\2\2\0")) == [1]


async def test_the_cache_is_bounded_and_junk_does_not_crowd_it(registry, monkeypatch):
    monkeypatch.setattr(cache, "MAX_SCHEMAS", 2)
    schemas = cache_of(registry.url)
    values = [registry.avro(STORY_AVRO | {"name": name}, name)(STORY) for name in "ABC"]
    keys = [value[:5] for value in values]
    decoders = await schemas.decoders(keys)
    assert [json.loads(decoders.content(value)) for value in values] == [STORY] * 3
    await schemas.decoders(framed(number, b"") for number in range(100, 120))
    assert sum(schemas.cached(key) is not None for key in keys) == 2


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ((500, {}, b'{"error_code": 50001}'), "answers 500"),
        ((429, {}, b""), "answers 429"),
        ((404, {}, b"<h1>Not found</h1>"), "not as a schema registry does"),
        ((404, {}, b'{"error_code": 404}'), "not as a schema registry does"),
        ((200, {}, b"<h1>Sign in</h1>"), "not as a schema registry does"),
        ((200, {"Content-Length": 99}, b'{"sche'), "cannot reach"),
        (lambda request: request.server.hang(request), "no answer in 0.3 s"),
    ],
)
async def test_a_failing_registry_makes_no_dead_letter(registry, fault, cause):
    schemas = cache_of(registry.url, timeout_ms=300 if callable(fault) else 30_000)
    value = registry.avro(STORY_AVRO)(STORY)
    registry.fault = fault
    with pytest.raises(TransientError, match=cause):
        await decoded(schemas, value)
    registry.fault = None
    assert await decoded(cache_of(registry.url) if callable(fault) else schemas, value) == STORY


async def test_a_bare_404_from_a_working_registry_is_an_unknown_id(registry):
    registry.serve("/schemas/ids/7", (404, {}, b""))
    assert await decoded(cache_of(registry.url), framed(7, b"")) == "unknown_schema"


async def test_the_next_address_is_tried(registry):
    down, value = f"http://127.0.0.1:{free_port()}", registry.avro(STORY_AVRO)(STORY)
    assert await decoded(cache_of([down, f"{registry.url}/"]), value) == STORY
    with pytest.raises(TransientError, match=f"{down}: Connection refused"):
        await decoded(cache_of(down), value)


@pytest.mark.slow
async def test_a_compiled_protobuf_schema_is_asked_for_but_not_needed(registry):
    value = registry.protobuf(message_classes({"s.proto": STORY_PROTO})("news.Story"))(STORY)
    compiled = json.dumps(registry.client.get_schema(1).to_dict()).encode()
    for source, answer in ("protoc refuses this", compiled), (STORY_PROTO, (500, {}, b"")):
        schema = {"schemaType": "PROTOBUF", "schema": source}
        registry.serve("/schemas/ids/1", json.dumps(schema).encode())
        registry.serve("/schemas/ids/1?format=serialized", answer)
        assert await decoded(cache_of(registry.url), value) == STORY


async def test_a_view_goes_on_while_the_registry_is_down(registry):
    records = RecordDecoder(Settings.model_validate({"schema_registry": {"url": registry.url}}))
    registry.fault = 503, {}, b""
    for number in 1, 2:
        assert "answers 503" in (await records.content(framed(number, b""))).refusal.detail
    assert len(registry.requests) == 1


async def test_a_password_is_sent_as_written_and_its_file_may_change(registry, tmp_path):
    file, value = tmp_path / "password", registry.avro(STORY_AVRO)(STORY)
    registry.demand("ann", "p£ß: wörd")
    file.write_text("outdated\n")
    schemas = cache_of(registry.url, username="ann", password_file=file)
    with pytest.raises(RouterError, match="answers 401: check the credentials"):
        await decoded(schemas, value)
    file.write_bytes("p£ß: wörd\r\n".encode())
    assert await decoded(schemas, value) == STORY
    registry.authorization = "Bearer t0ken"
    assert await decoded(cache_of(registry.url, token="t0ken"), value) == STORY


async def test_extra_headers_are_sent(registry):
    schemas = cache_of(registry.url, headers={"target-sr-cluster": "lsrc-1"})
    await decoded(schemas, registry.avro(STORY_AVRO)(STORY))
    assert registry.requests[0].headers["target-sr-cluster"] == "lsrc-1"


async def test_one_id_names_a_schema_in_each_topics_context(registry):
    def serve(path, schema, **others):
        registry.serve(path, json.dumps({"schema": json.dumps(schema), **others}).encode())

    def record(field):
        return {"type": "record", "name": "R", "fields": [{"name": field, "type": "string"}]}

    serve("/schemas/ids/1", record("plain"))
    registry.serve("/schemas/ids/1?subject=other-value", (404, {}, b'{"error_code": 40403}'))
    references = [{"name": "R", "subject": "r", "version": 1}]
    serve("/schemas/ids/1?subject=eu-value", "R", subject=":.eu:eu-value", references=references)
    serve("/subjects/%3A.eu%3Ar/versions/1?deleted=true", record("european"))
    records = RecordDecoder(Settings.model_validate({"schema_registry": {"url": registry.url}}))
    value, output = framed(1, b"\2a"), [("router.source", b"eu/0/7")]
    assert await records.content(value, topic="other") == b'{"plain":"a"}'
    assert await records.content(value, topic="eu") == b'{"european":"a"}'
    assert await records.content(value, output) == b'{"european":"a"}'


async def test_credentials_do_not_follow_a_redirect_to_another_server(registry):
    with StandIn() as other:
        value = other.avro(STORY_AVRO)(STORY)
        registry.fault = 307, {"Location": f"{other.url}/schemas/ids/1"}, b""
        assert await decoded(cache_of(registry.url, token="t0ken"), value) == STORY
        assert "Authorization" not in other.requests[0].headers


def test_tls_with_a_private_authority_and_a_client_certificate(tmp_path):
    pem, key = tmp_path / "own.pem", tmp_path / "own.key"
    request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=registry"
    files = "-addext", "subjectAltName=IP:127.0.0.1", "-out", pem, "-keyout", key
    subprocess.run([program("openssl", "openssl"), *request.split(), *files], check=True)
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=pem)
    context.load_cert_chain(pem, key)
    context.verify_mode = ssl.CERT_REQUIRED
    with StandIn(context) as server:

        def connect(**tls):
            return probe(SchemaRegistry(url=server.url, tls=tls), connect=True)

        with pytest.raises(RouterError, match=r"is not trusted \(self.signed certificate\)"):
            connect()
        with pytest.raises(RouterError, match="cannot reach"):
            connect(ca_file=pem)
        with pytest.raises(RouterError, match=r"schema_registry\.tls\.ca_file: cannot load"):
            connect(ca_file=tmp_path / "absent")
        lines = connect(ca_file=pem, certificate_file=pem, key_file=key)
        assert lines == [f"schema registry {server.url}: 0 subjects"]


@pytest.mark.parametrize(
    ("keys", "complaint"),
    [
        ({"url": "registry:8081"}, "must be an address"),
        ({"url": "http://registry:port"}, "must be an address"),
        ({"url": f"http://{'a' * 70}.example"}, "must be an address"),
        ({"url": "https://ann:secret@registry"}, "must hold no credentials"),
        ({"username": "ann"}, "takes a username with password"),
        ({"username": "ann", "password": "a", "token": "b"}, "takes a username with password"),
        ({"tls": {"ca_file": "ca.pem"}}, "must start with https"),
    ],
)
def test_mistakes_in_the_settings(keys, complaint):
    with pytest.raises(ValidationError, match=complaint):
        SchemaRegistry(**{"url": "http://127.0.0.1:8081", **keys})
