"""A PostgreSQL whose authentication and TLS the tests control, and PgBouncer."""

import shutil
import signal
import socket
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote, urlsplit

from .process import UNPRIVILEGED, free_ports, program, scratch, serving

PASSWORD = "pa55 w:rd/'@#%é"


@dataclass(frozen=True)
class PrivatePostgres:
    """A server that takes the user `postgres` only with the password and over TLS, and `trusted` with neither."""

    port: int
    authority: Path
    """Signed the server's certificate, which is for `localhost` alone."""
    other_authority: Path
    password: str = PASSWORD


@contextmanager
def private_postgres() -> Iterator[PrivatePostgres]:
    """Starts a new cluster."""
    [port] = free_ports(1)
    with scratch() as folder:

        def run(name: str, arguments: str, statement: bytes = b"") -> None:
            command = [program(name), *arguments.split()]
            subprocess.run(command, cwd=folder, user=UNPRIVILEGED, input=statement, capture_output=True, check=True)

        def probe() -> None:
            assert "ready" in (folder / "data/postmaster.pid").read_text().splitlines()[-1]

        new = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2"
        for name in ("authority", "other"):
            run("openssl", f"{new} -subj /CN={name} -keyout {name}.key -out {name}.crt")
        (folder / "password").write_text(PASSWORD, encoding="utf-8")
        run("initdb", "-D data -U postgres --pwfile=password -A scram-sha-256 -E UTF8 --no-locale --no-sync")
        run("postgres", "--single -D data postgres", b"CREATE ROLE trusted SUPERUSER LOGIN\n")
        signed = "-CA authority.crt -CAkey authority.key -addext basicConstraints=CA:FALSE"
        names = "-subj /CN=localhost -addext subjectAltName=DNS:localhost"
        run("openssl", f"{new} {signed} {names} -keyout data/server.key -out data/server.crt")
        rules = "host all trusted 127.0.0.1/32 trust\nhostssl all postgres 127.0.0.1/32 scram-sha-256\n"
        (folder / "data/pg_hba.conf").write_text(rules)
        command = [program("postgres"), "-D", "data", "-h", "127.0.0.1", "-p", port, "-k", "", "-l", "-F"]
        with serving(command, folder, probe, UNPRIVILEGED, signal.SIGQUIT):
            yield PrivatePostgres(port, folder / "authority.crt", folder / "other.crt")


@contextmanager
def pgbouncer(url: str) -> Iterator[str]:
    """Gives the URL of a transaction-mode pooler in front of a database. It resets the session after every
    transaction, so a client that relies on session state fails at once, not now and then."""
    server = urlsplit(url)
    [port] = free_ports(1)
    login = f"user={server.username}" + (f" password={unquote(server.password)}" if server.password else "")
    settings = f"""
        [databases]
        * = host={server.hostname} port={server.port or 5432} {login}
        [pgbouncer]
        listen_addr = 127.0.0.1
        listen_port = {port}
        unix_socket_dir =
        auth_type = any
        pool_mode = transaction
        default_pool_size = 3
        server_round_robin = 1
        server_reset_query = DISCARD ALL
        server_reset_query_always = 1
    """
    with scratch() as folder:
        (folder / "pgbouncer.ini").write_text("\n".join(line.strip() for line in settings.splitlines()))
        if UNPRIVILEGED:
            shutil.chown(folder / "pgbouncer.ini", UNPRIVILEGED)
        command = [program("pgbouncer"), "pgbouncer.ini"]
        with serving(command, folder, lambda: socket.create_connection(("127.0.0.1", port)).close(), UNPRIVILEGED):
            yield f"postgres://{server.username}@127.0.0.1:{port}{server.path}"
