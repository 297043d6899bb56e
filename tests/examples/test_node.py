import shutil
from pathlib import Path

import pytest

from tests.examples.callers import DAMAGE, EXAMPLES, KINDS, call, program, refusal

pytestmark = pytest.mark.slow


@pytest.fixture
def command(javascript):
    return program("node"), javascript / "classify.js"


@pytest.mark.parametrize("kind", KINDS)
def test_node_gives_the_runs_answers(command, case, kind):
    case(kind).check_command(*command, case(kind).path)


@pytest.mark.parametrize("count", [0, 1, 600])
def test_node_answers_any_number_of_empty_lines(command, case, count):
    path, rows, expected = label = case("label")
    assert rows[0] == ""
    label._replace(rows=[""] * count, expected=expected[:1] * count).check_command(*command, path)


@pytest.mark.parametrize("damage", DAMAGE)
def test_node_refuses_a_bad_file(command, damaged, damage):
    assert DAMAGE[damage] in refusal(*command, damaged(damage))


def test_node_refuses_half_a_pair(command, case):
    assert "Line 2 needs two" in refusal(*command, case("pairs").path, input="a\tb\nc\n")


@pytest.mark.parametrize(("given", "expected"), [({}, "1"), ({"ORT_DISABLE_TELEMETRY": "0"}, "0")])
def test_node_turns_telemetry_off_before_onnxruntime_loads(given, expected):
    shutil.copytree(EXAMPLES / "javascript", "js", ignore=shutil.ignore_patterns("node_modules"))
    (stand_in := Path("js/node_modules/onnxruntime-node")).mkdir(parents=True)
    report = "console.log(process.env.ORT_DISABLE_TELEMETRY); process.exit();"
    (stand_in / "index.js").write_text(report)
    assert call(program("node"), "js/classify.js", env=given) == f"{expected}\n"
