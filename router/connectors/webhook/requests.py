"""What is posted for a message: its body, its idempotency key and its signature."""

import hashlib
import hmac
import html
import re
from base64 import b64encode

import msgspec

from router.message import Message
from router.pipeline.envelope import Outgoing
from router.pipeline.route.enriched import enriched, original, text_fields

_TITLE_CHARACTERS, _EXCERPT_CHARACTERS = 200, 500
_MENTION = re.compile(r"(?<![^\W_])@")


def idempotency_key(out: Outgoing, value: str) -> str:
    """The same whenever one message is sent to one destination, whatever the model now says."""
    assert out.decision is not None
    names = [source_of(out), out.destination, out.decision.id, out.part]
    digest = hashlib.sha256(msgspec.json.encode(names))
    digest.update(message_bytes(out, value))
    return digest.hexdigest()[:32]


def source_of(out: Outgoing) -> str:
    """A file's name need not be Unicode."""
    return out.envelope.source.encode(errors="backslashreplace").decode()


def message_bytes(out: Outgoing, value: str) -> bytes:
    """What to route again. Under another `output.value`, only the whole input is at hand."""
    return out.value if value == "original" or out.assignment is None else out.envelope.value


def json_body(out: Outgoing, value: str) -> bytes:
    """`value` is the setting `output.value`."""
    assert out.decision is not None
    if value == "enriched":
        return out.value if out.assignment else enriched(out.value, out.decision, out.message)
    body = {"destination": out.destination, "source": source_of(out), "decision": out.decision}
    if value == "original" or out.assignment is None:
        return msgspec.json.encode(
            {**body, "message": text_fields(out.message), **original(out.value)}
        )
    return msgspec.json.encode(body)


def slack_body(out: Outgoing) -> bytes:
    """For an incoming webhook. Nothing in a message can mention anyone, or pass for a link."""
    assert out.decision is not None
    decision = out.decision
    message = out.message if isinstance(out.message, Message) else Message(decision.id)
    label = out.assignment.topic if out.assignment else decision.status
    title = _shortened(message.title or decision.id, _TITLE_CHARACTERS)
    lines = [
        f"{'URGENT ' * decision.urgent}[{label}] {title}",
        _shortened(f"{message.sender_name} {message.sender}", _TITLE_CHARACTERS),
        _shortened(message.body or decision.error or "", _EXCERPT_CHARACTERS),
        _shortened(message.link, _EXCERPT_CHARACTERS),
        f"Repeat of {decision.repeat_of}" if decision.repeat_of else "",
    ]
    # Slack takes <!channel> for a mention, and programs that copy its form a bare @channel.
    text = _MENTION.sub("@\u200b", html.escape("\n".join(filter(None, lines)), quote=False))
    return msgspec.json.encode(
        {"text": text, "mrkdwn": False, "unfurl_links": False, "unfurl_media": False}
    )


def request_headers(key: str, body: bytes, signing_key: bytes | None, now: int) -> dict[str, str]:
    """As the Standard Webhooks specification names them."""
    headers = {
        "Content-Type": "application/json",
        "Idempotency-Key": key,
        "webhook-id": key,
        "webhook-timestamp": str(now),
    }
    if signing_key:
        signature = hmac.digest(signing_key, f"{key}.{now}.".encode() + body, "sha256")
        headers["webhook-signature"] = f"v1,{b64encode(signature).decode()}"
    return headers


def _shortened(text: str, most: int) -> str:
    line = " ".join(text[: 20 * most].split())
    return line if len(line) <= most else f"{line[: most - 1]}…"
