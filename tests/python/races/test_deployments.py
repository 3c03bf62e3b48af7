"""Poolers, TLS, other schemas, and the ways to give a password."""

import re
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import quote, urlsplit

import pytest

from harness import Model, connect, lakecull, literal
from races.staging import create_files
from servers import pgbouncer, private_postgres
from servers.postgres import ODD_PASSWORD, PASSWORD
from servers.process import free_ports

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
    "source", ["attach string", "url", "url parameter", "variables", "PGPASSFILE", "passfile", "home", "service"]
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
        "service": ("ducklake:postgres:service=lake", {}),
    }[source]
    service = "".join(f"{key.lower()}={value}\n" for key, value in variables.items())
    write(tmp_path / ".pg_service.conf", f"[lake]\n{service}".encode())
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


@pytest.mark.parametrize(
    ("settings", "complaint"),
    [
        ("user=only_tls sslmode=allow", None),
        ("user=never_tls sslmode=prefer", None),
        ("user=never_tls sslmode=require", "pg_hba.conf"),
        ("user=trusted host={server.folder} sslmode=verify-full", None),
        ("user=trusted host=127.0.0.1,127.0.0.1 port={closed},{server.port} target_session_attrs=prefer-standby", None),
        ("user=trusted keepalives_idle=30 keepalives_count=2 tcp_user_timeout=9000 client_encoding=LATIN1", None),
        ("user=trusted sslmode=require sslnegotiation=direct sslsni=0 ssl_min_protocol_version=TLSv1.3", None),
        ("user=trusted options='-c default_transaction_read_only=on -c search_path=a,\\\\ b'", "read-only"),
        ("user=trusted require_auth=!none", "require_auth"),
        ("user=by_md5 require_auth=md5", None),
        ("user=by_text", None),
        ("user=postgres channel_binding=require ssl_max_protocol_version=TLSv1.2", None),
        ("user=postgres channel_binding=disable require_auth=scram-sha-256", None),
        ("user=postgres password=wrong", "password authentication failed"),
        ("user=odd password={odd}", None),
        ("user=odd password={odd} sslmode=disable channel_binding=require", "channel_binding"),
        ("user=by_certificate sslcert={client}.pem sslkey={client}.key", None),
    ],
)
def test_it_connects_as_libpq_does(server, database, settings, complaint):
    client = server.folder / "by_certificate"
    settings = settings.format(server=server, closed=free_ports(1)[0], odd=ODD_PASSWORD, client=client)
    run = delete(f"{keywords(server, database)} {settings}", 1 if complaint else 0, {"PGPASSWORD": PASSWORD})
    assert (complaint or "") in run.stderr


def test_inlined_values_do_not_depend_on_the_servers_form_of_bytea(lake):
    lake.sql("CREATE TABLE t (s VARCHAR, b BLOB)", r"INSERT INTO t VALUES ('\xé', '\x5Cx\x00\xFF'), ('a', '')")
    lake.native(f"ALTER DATABASE {urlsplit(lake.url).path[1:]} SET bytea_output = 'escape'")
    Model(lake).cull("s <> 'a'")


@pytest.mark.backends("mysql")
def test_mysql_takes_duckdbs_other_spellings(lake):
    create_files(lake, 1, 20)
    url = urlsplit(lake.url)
    for address in [f"ducklake:mysql:{url.netloc}{url.path}?compression=required", f"{lake.attach_string} compress=0"]:
        with connect("ducklake", "mysql_scanner") as con:
            assert con.execute(f"ATTACH {literal(address)} AS lake; SELECT count(*) FROM lake.t").fetchall() == [(20,)]
        assert lakecull("scan", address, "t", "--count").text == "20\n"
    assert lakecull("scan", f"{lake.attach_string} ssl_cipher=TLS_AES_256_GCM_SHA384", "t", "--count").text == "20\n"
    server = f"mysql://{url.netloc}"
    assert lakecull("scan", server, "t", "--count", "--metadata-schema", url.path[1:]).text == "20\n"
    assert "db=lake" in lakecull("scan", server, "t", status=1).stderr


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
