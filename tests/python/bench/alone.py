"""The table of a run without peers, for tuning."""

from collections.abc import Mapping, Sequence

from .report import duration, megabytes, table, times
from .results import DUCKDB, OURS, Case


def report(cases: Sequence[Case], saved: Mapping[str, Case]) -> str:
    """Each of lakecull's times, beside its own and DuckDB's from the suite's last full run."""
    rows = []
    for case in cases:
        before = saved[case.name].engines if case.name in saved else {}
        for engine, now in case.engines.items():
            name = case.name if engine == OURS else f"{case.name}: {engine}"
            speed = (duration(now), f"{now.fastest * 1000:,.1f} ms", f"{now.cpu_seconds * 1000:,.1f} ms")
            gain = times(before[DUCKDB].seconds / now.seconds) if engine == OURS and DUCKDB in before else "n/a"
            sizes = (megabytes(now.peak_bytes), megabytes(now.bytes_written))
            rows.append((name, *speed, duration(before.get(engine)), gain, *sizes))
    return table(("Case", "Median", "Fastest", "CPU", "Saved", "Gain over saved DuckDB", "Peak MB", "MB written"), rows)
