"""The public names."""

from lakecull._errors import (
    CancelledError,
    CommitUnknownError,
    ConflictError,
    CorruptError,
    GuardError,
    IncompleteError,
    InvalidInputError,
    LakecullError,
    NotFoundError,
    UnavailableError,
    UnsupportedError,
)
from lakecull._job import run
from lakecull._lake import Lake, connect
from lakecull._native import VERSION
from lakecull._reports import (
    CheckReport,
    CleanupReport,
    Column,
    Commit,
    CompactReport,
    Description,
    ExpireReport,
    Finding,
    Gain,
    JobReport,
    Receipt,
    Remnant,
    RepairReport,
    Report,
    StepResult,
    TableSize,
)
from lakecull._scan import Scan
from lakecull._sql import literal
from lakecull._table import Table

__version__ = VERSION

__all__ = [
    "CancelledError",
    "CheckReport",
    "CleanupReport",
    "Column",
    "Commit",
    "CommitUnknownError",
    "CompactReport",
    "ConflictError",
    "CorruptError",
    "Description",
    "ExpireReport",
    "Finding",
    "Gain",
    "GuardError",
    "IncompleteError",
    "InvalidInputError",
    "JobReport",
    "Lake",
    "LakecullError",
    "NotFoundError",
    "Receipt",
    "Remnant",
    "RepairReport",
    "Report",
    "Scan",
    "StepResult",
    "Table",
    "TableSize",
    "UnavailableError",
    "UnsupportedError",
    "__version__",
    "connect",
    "literal",
    "run",
]

# Tracebacks and pickles should name the place that users import from.
for _name in __all__:
    if _name != "__version__":
        globals()[_name].__module__ = "lakecull"
