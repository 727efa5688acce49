"""`router reproduce`."""

from pathlib import Path
from typing import Annotated

import typer


def command(
    data: Annotated[
        Path, typer.Option(metavar="REUTERS", help="The Reuters-21578 archive or folder.")
    ],
    out: Annotated[
        Path, typer.Option(metavar="DIR", help="Where to write report.html and results.json.")
    ],
) -> None:
    """Repeat the experiments of the two papers, and set our figures beside theirs."""
    from router.cli.show.console import console, progress_bar, table
    from router.studies.report.page import headlines
    from router.studies.reproduce import reproduce
    from router.terminal import printable

    with progress_bar() as progress:
        results = reproduce(data, out, progress)
    (first, *columns), *rows = headlines(results)
    shown = table(first, *columns)
    for row in rows:
        shown.add_row(*row)
    console().print(shown)
    print(printable(f"Wrote {out / 'report.html'} and {out / 'results.json'}"))
