"""`cleanup` beside a table whose metadata no longer shows that it has files in this one's folder."""

from iceberg.table import arrow, rows_of

ROWS = "SELECT i AS id FROM range(10) t(i)"


def test_the_files_of_a_former_data_path_stay(catalog):
    table = catalog.create([ROWS])
    properties = {"write.data.path": f"{table.metadata['location']}/data"}
    other = catalog.pyiceberg.create_table("db.other", arrow(ROWS).schema, properties=properties)
    other.append(arrow(ROWS))
    other.transaction().remove_properties("write.data.path").commit_transaction()
    table.cull("delete", "--all")
    table.cull("expire", "--older-than", "0s")
    removed = table.cull("cleanup", "--older-than", "0s", "--json").report["files"]
    assert sum(file.endswith(".parquet") for file in removed) == 1
    assert rows_of(other.scan().to_arrow()) == rows_of(arrow(ROWS))
