"""Where corrections come from and go to."""

from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator

from router.config.section import Section


def _legal_topic(name: str) -> str:
    from router.pipeline.route.names import TOPICS  # its spelling tables are seldom needed here

    if not TOPICS.is_legal(name):
        raise ValueError(f"is not a legal name: {TOPICS.rules}")
    return name


class Learning(Section):
    corrections: Path | None = None
    feedback_topic: Annotated[str, AfterValidator(_legal_topic)] | None = None
