"""Poolers, TLS, other schemas, and the ways to give a password."""

import re
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import quote, urlsplit

import pytest

from harness import Model, lakecull
from races.staging import create_files
from servers import pgbouncer, private_postgres

pytestmark = pytest.mark.backends("postgres")


def test_deletes_commit_behind_a_transaction_mode_pooler(lake):
    create_files(lake, 2, 50)
    model = Model(lake)
    with pgbouncer(lake.url) as url, ThreadPoolExecutor(6) as pool:
        list(pool.map(lambda key: lakecull("delete", url, "t", "--where", f"k = {key}"), range(18)))
        lakecull("append", url, "t", "--from", write(lake.folder / "rows.csv", b"part,k\n7,7\n"))
    model.plain("DELETE FROM {t} WHERE k < 18; INSERT INTO {t} VALUES (7, 7)")
    model.verify()


@pytest.mark.parametrize("schema", ["meta", "Lake's meta"])
def test_a_lake_in_another_schema_is_kept_apart_from_the_public_one(lake, schema):
    create_files(lake, 1, 20)
    public = (lake.snapshot(), lake.rows())
    quoted = schema.replace("'", "''")
    lake.sql(
        f"ATTACH '{lake.attach_string}' AS other (METADATA_SCHEMA '{quoted}', DATA_PATH '{lake.folder}/other/')",
        "CREATE TABLE other.t AS SELECT range AS k FROM range(100)",
        "INSERT INTO other.t VALUES (-1)",
        "DELETE FROM other.t WHERE k = 99",
    )
    assert lake.change("delete", "t", "--where", "k < 30", "--metadata-schema", schema)["rows_deleted"] == 31
    assert lake.sql("SELECT min(k), count(k) FROM other.t") == [(30, 69)]
    assert (lake.snapshot(), lake.rows()) == public


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """A private server whose database `postgres` holds a lake."""
    folder = tmp_path_factory.mktemp("data")
    with private_postgres() as server:
        rows = write(folder / "rows.csv", b"k\n1\n")
        lakecull("append", trusted_url(server), "t", "--create", "--data-path", folder, "--from", rows)
        yield server


@pytest.fixture
def database(server, catalog_backend, tmp_path, monkeypatch):
    """The name of that database, with a row to delete and nothing of the developer's in the environment."""
    monkeypatch.setenv("HOME", str(tmp_path))
    for name in ("PASSWORD", "PASSFILE", "SSLMODE", "SSLROOTCERT", "HOSTADDR"):
        monkeypatch.delenv(f"PG{name}", raising=False)
    lakecull("append", trusted_url(server), "t", "--from", write(tmp_path / "rows.csv", b"k\n2\n"))
    return "postgres"


def trusted_url(server):
    return f"postgres://trusted@127.0.0.1:{server.port}/postgres"


def write(path, content, mode=0o600):
    path.write_bytes(content)
    path.chmod(mode)
    return path


def delete(address, status=0, env=None):
    """Also checks the output, which on success holds the lake's address in the command that undoes the delete."""
    run = lakecull("delete", address, "t", "--where", "k = 2", status=status, env=env)
    assert "pa55" not in run.text + run.stderr
    assert status or re.search("deleted [1-9]", run.text + run.stderr)
    return run


def keywords(server, database, host="localhost"):
    return f"ducklake:postgres:dbname={database} host={host} port={server.port} user=postgres"


@pytest.mark.parametrize(
    "source", ["attach string", "url", "url parameter", "variables", "PGPASSFILE", "passfile", "home"]
)
def test_a_password_comes_from(source, server, database, tmp_path):
    address, escaped = keywords(server, database), quote(server.password, safe="")
    lines = "# comment\nelsewhere:*:*:*:wrong\n*:{}:*:postgres:{}\n".format(
        server.port, server.password.replace(":", "\\:")
    )
    file = write(tmp_path / (".pgpass" if source == "home" else "passwords"), lines.encode())
    variables = {"HOST": "localhost", "PORT": str(server.port), "USER": "postgres", "PASSWORD": server.password}
    address, env = {
        "attach string": (address + " password='{}'".format(server.password.replace("'", "\\'")), {}),
        "url": (f"postgres://postgres:{escaped}@localhost:{server.port}/{database}", {}),
        "url parameter": (f"postgresql://postgres@localhost:{server.port}/{database}?password={escaped}", {}),
        "variables": (f"ducklake:postgres:dbname={database}", {f"PG{key}": value for key, value in variables.items()}),
        "PGPASSFILE": (address, {"PGPASSFILE": str(file)}),
        "passfile": (f"{address} passfile={file}", {}),
        "home": (address, {}),
    }[source]
    delete(address, env=env)


def test_a_password_file_that_others_can_read_is_ignored(server, database, tmp_path):
    write(tmp_path / ".pgpass", "*:*:*:*:{}".format(server.password.replace(":", "\\:")).encode(), 0o644)
    assert "password" in delete(keywords(server, database), 1).stderr


@pytest.mark.parametrize(
    ("host", "settings", "complaint"),
    [
        ("localhost", "", None),
        ("localhost", "sslmode=require", None),
        ("localhost", "sslmode=verify-full sslrootcert={server.authority}", None),
        ("127.0.0.1", "sslmode=verify-ca sslrootcert={server.authority}", None),
        ("localhost", "sslmode=disable", "no encryption"),
        ("localhost", "sslmode=verify-full", "certificate"),
        ("localhost", "sslmode=verify-ca sslrootcert={server.other_authority}", "certificate"),
        ("127.0.0.1", "sslmode=verify-full sslrootcert={server.authority}", "certificate"),
    ],
)
def test_tls(server, database, host, settings, complaint):
    address = f"{keywords(server, database, host)} {settings.format(server=server)}"
    run = delete(address, 1 if complaint else 0, {"PGPASSWORD": server.password})
    assert (complaint or "") in run.stderr


@pytest.mark.backends("mysql")
@pytest.mark.parametrize(("mode", "readable"), [("required", False), ("disabled", True)])
def test_tls_hides_mysqls_statements(lake, stage, mode, readable):
    create_files(lake, 1, 20)
    delete(stage.address.replace("ssl_mode=disabled", f"ssl_mode={mode}"))
    assert any(b"ducklake_snapshot" in request for request in stage.requests) == readable


@pytest.mark.backends("postgres", "mysql")
@pytest.mark.parametrize(
    "address",
    [
        "{backend}://nobody:pa55word@{host}:{port}/lake",
        "{backend}://nobody:pa55@word@{host}:{port}/lake?colour=red",
        "{backend}://nobody:pa55word@{host}:port/lake",
        "ducklake:{backend}://nobody:pa55word@{host}:{port}/lake",
        "ducklake:{backend}:host={host} port={port} user=nobody password=pa55word",
        "ducklake:{backend}:host={host} port={port} user=nobody password='pa55 word",
        "ducklake:{backend}:host={host} port={port} user=nobody password=my pa55word",
        "ducklake:{backend}:host={host} port={port} user=nobody pasword=pa55word",
        "ducklake:{backend}:host={host} port={port} user=nobody:pa55word db=lake",
        "ducklake:{backend}:host={host} port={port} user=nobody dbname=lake;pass=pa55word",
        "{backend}://nobody%3Apa55word@{host}:{port}/lake",
        "ducklake:{backend}x:host={host} port={port} user=nobody password=pa55word",
    ],
)
def test_no_failure_prints_the_password(lake, address):
    url = urlsplit(lake.url)
    address = address.format(backend=lake.backend, host=url.hostname, port=url.port or "")
    for arguments in (["scan", address, "t"], ["delete", address, "t", "--all", "--json"]):
        run = lakecull(*arguments, status=None)
        assert run.status in (1, 2)
        assert run.stderr
        assert "pa55" not in run.text + run.stderr
