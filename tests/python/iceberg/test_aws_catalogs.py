"""Glue and S3 Tables, as stubs that have the quirks which AWS documents. botocore judges each signature."""

import json

import pytest

from harness import lakecull
from iceberg.rest import Fault, refusal
from servers.aws import signer_of, token_of
from servers.stub import Response

ROWS = "SELECT i AS id, i // 10 AS p FROM range(30) t(i)"
BUCKET_ARN = "arn%3Aaws%3As3tables%3Aeu-west-1%3A123456789012%3Abucket%2Fsales"


def signed_for(rest, aws, service, quirks=lambda request: None):
    """Makes the server ask for a signature, and gives the environment of a user who has a temporary key."""

    def gate(request):
        if signer_of(request, service) != "ASIAME@eu-west-1":
            return Response(403, {"message": f"The signature does not match. It should have covered {request.headers}"})
        return quirks(request)

    rest.gate = gate
    options = {"SIGV4_ENABLED": "true", "SIGNING_NAME": service, "SIGNING_REGION": "eu-west-1"}
    return aws.variables("ASIAME") | {f"LAKECULL_ICEBERG_REST_{name}": value for name, value in options.items()}


def as_glue(request):
    if "parent" in request.query:
        return refusal(500, "Glue has one level of namespaces")
    if request.path.endswith("/tables/hive"):
        return refusal(404, "Input table is not an iceberg table")
    if request.method == "POST" and request.path.endswith("/tables") and "location" not in json.loads(request.body):
        return refusal(400, "Location information cannot be null while creating an iceberg table")
    return None


@pytest.fixture
def glue(on_s3, aws):
    on_s3.prefix = "catalogs/123456789012"
    on_s3.catalog.create([ROWS], partition_by=["p"])
    on_s3.catalog.create([ROWS + " LIMIT 0"], name="hive")
    table = on_s3.table(**signed_for(on_s3, aws, "glue", as_glue))
    table.readers = ("lakecull", "pyiceberg")
    return table


@pytest.fixture
def s3_table(on_s3, aws):
    on_s3.prefix = BUCKET_ARN
    on_s3.catalog.pyiceberg.update_namespace_properties("db", updates={"location": "s3://abc--table-s3"})
    on_s3.catalog.create([ROWS], partition_by=["p"])
    table = on_s3.table(**signed_for(on_s3, aws, "s3tables"))
    table.readers = ("lakecull", "pyiceberg")
    return table


def change_in_every_way(table):
    table.change("append", "--from", table.parquet("SELECT 30::BIGINT AS id, 3::BIGINT AS p"))
    table.change("update", "--set", "p = 0", "--where", "id = 30")
    table.change("merge", "--from", table.parquet("SELECT 30::BIGINT AS id, 3::BIGINT AS p"), "--on", "id")
    table.change("undo", "--snapshot", table.change("delete", "--where", "id = 20")["snapshot"])
    table.change("delete", "--where", "id < 15")
    table.change("compact")
    assert table.cull("expire", "--older-than", "0s", "--json").report["snapshots_kept"] == 1
    table.assert_holds("SELECT i AS id, i // 10 AS p FROM range(15, 31) t(i)")


def test_every_command_works_on_glue_beside_a_table_of_another_format(glue, aws):
    change_in_every_way(glue)
    cleanup = lakecull("cleanup", glue.address, "--older-than", "0s", "--json", env=glue.env)
    assert (cleanup.report["files_kept"], cleanup.report["files_removed"] > 0) == (0, True)
    assert "db.hive: it is not an Iceberg table" in cleanup.text + cleanup.stderr
    assert glue.cull("erase", "--where", "id = 16", "--history", "expire", "--json").report["complete"]
    glue.cull("check")
    assert lakecull("scan", glue.address, "t", "--count", env=glue.env).text.strip() == "15"
    assert (aws.signers, aws.denied) == ({"ASIAME@eu-west-1"}, [])


def test_a_new_glue_table_goes_in_the_folder_of_its_database(glue, on_s3):
    table = on_s3.table("new", **glue.env)
    create = ["append", "--from", table.parquet(ROWS), "--create"]
    assert "--data-path" in table.cull(*create, status=1).stderr
    on_s3.catalog.pyiceberg.update_namespace_properties("db", updates={"location": "s3://lake/sales.db/"})
    table.change(*create)
    assert table.metadata["location"] == "s3://lake/sales.db/new"


def test_s3_tables_is_never_asked_to_list_or_remove(s3_table, on_s3, aws):
    def touch():
        with s3_table.edit() as metadata:
            metadata["properties"]["owner"] = "etl"

    on_s3.faults.extend([Fault(409, applied=False, before=touch), *[Fault(409, applied=False)] * 4])
    assert s3_table.cull("delete", "--where", "id = 1").stderr == ""
    change_in_every_way(s3_table)
    assert "unreferenced files were not looked for" in s3_table.cull("check").stderr
    assert "S3 Tables" in s3_table.refuses("cleanup")
    assert "S3 Tables" in s3_table.refuses("erase", "--where", "id = 16", "--history", "expire")
    assert (aws.signers, aws.denied) == ({"ASIAME@eu-west-1"}, [])


def test_a_failed_create_does_not_purge_a_table_in_s3_tables(s3_table, on_s3):
    table = on_s3.table("new", **s3_table.env)
    on_s3.faults.append(Fault(403, applied=False))
    message = table.cull("append", "--from", table.parquet(ROWS), "--create", status=1).stderr
    assert "is empty and could not be dropped" in message
    assert not [request for request in on_s3.requests if request.startswith("DELETE")]


def test_the_signature_covers_awkward_names_queries_headers_and_a_token(rest, aws):
    seen = []
    rest.prefix, rest.tokens = "a:b/c%2Fd", None
    env = signed_for(rest, aws, "execute-api", lambda request: seen.append(request.headers["Original-Authorization"]))
    env |= {"LAKECULL_ICEBERG_TOKEN": "t", "LAKECULL_ICEBERG_WAREHOUSE": "a+b c/é=&~*"}
    env |= {"LAKECULL_ICEBERG_HEADER_X_TEAM": "two  spaces", "LAKECULL_ICEBERG_REST_SIGNING_NAME": ""}
    rows, name = rest.table().parquet(ROWS), "é +%41*~"
    lakecull("append", f"iceberg:{rest.url}", f'"a b"."c&d"."{name}"', "--from", rows, "--create", env=env)
    assert lakecull("scan", f"iceberg:{rest.url}", f'"{name}"', "--count", env=env).text.strip() == "30"
    assert set(seen) == {"Bearer t"}


def test_a_refused_signature_names_the_remedy_and_not_the_session_token(glue):
    glue.env = {**glue.env, "LAKECULL_ICEBERG_REST_SIGNING_REGION": "us-east-1"}
    message = glue.refuses("delete", "--all")
    assert "x-amz-security-token: ***" in message
    assert ("check the AWS credentials" in message, token_of("ASIAME") in message) == (True, False)


def test_a_signature_needs_a_region(glue):
    glue.env = {**glue.env, "LAKECULL_ICEBERG_REST_SIGNING_REGION": ""}
    assert "AWS_REGION" in glue.refuses("delete", "--all")
