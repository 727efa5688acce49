import bz2
import gzip
import lzma
import shutil
import zipfile

import pytest

from router.errors import RouterError
from router.training.datasets.load import load
from tests.support.filing import filed, mail, mbox, write_tree

FILES = {"é/2": mail("b"), "é/1": mail("a"), "y/new/1": mail("c"), "z.mbox": mbox(mail("d"))}


@pytest.mark.parametrize("kind", ["zip", "tar", "gztar", "bztar", "xztar"])
def test_an_archive_is_the_same_as_its_folder_whatever_its_name(tmp_path, kind):
    folder = write_tree(tmp_path / "data", FILES)
    shutil.move(shutil.make_archive(tmp_path / "a", kind, tmp_path, "data"), tmp_path / "download")
    assert filed(tmp_path / "download") == filed(folder)
    assert filed(folder) == [("d", "z"), ("c", "y"), ("a", "é"), ("b", "é")]


@pytest.mark.parametrize(("codec", "suffix"), [(gzip, "gz"), (bz2, "bz2"), (lzma, "xz")])
def test_compressed_files_are_read_alone_and_in_folders(tmp_path, codec, suffix):
    files = {f"x.mbox.{suffix}": mbox(mail("a")), "y/cur/1": mail("b")}
    write_tree(tmp_path, {name: codec.compress(text.encode()) for name, text in files.items()})
    assert filed(tmp_path) == [("a", "x"), ("b", "y")]
    assert filed(tmp_path / f"x.mbox.{suffix}") == [("a", "x")]


def test_the_order_of_members_does_not_matter_and_none_is_written(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        for name, subject in [("y/1", "b"), ("../x/1", "a"), ("__MACOSX/y/._1", "junk")]:
            archive.writestr(name, mail(subject))
    assert filed(tmp_path / "a.zip") == [("a", "x"), ("b", "y")]
    assert [path.name for path in tmp_path.iterdir()] == ["a.zip"]


@pytest.mark.parametrize("kind", ["zip", "gztar"])
def test_a_cut_archive_is_refused(tmp_path, kind):
    path = tmp_path / shutil.make_archive(tmp_path / "a", kind, write_tree(tmp_path / "d", FILES))
    path.write_bytes(path.read_bytes()[:-60])
    with pytest.raises(RouterError, match=f"{path.name}: cannot be read"):
        load([path])


@pytest.mark.slow
def test_a_bomb_is_refused(tmp_path):
    (tmp_path / "a.gz").write_bytes(gzip.compress(bytes(1 << 20)) * 70)
    with pytest.raises(RouterError, match="unpacks to over 200 times its size"):
        load([tmp_path / "a.gz"])
