"""`router demo --serve`: a daemon and the web page, in a folder that is thrown away."""

import json
import shutil
import signal
import subprocess
import sys
import threading
import webbrowser
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from router.cli.demo.catalogue import INBOX, TRAINING
from router.connectors.configuration import ConfigFile, load
from router.daemon.logs import configure_logs
from router.daemon.service import drain
from router.model import store
from router.model.contents import Sources
from router.training.start.sources import load_sources, recorded
from router.training.train.trainer import train
from router.web.server import serve

_TRAINED_EVERY = 3  # a rough model leaves something to teach
_UNTAUGHT = "hiring"  # and a topic to find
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
            _announce(link, config.parent / "inbox")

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

    settings, sources = load(config), Sources((str(folder / "training.jsonl"),))
    model = train(*load_sources(sources, settings)).model
    store.save(replace(model, sources=recorded(sources)), folder / "demo.model")
    drain(settings, store.load(folder / "demo.model"))
    return config


def _announce(link: str, inbox: Path) -> None:
    print(f"\nOpen {link}\n")
    print("Review some messages, learn under Models, and look for a missing topic under Topics.")
    print(f"A message that you put in {inbox} is routed at once.")
    print("The samples are model-written. Ctrl-C stops the demo and deletes it all.", flush=True)
    if sys.stdout.isatty():
        threading.Thread(target=webbrowser.open, args=(link,), daemon=True).start()
