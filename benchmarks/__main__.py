"""`python -m benchmarks [PART...]`: measure, print each target beside its figure, update docs/."""

import argparse
import re
import sys
from collections.abc import Callable, Iterable
from pathlib import Path

from benchmarks import (
    broker,
    features,
    growth,
    interests,
    quality,
    review,
    schemas,
    speed,
    starting,
    streams,
    teacher,
    teaching,
    wrapped,
)
from benchmarks.figures import Figure
from benchmarks.kafka import hard_cases
from router.errors import RouterError

PAGES = Path(__file__).parents[1] / "docs" / "benchmarks"
PARTS: dict[str, Callable[[], Iterable[Figure]]] = {
    "speed": speed.figures,
    "kafka": broker.figures,
    "delivery": hard_cases.figures,
    "schemas": schemas.figures,
    "quality": quality.figures,
    "streams": streams.figures,
    "wrapped": wrapped.figures,
    "starting": starting.figures,
    "interests": interests.figures,
    "features": features.figures,
    "growth": growth.figures,
    "learning": teaching.figures,
    "review": review.figures,
    "teacher": teacher.figures,
}
_VERDICTS = {True: "met", False: "**missed**", None: ""}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(PARTS))
    parts = parser.parse_args().parts or list(PARTS)
    if strangers := set(parts) - set(PARTS):
        parser.error(f"no such part: {', '.join(sorted(strangers))}")
    for part in parts:
        print(f"\n{part}", "| | Measured | Target | | Beside it |", sep="\n")
        rows = ["| | Measured | Beside it |", "|---|--:|---|"]  # the manual shows no targets
        for it in PARTS[part]():
            cells = it.name, it.measured, it.target, _VERDICTS[it.met], it.beside
            print(f"| {' | '.join(cells)} |", flush=True)
            rows.append(f"| {it.name} | {it.measured} | {it.beside} |")
        _write(part, "\n".join(rows))


def _write(part: str, table: str) -> None:
    marked = re.compile(rf"(<!-- {part} -->\n).*?(<!-- end -->)", re.DOTALL)
    for page in PAGES.glob("*.md"):
        text = marked.sub(lambda found: f"{found[1]}\n{table}\n\n{found[2]}", page.read_text())
        page.write_text(text)


if __name__ == "__main__":
    try:
        main()
    except RouterError as error:
        sys.exit(f"benchmarks: {error}")
