"""Job files."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import TYPE_CHECKING

from lakecull._call import Settings
from lakecull._inputs import Path
from lakecull._options import CommitOptions
from lakecull._reports import JobReport

if TYPE_CHECKING:
    from typing_extensions import Unpack


def run(
    job: Path,
    *,
    max_rows: int | str | None = None,
    receipt: Path | None = None,
    storage_options: Mapping[str, str] | None = None,
    progress: bool = True,
    **options: Unpack[CommitOptions],
) -> JobReport:
    """Runs a job file on the lake that it names. It does not ask before it erases.

    A table that fails does not stop the others. Afterwards it raises `IncompleteError`, whose `report` has them all.
    """
    settings = Settings(None, {}, dict(storage_options or {}), progress)
    given = {"max_rows": max_rows, "receipt": receipt, **options}
    return settings.report("run", os.fspath(job), given, JobReport, _incomplete)


def _incomplete(report: JobReport) -> str:
    troubles = [
        f"step {one.step}, {one.table or 'the lake'}: {one.error['message'] if one.error else one.status}"
        for one in report.results
        if one.status != "done"
    ]
    return "\n".join(["the job is not complete:", *troubles]) if troubles else "the job's receipt was not saved"
