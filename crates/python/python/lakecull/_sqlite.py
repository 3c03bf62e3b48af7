"""Sharing a SQLite catalog with the other copies of SQLite in this process, such as DuckDB's and `sqlite3`."""

import contextlib
import functools
import os
import re
import sys

from lakecull import _native

# The native module is loaded by its path, so that neither the working folder nor site-packages has a say.
# A signal for every process of a service is the parent's to act on. The helper ends when the parent does.
_HELPER = """\
import sys
sys.path[:] = filter(None, sys.path)
import os, signal
from importlib.machinery import ExtensionFileLoader, ModuleSpec
for number in signal.SIGHUP, signal.SIGINT, signal.SIGTERM:
    signal.signal(number, signal.SIG_IGN)
os.closerange(3, 4096)
os.chdir("/")
loader = ExtensionFileLoader("lakecull._native", sys.argv[1])
native = loader.create_module(ModuleSpec(loader.name, loader, origin=loader.path))
loader.exec_module(native)
if native.VERSION != sys.argv[2]:
    sys.exit("another version of lakecull has been installed, so Python must be restarted")
native.serve_sqlite()
"""


def helper_command() -> list[str]:
    """What starts a process for the native module's SQLite connections. Windows needs none."""
    if sys.platform == "win32":
        return []
    # An interpreter that has been moved finds its own library only through PYTHONHOME.
    flags = ["-S"] if "PYTHONHOME" in os.environ else ["-I", "-S"]
    # With this in the command, no helper keeps rights that the process has given up.
    user = f"{os.geteuid()}:{os.getegid()}"
    return [_interpreter(sys.executable), *flags, "-c", _HELPER, _native.__file__, _native.VERSION, user]


@functools.cache
def _interpreter(executable: str | None) -> str:
    """Under uWSGI or in a frozen program, `sys.executable` would start the application again."""
    if executable and "python" in os.path.basename(executable).lower() and not hasattr(sys, "frozen"):
        return executable
    own = os.path.join(sys.base_exec_prefix, "bin", f"python3.{sys.version_info.minor}")
    return own if os.path.isfile(own) else "python3"


def is_held_here(address: str) -> bool:
    """Whether this process has a lock on the lake's catalog file or, where the system does not tell, has it open.

    It does not open the file, since closing that would release the lock.
    """
    try:
        catalog = os.stat(re.sub(r"(?i)^(ducklake:|iceberg:)?(sqlite:(//)?)?", "", address))
        descriptors = os.listdir("/dev/fd")
    except (OSError, ValueError):
        return False
    for descriptor in descriptors:
        with contextlib.suppress(OSError):
            if os.path.samestat(os.fstat(int(descriptor)), catalog) and _may_lock(descriptor):
                return True
    return False


def _may_lock(descriptor: str) -> bool:
    try:
        with open(f"/proc/self/fdinfo/{descriptor}", "rb") as details:
            return b"\nlock:" in details.read()
    except OSError:
        return True
