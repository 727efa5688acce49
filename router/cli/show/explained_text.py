"""An explanation on a terminal."""

from rich.console import Console
from rich.text import Text

from router.pipeline.classify import explanation_text
from router.pipeline.classify.explanation import Explanation
from router.terminal import printable

_FAINT, _STRONG = 0.1, 0.45


def show(explanation: Explanation, console: Console) -> None:
    console.print(printable(explanation_text.headline(explanation)), style="bold")
    console.print()
    for field, runs in explanation_text.fields(explanation):
        line = Text.assemble((f"{field.capitalize()}: ", "bold"))
        for run in runs:
            strength = explanation_text.strength(run.word, explanation) if run.word else 0
            line.append(printable(run.text), _style(strength) if run.read else "dim")
            if run.word and abs(strength) >= _FAINT and console.color_system is None:
                line.append(f"[{run.word.evidence:+.1f}]")
            if run.halts:
                line.append(" ■", "bold yellow")
        console.print(line)
    console.print()
    topic = printable(explanation.leader.topic)
    legend = ("for", "green"), " and ", ("against", "red"), f" {topic}; ", ("■", "yellow")
    console.print(Text.assemble("Evidence ", *legend, " is where skimming stopped."))
    for sentence in explanation_text.sentences(explanation):
        console.print(printable(sentence))


def _style(strength: float) -> str:
    if abs(strength) < _FAINT:
        return ""
    return ("green" if strength > 0 else "red") + (" bold reverse" * (abs(strength) >= _STRONG))
