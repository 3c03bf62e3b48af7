"""Who may use a cluster. No server here ever listens beyond loopback."""

import re
import socket
import ssl
import subprocess
from contextlib import closing, suppress
from http.client import HTTPSConnection
from pathlib import Path

import pytest

from harness import Model, lakecull
from races.staging import create_files, until
from servers import ballista
from servers.ballista import SECRET, probe_for, server
from servers.impostor import certificate
from servers.process import free_ports, serving

HERE = "localhost,IP:127.0.0.1"
MAPPED = "::ffff:127.0.0.1"
"""127.0.0.1 in a spelling that the servers do not take for loopback."""


@pytest.fixture(scope="module")
def secured(tmp_path_factory):
    """Its certificate is made by the manual's command."""
    folder, manual = tmp_path_factory.mktemp("tls"), (Path(__file__).parents[3] / "docs/cluster.md").read_text()
    [command] = re.findall(r"^openssl req .*", manual.replace("\\\n", ""), re.MULTILINE)
    subprocess.run(command.replace("scheduler.example", HERE).split(), cwd=folder, capture_output=True, check=True)
    with ballista([{}], certificate=folder / "cluster.pem") as running:
        yield running


def access(secret=None, root=None):
    return {"LAKECULL_CLUSTER_SECRET": secret or "", "LAKECULL_CLUSTER_CA": str(root or "")}


def refusal(name, *flags, env):
    done = subprocess.run([server(name), *map(str, flags)], env=env, capture_output=True, timeout=60, check=False)
    assert done.returncode == 1, done
    return done.stderr.decode()


def test_a_client_needs_the_secret_and_the_certificate(lake, secured, tmp_path, monkeypatch):
    create_files(lake, 2, 50)
    model, before = Model(lake), lake.state()
    for env, complaint in [
        (access(), "LAKECULL_CLUSTER_CA"),
        (access(root=secured.certificate), "asks for a secret; set LAKECULL_CLUSTER_SECRET"),
        (access(SECRET + "!", secured.certificate), "asks for another secret"),
        (access(SECRET, certificate(tmp_path, "other", host=HERE)), "TLS with the roots"),
        (access(SECRET, tmp_path / "missing.pem"), "missing.pem"),
    ]:
        run = lakecull("delete", lake.attach_string, "t", "--where", "k = 7", *secured.flags, env=env, status=1)
        assert complaint in run.stderr
        assert SECRET not in run.stderr
    assert lake.state() == before
    for name, value in access(SECRET, secured.certificate).items():
        monkeypatch.setenv(name, value)
    model.delete("k = 7", *secured.flags)
    model.verify()
    assert not [log for log in secured.folder.rglob("*.log") if SECRET in log.read_text()]


def test_an_executor_needs_them_too(secured):
    flags = "--scheduler", secured.flags[1]
    assert "asks for a secret" in refusal("executor", *flags, env=access(root=secured.certificate))
    assert "cannot reach" in refusal("executor", *flags, env=access(SECRET))
    assert secured.count("executors") == 1


def test_nothing_but_the_probes_is_answered_without_the_secret(secured):
    def status(method, path):
        tls = ssl.create_default_context(cafile=secured.certificate)
        with closing(HTTPSConnection("127.0.0.1", secured.port, context=tls)) as connection:
            connection.request(method, path)
            return connection.getresponse().status

    assert [status("GET", path) for path in ("/healthz", "/readyz")] == [200, 200]
    assert [status("POST", path) for path in ("/lakecull", "/ballista.protobuf.SchedulerGrpc/PollWork")] == [401, 401]
    assert status("POST", "/ballista.protobuf.SchedulerGrpc/ExecuteQuery") in (401, 404)
    assert {status("GET", path) for path in ("/api/jobs", "/api/metrics")} <= {401, 404}


def listening_ports(process):
    """By Linux's tables, in which the state 0A is LISTEN."""
    folder, opened = Path(f"/proc/{process.pid}"), set()
    for descriptor in (folder / "fd").iterdir():
        with suppress(FileNotFoundError):
            opened.add(str(descriptor.readlink()))
    rows = [line.split() for table in (folder / "net").glob("tcp*") for line in table.read_text().splitlines()[1:]]
    return [int(row[1].split(":")[1], 16) for row in rows if row[3] == "0A" and f"socket:[{row[9]}]" in opened]


def test_the_schedulers_port_is_the_only_one(secured):
    assert (listening_ports(secured.scheduler), listening_ports(secured.executors[0])) == ([secured.port], [])


def test_a_certificate_for_another_host_is_refused(tmp_path):
    with ballista([], certificate=certificate(tmp_path, "scheduler", host="elsewhere.invalid")) as running:
        env = access(SECRET, running.certificate)
        assert "not valid for name" in refusal("executor", "--scheduler", running.flags[1], env=env)


def test_a_server_does_not_start_beyond_loopback_without_both(secured):
    beyond = "--bind-host", "0.0.0.0", "--bind-port", *free_ports(1)
    tls = "--tls-cert", secured.certificate, "--tls-key", secured.certificate.with_suffix(".key")
    for flags, env in [((), access()), (tls, access()), ((), access(SECRET))]:
        assert "--insecure" in refusal("scheduler", *beyond, *flags, env=env)
    for env in [access(), access(SECRET), access(root=secured.certificate)]:
        assert "--insecure" in refusal("executor", "--scheduler", secured.flags[1], *beyond, env=env)


def test_with_insecure_both_servers_do_without_them(lake, tmp_path_factory):
    create_files(lake, 2, 50)
    model, [port] = Model(lake), free_ports(1)
    address, folders = f"df://[{MAPPED}]:{port}", [tmp_path_factory.mktemp("server") for _ in range(2)]
    flags = {"scheduler": ["--bind-host", MAPPED, "--bind-port", port], "executor": ["--scheduler", address]}
    for name in flags:
        assert "--insecure" in refusal(name, *flags[name], env=access())

    def start(name, executors, *more):
        command = [server(name), *flags[name], "--insecure", *more]
        return serving(command, folders[executors], probe_for(executors, port), env={})

    with start("scheduler", 0), start("executor", 1, "--work-dir", "."):
        assert model.delete("k = 7", "--cluster", address)["files_scanned"] == 2
    model.verify()


def test_a_weak_secret_or_a_wrong_key_stops_the_scheduler(secured, tmp_path):
    port = "--bind-port", *free_ports(1)
    assert "16 characters" in refusal("scheduler", *port, env=access("password"))
    other = certificate(tmp_path, "other").with_suffix(".key")
    for chain, key, complaint in [(secured.certificate, other, "does not suit"), (other, other, "no certificate")]:
        assert complaint in refusal("scheduler", *port, "--tls-cert", chain, "--tls-key", key, env=access(SECRET))


def test_an_executor_takes_its_earlier_flags_and_answers_a_probe(tmp_path):
    with ballista([]) as running:
        probed, unused = free_ports(2)
        flags = "--bind-port", probed, "--bind-grpc-port", unused, "--external-host", "127.0.0.1", "--work-dir", "."
        command = [server("executor"), "--scheduler", running.flags[1], *flags]
        with serving(command, tmp_path, lambda: socket.create_connection(("127.0.0.1", probed)).close(), env={}):
            until(lambda: running.count("executors") == 1)
