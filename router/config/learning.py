"""Where corrections come from and go to."""

from pathlib import Path

from router.config.section import Section


class Learning(Section):
    corrections: Path | None = None
