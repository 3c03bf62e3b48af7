"""Random histories of one table, made by DuckDB and lakecull in turn and compared with a plain table."""

from .history import replay

__all__ = ["replay"]
