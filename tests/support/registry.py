"""Schema registries for tests and benchmarks, and records from confluent-kafka's serializers.

`Apicurio` is a real registry. `StandIn` serves what confluent-kafka's own mock client holds, for
what Apicurio cannot be made to do: GUIDs, faults, passwords and TLS.
"""

import json
import os
import subprocess
import sys
import tarfile
import tempfile
import time
import urllib.request
from base64 import b64encode
from contextlib import suppress
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest
from confluent_kafka.schema_registry import (
    Schema,
    SchemaRegistryClient,
    topic_subject_name_strategy,
)
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.schema_registry.error import SchemaRegistryError
from confluent_kafka.schema_registry.json_schema import JSONSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufSerializer
from confluent_kafka.serialization import MessageField, SerializationContext
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from google.type import date_pb2

from tests.support.needs import free_port, program
from tests.support.web import WebServer

APICURIO = "2.3.1.Final"
STORY_AVRO = {
    "type": "record",
    "name": "Story",
    "namespace": "news",
    "fields": [
        {"name": "id", "type": "string"},
        {"name": "title", "type": ["null", "string"]},
        {"name": "body", "type": "string"},
    ],
}
STORY_JSON = {"$schema": "http://json-schema.org/draft-07/schema#", "title": "Story"}
STORY_PROTO = """syntax = "proto3"; package news;
message Story { string id = 1; string title = 2; string body = 3; }"""


class Registry:
    """Makes records as a producer does, which registers their schemas."""

    url: str
    client: SchemaRegistryClient

    def avro(self, schema, topic="avro", references=(), **options):
        """A function from a value, and perhaps a list for its headers, to a record."""
        schema = Schema(json.dumps(schema), "AVRO", list(references))
        return _writer(AvroSerializer(self.client, schema, conf=_conf(options)), topic)

    def json(self, schema, topic="json", **options):
        return _writer(JSONSerializer(json.dumps(schema), self.client, conf=_conf(options)), topic)

    def protobuf(self, message_class, topic="protobuf", **options):
        write = _writer(ProtobufSerializer(message_class, self.client, _conf(options)), topic)
        return lambda fields, headers=None: write(message_class(**fields), headers)

    def register(self, subject, text, kind, references=()):
        return self.client.register_schema(subject, Schema(text, kind, list(references)))


def _conf(options):
    named = {key.replace("_", "."): value for key, value in options.items()}
    return {"subject.name.strategy": topic_subject_name_strategy, **named}


def _writer(serializer, topic):
    return lambda value, headers=None: serializer(
        value, SerializationContext(topic, MessageField.VALUE, headers)
    )


class Apicurio(Registry):
    """Apicurio Registry with its data in memory. Maven fetches it once."""

    def __init__(self, folder):
        self._log, self._port = Path(folder, "apicurio.log"), free_port()
        self.url = f"http://127.0.0.1:{self._port}/apis/ccompat/v6"
        self.client = SchemaRegistryClient({"url": self.url, "timeout": 120})

    def __enter__(self):
        java = program("java", "default-jre-headless")
        options = "-Xmx256m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1"
        address = "-Dquarkus.http.host=127.0.0.1", f"-Dquarkus.http.port={self._port}"
        with self._log.open("w") as log:
            self._process = subprocess.Popen(
                [java, *options, *address, "-jar", _apicurio_jar()],
                cwd=self._log.parent,
                stdout=log,
                stderr=subprocess.STDOUT,
            )
        deadline = time.monotonic() + 300
        while self._process.poll() is None and time.monotonic() < deadline:
            with suppress(OSError), urllib.request.urlopen(f"{self.url}/subjects", timeout=60):
                return self
            time.sleep(0.2)
        self.__exit__()
        raise RuntimeError(f"Apicurio did not start:\n{self._log.read_text()[-3000:]}")

    def __exit__(self, *_):
        self._process.kill()
        self._process.wait()


def _apicurio_jar():
    cache = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"), "skim-router")
    home = cache / f"apicurio-{APICURIO}"
    if not home.exists():
        cache.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=cache) as staging:
            copy = "org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy"
            artifact = f"-Dartifact=io.apicurio:apicurio-registry-app:{APICURIO}:tar.gz:all"
            command = program("mvn", "maven"), "-B", "-q", copy, artifact, "-DoutputDirectory=."
            subprocess.run(command, cwd=staging, check=True)
            with tarfile.open(next(Path(staging).glob("*.tar.gz"))) as archive:
                archive.extractall(Path(staging, "unpacked"), filter="data")
            with suppress(OSError):  # another process was quicker
                Path(staging, "unpacked").rename(home)
    return next(home.glob("*-runner.jar"))


class StandIn(Registry, WebServer):
    """While `fault` is set, it is the answer to everything: a page, as `WebServer` takes them."""

    def __init__(self, tls=None):
        super().__init__(tls=tls)
        self.url = f"{self.scheme}://127.0.0.1:{self.port}"
        self.client = SchemaRegistryClient.new_client({"url": "mock://"})
        self.pages, self.fault, self.authorization = _EveryPath(self._answer), None, None

    def demand(self, username, password):
        self.authorization = f"Basic {b64encode(f'{username}:{password}'.encode()).decode()}"

    def _answer(self, request):
        if self.fault:
            return self.fault(request) if callable(self.fault) else self.fault
        if request.headers["Authorization"] != self.authorization:
            return 401, {}, b'{"error_code": 401}'
        try:
            match [unquote(step) for step in urlsplit(request.path).path.split("/")[1:]]:
                case ["subjects"]:
                    found = list(self.client.get_subjects())
                case ["schemas", "ids", number]:
                    found = self.client.get_schema(int(number)).to_dict()
                case ["schemas", "guids", guid]:
                    found = self.client.get_schema_by_guid(guid).to_dict()
                case ["subjects", subject, "versions", version]:
                    found = self.client.get_version(subject, int(version)).schema.to_dict()
                case _:
                    return 404, {}, b'{"error_code": 404}'
        except SchemaRegistryError:
            return 404, {}, b'{"error_code": 40403}'
        return 200, {}, json.dumps(found).encode()


class _EveryPath(dict):
    def __init__(self, page):
        self._page = page

    def get(self, path, default):
        return super().get(path, self._page)


@pytest.fixture
def registry():
    with StandIn() as server:
        yield server


def message_classes(files):
    """Compiles {name: source} as a producer's build does. Gives a class for a type's full name."""
    includes = f"-I{Path(date_pb2.__file__).parents[2]}", "-I."
    with tempfile.TemporaryDirectory() as folder:
        for name, source in files.items():
            Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
            Path(folder, name).write_text(source)
        protoc = sys.executable, "-m", "grpc_tools.protoc", *includes, "--include_imports", "-oset"
        subprocess.run([*protoc, *files], cwd=folder, check=True)
        compiled = descriptor_pb2.FileDescriptorSet.FromString(Path(folder, "set").read_bytes())
    pool = descriptor_pool.DescriptorPool()
    for file in compiled.file:
        pool.AddSerializedFile(file.SerializeToString())
    return lambda name: message_factory.GetMessageClass(pool.FindMessageTypeByName(name))


def framed(schema_id, body):
    return b"\0" + schema_id.to_bytes(4) + body
