"""The deletes on lineitem, with the gain over DuckDB that each aims for at scale 1."""

import re
from dataclasses import dataclass

from .tables.lineitem import AIR, WITHOUT_AIR


@dataclass(frozen=True)
class Workload:
    """A predicate on a layout."""

    name: str
    layout: str
    where: str
    goal: float
    shown: str = ""
    """What a table shows in place of a long predicate."""

    @property
    def columns(self) -> str:
        """Those that the predicate reads, with commas between them."""
        return columns_of(self.where)


POINT = Workload("point", "flat", "l_orderkey = 3000001", 2)
SCATTER = Workload("scatter", "monthly", "l_suppkey <= 100", 6)
DICTIONARY = Workload("dictionary", "monthly", AIR, 14)
HALF = Workload("half", "monthly", "l_quantity <= 25", 30)
LIKE = Workload("like", "monthly", "l_comment LIKE '%special%requests%'", 3.5)
RETENTION = Workload("retention", "monthly", "l_shipdate < DATE '1995-06-17'", 40)
RANGE = Workload("range", "flat", "l_orderkey BETWEEN 1000000 AND 4000000", 100)
AGAIN = Workload("again", WITHOUT_AIR, "l_shipmode = 'RAIL'", 20)

EIGHT = (POINT, SCATTER, DICTIONARY, HALF, LIKE, RETENTION, RANGE, AGAIN)

FLAT_HALF = Workload("flat half", "flat", HALF.where, HALF.goal)

_PARTS = ", ".join(str(n * 7919 % 200_000) for n in range(1, 1001))

OTHERS = (
    FLAT_HALF,
    Workload("columns", "monthly", f"{AIR} AND l_quantity < 10 AND l_extendedprice > 5000", SCATTER.goal),
    Workload("or", "monthly", "l_shipmode = 'MAIL' OR l_discount = 0.05", DICTIONARY.goal),
    Workload("list", "monthly", f"l_partkey IN ({_PARTS})", SCATTER.goal, "l_partkey IN (1,000 values)"),
    Workload("no string", "monthly", "l_shipmode = 'PIGEON'", POINT.goal),
    Workload("no number", "monthly", "l_orderkey = 3000010", POINT.goal),
)
"""Each has the goal of its nearest kin among the eight. The last two values are within the bounds of every file, and
in no row: TPC-H uses only 8 of each 32 order keys."""


def columns_of(text: str) -> str:
    """The columns of lineitem that some SQL names, with commas between them."""
    return ",".join(sorted(set(re.findall(r"\bl_[a-z]+", text))))


def at_scale(workload: Workload, scale: float) -> Workload:
    """The workload that deletes the same share of a table at another scale."""
    where = {
        SCATTER: f"l_suppkey <= {round(100 * scale)}",
        RANGE: f"l_orderkey BETWEEN {round(1_000_000 * scale)} AND {round(4_000_000 * scale)}",
        POINT: f"l_orderkey = {round(3_000_000 * scale) // 32 * 32 + 1}",
    }.get(workload, workload.where)
    return Workload(workload.name, workload.layout, where, workload.goal, workload.shown)
