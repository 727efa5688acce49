"""Train, route, show, and say what to try next."""

import logging
import shlex
from collections.abc import Iterable, Mapping
from pathlib import Path
from tempfile import TemporaryDirectory

import structlog
from rich import box
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from router.cli.demo.catalogue import SAMPLES, TRAINING, captions
from router.cli.demo.routing import Outcome, fresh_group, route_through_kafka, route_to_directory
from router.connectors.configuration import Settings
from router.training.datasets.load import load, summary
from router.training.train.trainer import train

_BAND_STYLES = {"high": "green", "normal": "yellow", "low": "red"}
_DECIDER_STYLES = {"svm": "magenta"}


def ranking(outcomes: Iterable[Outcome], captions: Mapping[str, str]) -> Table:
    table = Table(
        Column("Priority", no_wrap=True),
        Column("Topic", no_wrap=True),
        Column("Decided by", no_wrap=True),
        Column("Words", justify="right", no_wrap=True),
        Column("Message", no_wrap=True, ratio=1),
        box=box.SIMPLE_HEAD,
        expand=True,
        pad_edge=False,
        show_edge=False,
        collapse_padding=True,
    )
    for it in sorted(outcomes, key=lambda it: (-it.priority, bool(it.error), not it.topics, it.id)):
        caption = captions[it.id]
        if it.error:
            table.add_row("", "unreadable", "", "", f"{caption} ({it.error})", style="dim")
            continue
        table.add_row(
            Text(f"{it.priority:.2f} {it.band}", _BAND_STYLES[it.band]) if it.topics else "",
            Text("\n".join(it.topics), "bold") if it.topics else Text("unrouted", "dim"),
            Text(it.decided_by or "", _DECIDER_STYLES.get(it.decided_by or "", "cyan")),
            str(it.words_read),
            Text(caption),
        )
    return table


_WIDEST = 100


def tour(address: str | None) -> None:
    """Through the Kafka broker at `address`, or else from directory to directory."""
    kafka = fresh_group(address) if address is not None else None
    console = Console(markup=False, emoji=False, highlight=False)
    console.width = min(console.width, _WIDEST)
    structlog.configure(wrapper_class=structlog.make_filtering_bound_logger(logging.ERROR))
    logging.getLogger("aiokafka").setLevel(logging.CRITICAL)  # a failure is raised as well

    with TemporaryDirectory(prefix="router-demo-") as scratch:
        folder = Path(scratch)
        dataset = load([TRAINING])
        console.print(f"Training on {summary(dataset)}.")
        with console.status("The first run also compiles the kernels, which takes a while."):
            model = train(dataset.examples).model
        settings = Settings(state=folder / "demo.state")
        if kafka and address:
            console.print(f"Routing from {kafka.group_id}-inbox to {kafka.group_id}.* on Kafka.")
            outcomes = route_through_kafka(settings, model, kafka, address)
        else:
            console.print("Routing other mail, JSON, RSS and text from directory to directory.")
            outcomes = route_to_directory(settings, model, folder / "routed")

    console.print()
    console.print(ranking(outcomes, captions()))
    console.print()
    console.print(_explanation(outcomes))
    console.print("\nTry next", style="bold")
    console.print(_next_steps(), soft_wrap=True)


def _explanation(outcomes: list[Outcome]) -> str:
    early = sum(outcome.decided_by == "accumulator" for outcome in outcomes)
    return (
        f"The accumulator decided {early} of the {len(outcomes)} messages as it skimmed. "
        "Where it was unsure, the SVM read every word. "
        "Priority says how clearly a message is about its topic, not how urgent it is.\n\n"
        "The samples are model-written and model-labelled: they show how the router works, "
        "and say nothing of how well it will do on your mail."
    )


def _next_steps() -> str:
    return (
        "  router demo --serve                         # review and teach, in a browser\n"
        f"  samples={shlex.quote(str(SAMPLES))}\n"
        '  router train "$samples/training.jsonl" --model demo.model\n'
        '  echo "My invoice is wrong" | router classify --model demo.model -\n'
        "  router train ~/Maildir --model mail.model   # or a folder a topic, mbox, CSV"
    )
