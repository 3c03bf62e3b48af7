"""A table's folder, and the way back to its first state."""

import os
import shutil
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol


class Table(Protocol):
    """What a run needs of a table, wherever its catalog and its files are."""

    @property
    def address(self) -> str:
        """The lake, as lakecull takes it."""

    @property
    def name(self) -> str:
        """The table's name in the lake."""

    def restore(self) -> None:
        """Takes back every change."""

    def bytes_added(self) -> int:
        """The size of the files written since `restore`."""


@dataclass(frozen=True)
class Fixture:
    """A table with its files in `data` and, unless it is a Delta table, a SQLite catalog beside them. No engine
    changes a file once it is written, so tables share files through hard links and restoring copies none."""

    folder: Path
    format: str
    name: str
    original: frozenset[str]

    @classmethod
    def cached(cls, folder: Path, format: str, name: str, build: Callable[[Path], object]) -> "Fixture":
        """The table in `folder`, in its first state and in the page cache. `build` makes it if need be."""

        def build_and_list(folder: Path) -> None:
            build(folder)
            if format != "delta":
                shutil.copyfile(catalog_in(folder), folder / "catalog.first")
            (folder / "files.txt").write_text("\n".join(_walk(folder / "data")))

        once(folder, build_and_list)
        fixture = cls(folder, format, name, frozenset((folder / "files.txt").read_text().splitlines()))
        fixture.restore()
        for path in fixture.original:
            with open(path, "rb", buffering=0) as file:
                while file.read(1 << 18):
                    pass
        return fixture

    @property
    def address(self) -> str:
        """The lake, as lakecull takes it."""
        return f"{self.format}:sqlite:{catalog_in(self.folder)}"

    def parquet_files(self) -> list[Path]:
        """The data files of the first state."""
        return [Path(path) for path in sorted(self.original) if path.endswith(".parquet") and "-delete" not in path]

    def with_spares(self) -> "Fixture":
        """Gives each first file a second name, by which `restore` puts it back after an erasure."""
        files = list(map(Path, self.original))
        once(self.folder / "spares", lambda folder: [link(file, folder / file.name) for file in files])
        return self

    def restore(self) -> None:
        """Takes back every change, and syncs, so that the next run's syncs do not pay for this."""
        present = set(_walk(self.folder / "data"))
        for path in present - self.original:
            os.remove(path)
        for lost in map(Path, self.original - present):
            link(self.folder / "spares" / lost.name, lost)
        if self.format != "delta":
            shutil.copyfile(self.folder / "catalog.first", catalog_in(self.folder))
            sync(catalog_in(self.folder))
        sync(self.folder)

    def bytes_added(self) -> int:
        """The size of the files written since `restore`."""
        return sum(map(os.path.getsize, self._added()))

    def _added(self) -> list[str]:
        return [path for path in _walk(self.folder / "data") if path not in self.original]


def once(folder: Path, build: Callable[[Path], object]) -> Path:
    """Has `build` fill an empty folder, unless an earlier call finished doing so."""
    if not (folder / "done").exists():
        print(f"building {folder}", file=sys.stderr)
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        build(folder)
        (folder / "done").touch()
    return folder


def catalog_in(folder: Path) -> Path:
    """The SQLite catalog of the table in a folder."""
    return folder / "catalog.sqlite"


def link(source: Path, target: Path) -> Path:
    """Gives a file a second name."""
    target.parent.mkdir(parents=True, exist_ok=True)
    os.link(source, target)
    return target


def sync(path: Path) -> None:
    """Flushes a file or a folder."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _walk(folder: Path) -> Iterator[str]:
    return (f"{parent}/{name}" for parent, _, names in os.walk(folder) for name in names)
