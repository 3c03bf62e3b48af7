"""Keyword arguments become a command's flags, and the flags in its messages become keywords again."""

import datetime as dt
import functools
import os
import re
from collections.abc import Iterator, Mapping

from lakecull._errors import InvalidInputError
from lakecull._native import commands

# The flags whose keyword has another name.
RENAMED = {"from": "rows", "catalog-option": "catalog_options"}
REPEATED = {"from", "keys", "set", "null", "catalog-option"}


@functools.cache
def flags_of(command: str) -> dict[str, bool]:
    """Whether each of the command's flags takes a value."""
    return commands()[command]


def to_flags(command: str, options: Mapping[str, object]) -> Iterator[str]:
    """None means that the option is not given. `header=False` is `--no-header`."""
    known, flag_names = flags_of(command), {keyword: flag for flag, keyword in RENAMED.items()}
    for keyword, value in options.items():
        flag = flag_names.get(keyword, keyword.replace("_", "-"))
        if flag not in known and f"no-{flag}" not in known:
            raise TypeError(f"{command}() got an unexpected keyword argument {keyword!r}")
        # A `dry_run` that was read from a missing setting must not make a real change.
        if value is None and keyword != "dry_run":
            continue
        if known.get(flag):
            values = value if isinstance(value, list | tuple) and flag in REPEATED else [value]
            # An f-string would give the name of a member of a (str, Enum), not its value.
            yield from (f"--{flag}=" + _text(keyword, one) for one in values)
        elif not isinstance(value, bool):
            raise TypeError(f"{keyword} must be True or False, not {type(value).__name__}")
        elif (switch := flag if value else f"no-{flag}") in known:
            yield f"--{switch}"


def _text(keyword: str, value: object) -> str:
    match value:
        case str() | os.PathLike():
            return os.fsdecode(value)
        case int() if not isinstance(value, bool):
            return str(int(value))
        case dt.timedelta():
            if value.microseconds or value.days < 0:
                raise InvalidInputError(f"{keyword} must be a whole number of seconds, and not negative")
            return f"{value // dt.timedelta(seconds=1)}s"
        case dt.date():
            return value.isoformat()
        case dt.tzinfo():
            return str(value).removeprefix("UTC") or "UTC"
    raise TypeError(f"{keyword} cannot be a {type(value).__name__}")


def to_keywords(command: str, message: str) -> str:
    """The message, with `--max-rows` spelt `max_rows=`. A quoted flag is the user's own text, and stays."""
    known = flags_of(command)

    def keyword(match: re.Match[str]) -> str:
        flag = match[1]
        if flag not in known:
            return match[0]
        name = RENAMED.get(flag, flag.removeprefix("no-").replace("-", "_"))
        return f"{name}=" if known[flag] else f"{name}={not flag.startswith('no-')}"

    return re.sub(r"(?<![\w'\"/=-])--([a-z][a-z0-9-]*)", keyword, message)


def without_usage(message: str) -> str:
    """What the argument parser says, less its notation and its advice for the shell."""
    if not message.startswith("error: "):
        return message
    problem = message.removeprefix("error: ").split("\n\n")[0]
    problem = re.sub(r"'?(--[a-z0-9-]+)(?: <[^>]*>(?:\.\.\.)?)?'?", r"\1", problem)
    problem = re.sub(r"<(--[^>]*)>", lambda group: " or ".join(group[1].split("|")), problem)
    return re.sub(r"\n\s*", " ", problem)
