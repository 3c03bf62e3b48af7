"""Running a server for the length of a `with` block."""

import os
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

UNPRIVILEGED = "nobody" if os.geteuid() == 0 else None
"""The user for servers that refuse to run as root."""

START_SECONDS = 120


def program(name: str) -> str:
    """A program's path, looking also where Debian puts servers."""
    debian = ["/usr/sbin", *map(str, sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True))]
    if path := shutil.which(name, path=os.pathsep.join([os.environ["PATH"], *debian])):
        return path
    raise RuntimeError(f"these tests need `{name}` on the PATH; docs/testing.md says how to install it")


def free_ports(count: int) -> list[int]:
    """Different ports that nothing listens on."""
    with ExitStack() as stack:
        return [stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)]


@contextmanager
def scratch() -> Iterator[Path]:
    """A folder that an unprivileged server can use, which pytest's own are not."""
    with tempfile.TemporaryDirectory(prefix="lakecull-") as folder:
        if UNPRIVILEGED:
            shutil.chown(folder, UNPRIVILEGED)
        yield Path(folder)


@contextmanager
def serving(
    command: Sequence[object],
    folder: Path,
    probe: Callable[[], object],
    user: str | None = None,
    stop: signal.Signals = signal.SIGKILL,
    env: Mapping[str, str] | None = None,
) -> Iterator[subprocess.Popen[bytes]]:
    """Starts a server and waits until `probe` no longer raises."""
    log = folder / "server.log"
    with log.open("wb") as output:
        server = subprocess.Popen(list(map(str, command)), cwd=folder, stdout=output, stderr=output, user=user, env=env)
    try:
        deadline = time.monotonic() + START_SECONDS
        while True:
            try:
                probe()
                break
            except Exception as error:
                if server.poll() is not None or time.monotonic() > deadline:
                    raise RuntimeError(f"{command[0]} did not start:\n{log.read_text()[-4000:]}") from error
                time.sleep(0.1)
        yield server
    finally:
        server.send_signal(stop)
        server.wait()
