"""The few pieces of HTML that the report is made of. Every text is escaped here."""

from base64 import b64encode
from collections.abc import Iterable, Sequence
from html import escape
from typing import NamedTuple


class Finding(NamedTuple):
    """One of a paper's claims, and what became of it."""

    claim: str
    ours: str
    holds: bool


class Section(NamedTuple):
    title: str
    findings: list[Finding]
    evidence: list[str]  # HTML


def paragraph(text: str) -> str:
    return f"<p>{escape(text)}</p>"


def bullets(items: Iterable[str]) -> str:
    return "<ul>" + "".join(f"<li>{escape(item)}</li>" for item in items) + "</ul>"


def table(caption: str, header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """What a cell holds from its first bracket on is the paper's figure, and is set apart."""
    head = "".join(f'<th scope="col">{escape(name)}</th>' for name in header)
    body = "".join(
        f'<tr><th scope="row">{escape(name)}</th>{"".join(map(_cell, cells))}</tr>'
        for name, *cells in rows
    )
    return (
        f'<div class="wide"><table><caption>{escape(caption)}</caption>'
        f"<thead><tr>{head}</tr></thead><tbody>{body}</tbody></table></div>"
    )


def beside(ours: float, theirs: float | None, decimals: int = 1) -> str:
    return f"{ours:.{decimals}f} [{'none' if theirs is None else theirs}]"


def picture(svg: bytes, caption: str) -> str:
    source = f"data:image/svg+xml;base64,{b64encode(svg).decode()}"
    text = escape(caption)
    return f'<figure><img src="{source}" alt="{text}"><figcaption>{text}</figcaption></figure>'


def verdicts(findings: Iterable[Finding]) -> str:
    items = (
        f'<li class="{"holds" if holds else "gap"}"><b>{"Holds" if holds else "Gap"}</b>'
        f"<span><i>Paper:</i> {escape(claim)}<br><i>Ours:</i> {escape(ours)}</span></li>"
        for claim, ours, holds in findings
    )
    return f'<ul class="findings">{"".join(items)}</ul>'


def section(part: Section) -> str:
    return f"<h3>{escape(part.title)}</h3>{verdicts(part.findings)}{''.join(part.evidence)}"


def _cell(text: str) -> str:
    ours, bracket, theirs = map(escape, text.partition("["))
    return f"<td>{ours}<small>[{theirs}</small></td>" if bracket else f"<td>{ours}</td>"
