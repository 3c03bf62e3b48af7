"""Figures as Markdown, and the page that holds them."""

import re
import textwrap
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from .results import CRASHED, CUT_OFF, FLOOR, OURS, Case, Summary

MEGABYTE = 1_000_000
VERDICTS = {False: "**Missed**", None: "**Not measured**", True: "Targets met"}


@dataclass(frozen=True)
class Target:
    """An aim, and how the figures stand to it."""

    aim: str
    measured: str
    met: bool | None
    """None if it was not measured."""


@dataclass
class Section:
    """A suite's part of the page."""

    tables: list[str] = field(default_factory=list)
    targets: list[Target] = field(default_factory=list)

    def markdown(self, notes: Sequence[str]) -> str:
        """The tables, then one paragraph of the targets by their verdicts, and the notes."""
        sentences = []
        for met, heading in VERDICTS.items():
            if alike := [f"{target.aim} ({target.measured})" for target in self.targets if target.met is met]:
                sentences.append(f"{heading}: {'; '.join(alike)}.")
        paragraph = textwrap.fill(" ".join([*sentences, *notes]), 125, break_on_hyphens=False)
        return "\n\n".join([*self.tables, paragraph])


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """A Markdown table."""
    lines = [f"| {' | '.join(row)} |" for row in (header, *rows)]
    return "\n".join([lines[0], "|---" * len(header) + "|", *lines[1:]])


def duration(summary: Summary | None) -> str:
    """The median time, marked if it rests on fewer than three runs."""
    if summary is None:
        return "n/a"
    if summary.unfinished:
        return f"over {summary.seconds:g} s" if summary.unfinished == CUT_OFF else CRASHED
    milliseconds = summary.seconds * 1000
    return f"{milliseconds:,.{1 if milliseconds < 100 else 0}f} ms{'†' if summary.runs < 3 else ''}"


def times(ratio: float) -> str:
    """A ratio."""
    return f"{ratio:,.{2 if ratio < 2 else 1 if ratio < 100 else 0}f}×"


def megabytes(size: int) -> str:
    """A size, with enough digits for a small one."""
    return f"{size / MEGABYTE:,.{0 if size == 0 or size >= 10 * MEGABYTE else 1 if size >= MEGABYTE else 3}f}"


def peaks(case: Case, engines: Sequence[str]) -> str:
    """The peak memory of each of these engines."""
    summaries = map(case.engines.get, engines)
    return " / ".join(megabytes(one.peak_bytes) if one and not one.unfinished else "n/a" for one in summaries)


def gain(case: Case, peer: str) -> str:
    """A peer's time over ours, or as much as is known of it."""
    summary = case.engines.get(peer)
    if summary is None or summary.unfinished == CRASHED:
        return "n/a"
    return f"{'over ' if summary.unfinished else ''}{times(case.speedup(peer))}"


def beside_goal(ratio: float, goal: float) -> str:
    """A gain and its target."""
    return f"{times(ratio)} ({goal:g}×{'' if ratio >= goal else ', **missed**'})"


def from_floor(case: Case) -> tuple[str, str]:
    """The floor's time, and ours over it."""
    return duration(case.engines[FLOOR]), times(case.speedup(OURS, FLOOR))


def ahead(cases: Mapping[str, Case], peers: Sequence[str]) -> Target:
    """That we are faster than each peer wherever it can run. One that was cut off counts with the time that it had."""
    leads = {
        f"{name} beside {peer}" if len(peers) > 1 else name: case.speedup(peer)
        for name, case in cases.items()
        for peer in peers
        if peer in case.engines and case.engines[peer].unfinished != CRASHED
    }
    aim = f"Ahead of {' and '.join(peers)} wherever {'they' if len(peers) > 1 else 'it'} can run"
    return at_least(aim, 1, leads) if leads else Target(aim, "no run finished", None)


def at_least(aim: str, goal: float, ratios: Mapping[str, float]) -> Target:
    """That each of some named ratios reaches a goal. It shows the lowest."""
    name = min(ratios, key=ratios.__getitem__)
    return Target(aim, times(ratios[name]) + (f" at worst, on {name}" if len(ratios) > 1 else ""), ratios[name] >= goal)


def at_most(aim: str, limit: float, ratios: Mapping[str, float]) -> Target:
    """That none of some named ratios passes a limit. It shows the highest."""
    name = max(ratios, key=ratios.__getitem__)
    return Target(
        aim, times(ratios[name]) + (f" at worst, on {name}" if len(ratios) > 1 else ""), ratios[name] <= limit
    )


def fill(page: str, parts: Mapping[str, str]) -> str:
    """Puts each part between the page's `<!-- bench: NAME -->` and the next `<!-- end -->`."""
    for name, text in parts.items():
        slot = re.search(rf"<!-- bench: {name} -->\n(.*?)<!-- end -->", page, re.DOTALL)
        if slot is None:
            raise RuntimeError(f"the page has no `<!-- bench: {name} -->` followed by `<!-- end -->`")
        page = f"{page[: slot.start(1)]}\n{text}\n\n{page[slot.end(1) :]}"
    return page
