"""What Polaris, Lakekeeper, Nessie, Unity and Snowflake do differently, put into the loopback server."""

import json
import time

import pytest

from harness import lakecull
from iceberg.rest import Fault, refusal, rest_server
from iceberg.table import arrow
from servers.aws import secret_of, sign_remotely
from servers.stub import Response

ROWS = "SELECT i AS id, i // 10 AS p FROM range(30) t(i)"
DELEGATION = "X-Iceberg-Access-Delegation"
TABLE = "/v1/namespaces/db/tables/t"


@pytest.fixture
def table(rest):
    rest.catalog.create([ROWS], 2, ["p"], {"commit.retry.min-wait-ms": "1"})
    return rest.table()


@pytest.fixture
def s3_table(on_s3):
    on_s3.catalog.create([ROWS], 2, ["p"])
    table = on_s3.table()
    table.readers = ("lakecull", "pyiceberg")
    return table


def options(settings):
    return [word for name, value in settings.items() for word in ("--catalog-option", f"{name}={value}")]


def test_headers_go_with_every_request_and_a_lone_secret_earns_a_token(rest, table):
    seen = set()
    rest.gate = lambda request: seen.add((request.headers["Polaris-Realm"], request.headers["X-Api-Key"]))
    rest.tokens, rest.client = set(), {"client_secret": "a-token", "scope": "session:role:etl", "audience": "lake"}
    table.env = {"LAKECULL_ICEBERG_CREDENTIAL": "a-token", "LAKECULL_ICEBERG_HEADER_X_API_KEY": "hunter2hunter2"}
    given = options({"header.Polaris-Realm": "r", "scope": "session:role:etl", "audience": "lake"})
    table.change("delete", "--where", "id = 1", *given)
    assert seen == {("r", "hunter2hunter2")}

    rest.gate = lambda request: refusal(401, f"bad key {request.headers['X-Api-Key']}")
    assert "bad key ***" in table.refuses("delete", "--all")


def test_a_catalog_that_cannot_vend_is_asked_to_only_once(rest, table):
    asked = []

    def gate(request):
        if DELEGATION in request.headers:
            asked.append(request.headers[DELEGATION])
            return refusal(400, "Credential vending was requested, but no credentials are available")
        return None

    rest.gate = gate
    table.change("delete", "--where", "id = 1")
    table.change("delete", "--where", "id = 2", *options({f"header.{DELEGATION}": ""}))
    assert asked == ["vended-credentials", "remote-signing"]


@pytest.mark.parametrize(("method", "status"), [("GET", 429), ("GET", 503), ("POST", 429), ("POST", 503)])
def test_no_request_is_made_before_the_pause_that_the_server_asks_for(rest, table, method, status):
    times = []

    def gate(request):
        if times or request.method == method:
            times.append(time.monotonic())
        return len(times) == 1 and refusal(status, "slow down", {"Retry-After": "1"})

    rest.gate = gate
    table.change("delete", "--where", "id = 1")
    assert (times[1] - times[0] >= 1, len(table.metadata["snapshots"])) == (True, 2)


def test_a_very_long_pause_is_reported_instead(rest, table):
    rest.gate = lambda request: refusal(429, "slow down", {"Retry-After": "3600"})
    assert "pause of 3600 s" in table.refuses("delete", "--all")


def test_the_server_may_name_another_url(rest, table):
    with rest_server(rest.catalog) as other:
        rest.gate = lambda request: Response(200, {"defaults": None, "overrides": {"uri": f"{other.url}/"}})
        table.change("delete", "--where", "id = 1")
        assert other.requests == [f"GET {TABLE}", f"GET {TABLE}", f"POST {TABLE}"]


def test_a_tables_own_token_is_for_that_table(rest, table):
    seen = set()
    rest.gate = lambda request: seen.add((request.method, request.headers["Authorization"]))
    rest.vended, table.env = {"config": {"token": "table"}}, {"LAKECULL_ICEBERG_TOKEN": "catalog"}
    table.change("delete", "--where", "id = 1")
    assert seen == {("GET", "Bearer catalog"), ("POST", "Bearer table")}


def test_a_wrong_name_costs_a_few_requests_and_gets_a_hint(rest, table, monkeypatch):
    monkeypatch.setattr("iceberg.rest.PAGE_SIZE", 100)
    for namespace in ["sales", "sales.emea", *(f"other{number}" for number in range(20))]:
        rest.catalog.pyiceberg.create_namespace(namespace)
    rest.catalog.pyiceberg.create_table("sales.emea.orders", arrow(ROWS).schema)
    for name, most in [("sales.emea.ordres", 3), ("sales.emae.orders", 6), ("sale.emea.order", 6)]:
        rest.requests.clear()
        assert "did you mean sales.emea.orders?" in lakecull("scan", table.address, name, status=1).stderr
        assert len(rest.requests) <= most
    assert lakecull("scan", table.address, "Sales.EMEA.Orders", "--count").text.strip() == "0"


def to_branch(table):
    table.pyiceberg.manage_snapshots().create_branch(table.snapshot["snapshot-id"], "audit").commit()
    return lambda: table.pyiceberg.append(arrow(ROWS), branch="audit")


@pytest.mark.parametrize("status", [None, 409, 502])
def test_a_commit_to_another_branch_uses_up_the_sequence_number_and_is_outlasted(rest, table, status):
    rest.faults.append(Fault(status, applied=status is None, before=to_branch(table)))
    table.change("delete", "--where", "id < 15", "--retries", 0)
    table.assert_holds(f"{ROWS} WHERE id >= 15")
    table.assert_no_orphans()


@pytest.fixture
def nessie(rest, table, monkeypatch):
    """The server shows one snapshot, without a parent."""
    load = rest._load

    def newest_only(identifier):
        loaded = load(identifier)
        head = {key: value for key, value in table.snapshot.items() if key != "parent-snapshot-id"}
        loaded["metadata"] |= {"snapshots": [head], "snapshot-log": [], "metadata-log": []}
        return loaded | {"config": {"nessie.is-nessie-catalog": "true"}}

    monkeypatch.setattr(rest, "_load", newest_only)
    return rest


def appends(table, *ids):
    return lambda: [table.pyiceberg.append(arrow(f"SELECT {id}::BIGINT AS id, 9::BIGINT AS p")) for id in ids]


@pytest.mark.parametrize(("status", "rivals"), [(None, [90]), (None, [90, 91]), (502, [90])])
def test_on_nessie_a_lost_race_is_committed_on_the_new_head(nessie, table, status, rivals):
    nessie.faults.append(Fault(status, applied=status is None, before=appends(table, *rivals)))
    table.change("delete", "--where", "id < 15", "--retries", 0)
    assert sorted(table.read()["id"].to_pylist()) == [*range(15, 30), *rivals]
    table.assert_no_orphans()


def test_on_nessie_the_files_show_a_conflict(nessie, table):
    nessie.faults.append(Fault(before=appends(table, 5, 90)))
    table.cull("delete", "--where", "id < 15", "--retries", 0, status=3)
    nessie.faults.append(Fault(before=lambda: nessie.catalog.table().cull("delete", "--where", "id = 11")))
    table.cull("delete", "--where", "id = 12", "--retries", 0, status=3)
    assert table.read().num_rows == 31


def test_on_nessie_a_409_for_a_commit_that_landed_adds_its_rows_once(nessie, table, monkeypatch):
    commit = nessie._commit
    monkeypatch.setattr(nessie, "_commit", lambda *request: (commit(*request), appends(table, 90)())[0])
    nessie.faults.append(Fault(409))
    table.cull("append", "--from", table.parquet("SELECT 50::BIGINT AS id, 5::BIGINT AS p"))
    assert sorted(table.read()["id"].to_pylist()) == [*range(30), 50, 90]


def test_on_nessie_a_lost_answer_stays_in_doubt_after_two_more_commits(nessie, table):
    nessie.faults.append(Fault(502, applied=False, before=appends(table, 90, 91)))
    table.cull("delete", "--where", "id < 15", status=5)


@pytest.mark.parametrize("kind", ["rest", "sql"])
def test_the_users_own_storage_options_replace_the_environments(s3_table, aws, kind):
    s3_table.address = s3_table.address if kind == "rest" else s3_table.catalog.address
    s3_table.env = aws.variables("ASIAEXPIRED") | {"AWS_ENDPOINT_URL": f"{aws.url}/elsewhere"}
    given = options(aws.keys("AKIAMINE") | {"s3.endpoint": aws.url, "s3.region": "mine", "s3.request-timeout": 9})
    s3_table.change("delete", "--where", "id = 1", *given)
    assert aws.signers == {"AKIAMINE@mine"}


@pytest.mark.parametrize("way", ["endpoint", "broken endpoint", "load"])
def test_vended_keys_are_renewed_when_they_are_due(on_s3, s3_table, aws, way):
    def keys(key, hours):
        return aws.keys(key) | {"s3.session-token-expires-at-ms": str(int(time.time() + hours * 3600) * 1000)}

    def gate(request):
        if request.path == f"{TABLE}/credentials" and way == "endpoint":
            return Response(200, {"storage-credentials": [{"prefix": "s3://lake/", "config": keys("ASIANEW", 1)}]})
        if request.path == TABLE:
            is_fresh = f"GET {TABLE}" in on_s3.requests and way != "endpoint"
            on_s3.vended = {"config": (keys("ASIANEW", 1) if is_fresh else keys("ASIAEXPIRED", 0)) | endpoint}
        return None

    endpoint = {} if way == "load" else {"client.refresh-credentials-endpoint": f"{TABLE[1:]}/credentials"}
    on_s3.gate = gate
    s3_table.change("delete", "--where", "id = 1")
    assert (aws.signers, aws.denied) == ({"ASIANEW@us-east-1"}, [])


@pytest.mark.parametrize(
    ("offer", "path"),
    [
        ({"config": {"s3.remote-signing-enabled": "true", "s3.signer.endpoint": "v1/own/sign"}}, "/v1/own/sign"),
        ({"config": {"s3.signer": "S3V4RestSigner"}}, "/v1/aws/s3/sign"),
        ({"remote-signing-config": {"properties": {"k": "v"}, "headers": {"X-Sign": ["a", "b"]}}}, f"{TABLE}/sign"),
    ],
    ids=["java", "pyiceberg", "protocol"],
)
def test_a_catalog_without_keys_to_give_signs_each_request(on_s3, s3_table, aws, offer, path):
    asked = []

    def gate(request):
        if request.path == path:
            asked.append((json.loads(request.body), request.headers))
            return sign_remotely(request, "AKIACATALOG", secret_of("AKIACATALOG"))
        if request.headers[DELEGATION] == "remote-signing":
            return Response(200, on_s3._load(("db", "t")) | offer)
        return None

    on_s3.gate, s3_table.env = gate, {"LAKECULL_ICEBERG_TOKEN": "me"}
    s3_table.delete("id < 15")
    s3_table.cull("expire", "--older-than", "0s")
    assert s3_table.cull("cleanup", "--older-than", "0s", "--json").report["files_removed"] > 0
    assert (aws.signers, aws.denied, aws.asked) == ({"AKIACATALOG@us-east-1"}, [], [])
    assert {body["method"] for body, _ in asked if "<Key>" in body.get("body", "")} == {"POST"}
    extras = ({"k": "v"}, "a, b") if "remote-signing-config" in offer else (None, None)
    for body, headers in asked:
        assert (headers["Authorization"], body.get("properties"), headers["X-Sign"]) == ("Bearer me", *extras)


def test_a_refusal_to_sign_is_reported_and_an_own_key_needs_no_signer(on_s3, s3_table, aws):
    on_s3.vended = {"config": {"s3.remote-signing-enabled": "true"}}
    on_s3.gate = lambda request: request.path.endswith("/sign") and refusal(403, "not your bucket")
    assert "not your bucket" in s3_table.refuses("delete", "--where", "id = 1")
    s3_table.change("delete", "--where", "id = 1", *options(aws.keys("AKIAMINE")))
