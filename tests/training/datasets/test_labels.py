import pytest

from router.training.datasets.labels import topics_of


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
    ],
)
def test_the_rest_of_the_column_tells_whether_a_cell_is_a_list(cells, plural, first):
    assert topics_of(cells, plural=plural)[0] == first
