"""Throwaway servers on loopback, and proxies that count, hold and break what passes through them."""

from .postgres import PrivatePostgres, pgbouncer, private_postgres
from .proxy import Gate, Proxy
from .seaweed import S3, seaweed

__all__ = ["S3", "Gate", "PrivatePostgres", "Proxy", "pgbouncer", "private_postgres", "seaweed"]
