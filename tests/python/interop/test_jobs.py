"""Jobs on lakes that DuckDB wrote, on Iceberg, and on a terminal."""

import gzip
import os
import pty
import subprocess

import pytest

from harness import binary, lakecull

ERASURE = """
[[step]]
command = "erase"
keys = "people.csv.gz"
tables.users = { on = "email" }
tables."shop.*" = { on = "email=buyer" }
"""

LOAD_AND_EXPIRE = """
[[step]]
command = "append"
tables = "t"
from = "rows.csv"
idempotency_key = "load"
[[step]]
command = "delete"
tables = "t"
where = "id = 1"
[[step]]
command = "expire"
"""


def erasure_job(lake):
    """Ada is in three tables: in a file, and twice in the catalog."""
    people = "SELECT 'ada@example.org' AS {0} UNION ALL SELECT range || '@example.org' FROM range({1})"
    lake.sql(
        f"CREATE TABLE users AS {people.format('email', 2)}",
        "CREATE SCHEMA shop",
        f"CREATE TABLE shop.carts AS {people.format('buyer', 2)}",
        f"CREATE TABLE shop.orders AS {people.format('buyer', 50)}",
    )
    (lake.folder / "people.csv.gz").write_bytes(gzip.compress(b"email\nada@example.org\n"))
    (lake.folder / "job.toml").write_text('lake = "${LAKE}"' + ERASURE)
    return lake.folder / "job.toml"


def counts(lake):
    return [lake.count(table) for table in ("users", "shop.carts", "shop.orders")]


@pytest.mark.backends("sqlite", "postgres")
def test_one_run_completes_an_erasure_of_rows_that_share_the_catalog(lake):
    job, receipt = erasure_job(lake), lake.folder / "receipt.json"
    report = lakecull("run", job, "--json", "--receipt", receipt, env={"LAKE": lake.attach_string}).report
    assert [result["report"]["rows_erased"] for result in report["results"]] == [1, 1, 1]
    assert report["complete"]
    assert counts(lake) == [2, 2, 50]
    assert "ada@" not in receipt.read_text() + repr(lake.state())


@pytest.mark.parametrize(("answer", "status", "left"), [(b"n\n", 4, [3, 3, 51]), (b"y\n", 0, [2, 2, 50])])
def test_a_terminal_is_asked_once_for_all_tables(lake, answer, status, left):
    command, environment = [binary(), "run", erasure_job(lake)], {**os.environ, "LAKE": lake.attach_string}
    ours, theirs = pty.openpty()
    process = subprocess.Popen(command, stdin=theirs, stdout=subprocess.PIPE, stderr=theirs, env=environment)
    os.close(theirs)
    with os.fdopen(ours, "r+b", buffering=0) as terminal:
        shown = b""
        while b"[y/N]" not in shown:
            shown += terminal.read(1024)
        assert shown.count(b"would erase 1 stored row") == 3
        terminal.write(answer)
        process.communicate(timeout=60)
    assert (process.returncode, counts(lake)) == (status, left)


def test_an_expiry_by_the_lakes_own_age_leaves_the_jobs_key(lake):
    lake.sql("CREATE TABLE t AS SELECT 0 AS id", "CALL lake.set_option('expire_older_than', '1 microsecond')")
    job = lake.folder / "job.toml"
    (lake.folder / "rows.csv").write_text("id\n1\n2\n")
    job.write_text(LOAD_AND_EXPIRE)
    for _ in range(2):
        ran = lakecull("run", job, env={"LAKECULL_LAKE": lake.attach_string}, status=4)
        assert "holds the `idempotency_key` of step 1" in ran.stderr
        assert lake.count("t") == 2
    job.write_text(LOAD_AND_EXPIRE + 'older_than = "1d"')
    lakecull("run", job, env={"LAKECULL_LAKE": lake.attach_string})
    assert lake.count("t") == 2


def test_a_job_on_a_branch_of_a_named_iceberg_catalog(tmp_path):
    address, job, rows = f"iceberg:sqlite:{tmp_path}/catalog.db", tmp_path / "job.toml", tmp_path / "rows.csv"
    rows.write_text("id\n1\n2\n3\n")
    for table in ("eu.logs", "us.logs"):
        lakecull("append", address, table, "--from", rows, "--create", "--catalog-option", "catalog=prod")
    catalog = {"PYICEBERG_HOME": str(tmp_path), "PYICEBERG_CATALOG__PROD__URI": f"sqlite:///{tmp_path}/catalog.db"}
    step = 'catalog = "prod"\nbranch = "audit"\n[[step]]\ncommand = "delete"\nwhere = "id = 1"\ntables = "{}"'

    job.write_text(step.format("log*"))
    assert "write *.log* for all" in lakecull("run", job, env=catalog, status=2).stderr
    job.write_text(step.format("*.log*"))
    assert "branch: audit" in lakecull("run", job, "--max-rows", "34%", env=catalog).text
    for table in ("eu.logs", "us.logs"):
        count = ["scan", "--catalog", "prod", table, "--count"]
        assert lakecull(*count, env=catalog).text + lakecull(*count, "--branch", "audit", env=catalog).text == "3\n2\n"
