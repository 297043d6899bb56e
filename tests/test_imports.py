"""The directions that imports run in, as docs/architecture.md gives them."""

import ast
import graphlib
import importlib.util
import re
import subprocess
import sys

import pytest

from tests.helpers import ROOT
from tfgcnn.settings import catalog

# Each part may import these, and all that they may.
BELOW = {
    "flags": {"tfgcnn"},
    "sklearn": {"api"},
    "tfgcnn": {"api"},
    "datasets": {"lm"},
    "api": {"export", "cluster", "server", "review", "teacher", "corpus"},
    "export": {"classify", "translate", "encoder"},
    "encoder": {"classify"},
    "translate": {"lm", "rows"},
    "classify": {"rows", "models"},
    "rows": {"token_store"},
    "token_store": {"engine"},
    "lm": {"models"},
    "models": {"engine"},
    "layers": {"classify"},
    "cluster": {"engine"},
    "server": {"runs"},
    "review": {"data"},
    "corpus": {"data"},
    "teacher": {"runs", "data"},
    "engine": {"runs", "data"},
    "runs": {"settings", "inference"},
    "data": {"settings", "inference"},
    "lite": {"fasttext"},
    "datatrove": {"inference"},
    "fasttext": {"inference"},
    "inference": {"base"},
    "settings": {"base"},
    "base": set(),
    "tasks": set(),
}
WITH_TENSORFLOW = {"engine", "rows", "classify", "lm", "translate", "export", "cluster"}
WITH_TENSORFLOW |= {"datasets", "layers", "models", "token_store", "encoder"}
LOADERS = {"tfgcnn.base.tf_setup", "tfgcnn.data.formats.tfds", "tfgcnn.settings.own_network"}
LIBRARIES = {
    "tensorflow": WITH_TENSORFLOW,
    "keras": WITH_TENSORFLOW,
    "absl": {"flags"},
    "datatrove": {"datatrove"},
    "sklearn": {"sklearn", "teacher", "review"},
    **{name: {"teacher"} for name in ("torch", "transformers", "sentence_transformers")},
    **dict.fromkeys(("unittest", "tests", "benchmarks"), frozenset()),
}
# What tfgcnn-lite ships under another name, besides the parts that `is_lite` names.
LITE_BASE = {
    "tfgcnn.base",
    *(f"tfgcnn.base.{name}" for name in ("errors", "formatting", "intervals", "version")),
}
MODULES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): path
    for top in ("tfgcnn", "flags")
    for path in (ROOT / top).rglob("*.py")
}


def part_of(module):
    top, *rest = module.split(".")
    if top == "flags" or not rest:
        return top
    return rest[1] if rest[0] == "tasks" and rest[1:] else rest[0]


def reach(part):
    return {part}.union(*map(reach, BELOW[part]))


def is_lite(module):
    return module in LITE_BASE or part_of(module) in ("lite", "fasttext", "datatrove", "inference")


def imports(module):
    """Also those inside functions, and those only for type checking."""
    for node in ast.walk(ast.parse(MODULES[module].read_text("utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            if is_lite(module):
                assert node.level or not node.module.startswith("tfgcnn"), module
            else:
                assert not node.level or part_of(module) == "flags", module
            package = ".".join(MODULES[module].parent.relative_to(ROOT).parts)
            source = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
            for alias in node.names:
                yield name if (name := f"{source}.{alias.name}") in MODULES else source


@pytest.fixture(scope="module")
def graph():
    assert len(MODULES) > 100
    return {module: set(imports(module)) for module in MODULES}


def test_imports_run_one_way(graph):
    def allowed(module, other):
        if other in MODULES:
            return part_of(other) in reach(part_of(module))
        owners = LIBRARIES.get(other.partition(".")[0])
        return (
            owners is None
            or part_of(module) in owners
            or (owners is WITH_TENSORFLOW and module in LOADERS)
        )

    pairs = ((module, other) for module, others in graph.items() for other in others)
    assert [pair for pair in pairs if not allowed(*pair)] == []


def test_the_light_package_needs_only_its_own_files_numpy_and_onnxruntime(graph):
    needed = set().union(*(graph[module] for module in filter(is_lite, MODULES)))
    assert all(map(is_lite, needed & MODULES.keys()))
    libraries = {name.partition(".")[0] for name in needed - MODULES.keys()}
    # Only the block for datatrove imports that, and nothing imports the block.
    assert libraries - sys.stdlib_module_names == {"numpy", "onnxruntime", "datatrove"}


def test_one_module_imports_onnxruntime():
    """The one that turns its telemetry off."""
    statement = re.compile(r"^\s*(import|from) onnxruntime\b", re.MULTILINE)
    folders = "tfgcnn", "flags", "benchmarks", "examples", "tests"
    paths = [path for folder in folders for path in (ROOT / folder).rglob("*.py")]
    importers = [path for path in paths if statement.search(path.read_text("utf-8"))]
    assert importers == [MODULES["tfgcnn.inference.runtime"]]


@pytest.mark.parametrize(("given", "expected"), [(None, "1"), ("0", "0")])
def test_telemetry_is_off_before_onnxruntime_loads_unless_the_user_chose(
    monkeypatch, given, expected
):
    program = """
import os, sys

class StopBeforeLoading:
    def find_spec(name, *_):
        if name == "onnxruntime":
            sys.exit(f"saw {os.environ.get('ORT_DISABLE_TELEMETRY')}")

sys.meta_path.insert(0, StopBeforeLoading)
import tfgcnn.inference.onnx_model
"""
    monkeypatch.delenv("ORT_DISABLE_TELEMETRY", raising=False)
    if given is not None:
        monkeypatch.setenv("ORT_DISABLE_TELEMETRY", given)
    done = subprocess.run([sys.executable, "-c", program], cwd=ROOT, capture_output=True, text=True)
    assert done.stderr == f"saw {expected}\n"


def test_there_is_no_circle_even_inside_a_folder(graph):
    assert set(graphlib.TopologicalSorter(graph).static_order()) >= MODULES.keys()


def test_every_row_of_the_catalog_names_a_class():
    models = [model for task in catalog.TASKS.values() for model in task.models.values()]
    for row in (*catalog.TASKS.values(), *catalog.TARGETS.values(), *models):
        assert isinstance(catalog.class_of(row), type), row


def test_the_command_line_starts_without_the_libraries_that_a_server_lacks():
    check = "import sys, flags.cli, tfgcnn.api.serve; print(*sys.modules)"
    imported = subprocess.check_output([sys.executable, "-c", check], cwd=ROOT, text=True).split()
    assert not {"scipy", "pyarrow", "chardet", "pandas"} & set(imported)


def test_no_entry_point_imports_tensorflow():
    check = "import sys, tfgcnn, tfgcnn.sklearn, flags.cli; sys.exit('tensorflow' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", check], cwd=ROOT).returncode == 0


@pytest.mark.slow
def test_the_data_tests_run_without_tensorflow():
    program = "import sys, pytest; sys.modules['tensorflow'] = None; sys.exit(pytest.main())"
    arguments = ["-q", "tests/data", "--ignore=tests/data/test_tfds.py", "-m", "not slow"]
    done = subprocess.run([sys.executable, "-c", program, *arguments], cwd=ROOT)
    assert done.returncode == 0
