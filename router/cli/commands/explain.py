"""`router explain`."""

from typing import TYPE_CHECKING, Annotated

import typer

from router.cli.options import AsJson, ConfigFile, ModelFile, model_and_settings
from router.errors import RouterError

if TYPE_CHECKING:
    from router.pipeline.classify.explanation import Explanation


def command(
    source: Annotated[
        str,
        typer.Argument(
            metavar="INPUT",
            help="A mail, JSON, feed or text file, - for standard input, "
            "or with --config a Message-ID.",
        ),
    ],
    model: ModelFile = None,
    config: ConfigFile = None,
    as_json: AsJson = False,
    html: Annotated[
        bool, typer.Option("--html", help="Print a web page, with a plot of the walk.")
    ] = False,
) -> None:
    """Show each word's evidence, where reading stopped, and why."""
    if as_json and html:
        raise RouterError("give --json or --html, not both")

    import sys

    import msgspec

    from router.cli.inputs import input_messages
    from router.cli.show.console import console
    from router.cli.show.explained_text import show
    from router.message import Refusal
    from router.pipeline.classify.explanation import explain
    from router.pipeline.decider import Decider
    from router.terminal import json_lines

    model, settings = model_and_settings(model, config)
    decider = Decider.load(model, settings)
    explanations, faults = [], []
    for item in input_messages([source], settings, by_id=True):
        (decision,), (message,), _ = decider.decide([item])
        if isinstance(message, Refusal):
            faults.append(f"{source}: {message.code}: {message.detail}")
            record = msgspec.to_builtins(decision) | {"words": []}
        else:
            explanation = explain(decider.classifier, message)
            explanation.decision = decision  # with what the rules made of it
            explanations.append(explanation)
            record = _record(explanation)
            if not (as_json or html):
                show(explanation, console())
                print()
        if as_json:
            sys.stdout.buffer.write(json_lines([record]))
    if html and explanations:
        from router.cli.show.explained_page import page

        sys.stdout.buffer.write(page(explanations).encode())
    if faults and not as_json:
        raise RouterError("\n".join(faults))


def _record(explanation: "Explanation") -> dict[str, object]:
    import msgspec

    whole = msgspec.to_builtins(explanation)
    read = explanation.words[: explanation.decision.words_read]
    words = [
        {key: getattr(it, key) for key in ("word", "field", "evidence", "skimmed")} for it in read
    ]
    extra = {key: whole[key] for key in ("leader", "runner_up", "svm_words")}
    return {**whole["decision"], "words": words, **extra}
