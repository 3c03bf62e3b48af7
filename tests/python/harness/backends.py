"""A throwaway catalog database of each kind."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from urllib.parse import unquote, urlsplit

from .duck import Connection, connect, literal

BACKENDS = ("sqlite", "postgres", "mysql")


@dataclass(frozen=True)
class Database:
    """An empty database, by both of the names that lakecull accepts."""

    attach_string: str
    url: str


def requested_backends() -> list[str]:
    """The backends listed in LAKECULL_BACKENDS, with commas between them; all three if it is not set."""
    names = os.environ.get("LAKECULL_BACKENDS", ",".join(BACKENDS)).split(",")
    if unknown := set(names) - set(BACKENDS):
        raise RuntimeError(f"LAKECULL_BACKENDS names {sorted(unknown)}; the backends are {', '.join(BACKENDS)}")
    return names


@contextmanager
def fresh_database(backend: str, folder: Path) -> Iterator[Database]:
    """A SQLite file in `folder`, or a new database on the backend's server that is dropped afterwards."""
    if backend == "sqlite":
        path = folder / "lake.sqlite"
        yield Database(f"ducklake:sqlite:{path}", f"sqlite://{path}")
        return
    name = f"lakecull_{uuid.uuid4().hex}"
    url = urlsplit(_server_url(backend))._replace(path=f"/{name}").geturl()
    _administer(backend, f"CREATE DATABASE {name}")
    try:
        yield Database(f"ducklake:{backend}:{_keywords(backend, url)}", url)
    finally:
        _administer(backend, f"DROP DATABASE {name}" + (" WITH (FORCE)" if backend == "postgres" else ""))


def _server_url(backend: str) -> str:
    variable = f"LAKECULL_{backend.upper()}_URL"
    if url := os.environ.get(variable):
        return url
    raise RuntimeError(f"set {variable} to a server that allows CREATE DATABASE, or narrow LAKECULL_BACKENDS")


def _keywords(backend: str, url: str) -> str:
    parts = urlsplit(url)
    settings = {
        "dbname" if backend == "postgres" else "db": parts.path.lstrip("/"),
        "host": parts.hostname,
        "port": parts.port,
        "user": parts.username,
        "password": parts.password,
    }
    return " ".join(f"{key}={unquote(str(value))}" for key, value in settings.items() if value)


@cache
def _server(backend: str) -> Connection:
    con = connect(f"{backend}_scanner")
    con.execute(f"ATTACH {literal(_keywords(backend, _server_url(backend)))} AS server (TYPE {backend})")
    return con


def _administer(backend: str, statement: str) -> None:
    options = ", use_transaction => false" if backend == "postgres" else ""
    _server(backend).cursor().execute(f"CALL {backend}_execute('server', {literal(statement)}{options})")
