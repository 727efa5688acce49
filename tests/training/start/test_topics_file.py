import pytest
from hypothesis import given
from hypothesis import strategies as st

from router.errors import RouterError
from router.training.start.topics_file import read_topics, topics_yaml
from router.unicode import clean

TWO = {"billing": "Invoices, refunds", "café": "Coffee and cake"}


def read(tmp_path, text, encoding="utf-8"):
    (tmp_path / "topics.yaml").write_bytes(text.encode(encoding))
    return read_topics(tmp_path / "topics.yaml")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    "text",
    [
        "billing: Invoices, refunds\ncafé: Coffee and cake\n",
        "# Ours\r\n\r\nbilling:\xa0Invoices, refunds\r\ncafe\u0301 : Coffee and cake",
        "billing: [Invoices, refunds]\ncafé: >\n  Coffee\n  and cake\n",
        '{"billing": "Invoices, refunds", "café": "Coffee and cake"}',
    ],
)
def test_every_way_of_writing_it_gives_the_same_topics(tmp_path, text, encoding):
    assert read(tmp_path, text, encoding) == TWO


def test_names_that_yaml_would_take_for_numbers_or_flags_stay_as_written(tmp_path):
    found = read(tmp_path, "010: Ten\nno: Norway\n1.10: 2024\n")
    assert found == {"010": "Ten", "no": "Norway", "1.10": "2024"}


def test_a_topic_with_no_description_is_described_by_its_name(tmp_path):
    assert read(tmp_path, "sport:\nweather: Rain\n") == {"sport": "sport", "weather": "Rain"}


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("", "names no topic"),
        ("- sport\n- weather\n", ":1: expected lines of `key: value`"),
        ("a: Rain\nb: Money: loans\n", ":2: put quotes around a description that has a colon"),
        ("a: Rain\nb: Sun\na: Snow\n", ":3: a: already given on line 1"),
        ("Sport: Games\nsport: Matches\n", ":2: sport: already given on line 1"),
        ("topics:\n  a: Rain\n", ":1: topics: must be a description"),
        ("a: '...'\n", "has no words"),
        ("'': Rain\n", "has no name"),
        ("a: " + "rain " * 2000, "a sentence will do"),
    ],
    ids=lambda it: it[:30],
)
def test_a_mistake_is_named_with_its_line(tmp_path, text, complaint):
    with pytest.raises(RouterError) as caught:
        read(tmp_path, text)
    assert complaint in str(caught.value)


@given(st.text(min_size=1, max_size=20).map(clean).filter(bool), st.text(max_size=40))
def test_what_is_written_is_read_back(tmp_path_factory, topic, words):
    descriptions = {topic: clean(f"about {words}")}
    assert read(tmp_path_factory.getbasetemp(), topics_yaml(descriptions)) == descriptions
