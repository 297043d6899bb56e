"""`predict` reads what training reads, and gives one result for each record."""

import csv
import gzip
import json
from pathlib import Path

import pandas as pd
import pytest

from tests.helpers import make_rows, train_tiny, write_csv

TEXTS = ["great", "", "awful, dull"]
INPUTS = {
    "a.csv": 'id;Text\n1;great\n2;\n3;"awful, dull"\n',
    "b.csv": 'text\ngreat\n\n"awful, dull"\n',
    "a.tsv": "Tickets\n\nid\tmessage\n1\tgreat\n\t\n3\tawful, dull\n",
    "a.jsonl": '{"text": "great"}\n{"id": 2}\n{"text": "awful, dull"}\n',
    "a.json": '["great", null, "awful, dull"]',
    "a.txt": "great\n\nawful, dull\n",
    "b.txt": "__label__good great\n__label__bad\n__label__bad awful, dull\n",
}


def results(cli, run, *flags, stdin=b""):
    status, out, err = cli("predict", f"--run_dir={run.run_dir}", "--json", *flags, stdin=stdin)
    assert status == 0, err
    return [json.loads(line)["probability"] for line in out.splitlines()]


def expected(run, texts=TEXTS):
    return pytest.approx([result["probability"] for result in run.predict(texts)], abs=1e-5)


@pytest.mark.parametrize("name", INPUTS)
def test_files(cli, run, name):
    Path(name).write_text(INPUTS[name])
    assert results(cli, run, f"--input={name}") == expected(run)


@pytest.mark.parametrize("name", ["a.csv", "a.jsonl", "a.txt", "b.txt"])
@pytest.mark.parametrize("packing", [bytes, gzip.compress, lambda x: x.decode().encode("utf-16")])
def test_pipes(cli, run, name, packing):
    assert results(cli, run, stdin=packing(INPUTS[name].encode())) == expected(run)


@pytest.mark.parametrize("first", ["Feedback, please", "text, me", "[note] great", "{sic} a;b"])
def test_lines_of_prose_are_never_split(cli, run, first):
    texts = [first, "great, lovely", "awful, dull"]
    Path("a.txt").write_text(content := "\n".join(texts))
    assert results(cli, run, "--input=a.txt") == expected(run, texts)
    assert results(cli, run, stdin=content.encode()) == expected(run, texts)


def test_a_short_first_text_is_not_taken_for_a_header(cli, run):
    texts = ["Great product", *(f"Hi, the plot number {n} was dull" for n in range(12))]
    with Path("a.csv").open("w", newline="") as file:
        csv.writer(file).writerows([text] for text in texts)
    assert (
        "not clear if this is a header"
        in cli("predict", f"--run_dir={run.run_dir}", "--input=a.csv").err
    )
    assert results(cli, run, "--input=a.csv", "--text_column=1") == expected(run, texts)
    Path("a.txt").write_text("\n".join(texts[1:]))
    assert results(cli, run, "--input=a.txt") == expected(run, texts[1:])


def test_another_column_does_not_stand_in_for_a_missing_label(cli, run):
    write_csv(Path("a.csv"), [("great", "good"), ("dull", "bad")] * 3, ("text", "guess"))
    err = cli("evaluate", f"--run_dir={run.run_dir}", "--test_data=a.csv").err
    assert "not clear which column has the labels" in err


def test_a_csv_output_keeps_the_columns_of_every_shard(cli, run):
    Path("d").mkdir()
    pd.DataFrame({"text": ["great"], "sum": [-3.5]}).to_excel("d/1.xlsx", index=False)
    pd.DataFrame({"note": ["=A1"], "text": ["awful"]}).to_parquet("d/2.parquet")
    cli("predict", f"--run_dir={run.run_dir}", "--input=d", "--output=out.csv")
    with Path("out.csv").open(encoding="utf-8-sig", newline="") as file:
        assert [row[:4] for row in csv.reader(file)] == [
            ["text", "sum", "note", "predicted_label"],
            ["great", "-3.5", "", "good"],
            ["awful", "", "'=A1", "bad"],
        ]
    refusal = cli("predict", f"--run_dir={run.run_dir}", "--input=d", "--output=out.xls").err
    assert "Use .csv, .xlsx, .parquet or .jsonl" in refusal
    write_csv(Path("d/3.csv"), make_rows(3))
    refusal = cli("predict", f"--run_dir={run.run_dir}", "--input=d", "--output=d/3.csv").err
    assert "is part of the input" in refusal


@pytest.mark.slow
def test_a_run_remembers_its_columns(cli):
    header = ("Betreff", "Inhalt", "Art", "text")
    write_csv(
        Path("a.csv"), [("the film", text, label, "x") for text, label in make_rows()], header
    )
    run = train_tiny("run", "a.csv", text_column="1,2", label_column=3)
    write_csv(
        Path("b.csv"), [("x", "good", "great", "a plot"), ("x", "bad", "dull", "")], header[::-1]
    )
    texts = ["a plot great", "dull"]
    assert results(cli, run, "--input=b.csv") == expected(run, texts)
    assert run.evaluate("b.csv") == run.evaluate(list(zip(texts, ["good", "bad"], strict=True)))
    write_csv(Path("c.csv"), [("a plot", "great")], ("Titel", "Inhalt"))
    assert "not all are here" in cli("predict", "--run_dir=run", "--input=c.csv").err
