"""Throwaway servers on loopback, and proxies that count, hold and break what passes through them."""

from .ballista import Cluster, ballista
from .postgres import PrivatePostgres, pgbouncer, private_postgres
from .proxy import Gate, Proxy
from .seaweed import S3, seaweed

__all__ = ["S3", "Cluster", "Gate", "PrivatePostgres", "Proxy", "ballista", "pgbouncer", "private_postgres", "seaweed"]
