import re

import pytest

from router.config.mistakes import dotted
from router.connectors.configuration import ConfigFile, Settings
from router.connectors.imap.connector import Address
from router.daemon.runtime import connector_mistakes
from router.errors import RouterError
from tests.support.needs import ROOT

ACCOUNT = {"address": "imaps://me@host", "password": "x"}


def loaded(folder, text):
    (folder / "router.yaml").write_text(text)
    file = ConfigFile(folder / "router.yaml", {"ROUTER_IMAP_PASSWORD": "x"})
    file.refuse()
    return file.settings


@pytest.mark.parametrize(
    ("text", "parts"),
    [
        ("imaps://me@host", ("me", "host", 993, "")),
        ("IMAP://me@example.org@Host/", ("me@example.org", "host", 143, "")),
        ("imaps://me%40example.org@[::1]:1993/A/C#", ("me@example.org", "::1", 1993, "A/C#")),
        ("imaps://corp\\me@host/Sent Items/a@b", ("corp\\me", "host", 993, "Sent Items/a@b")),
    ],
)
def test_an_address_is_read_as_people_type_it(text, parts):
    assert Address.parse(text)[1:5] == parts


@pytest.mark.parametrize(
    ("keys", "complaint"),
    [
        ("address: 'imaps://me:s3cret@host', password: x", "must not hold a password"),
        ("address: 'imaps://me:s3cret/@host', password: x", "must look like"),
        ("address: 'imaps://me@host?password=s3cret', password: x", r"no \?options"),
        ("address: 'imaps://me@host:99999', password: s3cret", "port"),
        ("address: imaps://me@host", "takes one of"),
        ("address: imaps://me@host, password: s3cret, token_command: b", "takes one of"),
        ("password: s3cret", "address: is required"),
    ],
)
def test_a_mistake_is_named_and_no_secret_is(tmp_path, keys, complaint):
    with pytest.raises(RouterError, match=complaint) as refusal:
        loaded(tmp_path, f"input:\n  imap: {{{keys}}}")
    assert "s3cret" not in str(refusal.value)


@pytest.mark.parametrize(
    ("source", "output", "keys"),
    [
        ({"imap": ACCOUNT}, {"imap": {}}, []),
        ({"imap": ACCOUNT}, {"imap": {}, "value": "decision"}, ["output.value"]),
        ({"directory": "."}, {"imap": {}}, ["output.imap"]),
        ({"topics": ["inbox"]}, {"imap": ACCOUNT}, ["output.imap.dry_run"]),
        ({"lmtp": {}}, {"imap": ACCOUNT}, ["output.imap.dry_run"]),
        ({"topics": ["inbox"]}, {"imap": {**ACCOUNT, "dry_run": False}}, []),
    ],
)
def test_what_an_imap_output_cannot_go_with(source, output, keys):
    settings = Settings.model_validate({"input": source, "output": output})
    assert [dotted(mistake.key) for mistake in connector_mistakes(settings, [])] == keys


def test_the_example_and_the_manual_load_and_begin_with_a_dry_run(tmp_path):
    blocks = re.findall(r"```yaml\n(.*?)```", (ROOT / "docs/imap.md").read_text(), re.DOTALL)
    texts = (ROOT / "config/imap.yaml").read_text(), *blocks
    example, first, *_ = [loaded(tmp_path, text) for text in texts]
    assert example.output.imap.dry_run
    assert first.output.imap.dry_run
