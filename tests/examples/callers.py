"""What the tests of programs that call an ONNX file have in common."""

import json
import shutil
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import pytest

from tests.helpers import ODD_TEXTS, ROOT, make_rows
from tests.jobs import assert_same_results

EXAMPLES = ROOT / "examples"
# Each fits on a line, with a tab to spare. One is over the shared runs' --max_length.
TEXTS = [text.replace("\t", " ").replace("\n", " ") for text in ODD_TEXTS]
# Releases of onnxruntime before 1.32 get some int64 operators wrong, but only for a few keys.
TEXTS += [f"{text} plot{n} x{n * n}film {n}" for n, (text, _) in enumerate(make_rows(90, seed=1))]
KINDS = ("label", "multi_label", "number", "pairs", "cascade", "per_label")
DAMAGE = {"cut": "damaged", "flipped": "damaged", "foreign": "not a tfgcnn", "newer": "newer"}


class Case(NamedTuple):
    """An exported file, some texts or pairs, and the results that they must get."""

    path: Path
    rows: list
    expected: list

    def lines(self):
        return "".join(
            (row if isinstance(row, str) else "\t".join(row)) + "\n" for row in self.rows
        )

    def check(self, results):
        names = {name for result in self.expected for name in result}
        # A number's error is relative to the targets' range, which is in the thousands.
        assert_same_results(results, self.expected, 1000 if "value" in names else 1)

    def check_command(self, *command, **options):
        printed = call(*command, input=self.lines(), **options)
        self.check([json.loads(line) for line in printed.splitlines()])


def program(*names):
    return next(filter(None, map(shutil.which, names)), None) or pytest.skip(f"needs {names[0]}")


def call(*command, **options):
    done = subprocess.run(command, capture_output=True, encoding="utf-8", **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def refusal(*command, input="great\n"):
    """The one line that a command fails with."""
    done = subprocess.run(command, input=input, capture_output=True, encoding="utf-8")
    assert (done.returncode, done.stdout) == (1, "")
    (message,) = done.stderr.strip().splitlines()
    return message


def new_environment(folder, *requirements):
    """Returns its Python."""
    python = Path(folder, "bin/python").absolute()
    call(sys.executable, "-m", "venv", "--without-pip", folder)
    call(sys.executable, "-m", "pip", "--python", python, "install", "--no-compile", *requirements)
    return python
