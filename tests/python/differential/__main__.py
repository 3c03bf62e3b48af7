"""`python -m differential --seed N --runs N`: plays the histories with seeds N, N + 1 and so on."""

import argparse
import re
import sys
import time
from collections import Counter

import duckdb

from harness import BACKENDS, binary, connect

from .generate import Step, generate
from .history import replay

_MAX_FAILURES = 5
_DUCKDB_WRITES = ("insert", "update", "maintain")
_DUCKDB_CANNOT_WRITE = ("not enough space in buffer to fulfill write request", "File name too long")
"""Failures of DuckDB's own writer that the generator cannot foresee. The history is played again without the step."""


class Player:
    """Plays histories on one DuckDB, since starting one costs about as much as a history."""

    def __init__(self, backend: str) -> None:
        self.backend = backend
        self.con = connect("ducklake", f"{backend}_scanner")
        self.tally: Counter[str] = Counter()

    def failure(self, steps: list[Step]) -> str | None:
        """What went wrong in this history, if anything."""
        done = 0
        try:
            with replay(self.backend, self.con) as history:
                for method, arguments in steps:
                    getattr(history, method)(*arguments)
                    done += 1
        except (AssertionError, duckdb.Error, OSError) as error:
            is_writing = isinstance(error, duckdb.Error) and done < len(steps) and steps[done][0] in _DUCKDB_WRITES
            if is_writing and any(words in str(error) for words in _DUCKDB_CANNOT_WRITE):
                self.tally["steps that DuckDB could not write"] += 1
                return self.failure(steps[:done] + steps[done + 1 :])
            cause: BaseException = error
            if isinstance(error, duckdb.FatalException):
                # An internal error ends a DuckDB instance, and all that follows only reports that.
                cause = error.__context__ or error
                self.con = connect("ducklake", f"{self.backend}_scanner")
            return f"{type(cause).__name__}: {cause}".split("\nStack Trace:")[0]
        self.tally += history.tally
        return None

    def shrink(self, steps: list[Step], failure: str) -> tuple[list[Step], str]:
        """Leaves out each step without which the history still fails in the same way."""
        for index in reversed(range(len(steps))):
            shorter = steps[:index] + steps[index + 1 :]
            if (other := self.failure(shorter)) and _gist(other) == _gist(failure):
                steps, failure = shorter, other
        return steps, failure


def _gist(failure: str) -> str:
    """lakecull's message or else the first line, less its numbers and paths."""
    lines = failure.splitlines()
    headline = next((line for line in lines if line.startswith("error:")), lines[0])
    return re.sub(r"\S*[\d/]\S*", "", headline)[:60]


def _script(seed: int, backend: str, steps: list[Step], failure: str) -> str:
    lines = [f"# Seed {seed} fails. To see it again, run this in tests/python with LAKECULL_BIN set."]
    lines += [f"# {line[:500]}" for line in failure.splitlines()[:15]]
    lines += ["from differential import replay", "", f"with replay({backend!r}) as history:"]
    lines += [f"    history.{method}({', '.join(map(repr, arguments))})" for method, arguments in steps]
    return "\n".join(lines) + "\n"


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m differential", description=__doc__)
    parser.add_argument("--seed", type=int, default=1, help="the seed of the first history")
    parser.add_argument("--runs", type=int, default=100, help="how many histories to play")
    parser.add_argument("--seconds", type=float, default=float("inf"), help="start no history after this long")
    parser.add_argument("--backend", choices=BACKENDS[:2], default="sqlite", help="DuckDB cannot write them on MySQL")
    options = parser.parse_args()
    binary()

    player, deadline = Player(options.backend), time.monotonic() + options.seconds
    played = failed = 0
    while played < options.runs and failed < _MAX_FAILURES and time.monotonic() < deadline:
        seed = options.seed + played
        steps = generate(seed)
        if failure := player.failure(steps):
            failed += 1
            tally = player.tally.copy()
            print(_script(seed, options.backend, *player.shrink(steps, failure)), flush=True)
            player.tally = tally
        played += 1
        if played % 100 == 0:
            print(f"{played} histories, {failed} failed", file=sys.stderr, flush=True)
    print(f"{played} histories from seed {options.seed} on {options.backend}: {failed} failed")
    print(", ".join(f"{count} {what}" for what, count in sorted(player.tally.items())))
    return 1 if failed or not played else 0


if __name__ == "__main__":
    sys.exit(main())
