"""Tables that copy-on-write has to work round, or refuse."""

from .catalog import Catalog

ROWS = "SELECT i AS id, (i % 2)::INTEGER AS p FROM range(4) AS numbers(i)"


def test_a_void_partition_key_may_have_lost_its_column(catalog: Catalog) -> None:
    table = catalog.create([ROWS], version=1, partition_by=["p"], mode=None)
    with table.pyiceberg.update_spec() as spec:
        spec.remove_field("p")
    with table.pyiceberg.update_schema() as schema:
        schema.delete_column("p")
    assert table.cull("delete", "--where", "id = 2", "--json").report["files_rewritten"] == 1
    table.cull("append", "--from", table.parquet("SELECT 9::BIGINT AS id"))
    assert sorted(table.cull("scan").text.split()) == ["0", "1", "3", "9", "id"]


def test_a_column_that_cannot_be_copied_names_the_mode_that_works(catalog: Catalog) -> None:
    table = catalog.create([ROWS], version=3, mode=None)
    with table.edit() as metadata:
        metadata["schemas"][-1]["fields"].append({"id": 3, "name": "v", "type": "variant", "required": False})
        metadata["last-column-id"] = 3
    for flags in [["--dry-run"], []]:
        assert "--mode merge-on-read" in table.refuses("delete", "--where", "id = 2", *flags)
    table.cull("delete", "--where", "id = 2", "--mode", "merge-on-read")
    assert sorted(table.cull("scan", "--columns", "id").text.split()) == ["0", "1", "3", "id"]
