"""Deletes, updates, merges and erases rows in DuckLake and Apache Iceberg tables.

>>> table = lakecull.connect("ducklake:sqlite:lake.sqlite").table("events")
>>> table.delete("day < DATE '2024-01-01'", max_rows=10_000).rows_deleted
"""


# The API loads on first use, since the `lakecull` command needs none of it.
def __getattr__(name: str) -> object:
    import importlib

    api = importlib.import_module("lakecull._api")
    if name != "__all__" and name not in api.__all__:
        raise AttributeError(f"module 'lakecull' has no attribute {name!r}")
    return getattr(api, name)


def __dir__() -> list[str]:
    from lakecull._api import __all__

    return list(__all__)
