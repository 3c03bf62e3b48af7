"""What lakecull shows on a terminal."""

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


@pytest.mark.parametrize(
    ("form", "expected"),
    [
        ("table", rb"\u{1b}[2J\u{9b}\r end"),
        ("parquet", b"file or a pipe"),
        ("\x1b[2J\x9b", b"--help"),
        ("csv", rb"\u{1b}[2J\u{9b}\r end"),
        ("jsonl", rb"\u001b[2J\u{9b}\r end"),
        ("arrow", b"file or a pipe"),
    ],
)
def test_a_scan_sends_control_codes_to_a_pipe_and_none_to_a_terminal(lake, form, expected):
    lake.sql("CREATE TABLE t AS SELECT chr(27) || '[2J' || chr(155) || chr(13) || ' end' AS note")
    if form in ("csv", "jsonl", "arrow"):
        assert "\x9b".encode() in lake.cull("scan", "t", "--format", form).stdout
    ours, theirs = pty.openpty()
    command = [binary(), "scan", lake.attach_string, "t", "--format", form]
    subprocess.run(command, stdout=theirs, stderr=theirs, env={**os.environ, "NO_COLOR": "1"}, check=False)
    os.close(theirs)
    with os.fdopen(ours, "rb", buffering=0) as terminal:
        shown = read_until(terminal, expected)
    assert b"\x1b" not in shown
    assert "\x9b".encode() not in shown


def test_a_terminal_gets_aligned_columns_and_a_pipe_gets_csv(lake):
    lake.sql("CREATE TABLE t AS SELECT 100 AS n, 'a' AS s")
    assert lake.cull("scan", "t").text == "n,s\n100,a\n"
    ours, theirs = pty.openpty()
    subprocess.run([binary(), "scan", lake.attach_string, "t"], stdout=theirs, check=True)
    os.close(theirs)
    with os.fdopen(ours, "rb", buffering=0) as terminal:
        assert read_until(terminal, b"a\r\n") == b"  n  s\r\n---  -\r\n100  a\r\n"
