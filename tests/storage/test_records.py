import pytest

from router.errors import RouterError
from router.storage.state import Records, State


def test_records_come_back_as_their_type():
    with State(None) as state:
        pairs = Records(state, "pairs", tuple[int, str])
        pairs.put({"a": (1, "one"), "b": (2, "two")})
        pairs.delete(["b"])
        assert (pairs.all(), pairs.get("b"), "a" in pairs) == ({"a": (1, "one")}, None, True)


def test_a_damaged_record_names_the_file(tmp_path):
    with State(tmp_path / "own.state") as state:
        state.write("INSERT INTO entries VALUES (?, ?, ?)", [(b"pairs", b"a", b"\x92\x01")])
        with pytest.raises(RouterError, match=r"own\.state is damaged"):
            Records(state, "pairs", tuple[int, str]).get("a")
