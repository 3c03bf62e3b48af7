"""Tables on S3: SeaweedFS's own REST catalog, and credentials that the loopback one vends."""

import subprocess

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyiceberg.catalog.rest import RestCatalog

import servers
from harness import assert_same_rows, lakecull
from iceberg import duck
from iceberg.catalog import sql_catalog
from iceberg.rest import rest_server
from iceberg.table import arrow, rows_of
from servers.aws import sign_remotely

ROWS = "SELECT i AS id, i // 10 AS p FROM range(30) t(i)"


@pytest.fixture(scope="module")
def s3():
    with servers.seaweed(iceberg=True) as server:
        signed = ["--aws-sigv4", f"aws:amz:{server.region}:s3tables", "--user", f"{server.key}:{server.secret}"]
        # The catalog serves the table bucket of this name.
        request = ["--request", "PUT", "--json", '{"name": "warehouse"}', f"{server.endpoint}/buckets"]
        subprocess.run(["curl", "--fail", "--silent", "--show-error", *signed, *request], check=True)
        yield server


def settings(s3):
    keys = {"s3.access-key-id": s3.key, "s3.secret-access-key": s3.secret}
    return keys | {"s3.endpoint": s3.endpoint, "s3.region": s3.region}


@pytest.mark.parametrize("form", ["config", "storage-credentials"])
def test_vended_credentials_win_over_the_environment(s3, tmp_path, version, form):
    warehouse = f"s3://{s3.bucket}/{tmp_path.name}"
    with sql_catalog(tmp_path, warehouse=warehouse, **settings(s3)) as catalog, rest_server(catalog) as rest:
        catalog.create([ROWS], version, ["p"])
        duck.run(s3.duckdb_secret)
        table = rest.table(**s3.environment | {"AWS_SECRET_ACCESS_KEY": "not-the-secret"})
        assert "403" in table.cull("delete", "--where", "id < 15", status=1).stderr
        scoped = [{"prefix": f"{warehouse}/db/t", "config": settings(s3)}]
        rest.vended = {form: settings(s3) if form == "config" else scoped}
        table.delete("id < 15")
        table.change("compact")
        table.cull("expire", "--older-than", "0s")
        removed = table.cull("cleanup", "--older-than", "0s", "--json").report["files"]
        assert sum("/data/" in file for file in removed) == 3
        table.assert_holds(f"{ROWS} WHERE id >= 15")


@pytest.mark.parametrize(("creator", "version"), [("pyiceberg", 2), ("lakecull", 2), ("lakecull", 3)])
def test_a_real_rest_catalog(s3, tmp_path, creator, version):
    url, name, rows = f"http://127.0.0.1:{s3.iceberg_port}", f"{creator}{version}.t", tmp_path / "rows.parquet"
    catalog = RestCatalog("seaweed", uri=url, **settings(s3))
    env = s3.environment | {"LAKECULL_ICEBERG_FORMAT_VERSION": str(version)}

    def cull(command, *arguments, status=0):
        return lakecull(command, f"iceberg:{url}", name, *arguments, status=status, env=env)

    if creator == "pyiceberg":
        catalog.create_namespace(f"{creator}{version}")
        created = catalog.create_table(name, arrow(ROWS).schema)
        for partition in range(3):
            created.append(arrow(f"{ROWS} WHERE p = {partition}"))
    else:
        pq.write_table(arrow(ROWS), rows)
        cull("append", "--from", rows, "--create", "--partition-by", "p")
    assert cull("delete", "--where", "p = 0", "--json").report["files_dropped"] == 1
    if version == 2:
        assert [cull("delete", "--where", f"id <= {id}", "--json").report["rows_deleted"] for id in (12, 13)] == [3, 1]
    else:
        # A table bucket takes no Puffin file, and the table must then stay as it was.
        assert "403" in cull("delete", "--where", "id <= 13", status=1).stderr
        cull("delete", "--where", "id <= 13", "--mode", "copy-on-write")
    pq.write_table(arrow("SELECT 99::BIGINT AS id, 2::BIGINT AS p"), rows)
    cull("overwrite", "--from", rows, "--where", "p = 2")
    cull("compact")
    assert cull("expire", "--older-than", "0s", "--json").report["snapshots_kept"] == 1
    cleanup = cull("cleanup", "--older-than", "0s", "--json").report
    assert (cleanup["files_kept"], cleanup["files_removed"] > 0) == (0, True)

    table = catalog.load_table(name)
    assert (table.format_version, len(table.snapshots())) == (version, 1)
    readers = {
        "pyiceberg": table.scan().to_arrow(),
        "duckdb": duck.run(s3.duckdb_secret, duck.attach(url), f"FROM ice.{name}"),
        "lakecull": pa.ipc.open_stream(cull("scan", "--format", "arrow").stdout).read_all(),
    }
    expected = rows_of(arrow(f"{ROWS} WHERE id BETWEEN 14 AND 19 UNION ALL VALUES (99, 2)"))
    for reader, seen in readers.items():
        assert_same_rows(rows_of(seen), expected, reader)


def test_a_real_store_takes_the_signatures_of_a_remote_signer(s3, tmp_path):
    warehouse = f"s3://{s3.bucket}/{tmp_path.name}"
    with sql_catalog(tmp_path, warehouse=warehouse, **settings(s3)) as catalog, rest_server(catalog) as rest:
        catalog.create([ROWS], 2, ["p"])
        rest.vended = {"config": {"s3.remote-signing-enabled": "true"}}
        rest.gate = lambda request: request.path.endswith("/sign") and sign_remotely(request, s3.key, s3.secret)
        table = rest.table(**s3.environment | {"AWS_SECRET_ACCESS_KEY": "not-the-secret"})
        table.readers = ("lakecull", "pyiceberg")
        table.delete("id < 15")
        table.cull("expire", "--older-than", "0s")
        assert table.cull("cleanup", "--older-than", "0s", "--json").report["files_removed"] > 0
        table.assert_holds(f"{ROWS} WHERE id >= 15")
