"""What only the feed source can count."""

from prometheus_client import Counter, Gauge

_POLLS = Counter("router_feed_polls", "Polls by how they ended", ["group", "outcome"])
_ITEMS = Counter("router_feed_items", "New items by what became of them", ["group", "outcome"])
_FAILURES = Gauge("router_feed_failures", "Polls of a feed that failed in a row", ["group", "feed"])


class FeedMetrics:
    def __init__(self, group: str) -> None:
        self._group = group
        self.polls = {it: _POLLS.labels(group, it) for it in ("fetched", "unchanged", "failed")}
        self.items = {it: _ITEMS.labels(group, it) for it in ("taken", "collapsed", "before_start")}

    def failures(self, feed: str) -> Gauge:
        return _FAILURES.labels(self._group, feed)
