"""An explanation on a terminal, as JSON, or as one self-contained web page."""

from collections.abc import Sequence

import msgspec
from rich.text import Text

from router.cli.show.console import console
from router.message import Message
from router.pipeline.classify import explanation_text
from router.pipeline.classify.explanation import Explanation
from router.terminal import printable

_FAINT, _STRONG = 0.1, 0.45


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


def as_record(explanation: Explanation) -> dict[str, object]:
    whole = msgspec.to_builtins(explanation)
    read = explanation.words[: explanation.decision.words_read]
    keys = "word", "field", "evidence", "skimmed"
    words = [{key: getattr(it, key) for key in keys} for it in read]
    extra = {key: whole[key] for key in ("leader", "runner_up", "svm_words")}
    return {**whole["decision"], "words": words, **extra}


def page(explained: Sequence[tuple[Message, Explanation]]) -> str:
    """Each message as `router serve` shows it."""
    from router.web.pages.messages import reading_of  # slow to import
    from router.web.rendering import STATIC, html

    readings = [(explanation_text.headline(it), reading_of(own, it)) for own, it in explained]
    return html("explained", readings=readings, style=(STATIC / "style.css").read_text("utf-8"))
