"""A feed document to one message an item."""


def split(raw: bytes | str) -> list[bytes | str]:
    return [raw]


def split_feed(raw: bytes, address: str, charset: str | None) -> list[bytes]:
    return [raw]
