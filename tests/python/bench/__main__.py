"""Times lakecull's operations beside other engines', and says which targets are met. Linux only."""

import argparse
import os
import platform
import re
import sys
import time
import traceback
from collections.abc import Iterator
from importlib.metadata import version
from pathlib import Path

from harness import lakecull

from . import alone, chart, results
from .race import Bench
from .report import duration, fill
from .results import Case, Measured, Results
from .suites import ON_REQUEST, SUITES
from .suites.files import CATALOGS
from .tables.formats import CORES

ROOT = Path(__file__).resolve().parents[3]
PAGE = ROOT / "docs/performance.md"
SCALE, FILES = 1, 10_000


def main() -> int:
    """Runs the chosen suites, saving after each. A missed target is a result; only a failed suite is an error."""
    options = _options()
    data = options.data.resolve()
    data.mkdir(parents=True, exist_ok=True)
    path = data / "results.json"
    saved, failed = results.load(path), []
    if options.alone or options.build:
        return _try_out(options, data, saved)
    fresh: Results = {}
    for name in [] if options.render else options.suite:
        try:
            saved[name] = fresh[name] = _measure(name, _bench(options, data, fresh))
        except Exception:
            traceback.print_exc()
            failed.append(name)
        results.save(path, saved)
    chosen = {name: saved[name] for name in options.suite if name in saved and name not in failed}
    for name, measured in chosen.items():
        print(f"## {name}\n\n{_render(name, measured)}\n")
    if options.publish:
        _publish({name: measured for name, measured in chosen.items() if name != "baseline"})
    print(f"Results are in {path}" + (f". These suites failed: {', '.join(failed)}" if failed else ""), file=sys.stderr)
    return 1 if failed else 0


def _try_out(options: argparse.Namespace, data: Path, saved: Results) -> int:
    """Builds the tables, or times lakecull alone. Nothing is saved, so the peers' figures stay."""
    timed = 0
    for name in options.suite:
        if cases := list(_cases(name, _bench(options, data, {}))):
            print(f"## {name}\n\n{alone.report(cases, saved[name].cases if name in saved else {})}\n", flush=True)
            timed += len(cases)
    if options.only and not timed:
        print(f"These suites have no case named {' or '.join(options.only)}", file=sys.stderr)
        return 1
    return 0


def _bench(options: argparse.Namespace, data: Path, earlier: Results) -> Bench:
    settings = (options.scale, options.files, options.backend, options.runs, options.patience, options.baseline)
    only = [] if options.build else options.only
    return Bench(data, *settings, limit=options.limit, alone=options.alone, only=only, earlier=earlier)


def _options() -> argparse.Namespace:
    target = ROOT / os.environ.get("CARGO_TARGET_DIR", "target")
    parser = argparse.ArgumentParser(prog="cargo xtask bench", description=__doc__)
    add = parser.add_argument
    usual = [name for name in SUITES if name not in ON_REQUEST]
    add("--suite", type=_words, default=usual, help=f"some of {','.join(SUITES)}; by default all but the last three")
    add("--backend", type=_words, default=["sqlite"], help="the catalogs of the `files` suite: sqlite,postgres")
    add("--data", type=Path, default=target / "bench", help="where tables are built and kept")
    add("--scale", type=float, default=SCALE, help="TPC-H's scale factor; some suites use ten times it")
    add("--files", type=int, default=FILES, help="the base number of files in `files` and `manifests`")
    add("--runs", type=int, default=11, help="the most runs of one engine on one case")
    add("--patience", type=float, default=10, help="seconds after which an engine is not run again on a case")
    add("--limit", type=float, default=10, help="seconds after which delta-rs or pyiceberg is cut off")
    add("--alone", action="store_true", help="time lakecull alone, beside the saved results, and save nothing")
    add("--only", action="append", metavar="CASE", help="with --alone, run just this case; may be repeated")
    add("--build", action="store_true", help="build the tables that these suites need, and measure nothing")
    add("--baseline", type=Path, help="the lakecull binary that the `baseline` suite compares with")
    add("--publish", action="store_true", help="rewrite these suites' figures in docs/performance.md")
    add("--render", action="store_true", help="measure nothing, and show the saved results")
    options = parser.parse_args()
    for flag, known in (("suite", SUITES), ("backend", CATALOGS)):
        if unknown := set(getattr(options, flag)) - set(known):
            parser.error(f"--{flag} takes {', '.join(known)}, not {', '.join(sorted(unknown))}")
    if options.scale < 0.01 or options.files < 4 or options.runs < 1:
        parser.error("the least are --scale 0.01, --files 4 and --runs 1")
    if options.limit <= 0:
        parser.error("--limit must be above 0")
    if options.only and not options.alone:
        parser.error("--only needs --alone, since a suite's targets take all of its cases")
    if (options.alone or options.build) and (options.publish or options.render):
        parser.error("--alone and --build give no results to --publish or --render")
    if "baseline" in options.suite and not (options.baseline or options.render):
        parser.error("the `baseline` suite needs --baseline BINARY")
    if options.publish and (options.scale, options.files) != (SCALE, FILES):
        parser.error("the published targets are for the default --scale and --files")
    return options


def _words(text: str) -> list[str]:
    return text.split(",")


def _cases(name: str, bench: Bench) -> Iterator[Case]:
    start = time.monotonic()
    for case in SUITES[name].measure(bench):
        if case.engines:
            figures = ", ".join(f"{engine} {duration(summary)}" for engine, summary in case.engines.items())
            print(f"[{name} {time.monotonic() - start:.0f} s] {case.name}: {figures}", file=sys.stderr)
            yield case


def _measure(name: str, bench: Bench) -> Measured:
    measured = Measured(_conditions(), time.strftime("%Y-%m-%d"), notes=bench.notes)
    measured.cases = {case.name: case for case in _cases(name, bench)}
    if (bench.scale, bench.files) != (SCALE, FILES):
        measured.notes.append(
            f"Run at scale {bench.scale:g} with {bench.files:,} files, which the targets are not for."
        )
    return measured


def _conditions() -> str:
    model = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    machine = f"{CORES} cores of {model[1] if model else platform.machine()}, {memory:.0f} GiB of memory"
    peers = ", ".join(f"{package} {version(package)}" for package in ("duckdb", "deltalake", "pyiceberg"))
    kernel = ".".join(platform.release().split(".")[:2])
    return f"{machine}, Linux {kernel}; {lakecull('--version').text.strip()}, {peers}"


def _render(name: str, measured: Measured) -> str:
    return SUITES[name].report(measured.cases).markdown([*measured.notes, f"Measured on {measured.date}."])


def _publish(suites: Results) -> None:
    """Rewrites the page's figures for these suites, and leaves those of the others."""
    parts = {name: _render(name, measured) for name, measured in suites.items()}
    if conditions := sorted({f"{measured.conditions}." for measured in suites.values()}):
        parts["conditions"] = "\n\n".join(conditions)
    PAGE.write_text(fill(PAGE.read_text(encoding="utf-8"), parts), encoding="utf-8")
    if "workloads" in suites:
        PAGE.with_suffix(".svg").write_text(chart.draw(list(suites["workloads"].cases.values())), encoding="utf-8")


if __name__ == "__main__":
    sys.exit(main())
