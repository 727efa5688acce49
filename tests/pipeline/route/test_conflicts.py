import pytest

from router.config.mistakes import dotted
from router.connectors.configuration import Settings
from router.connectors.directory.connector import directory_loops
from router.connectors.registry import Connectors
from router.pipeline.route.table import conflicts


def found(topics, source=None, **output):
    settings = Settings.model_validate({"input": source or {}, "output": output})
    table = Connectors(settings).routing_table(topics)
    mistakes = [*conflicts(table, settings), *directory_loops(settings, table.destinations)]
    return [f"{dotted(mistake.key)}: {mistake.complaint}" for mistake in mistakes]


@pytest.mark.parametrize(
    ("topics", "output", "expected"),
    [
        (["a.b", "a_b"], {"topic": "{topic}.{band}"}, "one name to Kafka"),
        (["a b", "a-b"], {}, 'output.topic: the topic "a b" and the topic "a-b" would share'),
        (["unrouted"], {"topic": "{group}.{topic}"}, "unrouted messages and the topic"),
        (["router.dead-letter"], {"directory": "o"}, "dead letters and the topic"),
        (["Work", "work"], {"directory": "o"}, "one name to some file systems"),
        (["é", "e\u0301"], {"directory": "o"}, "one name to some file systems"),
        (["a", "b"], {"routes": {"a": "x.y", "b": "x_y"}}, "output.routes.b: "),
        (["a b", "a-b"], {"routes": {"a*": "x.{topic}"}}, "output.routes.a*: the topic"),
        (["a"], {"routes": {"a": ["x", "y z"]}}, "output.routes.a: y z is not a legal name"),
        (["a"], {"routes": {"a": "x y"}}, "output.routes.a: x y is not a legal name"),
        (["a", "b"], {"topic": "x/{topic}"}, "output.topic: x/a is not a legal name"),
        (["a"], {"directory": "o", "routes": {"a": "../x"}}, "not a legal name"),
        (["a"], {"directory": "o", "routes": {"a": "/x"}}, "not a legal name"),
        (["a"], {"directory": "o", "unrouted": "decisions.jsonl"}, "not a legal name"),
    ],
)
def test_an_accident_is_refused_once(topics, output, expected):
    (complaint,) = found(topics, **output)
    assert expected in complaint


@pytest.mark.parametrize(
    ("topics", "output"),
    [
        (["a b", "a-b"], {"routes": {"a b": "routed.a-b"}}),
        (["a.b", "a_b"], {"routes": {"a_b": "other"}}),
        (["a", "b"], {"topic": "routed.{band}"}),
        (["a.x", "a.y"], {"routes": {"a.*": ["team", "audit"]}}),
        (["spam"], {"routes": {"spam": "{group}.unrouted"}}),
        (["a"], {"unrouted": "rest", "dead_letter": "rest"}),
        (["Work", "work", "C++", "C#"], {}),
    ],
)
def test_sharing_on_purpose_is_allowed(topics, output):
    assert found(topics, **output) == []


@pytest.mark.parametrize(
    ("source", "key"),
    [
        ({"topics": ["in", "routed.b"]}, "output.topic"),
        ({"topics": ["router.dead-letter"]}, "output.dead_letter"),
        ({"pattern": "routed"}, "output.topic"),
        ({"pattern": ".*unrouted"}, "output.unrouted"),
    ],
)
def test_an_output_may_not_feed_the_input(source, key):
    (complaint,) = found(["a", "b"], source)
    assert complaint.startswith(key) and "round for ever" in complaint


@pytest.mark.parametrize(
    ("source", "template", "expected"),
    [
        ({"topics": ["a", "b"]}, "{input_topic}.{topic}", None),
        ({"topics": ["a", "b"]}, "all.{topic}", None),
        ({"topics": ["a", "a.x"]}, "{input_topic}.{topic}", "round for ever"),
        ({"topics": ["a.b", "a_b"]}, "{input_topic}.{topic}", "one name to Kafka"),
        ({"pattern": "in"}, "out.{input_topic}.{topic}", None),
        ({"pattern": "in"}, "{input_topic}.{topic}", "round for ever"),
        ({"directory": "in"}, "{input_topic}.{topic}", "needs Kafka"),
    ],
)
def test_the_placeholder_for_the_input_topic(source, template, expected):
    complaints = found(["x"], source, topic=template)
    assert [expected in it for it in complaints] == ([True] if expected else [])


@pytest.mark.parametrize(
    ("source", "output", "loops"),
    [
        ("in", "in", True),
        ("in", "in/out", True),
        ("in", "link/out", True),
        ("out/a", "out", True),
        ("out/new", "out", False),
        ("in", "inbox", False),
    ],
)
def test_nested_directories(tmp_path, source, output, loops):
    (tmp_path / "link").symlink_to(tmp_path / "in")
    complaints = found(["a"], {"directory": tmp_path / source}, directory=tmp_path / output)
    assert len(complaints) == loops
