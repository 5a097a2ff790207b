"""`get_file` against a local server."""

import hashlib
import re
from pathlib import Path

import keras
import pytest

from kerasish.utils import get_file
from tests.datasets.packing import tarred, zipped


def files_in(folder):
    return sorted(str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file())


@pytest.mark.parametrize(
    ("fname", "origin", "options"),
    [
        (None, "a.txt?download=1", {}),
        ("b", "a.txt", {"cache_subdir": "models/new"}),
        (None, "a.tar.gz", {"extract": True}),
        ("b", "a.tar.gz", {"untar": True}),
        ("b.tar.gz", "a.tar.gz", {"extract": True}),
        ("b.v2.zip", "a.zip", {"extract": True, "archive_format": "zip"}),
    ],
)
def test_files_go_where_keras_puts_them(fname, origin, options, server, tmp_path):
    contents = {"folder/a.txt": b"a"}
    server.files |= {"a.txt": b"a", "a.tar.gz": tarred(contents), "a.zip": zipped(contents)}
    found = []
    for fetch, home in (get_file, tmp_path / "ours"), (keras.utils.get_file, tmp_path / "theirs"):
        home.mkdir()
        path = fetch(fname, server.url + origin, cache_dir=str(home), **options)
        found.append((Path(path).relative_to(home), files_in(home)))
    assert found[0] == found[1]
    get_file(fname, server.url + origin, cache_dir=tmp_path / "theirs", **options)
    assert len(server.requests) == 2


@pytest.mark.parametrize("algorithm", ["md5", "sha256"])
def test_a_cached_file_is_replaced_only_by_one_with_the_checksum(
    algorithm, server, tmp_path, capsys
):
    options = {"origin": server.url + "a", "file_hash": hashlib.new(algorithm, b"good").hexdigest()}
    server.files["a"] = b"good"
    path = Path(get_file(**options))
    assert "100%" in capsys.readouterr().out
    path.write_bytes(b"damaged")
    assert Path(get_file(**options)).read_bytes() == b"good"
    server.files["a"] = b"evil"
    get_file(**options)
    with pytest.raises(ValueError, match="checksum"):
        get_file(**options, force_download=True)
    assert (files_in(tmp_path), path.read_bytes()) == (["datasets/a"], b"good")


@pytest.mark.parametrize("name", ["absent", "cut"])
def test_a_failed_download_leaves_nothing_and_says_where_the_file_goes(name, server, tmp_path):
    server.files["cut"] = b"only a part"
    with pytest.raises(OSError, match=re.escape(f"save it as {tmp_path / 'datasets' / name}")):
        get_file(origin=server.url + name)
    assert not files_in(tmp_path)


def test_nothing_is_extracted_outside_the_folder(server, tmp_path):
    server.files |= {
        "up": tarred({"fine": b"", "../../out": b""}),
        "link": tarred({"link": str(tmp_path), "link/out": b""}),
        "zip": zipped({"../../../out": b""}),
    }
    for name in "up", "link":
        with pytest.raises(ValueError, match="unsafe"):
            get_file(origin=server.url + name, extract=True)
    get_file(origin=server.url + "zip", extract=True)
    expected = ["link_archive", "up_archive", "zip/out", "zip_archive"]
    assert files_in(tmp_path) == [str(Path("datasets", name)) for name in expected]
    with pytest.raises(ValueError, match="plain file name"):
        get_file("../a", server.url + "zip")
