"""Other packages' frames, in and out."""

import datetime as dt
import enum
from decimal import Decimal

import duckdb
import lakecull
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

ROWS = pa.table(
    {
        "id": [1, 2, 3],
        "text": ["a", None, "longer than twelve bytes"],
        "price": [Decimal("1.50"), None, Decimal("-2.25")],
        "day": [dt.date(2026, 3, 1), None, dt.date(1969, 12, 31)],
        "ts": [dt.datetime(2026, 3, 1, 1, 2, 3, 4, dt.UTC), None, None],
        "tags": [["x"], [], None],
        "box": [{"w": 1.5}, None, {"w": None}],
    }
)


class OnlyArray:
    def __arrow_c_array__(self, requested_schema=None):
        return ROWS.to_batches()[0].__arrow_c_array__()


PRODUCERS = {
    "pyarrow": lambda: ROWS,
    "slices": lambda: pa.concat_tables([ROWS.slice(0, 1), ROWS.slice(1)]),
    "array": OnlyArray,
    "reader": lambda: pa.RecordBatchReader.from_batches(ROWS.schema, (batch for batch in ROWS.to_batches(1))),
    "polars": lambda: pl.DataFrame(ROWS),
    "categories": lambda: pl.DataFrame(ROWS).cast({"text": pl.Categorical}),
    "pandas": lambda: ROWS.to_pandas().iloc[[2, 0, 1]],
    "duckdb": lambda: duckdb.connect().from_arrow(ROWS),
}


@pytest.mark.parametrize("producer", PRODUCERS)
def test_frames_go_in(producer):
    table = lakecull.connect("ducklake:sqlite:lake.sqlite").table("t")
    table.append(PRODUCERS[producer](), create=True)
    assert table.merge(PRODUCERS[producer](), on="id").input_unchanged == 3
    assert pa.table(table.scan()).sort_by("id").to_pylist() == ROWS.to_pylist()


def test_polars_columns_of_nothing_but_nulls_go_in():
    table = lakecull.connect("ducklake:sqlite:lake.sqlite").table("t")
    table.append(ROWS, create=True)
    blanks = [{"id": 1, "price": None, "day": None, "tags": [], "box": {"w": None}}]
    table.merge(pl.DataFrame(blanks), on="id")
    assert pa.table(table.scan("id = 1", columns=list(blanks[0]))).to_pylist() == blanks


def test_one_scan_gives_every_reader_the_same_snapshot():
    lake = lakecull.connect("ducklake:sqlite:lake.sqlite")
    table = lake.table("t")
    table.append(ROWS, create=True)
    scan = table.scan()
    table.delete(all=True)
    lake.table("copy").append(scan, create=True)
    assert pa.table(lake.table("copy").scan()).to_pylist() == ROWS.to_pylist()
    assert pl.DataFrame(scan).to_dicts() == ROWS.to_pylist()
    assert pd.DataFrame.from_arrow(scan)["price"].tolist() == ROWS["price"].to_pylist()
    assert duckdb.connect(config={"threads": 4}).sql("SELECT sum(id) FROM scan").fetchall() == [(6,)]
    assert pa.schema(scan).names == pa.table(table.scan()).column_names == ROWS.column_names


def test_a_producer_that_fails_commits_nothing(table, tmp_path):
    def batches():
        yield pa.record_batch({"id": [5]})
        raise RuntimeError("the feed broke")

    files = set(tmp_path.rglob("*.parquet"))
    with pytest.raises(lakecull.InvalidInputError, match="the feed broke"):
        table.append(pa.RecordBatchReader.from_batches(pa.schema({"id": pa.int64()}), batches()))
    assert (table.count(), set(tmp_path.rglob("*.parquet"))) == (4, files)


@pytest.mark.parametrize(
    "make",
    [lambda: pa.table({"id": [1]}).to_reader(), lambda: {"id": (n for n in [1])}, lambda: {"id": iter([1])}],
    ids=["reader", "generator", "iterator"],
)
def test_keys_that_can_be_read_only_once_are_refused_the_second_time(table, make):
    keys = make()
    assert table.count(keys=keys, on="id") == 1
    with pytest.raises(lakecull.InvalidInputError, match="only once"):
        table.erase(keys=keys, on="id")
    assert table.delete(keys=make(), on="id").rows_deleted == 1


def test_a_member_of_an_enum_of_text_stands_for_its_value(table, rows):
    sql = enum.Enum("Sql", {"FIRST": "id = 1", "NAME": "'z'"}, type=str)
    table.update({"name": sql.NAME}, sql.FIRST)
    assert rows(table)[0] == (1, "z")
    assert lakecull.literal({sql.FIRST: 1}) == "{'id = 1': 1}"
