"""A folder with a model, its corrections and a configuration, worked by the commands."""

import json
import shutil

from router.connectors.configuration import load
from router.corrections.file import CorrectionsFile
from router.model import store
from router.training.learn.versions import Versions
from tests.support.corrections import write_lines
from tests.support.daemon import write_config
from tests.support.in_process import command


class Setup:
    def __init__(self, folder, model, **keys):
        self.folder, self.model = folder, shutil.copy(model, folder / "model")
        self.store = CorrectionsFile(folder / "corrections.jsonl")
        self.configure(**keys)

    def configure(self, learn=None, **keys):
        learn = {"corrections": self.store.path, **(learn or {})}
        self.config = write_config(self.folder, model=self.model, learn=learn, **keys)

    def __call__(self, *arguments):
        return command(*arguments, "--config", self.config)

    def learn(self, *arguments):
        return self("learn", "--once", *arguments)

    def route(self, fields):
        path = write_lines(self.folder / "one.json", [fields])
        return [it["topic"] for it in json.loads(self("classify", path))["topics"]]

    @property
    def topics(self):
        return list(store.load(self.model).topics)

    @property
    def versions(self):
        return Versions(self.model, load(self.config))

    @property
    def live(self):
        return store.load(self.model).id

    def listed(self):
        return [(it["id"], it["state"]) for it in json.loads(self("models", "list", "--json"))]
