"""A broker with TLS, every SASL mechanism and an authorizer."""

import base64
import json
import subprocess
import time

import pytest
from confluent_kafka import admin

from router.connectors.kafka.cluster import Cluster
from router.connectors.kafka.probe import probe
from router.errors import RouterError, TransientError
from tests.support.commands import router, wait_until
from tests.support.kafka import Broker
from tests.support.needs import program

PASSWORD = "s3cret, pass=word"
MODULES = "org.apache.kafka.common.security"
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
    assert "kafka.tls and kafka.sasl" in found.lines[0]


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
    cluster = Cluster(site.settings(kafka=reach(site, keys, "SASL", sasl=sasl)).kafka)
    await cluster.topics([])
    set_password("another")
    await cluster.close()
    with pytest.raises(TransientError, match="refused the password"):
        await cluster.topics([])
    secret.write_text("another")
    await cluster.topics([])
    await cluster.close()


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
