"""An explanation, on a terminal or as one self-contained web page."""

from collections.abc import Sequence
from html import escape

import numpy as np
from rich.text import Text

from router.cli.show.console import console
from router.pipeline.classify import explanation_text
from router.pipeline.classify.explanation import Explanation
from router.terminal import printable

_FAINT, _STRONG = 0.1, 0.45
_PAGE = """<!doctype html>
<html lang="en"><head><meta charset="utf-8"><title>Why it was routed there</title>
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<style>
body {{ font: 16px/1.7 system-ui, sans-serif; max-width: 52em; margin: 2em auto; padding: 0 1em }}
h1 {{ font-size: 1.3rem }} span {{ border-radius: 3px }} svg {{ width: 100%; height: auto }}
.unread, .note {{ color: #777 }} .halt {{ color: #b36b00; font-weight: bold }}
</style></head><body>
{sections}
</body></html>
"""
_FOR, _AGAINST = "0, 150, 80", "220, 50, 40"


def show(explanation: Explanation) -> None:
    out = console()
    out.print(printable(explanation_text.headline(explanation)), style="bold")
    out.print()
    for field, runs in explanation_text.fields(explanation):
        line = Text.assemble((f"{field.capitalize()}: ", "bold"))
        for run in runs:
            strength = explanation_text.strength(run.word, explanation) if run.word else 0
            line.append(printable(run.text), _style(strength) if run.read else "dim")
            if run.word and abs(strength) >= _FAINT and out.color_system is None:
                line.append(f"[{run.word.evidence:+.1f}]")
            if run.halts:
                line.append(" ■", "bold yellow")
        out.print(line)
    out.print()
    topic = printable(explanation.leader.topic)
    legend = ("for", "green"), " and ", ("against", "red"), f" {topic}; ", ("■", "yellow")
    out.print(Text.assemble("Evidence ", *legend, " is where skimming stopped."))
    for sentence in explanation_text.sentences(explanation):
        out.print(printable(sentence))
    out.print()


def _style(strength: float) -> str:
    if abs(strength) < _FAINT:
        return ""
    return ("green" if strength > 0 else "red") + (" bold reverse" * (abs(strength) >= _STRONG))


def page(explanations: Sequence[Explanation]) -> str:
    return _PAGE.format(sections="\n".join(map(_section, explanations)))


def _section(explanation: Explanation) -> str:
    parts = [f"<h1>{_safe(explanation_text.headline(explanation))}</h1>"]
    for field, runs in explanation_text.fields(explanation):
        text = "".join(_run(run, explanation) for run in runs)
        parts.append(f"<p><b>{field.capitalize()}:</b> <bdi>{text}</bdi></p>")
    topic = _safe(explanation.leader.topic)
    legend = f"Green is evidence for {topic}, red against. Grey was not read."
    parts.append(f'<p class="note">{legend}</p>')
    items = (f"<li>{_safe(it)}</li>" for it in explanation_text.sentences(explanation))
    return "\n".join([*parts, "<ul>", *items, "</ul>", _plot(explanation)])


def _run(run: explanation_text.Run, explanation: Explanation) -> str:
    text = _safe(run.text)
    if not run.read:
        text = f'<span class="unread">{text}</span>'
    elif run.word and (strength := explanation_text.strength(run.word, explanation)):
        colour = f"rgba({_FOR if strength > 0 else _AGAINST}, {0.6 * abs(strength):.2f})"
        text = f'<span style="background: {colour}" title="{run.word.evidence:+.2f}">{text}</span>'
    return text + (' <span class="halt">■ skimming stopped</span>' if run.halts else "")


def _plot(explanation: Explanation) -> str:
    """No user's text goes into the plot, where a dollar sign would start a formula."""
    from router.studies import plots  # slow to import

    leader, (for_, against) = explanation.leader, np.array(explanation.walk).T
    figure, (totals, walk) = plots.panels(("Words read", "Accumulator"), ("Words read", "Walk"))
    totals.plot(for_, ".-", color="tab:green", label="for")
    totals.plot(against, ".-", color="tab:red", label="against")
    walk.plot(for_ - against + leader.prior, ".-", label="for − against")
    walk.axhline(0, color="grey", linewidth=0.6)
    if leader.machine == "random_walk":
        walk.axhline(-leader.reject, color="tab:red", linestyle=":", label="reject")
    elif leader.min_confidence:
        needed = leader.min_confidence * (for_ + against)
        walk.plot(needed, ":", color="black", label="lead needed for min_confidence")
    if leader.accept < 10 * max(for_.max(), against.max(), 1):
        deciding = walk if leader.machine == "random_walk" else totals
        deciding.axhline(leader.accept, color="tab:green", linestyle=":", label="accept")
    for axes in totals, walk:
        axes.legend(frameon=False)
        axes.locator_params("x", integer=True)
    return plots.svg(figure)


def _safe(text: str) -> str:
    return escape(printable(text))
