"""A run that keeps every spelling reads other files, and hands its labels on, in the same way."""

import json
from pathlib import Path

import tfgcnn
from tests.helpers import tiny

WORDS = {"US": "ohio", "us": "ourselves", "UK": "london"}
ROWS = [(f"{word} {word} {'x' * n}", label) for label, word in WORDS.items() for n in range(12)]


def test_a_run_remembers_exact_labels(cli):
    Path("a.csv").write_text("text,label\n" + "".join(f"{t},{x}\n" for t, x in ROWS))
    Path("swapped.csv").write_text("text,label\n" + "ohio ohio,us\nourselves ourselves,US\n" * 6)
    flags = tiny(valid_fraction=0, epochs=10)
    run = tfgcnn.train(train_data="a.csv", run_dir="first", exact_labels=True, **flags)
    assert run.labels == sorted(WORDS)
    assert (run.evaluate("a.csv")["accuracy"], run.evaluate("swapped.csv")["accuracy"]) == (1, 0)
    assert sorted(run.compare(run, "a.csv")["per_label"]) == sorted(WORDS)
    others = [row for row in ROWS if row[1] != "us"]
    later = tfgcnn.train(train_data=others, run_dir="later", init_from="first", epochs=1)
    assert later.labels == sorted(WORDS)
    assert later.evaluate("swapped.csv")["accuracy"] == 0
    Path("both.csv").write_text("text,label\none text,US\none text,us\n")
    found = json.loads(cli("inspect", "--train_data=both.csv", "--exact_labels", "--json").out)
    assert found["conflicting_duplicates"] == 1
