"""A Ballista cluster: lakecull's scheduler and executors, each a process of its own on loopback."""

import os
import socket
import subprocess
import urllib.request
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from harness import binary

from .process import free_ports, scratch, serving

_LOGGING = {"RUST_LOG": "info,ballista_scheduler::scheduler_server::query_stage_scheduler=trace"}
_DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


@dataclass(frozen=True)
class Cluster:
    """Running servers."""

    port: int
    scheduler: subprocess.Popen[bytes]
    executors: list[subprocess.Popen[bytes]]
    folder: Path
    """Holds each server's working folder, as `scheduler-0`, `executor-1` and so on."""

    @property
    def flags(self) -> tuple[str, str]:
        """What sends a delete to it."""
        return "--cluster", f"df://127.0.0.1:{self.port}"

    def tasks_reported(self) -> int:
        """How many results of tasks the scheduler has taken in."""
        return (self.folder / "scheduler-0/server.log").read_text().count("processing task status updates")


@contextmanager
def ballista(environments: Sequence[Mapping[str, str]], executor_timeout: int = 600) -> Iterator[Cluster]:
    """Starts a scheduler, and for each environment an executor that runs one task at a time. No server gets any other
    variable, so none can know of a catalog or of the developer's own account."""
    port, *ports = free_ports(1 + 2 * len(environments))
    with scratch() as root, ExitStack() as stack:

        def start(
            name: str, flags: Sequence[object], listens: int, ready: int, env: Mapping[str, str]
        ) -> subprocess.Popen[bytes]:
            def probe() -> None:
                socket.create_connection(("127.0.0.1", listens)).close()
                if ready:
                    with _DIRECT.open(f"http://127.0.0.1:{port}/readyz") as reply:
                        if f" {ready} executors" not in reply.read().decode():
                            raise RuntimeError("the executor has not registered")

            folder = root / f"{name}-{ready}"
            folder.mkdir()
            return stack.enter_context(serving([_beside_lakecull(name), *flags], folder, probe, env=env))

        scheduler = start("scheduler", ["--bind-port", port, "--executor-timeout", executor_timeout], port, 0, _LOGGING)
        executors = []
        for index, env in enumerate(environments):
            results, tasks = ports[2 * index : 2 * index + 2]
            flags = ["--scheduler", f"df://127.0.0.1:{port}", "--bind-port", results, "--bind-grpc-port", tasks]
            executors.append(start("executor", [*flags, "--tasks", 1, "--work-dir", "."], results, index + 1, env))
        yield Cluster(port, scheduler, executors, root)


def _beside_lakecull(server: str) -> Path:
    path = Path(binary()).with_name(f"lakecull-{server}")
    if not os.access(path, os.X_OK):
        raise RuntimeError(f"there is no {path}; build it beside lakecull, or run this through `cargo xtask`")
    return path
