"""The tables that the benchmark deletes from. Each is built once, kept, and put back as it was before every run."""

from .events import Events
from .fixture import Fixture, Table
from .lineitem import Lineitem

__all__ = ["Events", "Fixture", "Lineitem", "Table"]
