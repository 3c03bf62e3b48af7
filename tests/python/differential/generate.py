"""From a seed to the steps of a history. Nothing here touches a lake, so steps can be replayed and left out."""

from collections.abc import Callable
from random import Random

from harness import literal

from .columns import CALENDAR, WIDER, Column, random_column, random_ids, random_predicate, random_sample, random_value

Step = tuple[str, tuple[object, ...]]
"""A method of `History`, and its arguments."""

_NAMES = ["a", "b", "c", "d", "e", "Mixed", "two words", "größe"]


def generate(seed: int) -> list[Step]:
    """The history with this seed."""
    return _Generator(Random(seed)).history()


class _Generator:
    def __init__(self, random: Random) -> None:
        self.random = random
        self.steps: list[Step] = []
        self.inlining = random.random() < 0.7
        self.columns = [
            random_column(random, name, self.inlining) for name in random.sample(_NAMES, random.randint(1, 3))
        ]
        self.partition: list[Column] = []
        self.was_partitioned = False
        self.rows = 0

    def history(self) -> list[Step]:
        if not self.inlining:
            self.add("lake_only", "CALL lake.set_option('data_inlining_row_limit', 0)")
        if self.random.random() < 0.15:
            self.add("lake_only", "CALL lake.set_option('parquet_version', 2)")
        self.add("create", ", ".join(f"{column.quoted} {column.type}" for column in self.columns))
        if self.random.random() < 0.2:
            self.repartition()
        self.insert()
        weights: dict[Callable[[], None], int] = {
            self.insert: 5,
            self.update: 2,
            self.duckdb_delete: 4,
            self.alter: 4,
            self.repartition: 1,
            self.import_file: 1,
            self.maintain: 4,
            self.reclaim: 3,
            self.delete: 6,
            self.append: 1,
            self.overwrite: 1,
            self.set_column: 2,
            self.merge: 3,
            self.dedupe: 1,
            self.undo: 2,
            self.erase: 3,
        }
        for step in self.random.choices(list(weights), list(weights.values()), k=self.random.randint(3, 9)):
            step()
        self.add("scan", self.predicate())
        self.delete()
        if self.random.random() < 0.3:
            self.random.choice([self.maintain, self.maintain, self.reclaim, self.reclaim, self.undo])()
        return self.steps

    def add(self, method: str, *arguments: object) -> None:
        self.steps.append((method, arguments))

    def predicate(self) -> str:
        return random_predicate(self.random, self.columns, self.rows)

    def value(self, column: Column) -> str:
        def allowed(sample: str) -> bool:
            too_long_for_a_folder = bool(self.partition) and len(sample) > 60
            garbled_in_a_struct = sample in ("nan", "inf", "-inf", "0.0", "-0.0") or "'" in sample or "\\" in sample
            in_inlined_struct = self.inlining and column.kind == "STRUCT"
            return not (too_long_for_a_folder or (in_inlined_struct and garbled_in_a_struct))

        return random_value(self.random, column, allowed)

    def new_rows(self, columns: list[Column], reuse_ids: bool = False) -> str:
        """A query for new rows. A column gets few values, so that statistics often settle a predicate."""
        roll = self.random.random()
        count = self.random.randint(1, 6) if roll < 0.4 else self.random.randint(11, 40)
        if roll > 0.99:
            count = 4500
            self.add("lake_only", "CALL lake.set_option('parquet_row_group_size', 2048)")
        selected = ["i::INTEGER AS id"]
        for column in columns:
            values = [self.value(column) for _ in range(self.random.choice([1, 2, 2, 3, 4]))]
            run = self.random.choice([1, count // len(values) + 1])
            picked = f"([{', '.join(values)}]::{column.type}[])[1 + i // {run} % {len(values)}]"
            selected.append(f"{picked} AS {column.quoted}")
        first = self.random.randint(0, self.rows) if reuse_ids else self.rows
        self.rows = max(self.rows, first + count)
        return f"SELECT {', '.join(selected)} FROM range({first}, {first + count}) r(i)"

    def insert(self) -> None:
        self.add("insert", self.new_rows(self.columns))

    def update(self) -> None:
        column = self.random.choice(self.columns)
        self.add("update", column.quoted, f"({self.value(column)})::{column.type}", random_ids(self.random, self.rows))

    def duckdb_delete(self) -> None:
        # DuckDB's own DELETE prunes wrongly on many columns, but never on `id`.
        self.add("duckdb_delete", random_ids(self.random, self.rows))

    def alter(self) -> None:
        structs = [
            (f"{path}.", column) for top in self.columns for path, column in top.paths() if column.kind == "STRUCT"
        ]
        prefix, parent = self.random.choice([("", None), *structs])
        siblings = parent.children if parent else self.columns
        column = self.random.choice(siblings)
        unused = self.random.choice([name for name in _NAMES if all(name != other.name for other in siblings)] or ["z"])
        action = self.random.choice(["add", "drop", "rename", "widen", "widen"])
        widenable = [(top, leaf) for top in self.columns for leaf in top.walk() if leaf.kind in WIDER]
        # A default is kept as text, so the FLOAT 0.1 of old rows would become the DOUBLE 0.1.
        widenable = [(top, leaf) for top, leaf in widenable if not (leaf.has_default and leaf.kind == "FLOAT")]
        if action == "widen" and widenable:
            top, leaf = self.random.choice(widenable)
            leaf.kind = self.random.choice(WIDER[leaf.kind])
            self.add("alter", f"ALTER COLUMN {top.quoted} TYPE {top.type}")
        elif action == "drop" and len(siblings) > 1 and all(column is not key for key in self.partition):
            siblings.remove(column)
            self.add("alter", f"DROP COLUMN {prefix}{column.quoted}")
        elif action == "rename":
            old, column.name = column.quoted, unused
            self.add("alter", f"RENAME COLUMN {prefix}{old} TO {column.quoted}")
        else:
            added = random_column(self.random, unused, self.inlining, depth=2 if parent else 0)
            added.has_default = parent is None and not added.children and self.random.random() < 0.5
            default = f" DEFAULT {literal(random_sample(self.random, added))}" if added.has_default else ""
            siblings.append(added)
            self.add("alter", f"ADD COLUMN {prefix}{added.quoted} {added.type}{default}")

    def repartition(self) -> None:
        scalars = [column for column in self.columns if not column.children]
        self.partition = self.random.sample(scalars, min(len(scalars), self.random.choice([0, 1, 1, 1, 2])))
        keys = []
        for column in self.partition:
            # DuckDB fails on a blob as a partition value unless it is UTF-8.
            transforms = ["{}"] * (column.kind != "BLOB") + ["bucket(3, {})"] * (column.kind != "TIMETZ")
            transforms += ["year({})", "month({})", "day({})"] * (column.kind in CALENDAR)
            keys.append(self.random.choice(transforms).format(column.quoted))
        self.was_partitioned = True
        change = f"SET PARTITIONED BY ({', '.join(keys)})" if keys else "RESET PARTITIONED BY"
        self.add("lake_only", f"ALTER TABLE t {change}")

    def import_file(self) -> None:
        # DuckDB imports no TIMETZ, and into a partitioned table only from Hive folders.
        if self.was_partitioned or any("TIMETZ" in column.type for column in self.columns):
            return
        present = [column for column in self.columns if column.has_default or self.random.random() < 0.8]
        self.add("import_file", self.new_rows(self.random.sample(present, len(present))))

    def maintain(self) -> None:
        self.add("maintain", self.random.choice(["flush", "flush", "merge", "merge", "rewrite", "expire"]))

    def reclaim(self) -> None:
        job = self.random.choice(["compact", "compact", "compact", "expire", "expire", "repair"])
        if job == "compact":
            self.add(job, self.predicate() if self.random.random() < 0.2 else None)
        elif job == "expire":
            self.add(job, self.random.randint(1, 4))
        else:
            self.add(job)

    def delete(self) -> None:
        self.add("delete", self.predicate())

    def append(self) -> None:
        self.add("append", self.new_rows(self.columns))

    def overwrite(self) -> None:
        where = f"{self.predicate()} OR id >= {self.rows}"
        self.add("overwrite", where, self.new_rows(self.columns))

    def set_column(self) -> None:
        column = self.random.choice(self.columns)
        values = ["NULL", column.quoted]
        if not column.children:
            values += [f"({self.value(column)})::{column.type}"] * 2
        self.add("set_column", column.quoted, self.random.choice(values), self.predicate())

    def merge(self) -> None:
        present = [column for column in self.columns if self.random.random() < 0.8]
        deletes = random_ids(self.random, self.rows) if self.random.random() < 0.5 else "false"
        self.add("merge", self.new_rows(present, reuse_ids=True), deletes)

    def dedupe(self) -> None:
        if scalars := [column for column in self.columns if not column.children]:
            self.add("dedupe", self.random.choice(scalars).quoted, random_ids(self.random, self.rows))

    def erase(self) -> None:
        self.add("erase", self.random.choice([self.predicate(), random_ids(self.random, self.rows)]))

    def undo(self) -> None:
        if all(method not in ("delete", "overwrite", "set_column", "merge") for method, _ in self.steps):
            self.delete()
        self.add("undo", self.random.randrange(3))
