"""Figures as Markdown, and the page that holds them."""

import re
import textwrap
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from .results import Case, Summary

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
    return " / ".join(megabytes(case.engines[engine].peak_bytes) for engine in engines)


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
