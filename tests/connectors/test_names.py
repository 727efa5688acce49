import pytest
from hypothesis import given
from hypothesis import strategies as st

from router.connectors.directory.layout import folder_name, is_folder_name
from router.connectors.kafka.settings import is_topic_name, topic_name


@pytest.mark.parametrize(
    ("label", "topic", "folder"),
    [
        ("comp.sys.mac_hardware", "comp.sys.mac_hardware", "comp.sys.mac_hardware"),
        ("Customer Support", "Customer-Support", "Customer Support"),
        ("Work/Projects", "Work.Projects", "Work.Projects"),
        ("C++", "C-f1deb75f", "C++"),
        ("Économie", "Economie-1afa920e", "Économie"),
        ("体育", "TiYu-ef7be5be", "体育"),
        ("Спорт", "Sport-1c190e01", "Спорт"),
        ("Q: why?", "Q-why-e1b7cab9", "Q- why-e1b7cab9"),
        ("..", "5ec1f7e7", "5ec1f7e7"),
        ("../up", "...up", "up-8c722b8a"),
        ("decisions.jsonl", "decisions.jsonl", "decisions.jsonl-e4959525"),
    ],
)
def test_spellings_never_change(label, topic, folder):
    assert (topic_name(label), folder_name(label)) == (topic, folder)


@given(st.text(st.characters(), max_size=300), st.integers(20, 249))
def test_any_label_gets_a_legal_name_that_fits(label, room):
    topic, folder = topic_name(label, room), folder_name(label, room)
    assert is_topic_name(topic) and len(topic) <= room
    assert is_folder_name(folder) and len(folder.encode()) <= room


def test_long_labels_that_differ_only_at_the_end_stay_apart():
    assert topic_name("a" * 300 + "1") != topic_name("a" * 300 + "2")
