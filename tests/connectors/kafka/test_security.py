"""A broker like a managed one: TLS, SASL sessions that end, an authorizer, and small requests."""

import asyncio
import base64
import json
import random
import subprocess
import time

import pytest
from confluent_kafka import admin
from structlog.testing import capture_logs

from router.connectors.kafka.brokers import open_cluster, probe
from router.connectors.kafka.client.cluster import Connection
from router.errors import RouterError, TransientError
from router.pipeline.envelope import Envelope, Outgoing
from tests.support.commands import router, wait_until
from tests.support.kafka import Broker
from tests.support.needs import program

PASSWORD = "s3cret, pass=word"
MODULES = "org.apache.kafka.common.security"
SESSION_SECONDS = 2
NEW_KEY = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-days", "2"]


@pytest.fixture(scope="module")
def keys(tmp_path_factory):
    """NAME.pem and NAME.key for an authority, the broker, a client and a stranger."""
    folder = tmp_path_factory.mktemp("keys")
    signed = ["-CA", "ca.pem", "-CAkey", "ca.key", "-addext", "basicConstraints=CA:FALSE"]
    for name, more in {
        "ca": ["-nodes", "-addext", "keyUsage=keyCertSign"],
        "broker": ["-nodes", *signed, "-addext", "subjectAltName=IP:127.0.0.1"],
        "client": ["-passout", f"pass:{PASSWORD}", *signed],
        "stranger": ["-nodes"],
    }.items():
        request = [program("openssl", "openssl"), "req", "-x509", *NEW_KEY, "-subj", f"/CN={name}"]
        files = ["-keyout", f"{name}.key", "-out", f"{name}.pem"]
        subprocess.run([*request, *files, *more], cwd=folder, check=True, capture_output=True)
    (folder / "store.pem").write_text(
        "".join((folder / f"broker.{e}").read_text() for e in ("key", "pem"))
    )
    (folder / "password").write_bytes(f"{PASSWORD}\r\n".encode())
    return folder


@pytest.fixture(scope="module")
def broker(tmp_path_factory, keys):
    """Everybody may do anything, except the user `limited`."""
    scram = f"{MODULES}.scram.ScramLoginModule required;"
    logins = {
        "plain": f'{MODULES}.plain.PlainLoginModule required user_router="{PASSWORD}";',
        "scram-sha-256": scram,
        "scram-sha-512": scram,
        "oauthbearer": f"{MODULES}.oauthbearer.OAuthBearerLoginModule required;",
    }
    properties = {
        "ssl.keystore.type": "PEM",
        "ssl.keystore.location": keys / "store.pem",
        "ssl.truststore.type": "PEM",
        "ssl.truststore.location": keys / "ca.pem",
        "listener.name.mutual.ssl.client.auth": "required",
        "listener.name.sasl.sasl.enabled.mechanisms": ",".join(logins).upper(),
        **{f"listener.name.sasl.{name}.sasl.jaas.config": login for name, login in logins.items()},
        "listener.name.sasl.scram-sha-512.connections.max.reauth.ms": 1000 * SESSION_SECONDS,
        "socket.request.max.bytes": 1_046_528,  # as on Azure Event Hubs
        "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
        "super.users": "User:ANONYMOUS;User:router;User:CN=client",
    }
    listeners = {"TLS": "SSL", "MUTUAL": "SSL", "SASL": "SASL_SSL"}
    with Broker(tmp_path_factory.mktemp("secure"), properties, listeners) as started:
        mechanisms = admin.ScramMechanism
        for user, mechanism in (
            ("router", mechanisms.SCRAM_SHA_256),
            ("router", mechanisms.SCRAM_SHA_512),
            ("limited", mechanisms.SCRAM_SHA_256),
        ):
            strength = admin.ScramCredentialInfo(mechanism, 4096)
            change = admin.UserScramCredentialUpsertion(user, strength, PASSWORD.encode())
            started.admin().alter_user_scram_credentials([change])[user].result()
        yield started


def unsigned_token(seconds):
    """What the broker's built-in OAUTHBEARER validator takes."""
    parts = {"alg": "none"}, {"sub": "router", "exp": time.time() + seconds}
    encoded = (base64.urlsafe_b64encode(json.dumps(part).encode()).rstrip(b"=") for part in parts)
    return b".".join(encoded).decode() + "."


def reach(site, keys, listener, tls=None, sasl=None, **more):
    files = {"ca_file": "ca.pem", **(tls or {})}
    return {
        "bootstrap_servers": f"127.0.0.1:{site.broker.ports[listener]}",
        "tls": {name: keys / v if name.endswith("_file") else v for name, v in files.items()},
        "sasl": sasl,
        **more,
    }


def login(mechanism, username="router", password=PASSWORD):
    return {"mechanism": mechanism, "username": username, "password": password}


PRINTS_TOKEN = f"echo {unsigned_token(7200)}"
CLIENT = {"certificate_file": "client.pem", "key_file": "client.key"}
STRANGER = {"certificate_file": "stranger.pem", "key_file": "stranger.key"}


@pytest.mark.parametrize(
    ("listener", "tls", "sasl"),
    [
        ("TLS", None, None),
        ("MUTUAL", {**CLIENT, "key_password_file": "password"}, None),
        ("SASL", None, login("PLAIN")),
        ("SASL", None, login("SCRAM-SHA-256")),
        ("SASL", None, login("SCRAM-SHA-512")),
        ("SASL", None, {"mechanism": "OAUTHBEARER", "token": unsigned_token(7200)}),
        ("SASL", None, {"mechanism": "OAUTHBEARER", "token_command": PRINTS_TOKEN}),
    ],
)
async def test_messages_flow(site, keys, listener, tls, sasl):
    site.fill(2)
    await site.drain(kafka=reach(site, keys, listener, tls, sasl))
    assert (site.values(), site.committed()) == ([b"0", b"1"], [2])


@pytest.mark.parametrize(
    ("listener", "tls", "sasl", "complaint"),
    [
        ("TLS", {"ca_file": "stranger.pem"}, None, "certificate that is not trusted"),
        ("TLS", {"ca_file": "password"}, None, "ca_file: cannot load .* no PEM certificate"),
        ("TLS", {"ca_file": "absent"}, None, "ca_file: cannot load .* No such file"),
        ("TLS", None, login("PLAIN"), "does not offer authentication by PLAIN"),
        ("SASL", None, {"mechanism": "OAUTHBEARER", "token_command": "false"}, "with status 1"),
        ("MUTUAL", None, None, "wants a client certificate"),
        ("MUTUAL", STRANGER, None, "wants a client certificate"),
        ("MUTUAL", {**CLIENT, "key_password": "wrong"}, None, "password is wrong"),
        ("SASL", None, login("PLAIN", password="wrong"), "refused the password of router"),
        ("SASL", None, login("SCRAM-SHA-512", password="wrong"), "refused the password"),
        ("SASL", None, login("SCRAM-SHA-256", username="nobody"), "refused the password"),
        ("SASL", None, {"mechanism": "OAUTHBEARER", "token": unsigned_token(-60)}, "the token"),
    ],
)
async def test_wrong_credentials_are_named(site, keys, listener, tls, sasl, complaint):
    with pytest.raises(RouterError, match=complaint):
        await site.open_sink(kafka=reach(site, keys, listener, tls, sasl))


@pytest.mark.parametrize(("listener", "tls"), [("TLS", False), ("SASL", None)])
async def test_a_listener_that_wants_more_is_told_from_an_outage(site, keys, listener, tls):
    kafka = reach(site, keys, listener) | ({"tls": False} if tls is False else {})
    found = await probe(site.settings(kafka=kafka | {"timeout_ms": 2000}), [])
    assert not found.ok
    assert "TLS or SASL" in found.lines[0]


def test_no_command_shows_a_secret(site, keys, toy_model):
    wrong = "hunter2-hunter2"
    config = site.config(
        toy_model, kafka=reach(site, keys, "SASL", sasl=login("PLAIN", password=wrong))
    )
    for command in ["run"], ["check", "--connect"], ["replay"]:
        done = router(*command, "--config", config, check=False)
        assert done.returncode == 1
        assert "refused the password of router" in done.stdout + done.stderr
        assert wrong not in done.stdout + done.stderr and "Traceback" not in done.stderr


async def test_a_rotated_password_is_picked_up(site, keys):
    secret = site.folder / "password"
    secret.write_text(PASSWORD)
    sasl = {"mechanism": "SCRAM-SHA-256", "username": "rotated", "password_file": secret}
    strength = admin.ScramCredentialInfo(admin.ScramMechanism.SCRAM_SHA_256, 4096)

    def set_password(password):
        change = admin.UserScramCredentialUpsertion("rotated", strength, password.encode())
        site.broker.admin().alter_user_scram_credentials([change])["rotated"].result()
        time.sleep(0.3)

    set_password(PASSWORD)
    cluster = open_cluster(site.settings(kafka=reach(site, keys, "SASL", sasl=sasl)).kafka)
    await cluster.topics([])
    set_password("another")
    await cluster.close()
    with pytest.raises(TransientError, match="refused the password"):
        await cluster.topics([])
    secret.write_text("another")
    await cluster.topics([])
    await cluster.close()


async def test_the_end_of_a_sasl_session_goes_unnoticed(site, keys):
    site.fill(1)
    kafka = reach(site, keys, "SASL", sasl=login("SCRAM-SHA-512"), delivery="exactly_once")
    source, sink = await site.open(kafka=kafka)
    batch = await site.next_batch(source)
    with capture_logs() as logs:
        await sink.publish(site.forwarded(batch))
        await asyncio.sleep(SESSION_SECONDS + 0.5)  # with the transaction open
        await source.acknowledge(batch)
    assert (logs, source.health().state) == ([], "connected")
    wait_until(lambda: site.values() == [b"0"])


async def test_oauth_extensions_go_with_the_token(site, keys, monkeypatch):
    sent, send = [], Connection.send

    async def noting(self, request, *more):
        if type(request).__name__ == "SaslAuthenticateRequest":
            sent.append(request.prepare({request.API_KEY: (0, 0)}).encode())
        return await send(self, request, *more)

    monkeypatch.setattr(Connection, "send", noting)
    token, extensions = unsigned_token(7200), {"logicalCluster": "lkc-1", "identityPoolId": "p-2"}
    sasl = {"mechanism": "OAUTHBEARER", "token": token, "extensions": extensions}
    await site.open_sink(kafka=reach(site, keys, "SASL", sasl=sasl))
    assert sent[0].endswith(f"{token}\1logicalCluster=lkc-1\1identityPoolId=p-2\1\1".encode())


def noise(site, count, size):
    values = [random.Random(n).randbytes(size) for n in range(count)]
    envelopes = [Envelope(value, "test", 0, partition=n) for n, value in enumerate(values)]
    return [Outgoing(site.out, it, it.value, None, None) for it in envelopes]


@pytest.mark.parametrize("keys_set", [{}, {"max_request_bytes": 4_000_000}])
async def test_requests_keep_to_the_brokers_limit_or_learn_it(site, keys_set):
    sink = await site.open_sink(kafka={"new_topics": {"partitions": 6}, **keys_set})
    outgoing = noise(site, 600, 10_000)
    with capture_logs() as logs:
        await sink.publish(outgoing)
    assert sorted(site.values()) == sorted(out.value for out in outgoing)
    assert {"socket.request.max.bytes" in it["event"] for it in logs} == set(map(bool, keys_set))


async def test_a_record_that_no_request_can_carry_is_spooled(site):
    sink = await site.open_sink(kafka={"new_topics": {"max_message_bytes": 5_000_000}})
    small, large = noise(site, 1, 10) + noise(site, 1, 2_000_000)
    await sink.publish([large, small])
    assert (site.values(), sink.spooled) == ([small.value], 1)


def grant(site, resource, name, operation):
    kinds = admin.ResourceType[resource], name, admin.ResourcePatternType.PREFIXED
    allowed = admin.AclOperation[operation], admin.AclPermissionType.ALLOW
    binding = admin.AclBinding(*kinds, "User:limited", "*", *allowed)
    site.broker.admin().create_acls([binding])[binding].result()
    time.sleep(0.3)  # the broker learns of it just after the controller


async def test_the_documented_rights_are_each_needed_and_are_enough(site, keys):
    site.fill(2)
    sasl = login("SCRAM-SHA-256", username="limited")
    kafka = reach(site, keys, "SASL", sasl=sasl, delivery="exactly_once")
    for right, finding, error in [
        (
            ("TOPIC", site.out, "WRITE"),
            f"need Write: {site.out}",
            "not allowed to describe or create",
        ),
        (("TOPIC", site.out, "CREATE"), f"may not create {site.out}", f"may not create {site.out}"),
        (("TOPIC", site.inbox, "READ"), f"input {site.inbox}: needs Read", site.inbox),
        (("GROUP", site.group, "READ"), f"group {site.group}: needs Read", "grant Read"),
        (("TRANSACTIONAL_ID", f"{site.group}.", "WRITE"), ".0: needs Write", "the transaction"),
    ]:
        found = await probe(site.settings(kafka=kafka), [site.out])
        assert not found.ok and finding in "\n".join(found.lines)
        with pytest.raises(RouterError, match=error):
            await site.drain(kafka=kafka)
        for endpoint in site.opened:
            await endpoint.close()
        grant(site, *right)

    assert (await probe(site.settings(kafka=kafka), [site.out])).ok
    await site.drain(kafka=kafka)
    site.fill(1)
    await site.drain(kafka=kafka | {"delivery": "at_least_once"})
    wait_until(lambda: site.values() == [b"0", b"1", b"0"])
