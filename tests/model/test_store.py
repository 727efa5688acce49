from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec import structs

from router.errors import RouterError
from router.model.store import load, save
from tests.support.models import decide, model_from

MODEL = model_from(["a", "b"], [[1, -1], [-1, 1]], [[2, -2], [-2, 2]])


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    save(MODEL, path := tmp_path_factory.mktemp("store") / "good.model")
    return path


def refusal(path):
    with pytest.raises(RouterError) as caught:
        load(path)
    assert "\n" not in str(caught.value)
    assert path.name in str(caught.value)
    return str(caught.value)


def test_a_saved_model_decides_as_before(saved):
    loaded = load(saved)
    assert len(loaded.id) == 8
    assert decide(loaded, "a") == structs.replace(decide(MODEL, "a"), model=loaded.id)


def test_a_missing_file_or_another_kind_is_named(tmp_path):
    assert "does not exist" in refusal(tmp_path / "none.model")
    assert "directory" in refusal(tmp_path)
    (tmp_path / "empty").touch()
    assert "not a skim-router model" in refusal(tmp_path / "empty")


@pytest.mark.slow
@given(st.one_of(st.integers(0, 400), st.integers(0, 10**6)), st.booleans())
def test_any_flipped_byte_or_cut_is_refused(saved, at, cut):
    data = bytearray(saved.read_bytes())
    data[at] ^= 0x41
    (damaged := saved.with_name("damaged.model")).write_bytes(data[:at] if cut else data)
    assert refusal(damaged)


def test_a_newer_format_or_tokenizer_asks_for_an_upgrade(saved, tmp_path):
    path = tmp_path / "newer.model"
    path.write_bytes(saved.read_bytes().replace(b"model\n\x01", b"model\n\x02", 1))
    assert "newer skim-router (format 2)" in refusal(path)
    save(replace(MODEL, manifest=structs.replace(MODEL.manifest, tokenizer=99)), path)
    assert "newer skim-router (tokenizer 99)" in refusal(path)


@pytest.mark.parametrize(
    ("part", "change"),
    [
        ("vocabulary", {"rows": np.array([0, 2], np.int32)}),
        ("weights", {"svm": np.zeros((1, 8), np.float32)}),
        ("weights", {"bias": np.full(8, np.nan, np.float32)}),
        ("weighting", {"counts": np.zeros(5, np.int32)}),
        ("characters", {"table": np.zeros(128, np.uint32)}),
    ],
)
def test_arrays_that_would_mislead_a_kernel_are_refused(tmp_path, part, change):
    save(replace(MODEL, **{part: getattr(MODEL, part)._replace(**change)}), tmp_path / "m")
    assert "damaged" in refusal(tmp_path / "m")


def test_a_failed_save_leaves_nothing_behind(tmp_path):
    (tmp_path / "taken").mkdir()
    with pytest.raises(RouterError, match="cannot write the model"):
        save(MODEL, tmp_path / "taken")
    assert [path.name for path in tmp_path.iterdir()] == ["taken"]
