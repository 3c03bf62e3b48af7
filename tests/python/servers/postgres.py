"""A PostgreSQL whose authentication and TLS the tests control, and PgBouncer."""

import shutil
import signal
import socket
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from hashlib import md5
from pathlib import Path
from urllib.parse import unquote, urlsplit

from .impostor import certificate
from .process import UNPRIVILEGED, free_ports, program, scratch, serving

PASSWORD = "pa55 w:rd/'@#%é"
ODD_PASSWORD = '"pa55\x07😀'
"""SASLprep forbids two of its characters, so client and server must both hash it as it is."""

ROLES = {
    "trusted": ("host", "trust", ""),
    "only_tls": ("hostssl", "trust", ""),
    "never_tls": ("hostnossl", "trust", ""),
    "odd": ("host", "scram-sha-256", ODD_PASSWORD),
    "by_md5": ("host", "md5", "md5" + md5(f"{PASSWORD}by_md5".encode()).hexdigest()),
    "by_text": ("host", "password", PASSWORD),
    "by_certificate": ("hostssl", "cert", ""),
}
"""The users besides `postgres`: how each may connect, how it authenticates, and its stored password."""


@dataclass(frozen=True)
class PrivatePostgres:
    """A server that takes the user `postgres` only with the password and over TLS, and the others of `ROLES`."""

    port: int
    folder: Path
    """Holds its socket, and `by_certificate.pem` and `.key`, a client's certificate of version 1."""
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
        roles = (f"CREATE ROLE {name} SUPERUSER LOGIN PASSWORD $${stored}$$\n" for name, (*_, stored) in ROLES.items())
        run("postgres", "--single -D data postgres", "".join(roles).encode())
        signed = "-CA authority.crt -CAkey authority.key -addext basicConstraints=CA:FALSE"
        names = "-subj /CN=localhost -addext subjectAltName=DNS:localhost"
        run("openssl", f"{new} {signed} {names} -keyout data/server.key -out data/server.crt")
        clients = certificate(folder, "clients")
        certificate(folder, "by_certificate", "clients", host=None)
        rules = [f"{kind} all {name} 127.0.0.1/32 {method}" for name, (kind, method, _) in ROLES.items()]
        rules += ["hostssl all postgres 127.0.0.1/32 scram-sha-256", "local all trusted trust"]
        (folder / "data/pg_hba.conf").write_text("\n".join(rules))
        command = [program("postgres"), "-D", "data", "-h", "127.0.0.1", "-p", port, "-k", folder, "-l", "-F"]
        command += ["-c", f"ssl_ca_file={clients}"]
        with serving(command, folder, probe, UNPRIVILEGED, signal.SIGQUIT):
            yield PrivatePostgres(port, folder, folder / "authority.crt", folder / "other.crt")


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
