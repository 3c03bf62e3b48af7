"""What standard error shows on a terminal."""

import os
import pty
import subprocess

import pytest

from harness import binary


def on_terminal(lake, *arguments, env=None):
    ours, theirs = pty.openpty()
    command = [binary(), "delete", lake.attach_string, "t", *arguments]
    environment = {**os.environ, "TERM": "xterm", "NO_COLOR": "", **(env or {})}
    process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=theirs, env=environment)
    os.close(theirs)
    return process, os.fdopen(ours, "rb", buffering=0)


def read_until(terminal, text):
    shown = b""
    while text not in shown:
        shown += terminal.read(1024)
    return shown


def test_a_bar_shows_while_keys_are_awaited(lake):
    lake.sql("CREATE TABLE t AS FROM range(100) r(id)")
    process, terminal = on_terminal(lake, "--keys", "-", "--on", "id")
    with terminal:
        read_until(terminal, b"reading")
        assert process.communicate(b"id\n5\n")[0].startswith(b"deleted 1 of 100 rows")


@pytest.mark.parametrize(("no_color", "coloured"), [("", True), ("1", False)])
def test_no_color_turns_colour_off(lake, no_color, coloured):
    process, terminal = on_terminal(lake, "--where", " ", env={"NO_COLOR": no_color})
    with terminal:
        assert (b"\x1b[1;31m" in read_until(terminal, b"is empty")) == coloured
        process.communicate()
