import json
import os
import subprocess
import sys
from pathlib import Path

from tests.helpers import REVIEWS, ROOT, write_csv

ROWS = [*REVIEWS, (REVIEWS[0][0].upper(), "Pos"), (REVIEWS[1][0], "pos"), ("", "neg")]


def test_findings(cli):
    write_csv(Path("a.csv"), ROWS, ("Body", "Topic"), "utf-16")
    write_csv(Path("b.csv"), [REVIEWS[2], ("Not seen before", "pos")])
    flags = "inspect", "--train_data=a.csv", "--test_data=b.csv"
    status, out, err = cli(*flags, "--json")
    assert status == 0
    assert json.loads(out) == {
        "rows": 8,
        "labels": {"neg": 3, "pos": 5},
        "skipped": 1,
        "format": "csv",
        "encoding": "utf-16",
        "columns": {"text": "Body", "label": "Topic"},
        "lengths": {
            "characters": {"min": 25, "median": 30, "p95": 31, "max": 31},
            "words": {"min": 5, "median": 6, "p95": 7, "max": 7},
        },
        "duplicates": 2,
        "conflicting_duplicates": 1,
        "shared_with_test": 1,
        "near_copies": 0,
        "near_copies_in_test": 0,
    }
    assert "a.csv: csv, utf-16; text in column 'Body', label in column 'Topic'." in err
    assert "1 test row with a training text" in cli(*flags).out


def test_what_is_shown_stays_text(cli):
    rows = [("red \x1b[31m \u202e", "\x1b[2J"), ("字", "b")]
    write_csv(Path("a.csv"), rows)
    out = cli("inspect", "--train_data=a.csv", "--rows").out
    assert [tuple(json.loads(line).values()) for line in out.splitlines()] == rows
    assert not {"\x1b", "\u202e"} & set(out + cli("inspect", "--train_data=a.csv").out)


def test_a_corpus(cli):
    Path("a.txt").write_text("one, two\nthree, four\n")
    flags = "inspect", "--task=lm", "--train_data=a.txt"
    assert "2 lines, 21 characters" in cli(*flags).out
    assert cli(*flags, "--rows").out == '{"text": "one, two"}\n{"text": "three, four"}\n'


def test_it_needs_no_tensorflow_and_ignores_the_locale():
    write_csv(Path("é.csv"), REVIEWS)
    script = "import sys; sys.modules['tensorflow'] = None; from flags.cli import start; start()"
    locale = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0", "PYTHONPATH": str(ROOT)}
    command = [sys.executable, "-c", script, "inspect", "--rows", "--train_data=é.csv"]
    out = subprocess.run(
        command, env={**os.environ, **locale}, capture_output=True, check=True
    ).stdout
    assert [tuple(json.loads(line).values()) for line in out.splitlines()] == REVIEWS


def test_one_label_is_a_warning(cli):
    Path("a.txt").write_text("text\tlabel\nfine\ta\ngood\ta\n")
    status, _, err = cli("inspect", "--train_data=a.txt", "--delimiter=\\t")
    assert status == 0 and "has only one label, 'a'" in err
