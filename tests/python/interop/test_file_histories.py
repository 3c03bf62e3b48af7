"""Files that DuckDB has merged, flushed, rewritten, updated or repartitioned, wherever they lie."""

import pytest

from harness import Model, fresh_lake, identifier, lakecull, literal

pytestmark = pytest.mark.backends("sqlite", "postgres")


def table_of(lake, *ranges):
    lake.sql("CREATE TABLE t (id INTEGER, lane INTEGER)")
    model = Model(lake)
    model.both(*(f"INSERT INTO {{t}} SELECT n, n % 4 FROM range({low}, {high}) r(n)" for low, high in ranges))
    return model


def test_a_merged_file_shows_each_snapshot_its_own_rows(lake):
    model = table_of(lake, (0, 20), (20, 40), (40, 60))
    lake.maintain("merge", "cleanup")
    assert len(lake.files()) == 1
    model.cull("id BETWEEN 15 AND 45")
    assert lake.cull("scan", "t", "--snapshot", 3, "--count").text.strip() == "40"
    assert lake.scan_rows("t", "--snapshot", 2, "--where", "lane = 1").total() == 5
    model.cull("lane >= 0")


def test_a_flushed_file_with_dead_versions(lake):
    model = table_of(lake, (0, 5), (5, 10))
    model.both("UPDATE {t} SET lane = 9 WHERE id < 3", "DELETE FROM {t} WHERE id IN (1, 7)")
    lake.maintain("flush")
    model.cull("lane = 0", "lane = 9")
    assert model.cull("id >= 0")["files_dropped"] == 1


def test_flushed_inlined_deletes_keep_their_dates(lake):
    model = table_of(lake, (0, 50))
    model.both("DELETE FROM {t} WHERE id = 3", "DELETE FROM {t} WHERE id = 1")
    lake.maintain("flush")
    model.record()
    model.cull("id < 5")
    model.verify_feed()


def test_a_rewritten_file_has_new_positions(lake):
    model = table_of(lake, (0, 60))
    model.both("DELETE FROM {t} WHERE id < 25")
    lake.maintain("rewrite")
    model.cull("id IN (5, 25, 59)")


def test_an_updated_row_is_deleted_where_it_is_now(lake):
    model = table_of(lake, (0, 60))
    model.both("UPDATE {t} SET lane = 7 WHERE id >= 30", "UPDATE {t} SET lane = 8 WHERE id IN (1, 31)")
    model.cull("id IN (1, 2, 31, 32)", "lane = 7")


def test_a_live_file_without_live_rows(lake):
    model = table_of(lake, (0, 15), (15, 30))
    model.both("DELETE FROM {t} WHERE id < 8", "DELETE FROM {t} WHERE id < 15")
    assert model.delete("id < 15")["snapshot"] is None
    model.cull("id < 16")


def test_deletes_left_on_a_file_that_duckdb_dropped(lake):
    model = table_of(lake, (0, 40), (40, 80))
    model.both("DELETE FROM {t} WHERE id < 20", "DELETE FROM {t} WHERE id < 40")
    model.cull("lane = 1")


def test_a_delete_file_whose_first_snapshots_have_expired(lake):
    model = table_of(lake, (0, 80))
    model.both("DELETE FROM {t} WHERE id < 20", "DELETE FROM {t} WHERE id < 40")
    lake.maintain("expire", "cleanup")
    model.cull("lane = 1")


@pytest.mark.parametrize("where", ["id BETWEEN 60000 AND 70000", "lane = 1 OR lane > 1"])
def test_a_deletion_vector_is_superseded_by_parquet(lake, where):
    lake.sql(
        "CALL lake.set_option('write_deletion_vectors', true)",
        "CREATE TABLE t AS SELECT n::INTEGER AS id, (n % 4)::INTEGER AS lane FROM range(70000) r(n)",
        "DELETE FROM t WHERE lane = 0 OR id BETWEEN 100 AND 69800",
    )
    assert [delete.suffix for _, delete in lake.live_files()] == [".puffin"]
    Model(lake).cull(where)
    assert [delete.suffix for _, delete in lake.live_files()] in ([".parquet"], [])
    assert lake.count(at=1) == 70000


def test_a_table_with_five_partition_layouts(lake):
    lake.sql("CREATE TABLE t (id INTEGER, lane INTEGER, seen TIMESTAMP)")
    model = Model(lake)
    for index, keys in enumerate(["lane", "month(seen), lane", None, "bucket(2, lane)", "year(seen), hour(seen)"]):
        lake.sql(f"ALTER TABLE t SET PARTITIONED BY ({keys})" if keys else "ALTER TABLE t RESET PARTITIONED BY")
        seen = "TIMESTAMP '2023-12-31 23:00:00' + INTERVAL (n % 3) HOUR"
        model.both(f"INSERT INTO {{t}} SELECT {index * 20} + n, nullif(n % 4, 3), {seen} FROM range(20) r(n)")
    model.cull("lane = 1", "lane IS NULL", "seen >= '2024-01-01'", "seen = '2024-01-01 01:00:00' AND lane <> 2")


def test_a_whole_partition_goes_unread_and_part_of_one_is_masked(lake):
    lake.sql("CREATE TABLE t (id INTEGER, lane INTEGER)", "ALTER TABLE t SET PARTITIONED BY (lane)")
    lake.sql("INSERT INTO t SELECT n, n % 4 FROM range(80) r(n)")
    model = Model(lake)
    keys = "files_dropped", "delete_files_written", "files_scanned", "files_skipped"
    assert [*map(model.cull("lane = 1").get, keys)] == [1, 0, 0, 3]
    assert [*map(model.cull("lane = 2 AND id < 40").get, keys)] == [0, 1, 1, 2]


def test_duckdbs_second_parquet_version(lake):
    lake.sql(
        "CALL lake.set_option('parquet_version', 2)",
        "CALL lake.set_option('parquet_compression', 'zstd')",
        "CREATE TABLE t AS SELECT n AS id, n / 7 AS ratio, md5(n::VARCHAR) AS tag FROM range(3000) r(n)",
    )
    Model(lake).cull("tag < '4' AND ratio > 100", "id > 2990")


@pytest.mark.backends("sqlite")
def test_32_bit_values_whose_deltas_duckdb_computed_in_64_bits(lake):
    wide = "nullif(hash(n) % 4294967296, hash(7) % 4294967296)::BIGINT"
    columns = f"({wide} - 2147483648)::INTEGER AS a, {wide}::UINTEGER AS b, [a, -7] AS c"
    lake.sql("CALL lake.set_option('parquet_version', 2)", f"CREATE TABLE t AS SELECT {columns} FROM range(3000) r(n)")
    Model(lake).cull("a < 0", "b > 3000000000")


@pytest.mark.parametrize("name", ["two words", 'it\'s "q"; --', "100%2F", "größe.森", "back\\slash`"])
def test_awkward_names(lake, name):
    quoted = identifier(name)
    table = f"{quoted}.{quoted}"
    lake.sql(f"CREATE SCHEMA {quoted}", f"CREATE TABLE {table} (id INTEGER, {quoted} VARCHAR)")
    lake.sql(f"ALTER TABLE {table} SET PARTITIONED BY ({quoted})")
    lake.sql(f"INSERT INTO {table} SELECT n, {literal(name)} || n % 2 FROM range(30) r(n)")
    model = Model(lake, table)
    model.both(f"INSERT INTO {{t}} VALUES (1, {literal(name + '1')}), (99, 'other')")
    model.delete("id = 3")
    model.cull(f"{quoted} = {literal(name + '1')} AND id < 9")
    lake.maintain("cleanup", "orphans")
    model.verify()


@pytest.mark.backends("sqlite")
@pytest.mark.parametrize("name", ["two words", "it's", "100%20", "größe森", "a#b"])
def test_an_awkward_folder(catalog_backend, tmp_path, name):
    (tmp_path / name).mkdir()
    with fresh_lake(catalog_backend, tmp_path / name) as lake:
        lake.attach()
        model = table_of(lake, (0, 30))
        model.delete("id = 3")
        model.delete("id = 4")
        lake.maintain("cleanup", "orphans")
        assert len(lake.files()) == 2
        model.verify()


@pytest.mark.backends("sqlite")
def test_a_relative_data_path_starts_at_the_working_folder(catalog_backend, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with fresh_lake(catalog_backend, tmp_path) as lake:
        lake.attach_string, lake.data_path = "ducklake:sqlite:lake.sqlite", "data/"
        lake.attach()
        model = table_of(lake, (0, 30))
        model.delete("id = 3")
        model.delete("id = 4")
        lake.maintain("cleanup", "orphans")
        model.verify()
        assert lake.cull("check", "t").status == 0


@pytest.mark.backends("postgres")
def test_a_catalog_in_a_schema_of_its_own(catalog_backend, tmp_path):
    with fresh_lake(catalog_backend, tmp_path) as lake:
        lake.attach("METADATA_SCHEMA 'our lake'")
        lake.sql("CREATE TABLE t AS FROM range(30) r(id)", "INSERT INTO t VALUES (30)", "DELETE FROM t WHERE id = 0")
        lakecull("delete", lake.attach_string, "t", "--metadata-schema", "our lake", "--where", "id > 1")
        assert lake.rows() == {("1",): 1}
