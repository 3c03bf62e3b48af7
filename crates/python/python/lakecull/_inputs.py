"""Rows and keys, as Python programs hold them."""

import datetime as dt
import decimal
import numbers
import os
import sys
import uuid
import weakref
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, Protocol

from lakecull._errors import InvalidInputError
from lakecull._native import Source


class ArrowStream(Protocol):
    def __arrow_c_stream__(self) -> object: ...


class ArrowArray(Protocol):
    def __arrow_c_array__(self) -> object: ...


Path = str | os.PathLike[str]

Data = Path | Sequence[Path] | ArrowStream | ArrowArray
"""Files, or a table, frame, reader or result of pyarrow, Polars, pandas, DuckDB or lakecull."""

Keys = Data | Mapping[str, Iterable[object]]
"""Also lists by column, such as `{"user_id": ["007", "012"]}`."""

# The inputs that can be read only once and have been handed in, by id. Holding one keeps its id from being reused.
_spent: weakref.WeakValueDictionary[int, object] = weakref.WeakValueDictionary()
_spent_and_held: dict[int, object] = {}


def _spend(data: object, keyword: str) -> None:
    """A reader that was read before looks empty, so an erasure after its dry run would seem to be complete."""
    if not isinstance(data, Iterator) and not hasattr(data, "read_next_batch"):
        return
    if id(data) in _spent or id(data) in _spent_and_held:
        raise InvalidInputError(
            f"{keyword} can be read only once, and an earlier call was given it; make a new reader, or give a table"
        )
    try:
        _spent[id(data)] = data
    except TypeError:
        _spent_and_held[id(data)] = data


def as_rows(data: object, keyword: str = "rows") -> list[str] | Source:
    if hasattr(data, "__arrow_c_stream__") or hasattr(data, "__arrow_c_array__"):
        _spend(data, keyword)
        try:
            return Source.of_arrow(_without_polars_nulls(data))
        except (TypeError, ValueError) as error:
            raise InvalidInputError(f"{keyword} must be a table of named columns, not one column: {error}") from error
    paths: Sequence[Any] = data if isinstance(data, list | tuple) else [data]
    if not all(isinstance(path, str | os.PathLike) for path in paths):
        lists = ', or a dict such as {"id": [1, 2]}' if keyword == "keys" else ""
        raise TypeError(
            f"{keyword} must be a path, a list of paths, or an Arrow table such as a pyarrow, Polars or pandas frame or"
            f" a DuckDB relation{lists}; got {type(data).__name__}"
        )
    if not paths:
        raise InvalidInputError(f"{keyword} is an empty list of files")
    # Standard input is the program's own.
    return ["./-" if path == "-" else path for path in map(os.fspath, paths)]


def _without_polars_nulls(data: Any) -> object:
    """Polars exports its Null type with a buffer that Arrow's format lacks, so such a column goes as text."""
    polars = sys.modules.get("polars")
    if polars is None or not isinstance(data, polars.DataFrame):
        return data

    def retyped(dtype: Any) -> object:
        if isinstance(dtype, polars.List):
            return polars.List(retyped(dtype.inner))
        if isinstance(dtype, polars.Struct):
            return polars.Struct({field.name: retyped(field.dtype) for field in dtype.fields})
        return polars.String if dtype == polars.Null else dtype

    return data.cast({name: retyped(dtype) for name, dtype in data.schema.items() if retyped(dtype) != dtype})


def as_keys(keys: object) -> list[str] | Source | None:
    if keys is None:
        return None
    if not isinstance(keys, Mapping):
        return as_rows(keys, "keys")
    columns = [(name, _key_column(name, values)) for name, values in keys.items()]
    if len({len(values) for _, values in columns}) != 1:
        raise InvalidInputError("keys must have at least one column, and as many values in each")
    return Source.of_columns(columns)


def _key_column(name: str, given: Iterable[Any]) -> Sequence[object]:
    """Integers, or else text, which then takes the type of the table's column."""
    if isinstance(given, str | bytes) or not isinstance(given, Iterable):
        raise TypeError(f"keys[{name!r}] must be a list of values")
    _spend(given, f"keys[{name!r}]")
    values = list(given)
    kinds = {type(value) for value in values} - {type(None)}
    are_integers = bool not in kinds and all(issubclass(kind, numbers.Integral) for kind in kinds)
    if are_integers and all(value is None or -(2**63) <= int(value) < 2**63 for value in values):
        return values
    for kind in kinds:
        if not issubclass(kind, str | numbers.Integral | decimal.Decimal | dt.date | dt.time | uuid.UUID):
            raise TypeError(f"keys[{name!r}] holds a {kind.__name__}; give such keys as an Arrow table")
    return [value if value is None or isinstance(value, str) else str(value) for value in values]
