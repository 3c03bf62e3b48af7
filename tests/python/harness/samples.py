"""Awkward values of every scalar type that files hold exactly, as text that DuckDB casts to the type."""

from .duck import literal

_FAR_TIMES = ["infinity", "-infinity", "0044-03-15 (BC) 12:00:00", "12024-01-01 00:00:00", "1969-12-31 23:59:59"]
_NEAR_TIMES = ["1970-01-01 00:00:00", "2024-02-29 23:00:00", "2024-12-31 20:00:00", "2025-02-01 00:00:00"]
_FLOATS = ["nan", "inf", "-inf", "0.0", "-0.0", "0.1", "0.3", "-1.5", "7", "1e+30"]


def _integers(low: int, high: int, *others: int) -> list[str]:
    return [str(number) for number in sorted({low, low + 1, 0, 1, 2, 9, 10, 34, high - 1, high, *others})]


SAMPLES: dict[str, list[str]] = {
    "BOOLEAN": ["false", "true"],
    "TINYINT": _integers(-(2**7), 2**7 - 1, -1),
    "SMALLINT": _integers(-(2**15), 2**15 - 1, -1),
    "INTEGER": _integers(-(2**31), 2**31 - 1, -1),
    "BIGINT": _integers(-(2**63), 2**63 - 1, -1, 2**53, 2**53 + 1),
    "UTINYINT": _integers(0, 2**8 - 1, 2**7),
    "USMALLINT": _integers(0, 2**16 - 1, 2**15),
    "UINTEGER": _integers(0, 2**32 - 1, 2**31),
    "UBIGINT": _integers(0, 2**64 - 1, 2**63),
    "FLOAT": [*_FLOATS, "16777216", "1e-45"],
    "DOUBLE": [*_FLOATS, "0.30000000000000004", "5e-324", "1.7976931348623157e+308"],
    "DECIMAL(4,1)": ["-999.9", "-0.1", "0.0", "0.1", "9.0", "10.0", "14.2", "999.9"],
    "DECIMAL(9,2)": ["-9999999.99", "-0.01", "0.00", "4.99", "5.00", "14.20", "9999999.99"],
    "DECIMAL(18,3)": ["-999999999999999.999", "-0.001", "0.000", "2.500", "14.200", "999999999999999.999"],
    "DECIMAL(38,10)": [f"-{'9' * 28}.{'9' * 10}", "-0.0000000001", "0", "14.2", f"{'9' * 28}.9999999998"],
    "DATE": ["infinity", "-infinity", "0044-03-15 (BC)", "12024-01-01", "1969-12-31", "2024-02-29", "2025-02-01"],
    "TIME": ["00:00:00", "00:00:00.000001", "01:02:03.5", "23:59:59.999999", "24:00:00"],
    "TIMESTAMP_S": [*_FAR_TIMES[2:], *_NEAR_TIMES],
    "TIMESTAMP_MS": [*_FAR_TIMES, *_NEAR_TIMES, "2024-02-29 23:00:00.001", "1969-12-31 23:59:59.999"],
    "TIMESTAMP": [*_FAR_TIMES, *_NEAR_TIMES, "2024-02-29 23:00:00.000001", "1969-12-31 23:59:59.999999"],
    "TIMESTAMP_NS": ["infinity", "-infinity", *_NEAR_TIMES, "2024-02-29 23:00:00.000000001", "1969-12-31 23:59:59.9"],
    "TIMESTAMPTZ": [*_FAR_TIMES, *_NEAR_TIMES, "2024-02-29 23:00:00.000001+00", "2025-01-01 01:30:00+05:30"],
    "VARCHAR": [
        *["", " ", "NULL", "007", "7", "Zug", "a", "a ", "ab", "a/b", "a%2Fb", "it's", 'q"\\', "[a, {b=c}]", "x\ny"],
        *["Évian", "森", "😀", "k" * 256, "k" * 300 + "a", "k" * 300 + "z", "e" * 255 + "森林", "森" * 120],
    ],
    "BLOB": ["", r"\x00", r"\x00\x01", "F0", r"\xF0", r"\xFF\xFF", "zz", r"\x5C\x27", "b" * 300, r"\xFF" * 300],
    "UUID": [
        "00000000-0000-0000-0000-000000000001",
        "7fffffff-ffff-ffff-ffff-ffffffffffff",
        "80000000-0000-0000-0000-000000000000",
        "f79c3e09-677c-4bbd-a479-3f349cb785e7",
        "ffffffff-ffff-ffff-ffff-ffffffffffff",
    ],
    "JSON": ["1", '"a"', "null", '{"a": [1, 2]}', '{"a":[1,2]}'],
    "INTERVAL": ["00:00:00", "00:00:03.004", "25:00:00", "1 day", "31 days", "1 month", "1 year 2 days 00:00:03"],
    "TIMETZ": ["00:00:00+00", "05:00:00.000001+00", "23:59:59+00"],
}


def typed(text: str | None, type_name: str) -> str:
    """A sample, or NULL, as a SQL constant."""
    return f"{'NULL' if text is None else literal(text)}::{type_name}"
