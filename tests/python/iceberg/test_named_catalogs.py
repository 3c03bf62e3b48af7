"""The catalogs of pyiceberg's configuration, and its spelling of their addresses."""

import shlex

import pytest
from pyiceberg.catalog.sql import SqlCatalog

from harness import lakecull
from iceberg.catalog import NAME, NAMESPACE
from iceberg.table import arrow

ROWS = "FROM range(10) t(id)"


@pytest.fixture
def home(tmp_path, monkeypatch):
    """The working folder and the home folder, so that no real configuration is read."""
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("PYICEBERG_HOME", raising=False)
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.mark.backends("sqlite", "postgres")
def test_a_sql_catalog_is_found_by_name_among_others_in_its_database(catalog, home):
    table, uri = catalog.create([ROWS]), catalog.pyiceberg.properties["uri"]
    other = SqlCatalog("other", uri=uri, warehouse=f"file://{home}/other")
    other.create_namespace(NAMESPACE)
    other.create_table((NAMESPACE, "t"), arrow(ROWS).schema)
    other.engine.dispose()
    (home / ".pyiceberg.yaml").write_text(f"catalog:\n  {NAME}:\n    uri: {uri}\n    py-io-impl: x\n    echo: false\n")
    report = lakecull("delete", "--catalog", NAME, "db.t", "--where", "id < 4", "--json").report
    assert table.read("pyiceberg")["id"].to_pylist() == list(range(4, 10))
    lakecull(*shlex.split(report["undo"])[1:])
    assert lakecull("scan", f"iceberg:{uri}", "db.t", "--catalog-option", f"catalog={NAME}", "--count").text == "10\n"
    assert f"it has {NAME}" in lakecull("tables", "--catalog", "prod", status=2).stderr
    assert "only one" in lakecull("scan", catalog.address, "db.t", "--catalog", NAME, status=2).stderr


def test_variables_override_the_file_and_no_secret_is_shown(rest, home):
    rest.catalog.create([ROWS])
    rest.tokens = {"sesame"}
    (home / ".pyiceberg.yaml").write_text(f"catalog:\n  my-rest:\n    uri: {rest.url}\n    token: hunter2\n")
    command = ("delete", "db.t", "--catalog=my-rest", "--where", "id = 1")
    message = lakecull(*command, status=1).stderr
    assert ("401" in message, "hunter2" in message) == (True, False)
    done = lakecull(*command, env={"PYICEBERG_CATALOG__MY_REST__TOKEN": "sesame"}).text
    assert (done.startswith("deleted 1 of 10"), "sesame" in done) == (True, False)


def test_a_named_catalog_takes_nothing_from_the_variables_of_another(rest, home):
    rest.catalog.create([ROWS])
    rest.tokens, rest.client = set(), {"client_id": "b", "client_secret": "secret", "scope": "catalog"}
    (home / ".pyiceberg.yaml").write_text(f"catalog:\n  b:\n    uri: {rest.url}\n    credential: b:secret\n")
    seen = []
    rest.gate = lambda request: seen.append(f"{request.target} {list(request.headers.items())}")
    others = {"TOKEN": "of-another", "HEADER_X_API_KEY": "of-another", "OAUTH2_SERVER_URI": f"{rest.url}/of-another"}
    env = {f"LAKECULL_ICEBERG_{name}": value for name, value in others.items()}
    assert lakecull("scan", "--catalog", "b", "db.t", "--count", env=env).text == "10\n"
    assert [request for request in seen if "of-another" in request] == []


def test_three_slashes_start_a_relative_path_as_in_pyiceberg(home):
    theirs = SqlCatalog("default", uri="sqlite:///catalog.db", warehouse=f"file://{home}")
    theirs.create_namespace(NAMESPACE)
    theirs.create_table("db.t", arrow(ROWS).schema).append(arrow(ROWS))
    theirs.engine.dispose()
    for address in ("sqlite:///catalog.db", f"sqlite:///{home}/catalog.db", f"sqlite://{home}/catalog.db"):
        assert lakecull("scan", f"iceberg:{address}", "db.t", "--count").text == "10\n"
    variables = {"PYICEBERG_CATALOG__DEFAULT__URI": "sqlite:///catalog.db"}
    assert lakecull("scan", "--catalog", "default", "db.t", "--count", env=variables).text == "10\n"
