"""Rows and keys in files that other programs wrote."""

import gzip
import json

import pyarrow as pa
import pytest
from pyarrow import feather

pytestmark = pytest.mark.backends("sqlite")
ROWS = pa.table({"id": [1, 2], "tag": pa.array(['a "b"', None]).dictionary_encode()})


def test_each_format_gives_rows_and_keys(lake, tmp_path):
    lake.sql("CREATE TABLE t (id BIGINT, tag VARCHAR)")
    inbox = tmp_path / "inbox"
    inbox.mkdir()
    feather.write_feather(ROWS, inbox / "a.feather")
    with pa.output_stream(inbox / "b.json.zst") as out:
        out.write(json.dumps(ROWS.to_pylist(), indent=2).encode())
    (inbox / "c.csv.gz").write_bytes(gzip.compress(b'tag,id\n"a ""b""",1\n,2\n'))
    (inbox / "_SUCCESS").touch()

    lake.change("append", "t", "--from", inbox)
    assert lake.scan().sort_by("id").to_pylist() == [row for row in ROWS.to_pylist() for _ in range(3)]
    for command, *flags in (["update", "--set", "tag = 'x'"], ["erase"], ["delete"]):
        keys = ["--on", "id", "--keys", inbox / "a.feather", inbox / "*.[gz]*"]
        assert lake.change(command, "t", *flags, *keys)["keys_read"] == 6
    assert lake.count() == 0


@pytest.mark.parametrize("keys", ["inbox", "inbox/*.csv"])
def test_the_unmatched_keys_do_not_land_among_the_key_files(lake, tmp_path, keys):
    lake.sql("CREATE TABLE t AS SELECT 1 AS id")
    (tmp_path / "inbox").mkdir()
    (tmp_path / "inbox/a.csv").write_text("id\n1\n")
    for name in ("a.csv", "new.csv"):
        flags = ["--on", "id", "--keys", tmp_path / keys, "--unmatched", tmp_path / "inbox" / name]
        assert "key list" in lake.refuses("delete", "t", *flags)
    assert [path.read_text() for path in (tmp_path / "inbox").iterdir()] == ["id\n1\n"]
