"""What expressions do differently on Iceberg: `rowid`, and where a subquery's table is looked for."""

import pytest

from iceberg.catalog import sql_catalog
from iceberg.table import Table


@pytest.fixture
def create(tmp_path):
    with sql_catalog(tmp_path, "sqlite") as catalog:

        def create(name, rows, version=2):
            table = Table(catalog, ("db", name), catalog.address)
            flags = "--create", "--data-path", tmp_path / "warehouse", "--catalog-option", f"format-version={version}"
            table.change("append", "--from", table.parquet(rows), *flags)
            return table

        yield create


def test_rowid_needs_version_3(create):
    rows = "SELECT range + 100 AS id FROM range(10)"
    assert "version 3" in create("old", rows).cull("delete", "--where", "rowid < 3", status=1).stderr
    table = create("new", rows, 3)
    assert table.change("delete", "--where", "rowid < 3")["rows_deleted"] == 3
    table.assert_holds(f"FROM ({rows}) WHERE id >= 103")


def test_a_subquery_finds_its_table_in_the_same_namespace(create):
    rows = "SELECT range AS id FROM range(10)"
    table, _ = create("t", rows), create("banned", "SELECT range::INTEGER * 2 AS n FROM range(3)")
    where = "id IN (SELECT n FROM banned) OR id = (SELECT max(id) FROM db.t)"
    assert table.change("delete", "--where", where)["rows_deleted"] == 4
    table.assert_holds(f"FROM ({rows}) WHERE id NOT IN (0, 2, 4, 9)")
