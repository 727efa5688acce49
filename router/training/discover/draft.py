"""Groups as a topics file, for a person to edit."""

from collections.abc import Mapping, Sequence

from router.message import Message
from router.training.discover.groups import Group
from router.training.start.overview import sample_titles
from router.training.start.topics_file import topics_yaml

_HEADING = (
    "# Rename the topics, reword their descriptions, and delete those that you do not want.\n"
)


def draft_topics(
    groups: Sequence[Group], messages: Sequence[Message], described: Mapping[str, str]
) -> str:
    """`described` are a model's own topics, which come first so that the file is complete."""
    parts = [_HEADING, *([topics_yaml(described)] if described else [])]
    taken = {topic.casefold() for topic in described}
    for group in groups:
        name = group.name
        while name in taken:
            name += "-new"
        taken.add(name)
        titles = sample_titles(messages[at] for at in group.members)
        comments = [f"{len(group.members):,} messages, such as:", *(f"  {it}" for it in titles)]
        shown = "".join(f"# {''.join(filter(str.isprintable, it))}\n" for it in comments)
        parts.append(shown + topics_yaml({name: group.description}))
    return "\n".join(parts)
