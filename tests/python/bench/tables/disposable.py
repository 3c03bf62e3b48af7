"""A table that a run may remove files from."""

import os
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from .fixture import catalog_in, once


@dataclass(frozen=True)
class Disposable:
    """Like a `Fixture`, with a second hard link to each of its first files, from which `restore` brings them back."""

    folder: Path
    format: str
    name: str

    @classmethod
    def cached(cls, folder: Path, format: str, name: str, build: Callable[[Path], object]) -> "Disposable":
        """The table in `folder`, in whatever state it was left. `build` makes it if need be."""

        def build_and_keep(folder: Path) -> None:
            build(folder)
            shutil.copyfile(catalog_in(folder), folder / "catalog.first")
            shutil.copytree(folder / "data", folder / "first", copy_function=os.link)

        return cls(once(folder, build_and_keep), format, name)

    @property
    def address(self) -> str:
        """The lake, as lakecull takes it."""
        return f"{self.format}:sqlite:{catalog_in(self.folder)}"

    def restore(self) -> None:
        """Takes back every change, and syncs, so that the next run's syncs do not pay for this."""
        shutil.rmtree(self.folder / "data", ignore_errors=True)
        shutil.copytree(self.folder / "first", self.folder / "data", copy_function=os.link)
        shutil.copyfile(self.folder / "catalog.first", catalog_in(self.folder))
        os.sync()
