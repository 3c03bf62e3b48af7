"""Runs one of the command line's commands in this process."""

import contextlib
import dataclasses
import json
import logging
import os
from collections.abc import Callable, Mapping
from typing import TypeVar

from lakecull._errors import CancelledError, IncompleteError, LakecullError, UnavailableError, error_of
from lakecull._keywords import flags_of, to_flags, to_keywords, without_usage
from lakecull._native import Outcome, Source, call
from lakecull._reports import R
from lakecull._sqlite import helper_command, is_held_here

T = TypeVar("T")
_log = logging.getLogger("lakecull")

_running: set[object] = set()
_inherited: set[object] = set()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=lambda: _inherited.update(_running))

_SCHEMES = {
    "aws_": ["s3://"],
    "google_": ["gs://"],
    "azure_": ["az://", "azure://", "abfs://", "abfss://", "adl://"],
}


@dataclasses.dataclass(frozen=True, repr=False)
class Settings:
    """What every call on one lake shares."""

    address: str | None
    options: Mapping[str, object]
    storage_options: Mapping[str, str]
    progress: bool

    def call(self, command: str, subject: str | None, options: Mapping[str, object], read: Callable[[Outcome], T]) -> T:
        """`subject` is the argument after the lake's address. `read` turns the command's output into its result."""
        arguments = [word for word in (self.address, subject) if word is not None]
        source = next((value for value in options.values() if isinstance(value, Source)), None)
        given = {name: "-" if isinstance(value, Source) else value for name, value in options.items()}
        words = [command, *to_flags(command, {**self.options, **given}), "--", *arguments]
        # DuckDB locks a SQLite catalog while a result from that lake is unread, and a table is created before its
        # rows are read. Every other change has read its input by the time it commits.
        if source and options.get("create") and self.address and is_held_here(self.address):
            source.collect()
        outcome = self._run(words, source)
        error = None
        if outcome.failure:
            kind, message, files_left = outcome.failure
            error = error_of(kind, to_keywords(command, without_usage(message)), files_left)
        if outcome.interrupt is not None:
            _raise_interrupt(outcome.interrupt, error, lambda: read(outcome))
        if error is not None:
            raise error
        return read(outcome)

    def report(
        self,
        command: str,
        subject: str | None,
        options: Mapping[str, object],
        record: type[R],
        incomplete: Callable[[R], str] | None = None,
    ) -> R:
        """For a command that prints one report. `incomplete` words the error for one that reports trouble."""

        def read(outcome: Outcome) -> R:
            report = record._of(json.loads(outcome.output))
            if incomplete is not None and not outcome.succeeded:
                error = IncompleteError(to_keywords(command, incomplete(report)))
                error.report = report
                raise error
            return report

        # Nobody is there to answer a question.
        fixed = {"json": True} | ({"yes": True} if "yes" in flags_of(command) else {})
        return self.call(command, subject, {**options, **fixed}, read)

    def listing(self, command: str, subject: str | None, key: str, record: type[R]) -> list[R]:
        """For a command that prints a list of records under `key`."""
        listed = self.call(command, subject, {"json": True}, lambda outcome: json.loads(outcome.output)[key])
        return [record._of(item) for item in listed]

    def _run(self, words: list[str], source: Source | None) -> Outcome:
        if _inherited:
            raise UnavailableError(
                "this process was forked while another thread was inside lakecull, and may have inherited its locks;"
                " fork between calls, or start processes with multiprocessing's 'spawn' method"
            )

        def warn(text: str) -> None:
            _log.warning(to_keywords(words[0], text))

        token = object()
        _running.add(token)
        try:
            return call(words, source, self._stores(), self.progress, warn, helper_command())
        finally:
            _running.discard(token)

    def _stores(self) -> list[tuple[str, list[tuple[str, str]]]]:
        """A key that names no cloud, such as `endpoint`, is for the clouds that other keys name, or else for S3."""
        options = [(key.lower(), value) for key, value in self.storage_options.items()]
        shared = [option for option in options if not option[0].startswith(tuple(_SCHEMES))]
        own = {cloud: [option for option in options if option[0].startswith(cloud)] for cloud in _SCHEMES}
        clouds = [cloud for cloud in own if own[cloud]] or (["aws_"] if shared else [])
        return [(scheme, shared + own[cloud]) for cloud in clouds for scheme in _SCHEMES[cloud]]


def _raise_interrupt(interrupt: BaseException, error: LakecullError | None, result: Callable[[], object]) -> None:
    """Raises what a signal's handler raised, with `report` set if the operation had got too far to stop."""
    report = None
    if error is None:
        try:
            report = result()
        except LakecullError as incomplete:
            report, error = getattr(incomplete, "report", None), incomplete
        else:
            _log.warning("the interrupt came too late to stop the operation; the exception's `report` has its result")
    with contextlib.suppress(AttributeError):
        interrupt.report = report  # type: ignore[attr-defined]
    if error is None or (isinstance(error, CancelledError) and not error.files_left):
        raise interrupt
    raise interrupt from error
