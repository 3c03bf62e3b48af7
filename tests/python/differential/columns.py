"""Random column types, and values and predicates for them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from random import Random

from harness import identifier, literal
from harness.samples import SAMPLES, typed

INTEGERS = [name for name in SAMPLES if name.endswith(("INT", "INTEGER"))]
CALENDAR = [name for name in SAMPLES if name.startswith(("DATE", "TIMESTAMP"))]
WIDER = {
    "TINYINT": ["SMALLINT", "BIGINT", "DECIMAL(9,2)"],
    "SMALLINT": ["INTEGER", "BIGINT", "FLOAT"],
    "INTEGER": ["BIGINT", "DOUBLE", "DECIMAL(18,3)"],
    "BIGINT": ["DOUBLE", "DECIMAL(38,10)"],
    "UTINYINT": ["USMALLINT", "SMALLINT"],
    "USMALLINT": ["UINTEGER", "INTEGER"],
    "UINTEGER": ["UBIGINT", "BIGINT"],
    "FLOAT": ["DOUBLE"],
    "DECIMAL(4,1)": ["DECIMAL(9,2)", "DECIMAL(38,10)"],
    "DECIMAL(9,2)": ["DECIMAL(18,3)"],
    "DECIMAL(18,3)": ["DECIMAL(38,10)"],
    "DATE": ["TIMESTAMP"],
    "TIMESTAMP": ["TIMESTAMPTZ"],
}
_SCALARS = [*SAMPLES, *["VARCHAR", "FLOAT", "DOUBLE", "INTEGER"] * 2]
# DuckDB cannot read back the other types from an inlined struct.
_INLINED_NESTED = [
    name for name in _SCALARS if name in INTEGERS or name.startswith(("BOOL", "VAR", "FLOAT", "DOUBLE", "DEC"))
]


@dataclass
class Column:
    """A column or a nested field. `kind` is a scalar type, STRUCT, LIST or MAP."""

    name: str
    kind: str
    children: list["Column"] = field(default_factory=list)
    has_default: bool = False
    zero: str = "0.0"
    """DuckDB's Parquet writer takes 0.0 and -0.0 for one value, so a column holds only one of them."""
    used: list[str] = field(default_factory=list)
    """The samples that rows were given, which make the most telling literals."""

    @property
    def quoted(self) -> str:
        return identifier(self.name)

    @property
    def type(self) -> str:
        match self.kind:
            case "STRUCT":
                return f"STRUCT({', '.join(f'{child.quoted} {child.type}' for child in self.children)})"
            case "LIST":
                return f"{self.children[0].type}[]"
            case "MAP":
                return f"MAP(VARCHAR, {self.children[0].type})"
        return self.kind

    def walk(self) -> Iterator["Column"]:
        """This column and all that is nested in it."""
        yield self
        for child in self.children:
            yield from child.walk()

    def paths(self) -> Iterator[tuple[str, "Column"]]:
        """This column and the struct fields below it, each with the name that SQL calls it by."""
        yield self.quoted, self
        for child in self.children if self.kind == "STRUCT" else []:
            yield from ((f"{self.quoted}.{path}", leaf) for path, leaf in child.paths())


def random_column(random: Random, name: str, inlining: bool, depth: int = 0) -> Column:
    """A column of a table in which DuckDB does or does not keep small inserts in the catalog."""
    if depth == 2 or random.random() < 0.8:
        kind = random.choice(_INLINED_NESTED if inlining and depth else _SCALARS)
        return Column(name, kind, zero=random.choice(["0.0", "-0.0"]) if kind in ("FLOAT", "DOUBLE") else "0.0")
    kind = random.choice(["STRUCT", "STRUCT", "LIST", "MAP"])
    return Column(
        name, kind, [random_column(random, child, inlining, depth + 1) for child in ("xy" if kind == "STRUCT" else "x")]
    )


def random_sample(random: Random, column: Column, allowed: Callable[[str], bool] = lambda _: True) -> str:
    """The text of a value for a scalar column."""
    sample = random.choice([sample for sample in SAMPLES[column.kind] if allowed(sample)])
    column.used.append(column.zero if sample in ("0.0", "-0.0") else sample)
    return column.used[-1]


def random_value(random: Random, column: Column, allowed: Callable[[str], bool]) -> str:
    """A constant for a column, made of the samples that are allowed."""
    if random.random() < 0.15:
        return "NULL"
    match column.kind:
        case "STRUCT":
            fields = (f"{literal(child.name)}: {random_value(random, child, allowed)}" for child in column.children)
            return f"{{{', '.join(fields)}}}::{column.type}"
        case "LIST":
            elements = (random_value(random, column.children[0], allowed) for _ in range(random.randrange(3)))
            return f"[{', '.join(elements)}]::{column.type}"
        case "MAP":
            keys = random.sample(["k", "a=b", "it's, "], random.randrange(3))
            entries = (f"{literal(key)}: {random_value(random, column.children[0], allowed)}" for key in keys)
            return f"MAP {{{', '.join(entries)}}}::{column.type}"
    return typed(random_sample(random, column, allowed), column.kind)


def random_predicate(random: Random, columns: list[Column], rows: int, depth: int = 0) -> str:
    """A predicate over these columns and `id`, which lies below `rows`."""
    roll = random.random() if depth < 2 else 1
    if roll < 0.3:
        left, right = (random_predicate(random, columns, rows, depth + 1) for _ in range(2))
        return f"({left} {random.choice(['AND', 'OR'])} {right})"
    if roll < 0.4:
        return f"NOT ({random_predicate(random, columns, rows, depth + 1)})"
    if random.random() < 0.2:
        return random_ids(random, rows)
    return _random_test(random, *random.choice([path for column in columns for path in column.paths()]))


def random_ids(random: Random, rows: int) -> str:
    """A predicate on `id` alone."""
    first = random.randrange(rows)
    return random.choice(
        [
            f"id BETWEEN {first} AND {first + random.randrange(6)}",
            f"id BETWEEN {first} AND {first + 11 + random.randrange(rows // 3 + 1)}",
            f"id IN ({', '.join(str(random.randrange(rows)) for _ in range(random.randint(1, 8)))})",
            f"id < {first}",
        ]
    )


def _random_test(random: Random, name: str, column: Column) -> str:
    negation = random.choice(["", "", "NOT "])
    roll = random.random()
    if roll < 0.1 or column.children:
        return f"{name} IS {negation}NULL"
    if roll < 0.3 and column.kind == "BOOLEAN":
        return f"{negation}{name}"
    if roll < 0.3 and column.kind == "VARCHAR":
        pattern = random.choice(["a%", "a_", "%b", "%", "k%", "k" * 300 + "%", "%森%", "_", "NULL", "e%林"])
        return f"{name} {negation}LIKE {literal(pattern)}"

    def constant() -> str:
        return _random_literal(random, column)

    match random.randrange(8):
        case 0:
            return f"{name} {negation}BETWEEN {constant()} AND {constant()}"
        case 1:
            return f"{name} {negation}IN ({', '.join(constant() for _ in range(random.randint(1, 4)))})"
        case 2:
            return f"({name} IS {negation}DISTINCT FROM {constant()})"
    operands = [name, constant()][:: random.choice([1, 1, -1])]
    return f" {random.choice(['=', '=', '<>', '<', '<=', '>', '>='])} ".join(operands)


def _random_literal(random: Random, column: Column) -> str:
    roll = random.random()
    if roll < 0.04:
        return "NULL"
    if roll < 0.15 and column.kind in INTEGERS:
        return random.choice(["300", "-1", "9.5", "10.0", "4294967296"])
    used = [sample for sample in column.used if sample in SAMPLES[column.kind]]
    sample = random.choice(used if used and random.random() < 0.7 else SAMPLES[column.kind])
    if roll < 0.6 and column.kind in INTEGERS:
        return sample
    if roll < 0.6 and column.kind in ("FLOAT", "DOUBLE") and sample in ("0.0", "0.1", "0.3", "-1.5", "7"):
        return sample
    return literal(sample) if column.kind == "VARCHAR" else typed(sample, column.kind)
