"""The benchmarks still run. Nothing here looks at a time."""

import ast
import re
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

from slideomics.cli import COMMANDS, GDC_COMMANDS

ROOT = Path(__file__).parents[1]


def speed(*options):
    command = [sys.executable, "-m", "benches.speed", *map(str, options)]
    return subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=True).stdout


@pytest.mark.parametrize("task", ["delaunay_edges`, grid", "slideomics clinical"])
def test_a_function_and_a_command_get_a_time_and_a_peak(task):
    (row,) = (line for line in speed("--only", task, "--sizes", "small").splitlines() if task in line)
    assert re.match(r" [\d.,]+ m?s, [\d.]+ GB", row.split("|")[3])
    assert ("SciPy (" in row) == ("delaunay" in task)


def test_the_docs_have_a_row_for_each_task_and_each_command_has_a_task(monkeypatch):
    monkeypatch.syspath_prepend(ROOT)
    from benches.speed.tasks import TASKS

    names = [task.name for tasks in TASKS.values() for task in tasks]
    page = (ROOT / "docs/benchmarks.md").read_text()
    assert [name for name in names if f"| {name}" not in page] == []
    for command in [*COMMANDS, *GDC_COMMANDS]:
        assert any(re.search(rf"`(slideomics|gdc) {command}\b", name) for name in names), command


def test_all_that_the_benchmarks_import_from_the_package_exists():
    nodes = (node for file in ROOT.glob("benches/**/*.py") for node in ast.walk(ast.parse(file.read_text())))
    imports = [n for n in nodes if isinstance(n, ast.ImportFrom) and n.module.startswith("slideomics")]
    assert imports
    for node in imports:
        if "openvino" not in node.module or find_spec("openvino"):
            exec(ast.unparse(node), {})
