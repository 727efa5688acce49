import pytest

from router.connectors.configuration import load
from router.errors import RouterError


def kafka(tmp_path, text):
    (tmp_path / "router.yaml").write_text(f"kafka: {text}\n")
    return load(tmp_path / "router.yaml").kafka


@pytest.mark.parametrize(
    ("written", "servers"),
    [
        ("kafka", [("kafka", 9092)]),
        ('"a.example:1, b.example:2,"', [("a.example", 1), ("b.example", 2)]),
        ('["a:1", "[::1]:9093"]', [("a", 1), ("::1", 9093)]),
        ("PLAINTEXT://a:1", [("a", 1)]),
    ],
)
def test_servers_as_people_write_them(tmp_path, written, servers):
    assert kafka(tmp_path, f"{{bootstrap_servers: {written}}}").servers == servers


def test_tls_can_be_switched_on_with_no_files(tmp_path):
    assert kafka(tmp_path, "{tls: true}").tls is not None
    assert kafka(tmp_path, "{tls: false}").tls is None


def test_an_extension_stays_as_it_is_written(tmp_path):
    read = kafka(tmp_path, "{sasl: {mechanism: OAUTHBEARER, token: t, extensions: {poolId: 007}}}")
    assert read.sasl.extensions == {"poolId": "007"}


def test_a_secret_stays_text_and_is_never_shown(tmp_path):
    read = kafka(tmp_path, "{sasl: {mechanism: plain, username: u, password: 007123}}")
    assert read.sasl.password.get_secret_value() == "007123"
    assert "7123" not in repr(read)


@pytest.mark.parametrize(
    ("written", "complaint"),
    [
        ('{bootstrap_servers: ""}', "bootstrap_servers: must be HOST:PORT"),
        ('{bootstrap_servers: "a:port"}', "bootstrap_servers: must be HOST:PORT"),
        ('{bootstrap_servers: "a:70000"}', "bootstrap_servers: must be HOST:PORT"),
        ('{bootstrap_servers: "SSL://a:1"}', "bootstrap_servers: must be HOST:PORT"),
        ("{tls: }", "tls: must be true, false or a section"),
        ("{tls: {key_file: k}}", "tls: needs certificate_file"),
        ("{sasl: {mechanism: PLAIN, password: hunter2}}", "sasl: PLAIN takes a username"),
        ("{sasl: {mechanism: OAUTHBEARER, password: hunter2}}", "one of token, token_file and"),
        ("{sasl: {mechanism: OAUTHBEARER, token: t, token_command: c}}", "one of token,"),
        ("{sasl: {mechanism: PLAIN, extensions: {a: b}}}", "only with OAUTHBEARER"),
        ("{sasl: {mechanism: OAUTHBEARER, token: t, extensions: {a_b: c}}}", "letters alone"),
        ("{sasl: {mechanism: OAUTHBEARER, token: t, extensions: {a: é}}}", "printable ASCII"),
    ],
)
def test_mistakes_are_named(tmp_path, written, complaint):
    with pytest.raises(RouterError, match=complaint) as raised:
        kafka(tmp_path, written)
    assert "hunter2" not in str(raised.value)
