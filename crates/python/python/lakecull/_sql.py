"""Python's values and names, as SQL text that means just them."""

import datetime as dt
import decimal
import math
import numbers
import uuid
from collections.abc import Mapping, Sequence

Columns = str | Sequence[str]
"""A list of names, each taken as it is, or text as on the command line: `"tenant, user_id"`."""

KeyColumns = Columns | Mapping[str, str]
"""Also a mapping from the input's names to the table's, or text such as `"uid=user_id"` and `"email=lower(email)"`."""


def literal(value: object) -> str:
    """The value as SQL, for a condition: `f"email = {literal(email)}"`.

    A list becomes a list, a dict a struct, and a tuple the brackets after `IN`.
    """
    match value:
        case None:
            return "NULL"
        case bool():
            return "TRUE" if value else "FALSE"
        case str():
            return "'" + value.replace("'", "''") + "'"
        case numbers.Integral():
            return _number(str(int(value)))
        case float():
            return _number(repr(float(value))) if math.isfinite(value) else f"'{float(value)}'::DOUBLE"
        case decimal.Decimal() if value.is_finite():
            return _number(f"{value:f}")
        case bytes() | bytearray():
            return "'" + "".join(f"\\x{byte:02X}" for byte in value) + "'::BLOB"
        case dt.datetime():
            return f"{'TIMESTAMP' if value.utcoffset() is None else 'TIMESTAMPTZ'} '{value.isoformat(' ')}'"
        case dt.date():
            return f"DATE '{value.isoformat()}'"
        case dt.time():
            return f"'{value.isoformat()}'::{'TIME' if value.utcoffset() is None else 'TIMETZ'}"
        case dt.timedelta():
            return f"INTERVAL '{value.days} days {value.seconds * 1_000_000 + value.microseconds} microseconds'"
        case uuid.UUID():
            return f"'{value}'::UUID"
        case list():
            return f"[{', '.join(map(literal, value))}]"
        case tuple():
            return f"({', '.join(map(literal, value))})"
        case Mapping():
            members = ((name if isinstance(name, str) else str(name), item) for name, item in value.items())
            return "{" + ", ".join(f"{literal(name)}: {literal(item)}" for name, item in members) + "}"
    raise TypeError(f"a value of type {type(value).__name__} has no SQL form; convert it to a plain Python value")


def _number(text: str) -> str:
    # After another minus, a bare one would start a comment.
    return f"({text})" if text.startswith("-") else text


def identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def column_list(columns: KeyColumns | None) -> str | None:
    if columns is None or isinstance(columns, str):
        return columns
    if isinstance(columns, Mapping):
        return ",".join(f"{identifier(theirs)}={identifier(ours)}" for theirs, ours in columns.items())
    return ",".join(map(identifier, columns))
