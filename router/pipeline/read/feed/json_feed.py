"""JSON Feed, whose items are records with the usual field names."""

from typing import Any

from router.pipeline.read.limits import MAX_ITEMS, Unreadable

SITE = "jsonfeed.org"
VERSION = f"https://{SITE}/version/1.1"


def json_feed_items(value: Any) -> list[dict[str, Any]] | None:
    """None if `value` is no feed: an order has `items` too."""
    if not isinstance(value, dict):
        return None
    listed = value.get("items")
    items = [item for item in listed if isinstance(item, dict)] if isinstance(listed, list) else []
    version = value.get("version")
    if not (isinstance(version, str) and SITE in version) and not any(
        "content_text" in item or "content_html" in item for item in items
    ):
        return None
    if len(items) > MAX_ITEMS:
        raise Unreadable("too_many_parts", f"the feed has more than {MAX_ITEMS:,} items")
    return items
