"""Which servers are sent the password."""

import re
import shutil
import subprocess
import uuid
from urllib.parse import urlsplit

import pytest

from harness import lakecull
from harness.lake import CATALOG
from races.staging import create_files
from servers.impostor import certificate, impostor, revocation_list

pytestmark = pytest.mark.backends("postgres", "mysql")

MODES = {
    "postgres": {"default": "", "require": "sslmode=require", "ca": "sslmode=verify-ca", "full": "sslmode=verify-full"},
    "mysql": {
        "default": "",
        "require": "ssl_mode=required",
        "ca": "ssl_mode=verify_ca",
        "full": "ssl_mode=verify_identity",
    },
}
ROOT = {"postgres": "sslrootcert", "mysql": "ssl_ca"}


@pytest.fixture(scope="module")
def keys(tmp_path_factory):
    """Two authorities, of which the system trusts `public`, and the servers that they signed."""
    folder = tmp_path_factory.mktemp("keys")
    for authority in ("own", "public"):
        certificate(folder, authority)
        certificate(folder, f"by-{authority}", authority)
    certificate(folder, "misnamed", "own", "other.example")
    certificate(folder, "self-misnamed", host="other.example")
    certificate(folder, "localhost", "own", host=None)
    certificate(folder, "elsewhere", "own", host=None)
    (folder / "forged").mkdir()
    certificate(folder / "forged", "own")
    certificate(folder / "forged", "localhost", "own", host=None)
    return folder


def is_sent_the_password(backend, keys, server, settings, connections=1):
    with impostor(backend, keys / f"{server}.pem", connections) as (port, heard):
        address = f"ducklake:{backend}:host=localhost port={port} user=ana dbname=lake password=pa55word {settings}"
        env = {"HOME": str(keys), "SSL_CERT_FILE": str(keys / "public.pem")}
        run = lakecull("scan", address, "t", status=1, env=env)
    assert "pa55" not in run.stderr
    assert heard or "certificate" in run.stderr
    return b"pa55word" in heard


@pytest.mark.parametrize("mode", ["default", "require", "ca", "full"])
def test_a_named_root_is_the_only_one_trusted(catalog_backend, keys, mode):
    settings = f"{MODES[catalog_backend][mode]} {ROOT[catalog_backend]}={keys}/own.pem"
    servers = ["by-own", "by-public", "misnamed"]
    sent = [is_sent_the_password(catalog_backend, keys, server, settings) for server in servers]
    assert sent == [True, False, mode != "full"]


@pytest.mark.parametrize("mode", ["ca", "full"])
def test_a_self_signed_server_can_be_its_own_root(catalog_backend, keys, mode):
    def is_trusted(server, root):
        settings = f"{MODES[catalog_backend][mode]} {ROOT[catalog_backend]}={keys}/{root}.pem"
        return is_sent_the_password(catalog_backend, keys, server, settings)

    assert is_trusted("own", "own")
    assert not is_trusted("public", "own")
    assert is_trusted("self-misnamed", "self-misnamed") == (mode != "full")


def test_the_systems_roots_serve_only_with_the_name_checked(catalog_backend, keys):
    modes = MODES[catalog_backend]
    assert is_sent_the_password(catalog_backend, keys, "by-public", modes["full"])
    assert not is_sent_the_password(catalog_backend, keys, "by-own", modes["full"])
    assert not is_sent_the_password(catalog_backend, keys, "by-public", modes["ca"])


@pytest.mark.parametrize("mode", ["ca", "full"])
def test_a_certificate_of_version_1_is_checked_like_any_other(catalog_backend, keys, mode):
    shown = subprocess.run(["openssl", "x509", "-text", "-in", keys / "localhost.pem"], capture_output=True, check=True)
    assert b"Version: 1 " in shown.stdout
    settings = f"{MODES[catalog_backend][mode]} {ROOT[catalog_backend]}={keys}/own.pem"
    servers = ["localhost", "forged/localhost", "elsewhere"]
    sent = [is_sent_the_password(catalog_backend, keys, server, settings) for server in servers]
    assert sent == [True, False, mode != "full"]


def test_a_certificate_of_version_1_serves_where_none_is_checked(catalog_backend, keys):
    assert is_sent_the_password(catalog_backend, keys, "elsewhere", MODES[catalog_backend]["require"], connections=2)


def test_a_revoked_server_is_not_trusted(catalog_backend, keys):
    revoked = f"{'sslcrl' if catalog_backend == 'postgres' else 'ssl_crl'}={revocation_list(keys, 'own', 'misnamed')}"
    settings = f"{MODES[catalog_backend]['ca']} {ROOT[catalog_backend]}={keys}/own.pem {revoked}"
    assert is_sent_the_password(catalog_backend, keys, "by-own", settings)
    assert not is_sent_the_password(catalog_backend, keys, "misnamed", settings)
    assert not is_sent_the_password(catalog_backend, keys, "localhost", settings)


@pytest.mark.backends("mysql")
def test_of_a_folder_of_roots_only_the_hashed_ones_count(catalog_backend, keys, tmp_path):
    shutil.copy(keys / "own.pem", tmp_path)
    subprocess.run(["openssl", "rehash", tmp_path], check=True)
    shutil.copy(keys / "public.pem", tmp_path)
    settings = f"ssl_mode=verify_identity ssl_capath={tmp_path}"
    assert is_sent_the_password(catalog_backend, keys, "by-own", settings)
    assert not is_sent_the_password(catalog_backend, keys, "by-public", settings)


@pytest.mark.backends("postgres")
@pytest.mark.parametrize("guard", ["require_auth=scram-sha-256", "require_auth=!password", "channel_binding=require"])
def test_a_server_cannot_ask_for_the_bare_password_against_a_guard(catalog_backend, keys, guard):
    assert not is_sent_the_password(catalog_backend, keys, "by-own", guard)


@pytest.mark.backends("postgres")
def test_the_kind_of_server_is_checked(lake):
    create_files(lake, 1, 20)
    for wanted, status in [("read-write", 0), ("primary", 0), ("read-only", 1), ("standby", 1)]:
        run = lakecull("scan", lake.url, "t", "--count", status=status, env={"PGTARGETSESSIONATTRS": wanted})
        assert ("target_session_attrs" in run.stderr) == bool(status)


@pytest.mark.backends("mysql")
@pytest.mark.parametrize("plugin", ["caching_sha2_password", "sha256_password"])
def test_mysql_logs_in_under_its_own_root(lake, plugin, tmp_path):
    """A new user's first login takes the whole exchange, and the next one the server's cache."""
    create_files(lake, 1, 20)
    url, user = urlsplit(lake.url), uuid.uuid4().hex
    command = ["openssl", "s_client", "-starttls", "mysql", "-showcerts", "-connect", f"{url.hostname}:{url.port}"]
    chain = subprocess.run(command, input="", capture_output=True, text=True, check=False).stdout
    root = tmp_path / "root.pem"
    root.write_text(re.findall("-----BEGIN CERTIFICATE.*?END CERTIFICATE-----", chain, re.DOTALL)[-1])

    def execute(statement):
        lake.plain.execute(f"CALL mysql_execute('{CATALOG}', $${statement}$$)")

    execute(f"CREATE USER '{user}' IDENTIFIED WITH {plugin} BY 'pa55word' REQUIRE SSL")
    try:
        execute(f"GRANT ALL ON {url.path[1:]}.* TO '{user}'")
        address = f"mysql://{user}@{url.hostname}:{url.port}{url.path}?ssl_mode=verify_ca&ssl_ca={root}"
        assert "denied" in lakecull("scan", address, "t", status=1, env={"MYSQL_PWD": "wrong"}).stderr
        for key in (1, 2):
            lakecull("delete", address, "t", "--where", f"k = {key}", env={"MYSQL_PWD": "pa55word"})
    finally:
        execute(f"DROP USER '{user}'")
    assert lake.count() == 18


@pytest.mark.backends("mysql")
@pytest.mark.parametrize(
    ("lines", "login_name", "is_sent"),
    [("", "ana", True), ("", "bo", False), ("[mysql]\nuser=ana", "bo", True), ("port=1", "ana", False)],
)
def test_the_option_files_password_goes_only_to_its_owner(catalog_backend, keys, tmp_path, lines, login_name, is_sent):
    (tmp_path / ".my.cnf").write_text(f"[client]\npassword=pa55word\n{lines}\n")
    with impostor(catalog_backend, keys / "by-own.pem") as (port, heard):
        env = {"HOME": str(tmp_path), "USER": login_name, "MYSQL_PWD": ""}
        lakecull("scan", f"mysql://ana@localhost:{port}/lake", "t", status=1, env=env)
    assert b"ana" in heard
    assert (b"pa55word" in heard) == is_sent
