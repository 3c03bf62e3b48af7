"""A Ballista cluster: lakecull's scheduler and executors, each a process of its own on loopback."""

import os
import re
import ssl
import subprocess
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from http.client import HTTPConnection, HTTPSConnection
from pathlib import Path

from harness import binary

from .process import free_ports, scratch, serving

SECRET = "a secret for the tests' cluster"


@dataclass(frozen=True)
class Cluster:
    """Running servers."""

    port: int
    scheduler: subprocess.Popen[bytes]
    executors: list[subprocess.Popen[bytes]]
    folder: Path
    """Holds each server's working folder, as `scheduler-0`, `executor-1` and so on."""
    certificate: Path | None

    @property
    def flags(self) -> tuple[str, str]:
        """What sends a change to it."""
        return "--cluster", f"df://127.0.0.1:{self.port}"

    def count(self, what: str) -> int:
        """How many `executors` or open `jobs` the scheduler has."""
        return _count(what, self.port, self.certificate)


@contextmanager
def ballista(
    environments: Sequence[Mapping[str, str]],
    executor_timeout: int = 600,
    certificate: Path | None = None,
    route: Callable[[int], int] = lambda port: port,
) -> Iterator[Cluster]:
    """Starts a scheduler, and for each environment an executor that runs one task at a time. No server gets any other
    variable, so none can know of a catalog or of the developer's own account.

    With a certificate the scheduler speaks TLS and asks for `SECRET`. `route` gives each executor a port for it."""
    [port] = free_ports(1)
    access = {"LAKECULL_CLUSTER_SECRET": SECRET, "LAKECULL_CLUSTER_CA": str(certificate)} if certificate else {}
    tls = ["--tls-cert", certificate, "--tls-key", certificate.with_suffix(".key")] if certificate else []
    with scratch() as root, ExitStack() as stack:

        def start(name: str, flags: Sequence[object], ready: int, env: Mapping[str, str]) -> subprocess.Popen[bytes]:
            folder, probe = root / f"{name}-{ready}", probe_for(ready, port, certificate)
            folder.mkdir()
            return stack.enter_context(serving([server(name), *flags], folder, probe, env={**env, **access}))

        scheduler = start("scheduler", ["--bind-port", port, "--executor-timeout", executor_timeout, *tls], 0, {})
        executors = []
        for index, env in enumerate(environments):
            flags = ["--scheduler", f"df://127.0.0.1:{route(port)}", "--tasks", 1, "--work-dir", "."]
            executors.append(start("executor", flags, index + 1, env))
        yield Cluster(port, scheduler, executors, root, certificate)


def probe_for(executors: int, port: int, certificate: Path | None = None) -> Callable[[], None]:
    """What raises until the scheduler on a port has so many executors."""

    def probe() -> None:
        if _count("executors", port, certificate) != executors:
            raise RuntimeError("the executor has not registered")

    return probe


def server(name: str) -> Path:
    """The `scheduler` or `executor` program."""
    path = Path(binary()).with_name(f"lakecull-{name}")
    if not os.access(path, os.X_OK):
        raise RuntimeError(f"there is no {path}; build it beside lakecull, or run this through `cargo xtask`")
    return path


def _count(what: str, port: int, certificate: Path | None) -> int:
    connection = HTTPConnection("127.0.0.1", port)
    if certificate:
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        tls.check_hostname, tls.verify_mode = False, ssl.CERT_NONE
        connection = HTTPSConnection("127.0.0.1", port, context=tls)
    with closing(connection):
        connection.request("GET", "/readyz")
        [count] = re.findall(rf"(\d+) {what}", connection.getresponse().read().decode())
    return int(count)
