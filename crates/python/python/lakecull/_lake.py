"""Lakes, and the operations on a whole one."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Mapping
from typing import TYPE_CHECKING

from lakecull._call import Settings
from lakecull._errors import InvalidInputError
from lakecull._inputs import Path
from lakecull._native import Outcome, Rows
from lakecull._options import Age, ChangeOptions
from lakecull._reports import CleanupReport, ExpireReport, Report, TableSize
from lakecull._scan import Scan, rows_of
from lakecull._table import Table

if TYPE_CHECKING:
    from typing_extensions import Unpack

# What the commands take for an address that is left out.
_NO_ADDRESS = "\0"


def connect(
    address: Path | None = None,
    *,
    catalog: str | None = None,
    branch: str | None = None,
    storage_options: Mapping[str, str] | None = None,
    catalog_options: Mapping[str, str] | None = None,
    metadata_schema: str | None = None,
    override_data_path: Path | None = None,
    progress: bool = True,
) -> Lake:
    """The lake at `address`, or else at `LAKECULL_LAKE`. Nothing is opened until an operation runs.

    The address is what DuckDB's ATTACH takes, such as `"ducklake:sqlite:lake.sqlite"`, a database URL, or an Iceberg
    catalog, such as `"iceberg:https://…"`. `storage_options` override variables such as `AWS_REGION`.

    In place of an address, `catalog` names one of pyiceberg's configured catalogs. `branch` is an Iceberg branch.
    """
    if catalog is not None and address is not None:
        raise InvalidInputError("catalog= takes the place of the address, so give only one")
    if catalog is not None:
        address = _NO_ADDRESS
    address = os.environ.get("LAKECULL_LAKE") if address is None else os.fspath(address)
    if not address:
        raise InvalidInputError("give the lake's address, such as 'ducklake:sqlite:lake.sqlite', or set LAKECULL_LAKE")
    options = {
        "catalog_options": [name + "=" + value for name, value in (catalog_options or {}).items()],
        "catalog": catalog,
        "branch": branch,
        "metadata_schema": metadata_schema,
        "override_data_path": override_data_path,
    }
    return Lake(Settings(_anchored(address), options, dict(storage_options or {}), progress))


def _anchored(address: str) -> str:
    """With the full path of a catalog file, so that a change of folder does not change the lake."""
    match = re.fullmatch(r"(?is)((?:ducklake:|iceberg:)?(?:sqlite:(?://)?|duckdb:)?)((?![~/\0])[^:=]+)", address)
    is_file = match and (match[1].lower() != "iceberg:" or os.path.isfile(match[2]))
    return match[1] + os.path.join(os.getcwd(), match[2]) if match and is_file else address


class Lake:
    """A DuckLake or an Iceberg catalog, from `connect`.

    It holds no connection between operations, so threads may share it, and it survives pickling and `fork`.
    """

    def __init__(self, settings: Settings) -> None:
        self._settings = settings

    def __repr__(self) -> str:
        # The address may hold a password.
        return "<lakecull.Lake>"

    def table(self, name: str) -> Table:
        """The table called `name` or `schema.name`. It need not exist yet."""
        return Table(self._settings, name)

    def tables(self) -> list[TableSize]:
        """The tables, with their rows, files and share of masked rows."""
        return self._settings.listing("tables", None, "tables", TableSize)

    def expire(self, older_than: Age | None = None, *, dry_run: bool = False) -> ExpireReport:
        """Removes old snapshots, which can then be neither read nor undone. Their files stay until `cleanup`."""
        return self._settings.report("expire", None, {"older_than": older_than, "dry_run": dry_run}, ExpireReport)

    def cleanup(
        self, older_than: Age | None = None, *, orphans: bool = True, all_orphans: bool = False, dry_run: bool = False
    ) -> CleanupReport:
        """Removes the files that no snapshot has needed for `older_than`. Keep that longer than your longest write."""
        given = {"older_than": older_than, "orphans": orphans, "all_orphans": all_orphans, "dry_run": dry_run}
        return self._settings.report("cleanup", None, given, CleanupReport)

    def sql(
        self, statement: str, *, allow_empty: bool = False, **options: Unpack[ChangeOptions]
    ) -> Report | Scan | str:
        """Runs a statement through DataFusion. A change gives its report, a query its rows, and EXPLAIN its plan."""
        given = {"allow_empty": allow_empty, "json": True, **options}

        def again(_: int | None) -> Rows:
            return self._settings.call("sql", statement, given, rows_of)

        def read(outcome: Outcome) -> Report | Scan | str:
            if outcome.rows is not None:
                return Scan(outcome.rows, again)
            result = json.loads(outcome.output)
            return str(result["plan"]) if "plan" in result else Report._of(result)

        return self._settings.call("sql", statement, given, read)
