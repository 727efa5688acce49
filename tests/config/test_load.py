import codecs
from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from router.connectors.configuration import ConfigFile, Settings, load
from router.errors import RouterError

DEFAULTS = """\
model: news.model
kafka: {bootstrap_servers: "127.0.0.1:9092", group_id: router, delivery: at_least_once}
input:
  topics: [inbox]
  start: earliest
output:
  topic: "routed.{topic}"
  routes: {}
  max_topics: null
  value: original
  unrouted: "{group}.unrouted"
  dead_letter: "{group}.dead-letter"
skim:
  machine: accumulator
  accept: auto
  reject: auto
  min_confidence: auto
  min_words: auto
  max_words: auto
fallback: {scorer: svm, threshold: auto, min_probability: auto}
topics: {}
priority: {high: 0.8, low: 0.2, window_ms: 0}
metrics: {port: 9464}
"""


@pytest.fixture
def read(tmp_path):
    def read(text, **environment):
        path = tmp_path / "router.yaml"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        file = ConfigFile(path, environment)
        file.refuse()
        return file.settings

    return read


@pytest.fixture
def complaints(read, tmp_path):
    def complaints(text, **environment):
        with pytest.raises(RouterError) as refused:
            read(text, **environment)
        return str(refused.value).replace(f"{tmp_path}/router.yaml:", "").splitlines()

    return complaints


def test_the_documented_defaults_are_the_defaults(read):
    written = read(DEFAULTS).model_dump(exclude={"model_source", "state", "input"})
    assert written == Settings().model_dump(exclude={"model_source", "state", "input"})


@pytest.mark.parametrize("text", ["", "# nothing\n", "---\n", "skim:\noutput:\n  routes:\n"])
def test_every_key_is_optional(read, text):
    assert read(text).model_dump(exclude={"state"}) == load(None).model_dump(exclude={"state"})


def test_every_mistake_is_reported_at_once_with_its_line_and_key(complaints):
    assert complaints(
        "kafka: {grup_id: a}\n"
        "accept: 3\n"
        "skim:\n"
        "  reject: lots\n"
        "  min_words: 9\n"
        "  max_words: 5\n"
        "topics: {grain: {fallback: {treshold: 1}}}\n"
        "metrics: {port: 70000}\n"
        "metrics: {port: 1}\n"
        "output: {value: both, topic: 'a.{topc}'}\n"
    ) == [
        "1: kafka.grup_id: unknown key; did you mean group_id?",
        "2: accept: unknown key; did you mean skim.accept?",
        "3: skim: min_words (9) is more than max_words (5)",
        "4: skim.reject: must be auto or a number, 0 or more",
        "7: topics.grain.fallback.treshold: unknown key; did you mean threshold?",
        "8: metrics.port: must be less than or equal to 65535",
        "9: metrics: already given on line 8",
        "10: output.value: must be 'original', 'decision' or 'enriched'",
        "10: output.topic: can hold {topic} {band} {group} {input_topic},"
        " not {topc}; did you mean topic?",
    ]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("- a\n", "1: expected lines of `key: value`"),
        ("model: a\n---\nmodel: b\n", "3: a second YAML document"),
        ("skim:\n\taccept: 1\n", "2: not valid YAML: it holds a tab"),
        ('model: "C:\\models\\a"\n', "1: not valid YAML: a backslash"),
        ("output:\n  topic: {topic}\n", "2: output.topic: must be text; quote"),
        ("output:\n  unrouted: {group}.rest\n", "2: not valid YAML: quote a value that starts"),
        ("```yaml\nmodel: a\n```\n", "1: not valid YAML: it holds a backtick"),
        ("output: {topic: routed.{topic}}\n", "1: not valid YAML: quote a value"),
        ("model: ''\n", "1: model: needs a path"),
        ('model: "a\\0b"\n', "1: model: needs a path"),
        ("kafka: {group_id: }\n", "1: kafka.group_id: needs a value"),
        ("skim: fast\n", "1: skim: must be a section"),
        ("priority: {high: .nan}\n", "1: priority.high: must be a number"),
        ("priority: {window_ms: true}\n", "1: priority.window_ms: must be a whole number"),
        ("input: {start: 2024}\n", "1: input.start: must be earliest, latest or a time"),
        ("input: {start: 2024-13-01}\n", "1: input.start: must be earliest, latest or a time"),
        ("input: {pattern: 'a('}\n", "1: input.pattern: is not a regular expression"),
        ("input:\n  topics:\n  - a\n  - [b]\n", "4: input.topics[1]: must be text"),
        ("Skim: {}\nskim: {}\n", "2: skim: already given on line 1"),
        ("skim: !!python/object:os.system {}\n", "1: skim: YAML tags are not used"),
        ("topics: &a {x: {skim: {accept: *a}}}\n", " it is nested too deeply"),
        ("zzz: 1\n", "1: zzz: unknown key; the keys here are model, "),
    ],
)
def test_a_mistake_is_named(complaints, text, expected):
    (complaint,) = complaints(text)
    assert complaint.startswith(expected)


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(RouterError, match=r"cannot read the configuration .*nope\.yaml"):
        load(tmp_path / "nope.yaml")


@pytest.mark.parametrize("label", ["no", "on", "010", "1.10", "1e3", "2024-01-01", "1:30", "True"])
def test_labels_stay_as_they_are_written(read, label):
    settings = read(
        f"topics:\n  {label}: {{skim: {{accept: 1}}}}\n"
        f"output:\n  routes:\n    {label}: {label}\n"
        f"input:\n  topics:\n  - {label}\n"
    )
    assert list(settings.topics) == [label]
    assert settings.output.routes == {label: (label,)}
    assert settings.input.topics == (label,)


def test_numbers_mean_what_they_look_like(read):
    skim = read("skim: {min_words: 010, accept: 1e1, reject: '2.5'}").skim
    assert (skim.min_words, skim.accept, skim.reject) == (10, 10.0, 2.5)


def test_keys_and_choices_ignore_letter_case_but_labels_do_not(read):
    settings = read("SKIM: {Machine: Random-Walk, maxWords: 9}\nTopics: {Grain: {}, grain: {}}")
    assert (settings.skim.machine, settings.skim.max_words) == ("random_walk", 9)
    assert list(settings.topics) == ["Grain", "grain"]


def test_anchors_and_merges(read):
    topics = read(
        "topics:\n  a: {skim: &strict {accept: 9, reject: 2}}\n"
        "  b: {skim: {<<: *strict, reject: 3}}"
    ).topics
    assert (topics["b"].skim.accept, topics["b"].skim.reject) == (9, 3)
    assert topics["b"].skim.model_fields_set == {"accept", "reject"}


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "cp1252"])
@pytest.mark.filterwarnings("ignore:.*is not Unicode")
def test_any_encoding_and_line_end(read, encoding, line_end):
    text = "output:\n  routes:\n    café: coffee\n".replace("\n", line_end)
    assert read(codecs.encode(text, encoding)).output.routes == {"café": ("coffee",)}


def test_paths_start_from_the_file(read, tmp_path):
    settings = read("model: m/a.model\ninput: {directory: /var/in}\noutput: {directory: ~/out}")
    assert settings.model == tmp_path / "m/a.model"
    assert settings.state == tmp_path / "router.state"
    assert str(settings.input.directory) == "/var/in"
    assert settings.output.directory == tmp_path.home() / "out"


@pytest.mark.parametrize("written", ["2026-03-01", "2026-03-01T01:00:00+01:00", "2026-03-01 00:00"])
def test_a_start_time_is_utc_unless_it_says_otherwise(read, written):
    assert read(f"input:\n  start: {written}").input.start == datetime(2026, 3, 1, tzinfo=UTC)


def test_one_input_topic_needs_no_brackets(read):
    assert read("input: {topics: inbox}").input.topics == ("inbox",)


def test_variables_expand_anywhere_in_a_value(read):
    settings = read(
        "metrics: {port: ${PORT}}  # not ${THIS}\n"
        "kafka:\n  group_id: ${TEAM}-${STAGE:-test}\n"
        "input: {pattern: '^a$|$${b}'}",
        PORT="81",
        TEAM="a: [b] #${PORT}",
    )
    assert settings.metrics.port == 81
    assert settings.kafka.group_id == "a: [b] #${PORT}-test"
    assert settings.input.pattern == "^a$|${b}"


def test_an_unset_variable_is_a_mistake(complaints):
    assert complaints("model: ${A}/b") == ["1: model: the environment variable A is not set"]


@pytest.mark.parametrize(
    "text",
    [
        "metrics: {port: ${SECRET}}",
        "output: {topic: '{${SECRET}}'}",
        "kafka: {password:hunter2}",
        "kafka: {group_id: *hunter2}",
        "kafka: {group_id: !hunter2 }",
        "kafka: {group_id: 'hunter2}",
        "kafka: {pasword: hunter2}",
        "kafka: hunter2",
    ],
)
def test_no_complaint_repeats_a_value(complaints, text):
    assert "hunter2" not in "".join(complaints(text, SECRET="hunter2"))


PIECES = ["skim", "topics", "input", "output", "routes", "accept", "model", "start", "rules", "1"]
PIECES += [
    ": ",
    "\n",
    "  ",
    "- ",
    "{",
    "}",
    "[",
    "]",
    ",",
    "&a ",
    "*a",
    "<<",
    "~",
    "${A}",
    "!!int ",
]


@pytest.mark.slow
@given(st.lists(st.sampled_from(PIECES), max_size=16).map("".join))
def test_any_text_loads_or_is_refused_plainly(tmp_path_factory, text):
    path = tmp_path_factory.getbasetemp() / "any.yaml"
    path.write_text(text)
    try:
        assert isinstance(load(path), Settings)
    except RouterError as error:
        assert all(line.startswith(str(path)) for line in str(error).splitlines())


def sasl_password(tmp_path, written, encoding="utf-8"):
    path = tmp_path / "router.yaml"
    text = f"kafka:\n  sasl:\n    mechanism: PLAIN\n    username: u\n    password:{written}\n"
    path.write_bytes(text.encode(encoding))
    return load(path).kafka.sasl.password.get_secret_value()


@pytest.mark.parametrize(
    ("written", "secret"),
    [
        (" p£ß§wörd", "p£ß§wörd"),
        (' "a\xa0b"', "a\xa0b"),
        ("\xa0'\xa0a:\xa0b\xa0'", "\xa0a:\xa0b\xa0"),
        ("\xa0plain", "plain"),
        (" 010", "010"),
    ],
)
def test_a_secret_is_used_exactly_as_written(tmp_path, written, secret):
    assert sasl_password(tmp_path, written) == secret


@pytest.mark.filterwarnings("ignore:.*is not Unicode")
@pytest.mark.parametrize(
    ("written", "encoding", "cause"),
    [
        (" p£ß§wörd", "cp1252", "save this file as UTF-8"),
        (" a\xa0b", "utf-8", "no-break space"),
        (" ab\xa0", "utf-8", "no-break space"),
        (" \xa0ab", "utf-8", "no-break space"),
        (' "a\x85 b"', "utf-8", "U.0085"),
    ],
)
def test_a_secret_that_could_be_misread_is_refused(tmp_path, written, encoding, cause):
    with pytest.raises(RouterError, match=f"kafka.sasl.password: .*{cause}"):
        sasl_password(tmp_path, written, encoding)
