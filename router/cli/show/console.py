"""A console and tables on which users' text stays text."""

from rich import box
from rich.console import Console
from rich.table import Column, Table


def console(*, stderr: bool = False) -> Console:
    """One that takes no text for markup."""
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False)


def table(first: str, *figures: str) -> Table:
    columns = (Column(name, justify="right") for name in figures)
    return Table(Column(first, overflow="fold"), *columns, box=box.SIMPLE_HEAD, pad_edge=False)
