"""What the wheel holds, and that it keeps up with the command line."""

import ast
import dataclasses
import importlib.metadata
import inspect
import json
import re
import subprocess
import sys
from pathlib import Path

import lakecull
import pytest
from lakecull import _keywords, _native, _options

ROOT = Path(__file__).parents[3]
LAKE = "ducklake:sqlite:lake.sqlite"
# What only a shell needs, or the method's result replaces.
NO_METHOD = {"completions"}
NO_KEYWORD = {"json", "yes", "format", "count"}


def python_blocks(page):
    return "".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL))


def test_one_abi3_wheel_requires_no_package(bare):
    wheel = importlib.metadata.distribution("lakecull")
    assert "Tag: cp310-abi3-" in wheel.read_text("WHEEL")
    assert [need for need in wheel.requires or [] if "extra ==" not in need] == []
    assert bare("lakecull", "--version").stdout == f"lakecull {lakecull.__version__}\n"
    assert bare("python", "-m", "lakecull", "--version").stdout == f"lakecull {wheel.version}\n"
    assert "No module named 'pyarrow'" in bare("python", "-c", "import pyarrow", status=1).stderr


def test_the_command_keeps_its_flags_and_exit_statuses(table, bare):
    assert "Usage: lakecull delete" in bare("lakecull", "delete", LAKE, "t", status=2).stderr
    assert "--max-rows" in bare("lakecull", "delete", LAKE, "t", "--all", "--max-rows", "1", status=4).stderr
    bare("lakecull", "delete", LAKE, "t", "--where", "id > 1")
    assert bare("lakecull", "scan", LAKE, "t").stdout == "id,name\n1,a\n"


def test_the_recipes_run_with_no_other_package(bare, rows):
    recipes = (ROOT / "docs/python.md").read_text().partition("## Recipes")[2].partition("\n## ")[0]
    output = bare("python", "-c", python_blocks(recipes)).stdout
    assert output.splitlines() == re.findall(r"print\(.*\)  # (.*)", recipes)
    assert rows(lakecull.connect(LAKE).table("events"), columns=["user_id"]) == [("012",), ("031",), ("044",), ("058",)]


def test_the_whole_page_and_the_readme_run(tmp_path):
    scope = {}
    exec(python_blocks((ROOT / "docs/python.md").read_text()), scope)
    exec(python_blocks((ROOT / "README.md").read_text()), scope)
    assert scope["receipt"].complete


def test_the_stubs_match_the_module_and_catch_a_mistake():
    def run(*arguments):
        environment = {"PYTHONPATH": str(Path(lakecull.__file__).parents[1])}
        return subprocess.run([sys.executable, "-m", *arguments], env=environment, capture_output=True, text=True)

    checked = run("mypy.stubtest", "lakecull._native")
    assert checked.returncode == 0, checked.stdout
    Path("use.py").write_text(
        "import lakecull\n"
        "table = lakecull.connect('x').table('t')\n"
        "count: int = table.delete('true', max_rows=1).rows_deleted\n"
        "table.delete('true', dryrun=True)\n"
    )
    errors = [line for line in run("mypy", "use.py").stdout.splitlines() if ": error:" in line]
    assert [line.split(":")[1] for line in errors] == ["4"], errors


def keywords_of(function):
    names = set()
    for parameter in inspect.signature(function).parameters.values():
        if parameter.kind is parameter.VAR_KEYWORD:
            names |= set(getattr(_options, ast.parse(parameter.annotation).body[0].value.slice.id).__annotations__)
        else:
            names.add(parameter.name)
    return names


@pytest.mark.parametrize("command", sorted(_native.commands().keys() - NO_METHOD))
def test_each_command_has_a_method_and_each_flag_a_keyword(command):
    methods = [
        getattr(owner, command) for owner in (lakecull.Table, lakecull.Lake, lakecull) if hasattr(owner, command)
    ]
    assert methods
    flags = _native.commands()[command].keys() - NO_KEYWORD
    wanted = {_keywords.RENAMED.get(flag, flag.removeprefix("no-").replace("-", "_")) for flag in flags}
    for method in methods:
        assert wanted - keywords_of(method) - keywords_of(lakecull.connect) == set()
        assert keywords_of(method) - wanted <= {"self", "values", "statement", "job", "storage_options", "progress"}


@pytest.mark.parametrize(
    ("record", "arguments", "path"),
    [
        (lakecull.Report, ["delete", LAKE, "t", "--all", "--dry-run", "--sample", "1"], []),
        (lakecull.Receipt, ["erase", LAKE, "t", "--where", "id = 1"], []),
        (lakecull.Remnant, ["erase", LAKE, "t", "--where", "id = 1", "--dry-run"], ["remaining", 0]),
        (lakecull.CompactReport, ["compact", LAKE, "t"], []),
        (lakecull.RepairReport, ["repair", LAKE, "t"], []),
        (lakecull.ExpireReport, ["expire", LAKE, "--older-than", "1d"], []),
        (lakecull.CleanupReport, ["cleanup", LAKE], []),
        (lakecull.Commit, ["history", LAKE, "t"], ["snapshots", 0]),
        (lakecull.CheckReport, ["check", LAKE, "t"], []),
        (lakecull.Gain, ["check", LAKE, "t"], ["compaction"]),
        (lakecull.Finding, ["check", LAKE, "t"], ["findings", 0]),
        (lakecull.TableSize, ["tables", LAKE], ["tables", 0]),
        (lakecull.Description, ["describe", LAKE, "t"], []),
        (lakecull.Column, ["describe", LAKE, "t"], ["columns", 0]),
        (lakecull.JobReport, ["run", "job.toml"], []),
        (lakecull.StepResult, ["run", "job.toml"], ["results", 0]),
    ],
)
def test_a_report_has_the_keys_of_the_json(table, bare, record, arguments, path):
    next(Path().rglob("*.parquet")).with_name("stray.parquet").write_bytes(b"")
    Path("job.toml").write_text(f'lake = "{LAKE}"\n[[step]]\ncommand = "compact"\ntables = "*"\n')
    printed = json.loads(bare("lakecull", *arguments, "--json").stdout)
    for step in path:
        printed = printed[step]
    only_on_failure = {"error"} if record is lakecull.TableSize else set()
    assert {field.name for field in dataclasses.fields(record)} == printed.keys() | only_on_failure
