"""Trains on the samples, which a model wrote and labelled, and routes some more."""

import asyncio
import json
import logging
import secrets
import shlex
import shutil
import signal
import subprocess
import sys
import threading
import webbrowser
from contextlib import ExitStack, aclosing
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import structlog
from pydantic import ValidationError
from rich import box
from rich.table import Table
from rich.text import Text

from router.cli.show.console import console
from router.config import settings as common
from router.connectors.base import Entry, Wanted, grouped
from router.connectors.configuration import ConfigFile, Settings
from router.connectors.kafka.settings import Kafka
from router.connectors.registry import Connectors
from router.daemon.logs import configure_logs
from router.daemon.service import drain
from router.errors import RouterError
from router.message import Message
from router.model import store
from router.model.contents import Sources, StoredModel
from router.pipeline.envelope import Envelope, Outgoing
from router.pipeline.read.reader import Reader
from router.pipeline.read.split import raw_messages, split
from router.training.datasets.load import load
from router.training.start.sources import load_sources, recorded
from router.training.train.trainer import train
from router.web.server import serve

SAMPLES = Path(__file__).parent / "samples"
TRAINING = SAMPLES / "training.jsonl"
INBOX = SAMPLES / "inbox"
_MOST_RECORDS = 1000
_WIDEST = 100
_BAND_STYLES = {"high": "green", "normal": "yellow", "low": "red"}
_EXPLANATION = (
    "\nThe accumulator decided {early} of the {messages} messages as it skimmed. "
    "Where it was unsure, the SVM read every word. "
    "Priority says how clearly a message is about its topic, not how urgent it is.\n\n"
    "The samples are model-written and model-labelled: they show how the router works, "
    "and say nothing of how well it will do on your mail."
)
_NEXT_STEPS = f"""\
  router demo --serve                         # review and teach, in a browser
  samples={shlex.quote(str(SAMPLES))}
  router train "$samples/training.jsonl" --model demo.model
  echo "My invoice is wrong" | router classify --model demo.model -
  router train ~/Maildir --model mail.model   # or a folder a topic, mbox, CSV"""
_TRAINED_EVERY = 3  # a rough model leaves the user something to teach
_UNTAUGHT = "hiring"  # left out of training, so that the user can discover it
_CONFIG = """\
model: demo.model
input: {directory: inbox}
output: {directory: routed}
metrics: {port: null}
learn: {corrections: corrections.jsonl}
serve: {port: 0}
rules:
  - {name: stranded staff, when: {words: [snowed, stranded]}, urgent: true}
"""
_WELCOME = """
Open {link}

Review some messages, learn under Models, and look for a missing topic under Topics.
A message that you put in {inbox} is routed at once.
The samples are model-written. Ctrl-C stops the demo and deletes it all."""


def captions() -> dict[str, str]:
    """What to call each message of the inbox, by its id. A decision holds no text."""
    reader, found = Reader(), {}
    for path in sorted(INBOX.iterdir()):
        items = [item for raw in raw_messages(path) for item in split(raw)]
        for read in reader.read_many(items):
            text = (read.title or read.body) if isinstance(read, Message) else path.name
            found[read.id] = " ".join(text.split())
    return found


def tour(address: str | None) -> None:
    """Through the Kafka broker at `address`, or else from directory to directory."""
    try:
        group = f"demo-{secrets.token_hex(3)}"
        kafka = None if address is None else Kafka(bootstrap_servers=address, group_id=group)
    except ValidationError:
        raise RouterError(f"--kafka: {address!r} is not HOST:PORT") from None
    out = console()
    out.width = min(out.width, _WIDEST)
    structlog.configure(wrapper_class=structlog.make_filtering_bound_logger(logging.ERROR))
    logging.getLogger("aiokafka").setLevel(logging.CRITICAL)  # a failure is raised as well

    dataset = load([TRAINING])
    out.print(f"Training on {dataset.summary()}.")
    with out.status("The first run also compiles the kernels, which takes a while."):
        model = train(dataset.examples).model
    with TemporaryDirectory(prefix="router-demo-") as scratch:
        sections: dict[str, object] = {"state": Path(scratch, "demo.state")}
        if kafka:
            inbox = f"{group}-inbox"
            out.print(f"Routing from {inbox} to {group}.* on Kafka.")
            sections |= {"kafka": kafka, "input": {"topics": [inbox]}}
            sections["output"] = {"topic": "{group}.{topic}"}
        else:
            out.print("Routing other mail, JSON, RSS and text from directory to directory.")
            sections["input"] = {"directory": INBOX}
            sections["output"] = {"directory": Path(scratch, "routed")}
        outcomes = _route(Settings.model_validate(sections), model)

    out.print()
    out.print(_ranking(outcomes))
    early = sum(best.decided_by == "accumulator" for best, *_ in outcomes)
    out.print(_EXPLANATION.format(early=early, messages=len(outcomes)))
    out.print("\nTry next", style="bold")
    out.print(_NEXT_STEPS, soft_wrap=True)


def _route(settings: common.Settings, model: StoredModel) -> list[list[Entry]]:
    """Each message's entries, one a topic, read back from the output as `router tail` does."""
    output = Connectors(settings).sink

    async def read() -> list[Entry]:
        async with aclosing(output.follower(Wanted(captions=False))) as follower:
            return await follower.read(_MOST_RECORDS)

    for inbox in settings.input.topics:
        envelopes = [Envelope(raw, "demo", 0) for raw in raw_messages(INBOX)]
        asyncio.run(output.resend([Outgoing(inbox, it, it.value, None, None) for it in envelopes]))
    drain(settings, model)
    entries = asyncio.run(read())
    entries.sort(key=lambda it: (-it.priority, it.is_dead_letter, not it.topic, it.id))
    return list(grouped(entries, lambda it: [it.id]).values())


def _ranking(outcomes: list[list[Entry]]) -> Table:
    by_id = captions()
    table = Table(box=box.SIMPLE_HEAD, expand=True, padding=(0, 1, 0, 0), show_edge=False)
    for heading in "Priority", "Topic", "Decided by", "Words":
        table.add_column(heading, no_wrap=True, justify="right" if heading == "Words" else "left")
    table.add_column("Message", no_wrap=True, ratio=1)
    for entries in outcomes:
        it, topics = entries[0], "\n".join(each.topic for each in entries)
        caption = by_id[it.id]
        if it.is_dead_letter:
            table.add_row("", "unreadable", "", "", f"{caption} ({it.decided_by})", style="dim")
            continue
        table.add_row(
            Text(f"{it.priority:.2f} {it.band}", _BAND_STYLES[it.band]) if topics else "",
            Text(topics, "bold") if topics else Text("unrouted", "dim"),
            Text(it.decided_by, "magenta" if it.decided_by == "svm" else "cyan"),
            str(it.words_read),
            Text(caption),
        )
    return table


def serve_samples() -> None:
    with TemporaryDirectory(prefix="router-demo-") as scratch, ExitStack() as stack:
        print("Training a rough model on a third of the samples, and routing the rest.", flush=True)
        config = prepare(Path(scratch))
        configure_logs()
        command = [sys.executable, "-m", "router", "run", "--config", str(config)]

        def started(link: str) -> None:
            """From here on a stop is orderly, so the daemon cannot be left behind."""
            signal.signal(signal.SIGHUP, lambda *_: signal.raise_signal(signal.SIGTERM))
            daemon = stack.enter_context(subprocess.Popen(command, stderr=subprocess.DEVNULL))
            stack.callback(daemon.terminate)
            print(_WELCOME.format(link=link, inbox=config.parent / "inbox"), flush=True)
            if sys.stdout.isatty():
                threading.Thread(target=webbrowser.open, args=(link,), daemon=True).start()

        serve(ConfigFile(config), started)


def prepare(folder: Path) -> Path:
    """Returns the configuration."""
    samples = [json.loads(line) for line in TRAINING.read_bytes().splitlines()]
    taught = [it for it in samples if _UNTAUGHT not in it["topics"]][::_TRAINED_EVERY]
    rest = [{k: v for k, v in it.items() if k != "topics"} for it in samples if it not in taught]
    shutil.copytree(INBOX, folder / "inbox", copy_function=shutil.copyfile)
    for name, records in ("training.jsonl", taught), ("inbox/samples.jsonl", rest):
        (folder / name).write_text("".join(f"{json.dumps(it)}\n" for it in records))
    config = folder / "router.yaml"
    config.write_text(_CONFIG)

    settings, sources = ConfigFile(config).settings, Sources((str(folder / "training.jsonl"),))
    model = train(*load_sources(sources, settings)).model
    store.save(replace(model, sources=recorded(sources)), folder / "demo.model")
    drain(settings, store.load(folder / "demo.model"))
    return config
