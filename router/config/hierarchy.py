"""Topics whose names form a tree, such as comp.graphics or Work/Travel."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Annotated

from pydantic import Field

from router.config.section import Section
from router.config.thresholds import Share


class Hierarchy(Section):
    to_parent: bool = False  # a message that is unsure between siblings goes to their parent
    separators: Annotated[str, Field(min_length=1)] = "./"  # each character is one
    min_probability: Share = 0.8  # of all the topics under the parent, together

    def families(self, topics: Iterable[str]) -> dict[str, list[str]]:
        """Each parent that a message can be sent to, with all the topics under it."""
        under = defaultdict(list)
        for topic in topics if self.to_parent else ():
            ancestors = [topic[:end] for end, it in enumerate(topic) if it in self.separators]
            for name in filter(None, (*ancestors, topic)):
                under[name].append(topic)
        # Of comp.sys and comp.sys.ibm, if they hold the same topics, only the deeper is of use.
        deepest = {tuple(under[name]): name for name in sorted(under, key=len)}
        return {name: list(members) for members, name in deepest.items() if len(members) > 1}

    def spellings(self, topic: str) -> tuple[str, ...]:
        """What patterns are held against, so that `comp.*` covers the parent `comp` too."""
        return topic, *(topic + it for it in self.separators if self.to_parent)
