"""What `router learn`, `router topic` and `router models` say when they are done."""

from pathlib import Path
from typing import TYPE_CHECKING

from router.corrections import standing
from router.errors import RouterError
from router.terminal import printable, say

if TYPE_CHECKING:
    from router.training.learn.updater import Outcome
    from router.training.learn.versions import Switch

_MOST_NAMED = 10
_FEW_MESSAGES = 1000  # with fewer held out, a figure alone would seem surer than it is


def show_outcome(outcome: "Outcome", path: Path, if_refused: str) -> None:
    """Raises RouterError for a model that was refused."""
    from router.training.evaluate import with_range  # a rollback does without it

    warn(outcome.notes)
    warn([standing.waiting_advice(outcome.waiting)] if outcome.waiting else [])
    if outcome.objection and outcome.model_id is None:
        raise RouterError(
            f"refused the new model, which is clearly worse: {outcome.objection}\n"
            f"{path} is unchanged, and {if_refused}"
        )
    if outcome.objection:
        warn([f"the new model is clearly worse: {outcome.objection}"])
    warn([f"{it} is not routed as corrected" for it in outcome.missed])
    verb = "Wrote" if outcome.is_new or outcome.is_held else "Nothing new to learn; kept"
    written = f"{path}.candidate" if outcome.is_held else path
    print(printable(f"{verb} {written}: model {outcome.model_id}"))
    holding = outcome.corrections - len(outcome.missed)
    _row("corrections that hold", f"{holding:,} of {outcome.corrections:,}")
    if outcome.llm_answers:
        _row("model-labelled answers", f"{outcome.llm_answers:,}")
    if outcome.new_topics:
        _row("new topics", ", ".join(outcome.new_topics))
    if now := outcome.held_out:
        figure, joint = f"{now.micro_f1:.3f}", ", from"
        if now.messages < _FEW_MESSAGES:
            figure, joint = with_range(now.micro_f1, now.messages), "; it was"
        before = outcome.held_out_before
        _row("held-out micro-F1", figure + (f"{joint} {before.micro_f1:.3f}" if before else ""))
    if outcome.is_held:
        print("It waits for `router learn --approve`, or `--reject`.")


def show_switch(switch: "Switch", what: str) -> None:
    warn(switch.notes)
    print(printable(f"{what} {switch.model_id}."))


def _row(name: str, value: str) -> None:
    print(printable(f"  {name:<23}{value}"))


def warn(warnings: list[str]) -> None:
    say(*(f"warning: {it}" for it in warnings[:_MOST_NAMED]))
    if len(warnings) > _MOST_NAMED:
        say(f"warning: and {len(warnings) - _MOST_NAMED:,} more like these")
