import pytest

from router.pipeline.read.labels import topics_of


@pytest.mark.parametrize(
    ("cell", "topics"),
    [
        (["a", "b", "a"], ("a", "b")),
        (["a, b"], ("a, b",)),
        (" a\u00a0 b ", ("a b",)),
        (0, ("0",)),
        (3.0, ("3",)),
        ("3.0", ("3",)),
        (None, ()),
        ("nan", ()),
        ("[]", ()),
        ("['a', 'b']", ("a", "b")),
        ("['a' 'b']", ("a", "b")),
        ("[a, b]", ("a", "b")),
        ("[ext] mail", ("[ext] mail",)),
        ([{"name": "a", "score": 1}], ("a",)),
        ({"a": 1, "b": 0}, ("a",)),
        ("__label__a", ("a",)),
        ({"name": 1.0, "title": 0.2}, ("name",)),
        ("[3 5]", ("3", "5")),
        ("[0, 1, 1]", ("1", "2")),
        ("[0. 1. 0.]", ("1",)),
        ("tensor([1., 0., 0.])", ("0",)),
        ("0,0,1", ("2",)),
        ([False, True], ("1",)),
        ([0.9, 0.1, 0.6], ("0", "2")),
    ],
)
def test_a_label_is_a_list_a_string_or_a_number(cell, topics):
    assert topics_of([cell], plural=False) == [topics]


@pytest.mark.parametrize(
    ("cells", "plural", "first"),
    [
        (["Arts, culture", "Sport"], False, ("Arts, culture",)),
        (["Arts, culture", "Sport"], True, ("Arts, culture",)),
        (["Sales, EU", "Sales, US"], False, ("Sales, EU",)),
        (["grain, wheat", "grain"], False, ("grain", "wheat")),
        (["grain,wheat", "grain,corn"], True, ("grain", "wheat")),
        (["grain|wheat"], True, ("grain", "wheat")),
        (["grain wheat", "grain", "wheat"], True, ("grain", "wheat")),
        (["real estate", "estate"], True, ("real estate",)),
        (["grain#wheat"], False, ("grain", "wheat")),
        (["C#", "C"], False, ("C#",)),
        (["C##Java", "Java"], False, ("C#", "Java")),
        (["Issue#12"], False, ("Issue#12",)),
        (["real\nestate", "real estate"], False, ("real estate",)),
        ([[0, 1], [1], [0]], True, ("0", "1")),
        ([[0, 1], [1, 2]], True, ("0", "1")),
    ],
)
def test_the_rest_of_the_column_tells_whether_a_cell_is_a_list(cells, plural, first):
    assert topics_of(cells, plural=plural)[0] == first
