"""Iceberg tables for tests and benchmarks: catalogs, a loopback REST server, other engines, and hand-made files."""
