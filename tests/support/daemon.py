"""`router run` as a process, and the pieces that the daemon's tests build by hand."""

import json
import resource
import signal
import subprocess
import urllib.error
import urllib.request
from contextlib import contextmanager
from types import SimpleNamespace

import yaml
from prometheus_client.parser import text_string_to_metric_families

from router.connectors.configuration import Settings
from router.daemon.runtime import Runtime
from router.decision import Assignment, Decision
from tests.support.commands import ROUTER, wait_until
from tests.support.toy import story


def decision(name, band="normal", status=None, **priorities):
    """`decision("m1", grain=0.9)` is routed to grain with that priority."""
    topics = [Assignment(topic, 0.5, priority, 0.9) for topic, priority in priorities.items()]
    status = status or ("routed" if topics else "unrouted")
    error, decided_by = ("binary", None) if status == "unreadable" else (None, "svm")
    best = topics[0].priority if topics else 0.0
    return Decision(name, status, topics, best, band, decided_by, None, error, 10, "m")


def write_config(folder, **keys):
    path = folder / "router.yaml"
    path.write_text(yaml.safe_dump(json.loads(json.dumps(keys, default=str))))
    return path


def directory_config(folder, model, **keys):
    """From folder/in to folder/out."""
    (folder / "in").mkdir(exist_ok=True)
    plain = {"input": {"directory": "in"}, "output": {"directory": "out"}, "metrics": {"port": 0}}
    return write_config(folder, **{"model": model, **plain, **keys})


def drop(folder, topic, numbers):
    for number in numbers:
        (folder / "in" / f"{topic}-{number}.json").write_text(json.dumps(story(topic, number)))


def decisions_in(folder):
    """The whole lines of folder/out/decisions.jsonl."""
    path = folder / "out" / "decisions.jsonl"
    return (
        [json.loads(line) for line in path.read_bytes().split(b"\n")[:-1]] if path.exists() else []
    )


@contextmanager
def files_limited_to(size):
    """To a writer, this is a disk that fills part of the way through."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


class Daemon:
    def __init__(self, config, *arguments, program=ROUTER, **options):
        self.log = config.with_suffix(".log")
        with self.log.open("w") as log:
            line = [*program, "run", "--config", config, *arguments]
            self.process = subprocess.Popen(line, stderr=log, **options)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()

    def events(self, name):
        lines = self.log.read_text().split("\n")[:-1]
        assert all(line.startswith("{") for line in lines), self.log.read_text()
        return [event for event in map(json.loads, lines) if event["event"].startswith(name)]

    @property
    def port(self):
        return wait_until(lambda: self.events("serving metrics"))[0]["port"]

    def get(self, path):
        try:
            with urllib.request.urlopen(f"http://127.0.0.1:{self.port}{path}", timeout=30) as page:
                return page.status, page.read().decode()
        except urllib.error.HTTPError as error:
            return error.code, error.read().decode()

    def ready(self):
        wait_until(lambda: self.get("/readyz")[0] == 200, timeout=180)
        return self

    def metric(self, name, **labels):
        """The sum of the samples that have these labels."""
        return sum(
            sample.value
            for family in text_string_to_metric_families(self.get("/metrics")[1])
            for sample in family.samples
            if sample.name == name and labels.items() <= sample.labels.items()
        )

    def stop(self, how=signal.SIGTERM):
        self.process.send_signal(how)
        return self.process.wait(60)


def runtime_for_metrics(model_id, topics=(), rules=(), corrections=None):
    """As much of a runtime as the metrics look at."""
    decider = SimpleNamespace(
        model_id=model_id, topics=topics, expected_unknown_share=0.1, expected_fallback_share=0.2
    )
    written = [{"name": name, "when": {"words": name}, "urgent": True} for name in rules]
    return Runtime(Settings.model_validate({"rules": written}), None, decider, None, corrections)
