"""Explanations as one self-contained web page."""

from collections.abc import Sequence
from html import escape

import numpy as np

from router.cli.show import plots
from router.pipeline.classify import explanation_text
from router.pipeline.classify.explanation import Explanation
from router.terminal import printable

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


def page(explanations: Sequence[Explanation]) -> str:
    return _PAGE.format(sections="\n".join(map(_section, explanations)))


def _section(explanation: Explanation) -> str:
    parts = [f"<h1>{_safe(explanation_text.headline(explanation))}</h1>"]
    for field, runs in explanation_text.fields(explanation):
        text = "".join(_run(run, explanation) for run in runs)
        parts.append(f"<p><b>{field.capitalize()}:</b> <bdi>{text}</bdi></p>")
    topic = _safe(explanation.leader.topic)
    parts.append(
        f'<p class="note">Green is evidence for {topic}, red against. Grey was not read.</p>'
    )
    parts += [
        "<ul>",
        *(f"<li>{_safe(it)}</li>" for it in explanation_text.sentences(explanation)),
        "</ul>",
    ]
    return "\n".join([*parts, _plot(explanation)])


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
    leader, (for_, against) = explanation.leader, np.array(explanation.walk).T
    figure, (totals, walk) = plots.side_by_side(2)
    totals.plot(for_, ".-", color="tab:green", label="for")
    totals.plot(against, ".-", color="tab:red", label="against")
    totals.set(title="The accumulator's totals", xlabel="words read")
    walk.plot(for_ - against + leader.prior, ".-", label="for − against")
    walk.axhline(0, color="grey", linewidth=0.6)
    walk.set(title="The walk", xlabel="words read")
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
        axes.xaxis.get_major_locator().set_params(integer=True)
    return plots.inline_svg(figure)


def _safe(text: str) -> str:
    return escape(printable(text))
