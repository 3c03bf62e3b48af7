"""The REST protocol against the loopback server: authentication, races, and answers that go astray."""

import time

import pytest

from harness import lakecull
from iceberg.handmade import compact
from iceberg.rest import Fault, refusal
from iceberg.table import DATA, POSITIONS, arrow

ROWS = "SELECT i AS id, i // 10 AS p FROM range(30) t(i)"
QUICK = {"commit.retry.min-wait-ms": "1"}


@pytest.fixture
def table(rest, version):
    rest.catalog.create([ROWS], version, ["p"], QUICK)
    return rest.table()


def rival(rest, where):
    """A delete that commits straight to the SQL catalog while ours is on its way."""
    return Fault(before=lambda: rest.catalog.table().cull("delete", "--where", where))


def test_a_delete_takes_four_requests(rest, table):
    rest.prefix = "ware%20house/eu"
    table.env = {"LAKECULL_ICEBERG_WAREHOUSE": "s3://a b"}
    table.cull("delete", "--where", "id < 15")
    path = "/v1/ware%20house/eu/namespaces/db/tables/t"
    assert rest.requests == ["GET /v1/config?warehouse=s3%3A%2F%2Fa%20b", f"GET {path}", f"GET {path}", f"POST {path}"]
    table.assert_holds(f"{ROWS} WHERE id >= 15")


@pytest.mark.parametrize(("theirs", "status", "gone"), [("id = 25", 0, "1, 25"), ("id = 2", 3, "2")])
def test_a_snapshot_is_written_while_the_server_is_asked_and_still_heeds_its_answer(
    rest, table, tmp_path, theirs, status, gone
):
    def lists():
        return len(list(tmp_path.rglob("snap-*.avro")))

    def gate(request):
        if len(rest.requests) == 2:
            deadline = time.monotonic() + 10
            while lists() == before and time.monotonic() < deadline:
                time.sleep(0.01)
            written.append(lists() - before)
            rival(rest, theirs).before()

    before, written, rest.gate = lists(), [], gate
    table.cull("delete", "--where", "id = 1", "--retries", 0, status=status)
    assert written == [1]
    assert sum(request.startswith("POST") for request in rest.requests) == (0 if status else 1)
    table.assert_holds(f"{ROWS} WHERE id NOT IN ({gone})")
    table.assert_no_orphans()


def test_a_bearer_token_is_sent_and_never_shown(rest):
    rest.catalog.create([ROWS])
    rest.tokens = {"sesame"}
    assert "LAKECULL_ICEBERG_TOKEN" in rest.table().refuses("delete", "--all")
    message = rest.table(LAKECULL_ICEBERG_TOKEN="hunter2").refuses("delete", "--all")
    assert ("401" in message, "hunter2" in message) == (True, False)
    rest.table(LAKECULL_ICEBERG_TOKEN="sesame").delete("id = 1")


def test_client_credentials_earn_a_token_and_another_when_it_expires(rest):
    rest.catalog.create([ROWS], properties=QUICK)
    rest.tokens, rest.client = set(), {"client_id": "etl", "client_secret": "a:b&c", "scope": "ROLE:ALL"}
    message = rest.table(LAKECULL_ICEBERG_CREDENTIAL="etl:hunter2").refuses("delete", "--all")
    assert ("no OAuth2 token" in message, "hunter2" in message) == (True, False)

    rest.requests.clear()
    rest.faults.append(Fault(401, applied=False, before=rest.tokens.clear))
    table = rest.table(LAKECULL_ICEBERG_CREDENTIAL="etl:a:b&c", LAKECULL_ICEBERG_SCOPE="ROLE:ALL")
    table.cull("delete", "--where", "id = 1")
    assert rest.requests.count("POST /v1/oauth/tokens") == 2
    table.assert_holds(f"{ROWS} WHERE id <> 1")


def test_tables_are_created_in_nested_namespaces_and_found_across_pages(rest, version):
    for name in ("a", "b", "events"):
        rest.catalog.create([ROWS + " LIMIT 0"], name=name)
    table = rest.table("new one", LAKECULL_ICEBERG_FORMAT_VERSION=str(version))
    table.identifier = ("db.sub", "new")
    table.change("append", "--from", table.parquet(ROWS), "--create", "--partition-by", "truncate(10, id)")
    assert (table.metadata["format-version"], len(table.live(DATA))) == (version, 3)
    assert lakecull("scan", table.address, "new", "--count").text.strip() == "30"
    assert "did you mean db.events?" in lakecull("scan", table.address, "db.evnts", status=1).stderr


@pytest.mark.parametrize("status", [400, 403, 404, 503, 0])
@pytest.mark.parametrize("request_end", ["?parent=prod", "sales/tables", "pageToken=2"])
def test_a_failed_listing_never_makes_a_name_look_unique(rest, monkeypatch, request_end, status):
    table, serve = rest.catalog.create([ROWS]), rest.answer
    for namespace in ("other", "prod", "prod.sales"):
        rest.catalog.pyiceberg.create_namespace(namespace)
    rest.catalog.pyiceberg.create_table("prod.sales.t", arrow(ROWS).schema)
    monkeypatch.setattr(
        rest, "answer", lambda *asked: (status, {}) if asked[1].endswith(request_end) else serve(*asked)
    )
    before = table.location
    assert "give its full name" in lakecull("delete", f"iceberg:{rest.url}", "t", "--all", status=1).stderr
    assert table.location == before


def test_a_bare_name_works_in_a_catalog_that_has_no_nested_namespaces(rest, monkeypatch):
    rest.catalog.create([ROWS])
    serve = rest.answer
    monkeypatch.setattr(rest, "answer", lambda *asked: (400, {}) if "parent=" in asked[1] else serve(*asked))
    assert lakecull("scan", f"iceberg:{rest.url}", "t", "--count").text.strip() == "30"


def test_a_failed_create_leaves_no_table(rest):
    table = rest.table()
    rest.faults.append(Fault(403, applied=False))
    table.cull("append", "--from", table.parquet(ROWS), "--create", status=1)
    assert rest.catalog.pointer(table.identifier) is None


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize("sign", ["says so", "serves one snapshot"])
def test_an_idempotency_key_is_refused_by_a_catalog_that_forgets_it(rest, version, sign):
    rest.catalog.create([ROWS, ROWS], version)
    table = rest.table()
    if sign == "says so":
        rest.vended = {"config": {"nessie.is-nessie-catalog": "true"}}
    else:
        head = {key: value for key, value in table.snapshot.items() if key != "parent-snapshot-id"}
        rest.vended = {"metadata": table.metadata | {"snapshots": [head], "snapshot-log": [], "metadata-log": []}}
    assert "--idempotency-key" in table.refuses("append", "--from", table.parquet(ROWS), "--idempotency-key", "k")


def test_branch_retention_survives_a_commit(table):
    with table.edit() as metadata:
        metadata["refs"]["main"]["min-snapshots-to-keep"] = 5
    table.delete("id = 1")
    assert table.metadata["refs"]["main"]["min-snapshots-to-keep"] == 5


def test_of_two_deletes_on_one_file_one_conflicts(rest, table):
    rest.faults.append(rival(rest, "id = 2"))
    message = table.cull("delete", "--where", "id = 1", "--retries", 0, status=3).stderr
    assert f"snapshot {table.snapshot['snapshot-id']} deleted from the same data file" in message
    table.assert_holds(f"{ROWS} WHERE id <> 2")
    table.assert_no_orphans()


def test_a_retry_keeps_both_deletes_in_one_delete_file(rest, table):
    rest.faults.append(rival(rest, "id IN (2, 3)"))
    report = table.change("delete", "--where", "id IN (1, 2)")
    assert (report["rows_deleted"], report["attempts"], len(table.live(POSITIONS))) == (1, 2, 1)
    table.assert_holds(f"{ROWS} WHERE id NOT IN (1, 2, 3)")
    table.assert_no_orphans()


def test_deletes_on_different_files_both_commit_without_a_retry(rest, table):
    rest.faults.append(rival(rest, "p = 2"))
    table.change("delete", "--where", "id <= 10", "--retries", 0)
    table.assert_holds(f"{ROWS} WHERE id BETWEEN 11 AND 19")
    table.assert_no_orphans()


def test_a_delete_is_never_lost_to_a_compaction(rest, table):
    rest.faults.extend([Fault(before=lambda: compact(table))] * 2)
    assert "compacted" in table.cull("delete", "--where", "id = 1", "--retries", 0, status=3).stderr
    assert table.change("delete", "--where", "id = 1")["attempts"] == 2
    table.assert_holds(f"{ROWS} WHERE id <> 1")


@pytest.mark.parametrize(("level", "status"), [(None, 3), ("serializable", 3), ("snapshot", 0)])
def test_the_tables_isolation_level_decides_about_added_rows(rest, table, level, status):
    with table.edit() as metadata:
        metadata["properties"] |= {"write.delete.isolation-level": level} if level else {}
    late = table.parquet("SELECT 5::BIGINT AS id, 0::BIGINT AS p")
    rest.faults.append(Fault(before=lambda: rest.catalog.table().cull("append", "--from", late)))
    table.cull("delete", "--where", "p = 0", "--retries", 0, status=status)
    assert table.read().num_rows == (31 if status else 21)


@pytest.mark.parametrize("applied", [False, True], ids=["ignored", "applied"])
@pytest.mark.parametrize("status", [409, 500, 503, 504, 200, 0])
def test_a_misleading_or_lost_answer_gives_the_true_outcome(rest, table, status, applied):
    rest.faults.append(Fault(status, applied))
    table.change("delete", "--where", "id < 15", "--retries", 0)
    assert len(table.metadata["snapshots"]) == 2
    table.assert_holds(f"{ROWS} WHERE id >= 15")
    table.assert_no_orphans()


@pytest.mark.parametrize(("answer", "failures", "status"), [(503, 3, 0), (503, 99, 5), (404, 99, 5)])
def test_a_409_for_a_commit_that_landed_removes_nothing_when_the_look_fails(
    rest, table, monkeypatch, answer, failures, status
):
    failing, serve = [], rest.answer
    rest.faults.append(Fault(409, before=lambda: failing.extend([(answer, {})] * failures)))
    monkeypatch.setattr(rest, "answer", lambda *request: failing.pop() if failing else serve(*request))
    table.cull("delete", "--where", "id < 15", "--retries", 0, status=status)
    failing.clear()
    table.assert_holds(f"{ROWS} WHERE id >= 15")
    table.assert_no_orphans()


@pytest.mark.parametrize(
    ("status", "headers", "requests"), [(409, {}, 5), (429, {}, 6), (429, {"Retry-After": "300"}, 1)]
)
def test_a_refusal_that_never_changes_fails_with_the_servers_words(rest, table, status, headers, requests):
    posts = []
    rest.gate = lambda request: request.method == "POST" and (posts.append(request) or refusal(status, "no", headers))
    assert f"HTTP {status}: no" in table.refuses("delete", "--where", "id < 15")
    assert len(posts) == requests


def test_a_refusal_of_a_commit_that_landed_removes_nothing(rest, table):
    rest.faults.append(Fault(403))
    table.change("delete", "--where", "id < 15")
    table.assert_holds(f"{ROWS} WHERE id >= 15")


def test_a_delayed_first_commit_keeps_its_files_when_another_branch_takes_its_number(rest):
    direct, posts = rest.catalog.create([ROWS + " LIMIT 0"], properties=QUICK), []
    rows = direct.parquet(ROWS)

    def gate(request):
        if request.method != "POST":
            return None
        posts.append(request)
        if len(posts) == 1:
            direct.cull("append", "--from", rows, "--branch", "audit")
            return refusal(504, "gateway timeout")
        rest.answer("POST", posts[0].target, posts[0].headers, posts[0].body)
        return None

    rest.gate = gate
    rest.table().cull("append", "--from", rows)
    assert [post.body for post in posts] == [posts[0].body] * 2
    direct.assert_holds(ROWS)


def test_a_request_that_is_declined_while_the_table_changes_is_built_anew(rest, table):
    def touch():
        with table.edit() as metadata:
            metadata["properties"]["owner"] = "etl"

    rest.faults.extend([Fault(409, applied=False, before=touch), *[Fault(409, applied=False)] * 4])
    table.change("delete", "--where", "id < 15", "--retries", 0)
    table.assert_no_orphans()


def test_a_5xx_and_a_rival_on_the_same_file_prove_a_conflict(rest, table):
    rest.faults.append(Fault(502, applied=False, before=rival(rest, "id = 2").before))
    table.cull("delete", "--where", "id = 1", "--retries", 0, status=3)
    table.assert_no_orphans()


def test_a_commit_in_doubt_keeps_its_files_and_may_still_land(rest, table, monkeypatch):
    held, commit = [], rest._commit
    monkeypatch.setattr(rest, "_commit", lambda *request: held.append(request))
    rest.faults.extend([Fault(504)] * 20)
    assert "may or may not have been committed" in table.cull("delete", "--where", "id < 15", status=5).stderr
    assert all(request == held[0] for request in held)
    commit(*held[0])
    table.assert_holds(f"{ROWS} WHERE id >= 15")
    table.assert_no_orphans()


@pytest.mark.parametrize("status", [301, 400, 403])
def test_a_refusal_leaves_no_trace(rest, table, status):
    rest.faults.append(Fault(status, applied=False))
    assert f"HTTP {status}" in table.refuses("delete", "--where", "id < 15")
