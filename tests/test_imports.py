"""The directions that imports run in, as docs/architecture.md gives them."""

import ast
import subprocess
import sys

import pytest

from tests.helpers import ROOT

# Each may import only those before it. Modules directly under tfgcnn/ are for all.
LAYERS = [
    {"shared"},
    {"data"},
    {"text"},
    {"models"},
    {"tasks"},
    {"training", "runs"},
    {"api", "server"},
    {"__init__", "sklearn"},
    {"flags"},
]
RANKS = {part: rank for rank, parts in enumerate(LAYERS) for part in parts}
SOURCES = sorted(path for top in ("tfgcnn", "flags") for path in (ROOT / top).rglob("*.py"))


def part_of(module):
    top, name, *_ = [*module.split("."), "__init__"]
    if top == "flags":
        return top
    if name in RANKS or (ROOT / top / name).is_dir():
        return name
    return "shared" if (ROOT / top / f"{name}.py").exists() else "__init__"


def imports(path):
    """Also those inside functions."""
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level or path.parent.name == "flags", path
            start = "flags" if node.level else node.module
            yield from (f"{start}.{alias.name}" for alias in node.names)


def test_imports_run_one_way_and_only_the_command_line_knows_absl():
    wrong = []
    for path in SOURCES:
        own = part_of(".".join(path.relative_to(ROOT).with_suffix("").parts))
        for module in imports(path):
            top = module.partition(".")[0]
            if top in ("tfgcnn", "flags"):
                allowed = (other := part_of(module)) == own or RANKS[other] < RANKS[own]
            else:
                owner = {"absl": "flags", "sklearn": "sklearn", "benchmarks": "", "tests": ""}
                allowed = owner.get(top, own) == own
            if not allowed:
                wrong.append(f"{path.relative_to(ROOT)} imports {module}")
    assert len(SOURCES) > 100 and wrong == []


@pytest.mark.parametrize("module", ["tfgcnn", "flags.cli", "tfgcnn.sklearn"])
def test_an_entry_point_does_not_import_tensorflow(module):
    check = f"import sys, {module}; sys.exit('tensorflow' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", check], cwd=ROOT).returncode == 0
