"""What the Python suites share: real DuckDB, fresh lakes, the lakecull binary and a plain table to compare with."""

from .backends import BACKENDS, requested_backends
from .cli import Run, binary, lakecull
from .duck import Connection, Row, Rows, assert_same_rows, connect, identifier, literal, load, text_rows
from .invariants import assert_sound
from .lake import MAINTENANCE, Lake, fresh_lake
from .model import Model

__all__ = [
    "BACKENDS",
    "MAINTENANCE",
    "Connection",
    "Lake",
    "Model",
    "Row",
    "Rows",
    "Run",
    "assert_same_rows",
    "assert_sound",
    "binary",
    "connect",
    "fresh_lake",
    "identifier",
    "lakecull",
    "literal",
    "load",
    "requested_backends",
    "text_rows",
]
