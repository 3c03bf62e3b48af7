"""Credentials as the AWS tools find them, from files in a home of the test's own and from a stub of STS and SSO."""

import hashlib
import json

import pytest

from harness import lakecull
from servers.aws import FAR_OFF, secret_of, signer_of, temporary

ROWS = "SELECT i AS id FROM range(10) t(i)"
ROLE = "arn:aws:iam::123456789012:role/etl"
CONFIG = f"""
[default]
region = eu-west-1
[profile keys]
region = eu-north-1
[profile role]
region = eu-west-1
role_arn = {ROLE}
source_profile = keys
external_id = ours
[profile forbidden]
region = eu-west-1
role_arn = {ROLE}/forbidden
source_profile = keys
[profile sso]
region = eu-west-1
sso_session = company
sso_account_id = 123456789012
sso_role_name = etl
[sso-session company]
sso_region = us-east-2
sso_start_url = http://127.0.0.1/start
[profile process]
region = eu-west-1
credential_process = cat "$HOME/.aws/process.json"
"""
SSO_CACHE = f"sso/cache/{hashlib.sha1(b'company').hexdigest()}.json"


def credentials(**profiles):
    return "".join(
        f"[{name}]\naws_access_key_id = {key}\naws_secret_access_key = {secret_of(key)}\n"
        for name, key in profiles.items()
    )


@pytest.fixture
def table(on_s3, aws):
    """In a catalog that wants a signature. `table.signers` has who signed for it."""
    aws.write("config", CONFIG)
    aws.write("credentials", credentials(keys="AKIAKEYS"))
    aws.write(SSO_CACHE, json.dumps({"accessToken": "logged-in", "expiresAt": FAR_OFF}))
    aws.write("process.json", json.dumps({"Version": 1} | temporary("ASIAPROCESS")))
    aws.write("web-token", "a.web.token")
    on_s3.catalog.create([ROWS])
    table = on_s3.table(LAKECULL_ICEBERG_REST_SIGNING_NAME="glue")
    table.readers, table.signers = ("lakecull", "pyiceberg"), set()
    on_s3.gate = lambda request: table.signers.add(signer_of(request, "glue"))
    return table


@pytest.mark.parametrize(
    ("variables", "signer", "asked"),
    [
        ({"AWS_PROFILE": "keys"}, "AKIAKEYS@eu-north-1", None),
        ({"AWS_PROFILE": "keys", "AWS_REGION": "us-west-2"}, "AKIAKEYS@us-west-2", None),
        ({"AWS_PROFILE": "process"}, "ASIAPROCESS@eu-west-1", None),
        (
            {"AWS_PROFILE": "role"},
            "ASIAROLE@eu-west-1",
            {"service": "sts", "by": "AKIAKEYS@eu-west-1", "RoleArn": ROLE, "ExternalId": "ours"},
        ),
        (
            {"AWS_PROFILE": "sso"},
            "ASIASSO@eu-west-1",
            {"service": "sso", "token": "logged-in", "account_id": "123456789012", "role_name": "etl"},
        ),
        (
            {"AWS_ROLE_ARN": ROLE, "AWS_WEB_IDENTITY_TOKEN_FILE": "{home}/.aws/web-token"},
            "ASIAROLE@eu-west-1",
            {"service": "sts", "by": None, "RoleArn": ROLE, "WebIdentityToken": "a.web.token"},
        ),
        (
            {"AWS_CONTAINER_CREDENTIALS_FULL_URI": "{url}/container"},
            "ASIACONTAINER@eu-west-1",
            {"service": "container"},
        ),
        (
            {"LAKECULL_ICEBERG_CLIENT_ROLE_ARN": ROLE, "LAKECULL_ICEBERG_CLIENT_PROFILE_NAME": "keys"},
            "ASIAROLE@eu-north-1",
            {"service": "sts", "by": "AKIAKEYS@eu-north-1", "RoleArn": ROLE},
        ),
    ],
    ids=["keys", "region", "process", "role", "sso", "web identity", "container", "options"],
)
def test_the_catalog_and_storage_share_one_look_for_credentials(table, aws, variables, signer, asked):
    table.env |= {name: value.format(home=aws.home, url=aws.url) for name, value in variables.items()}
    table.change("delete", "--where", "id = 1")
    assert (table.signers, aws.signers, aws.asked) == ({signer}, {signer}, [asked] if asked else [])


@pytest.mark.parametrize(
    ("variable", "signer"),
    [("AWS_PROFILE", "AKIAENV@eu-north-1"), ("LAKECULL_ICEBERG_CLIENT_PROFILE_NAME", "AKIAKEYS@eu-north-1")],
)
def test_keys_in_the_environment_yield_only_to_a_profile_among_the_options(table, aws, variable, signer):
    table.env |= aws.variables("AKIAENV") | {variable: "keys"}
    table.change("delete", "--where", "id = 1")
    assert (table.signers, aws.signers) == ({signer}, {signer})


@pytest.mark.parametrize(
    ("variables", "words"),
    [
        ({}, "no AWS credentials were found"),
        ({"AWS_PROFILE": "sso"}, "aws sso login"),
        ({"AWS_PROFILE": "forbidden"}, "not for you"),
        ({"AWS_PROFILE": "typo", "AWS_REGION": "eu-west-1"}, "typo"),
        ({"AWS_ACCESS_KEY_ID": "AKIA"}, "together"),
        ({"AWS_ACCESS_KEY_ID": "AKIA\nX", "AWS_SECRET_ACCESS_KEY": "x"}, "printable"),
    ],
)
def test_a_failure_says_why_and_the_instance_is_not_asked(table, aws, variables, words):
    aws.write(SSO_CACHE, json.dumps({"accessToken": "logged-in", "expiresAt": "2020-01-01T00:00:00Z"}))
    table.env |= variables
    message = table.refuses("delete", "--all")
    assert words in message
    assert not [secret for secret in (secret_of("AKIAKEYS"), "logged-in") if secret in message]
    assert (table.signers, {"service": "instance"} in aws.asked) == (set(), False)


def test_a_ducklake_takes_the_keys_region_and_endpoint_of_the_default_profile(aws, catalog, monkeypatch):
    monkeypatch.delenv("AWS_ENDPOINT_URL")
    aws.write("config", f"[default]\nregion = eu-south-1\nendpoint_url = {aws.url}\n")
    lake, rows = f"ducklake:sqlite:{catalog.folder}/lake.sqlite", catalog.table().parquet(ROWS)
    append = ["append", lake, "t", "--from", rows, "--create", "--data-path", "s3://lake/duck"]
    assert "no AWS credentials were found" in lakecull(*append, status=1).stderr
    aws.write("credentials", credentials(default="AKIADEFAULT"))
    lakecull(*append)
    assert lakecull("delete", lake, "t", "--where", "id = 1", "--json").report["rows_deleted"] == 1
    assert (aws.signers, aws.asked) == ({"AKIADEFAULT@eu-south-1"}, [])
