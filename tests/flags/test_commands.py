import csv
import json
from pathlib import Path
from unittest import mock

import pytest

from flags.definitions import COMMANDS
from tests.helpers import TINY, as_flags, make_lines, make_rows, train_tiny, write_csv
from tests.jobs import make_translations


@pytest.fixture
def predict(cli, run):
    return lambda *flags, **options: cli("predict", f"--run_dir={run.run_dir}", *flags, **options)


@pytest.mark.slow
def test_train_on_polarity_files_with_a_flagfile_prints_only_json(cli):
    for name, wanted in (("pos", "good"), ("neg", "bad")):
        Path(name).write_text("".join(f"{t}\n" for t, label in make_rows() if label == wanted))
    Path("flags.txt").write_text("\n".join([*as_flags(TINY), "--epochs=9", "--max_length=12"]))
    files = ["--positive_data_file=pos", "--negative_data_file=neg"]
    status, out, err = cli("--flagfile=flags.txt", "--epochs=1", "--json", "--run_dir=r", *files)
    metrics = json.loads(out)
    assert status == 0
    assert metrics == json.loads(Path("r/metrics.json").read_text())
    assert metrics["train"]["steps"] == 6
    assert list(metrics["valid"]["per_label"]) == ["negative", "positive"]
    assert "of 100 texts to the first 12 tokens" in err
    assert "r/export/1" in err
    assert json.loads(cli("evaluate", "--run_dir=r", "--json", *files).out)["count"] == 100


def test_evaluate_prints_a_row_for_each_label(cli, run):
    write_csv(Path("test.csv"), [("great", "good"), ("awful", "\x1b[31m新")])
    out = cli("evaluate", f"--run_dir={run.run_dir}", "--test_data=test.csv").out.splitlines()
    assert out[0].startswith("accuracy 0.5000")
    assert out[1].startswith("95% interval of the accuracy")
    assert out[6].split() == ["good", "1.0000", "1.0000", "1.0000", "1"]
    assert out[8].startswith(r"\x1b[31m新")
    assert out[8].endswith("(never seen in training)")
    assert out[10].split() == ["--threshold", "coverage", "accuracy"]
    assert out[11].split()[1:] == ["100.0%", "0.5000"]


def test_export_prints_the_new_version(cli, run):
    assert cli("export", f"--run_dir={run.run_dir}", "--output=m").out == "m/1\n"


def test_predict_gives_one_line_for_each_line(predict, run):
    texts = ["great", "", 'awful, "really\u2028so', "okay"]
    stdin = "\r\n".join(texts).encode()
    results = [json.loads(line) for line in predict("--json", stdin=stdin).out.splitlines()]
    assert [result["label"] for result in results] == [r["label"] for r in run.predict(texts)]
    assert predict(stdin=stdin).out.splitlines() == [
        f"{result['label']}\t{result['probability']:.4f}" for result in results
    ]
    assert predict("--top_k=2", stdin=b"great").out.count("\t") == 3


def test_predict_keeps_the_order_across_blocks_and_counts_cut_texts(predict):
    Path("in.txt").write_text("great\nthe film was awful\n" * 5000 + "okay " * 600)
    outcome = predict("--input=in.txt", "--output=out.jsonl")
    labels = [json.loads(line)["label"] for line in Path("out.jsonl").read_text().splitlines()]
    assert labels == ["good", "bad"] * 5000 + ["so-so"]
    assert "cut 1 of 10,001 texts" in outcome.err


def test_csv_output_keeps_the_columns_and_runs_no_formula(predict):
    rows = [("-3.5", "great", "x"), ("=1+1", "awful\nfilm", " @a"), ("7", "", "")]
    write_csv(Path("in.csv"), rows, header=("id", "text", "predicted_label"))
    assert predict("--input=in.csv", "--output=out.csv").status == 0
    with Path("out.csv").open(encoding="utf-8-sig", newline="") as file:
        header, *written = csv.reader(file)
    assert header[2:] == ["predicted_label", "predicted_label_2", "predicted_probability_2"]
    assert [row[:4] for row in written[:2]] == [
        ["-3.5", "great", "x", "good"],
        ["'=1+1", "awful\nfilm", "' @a", "bad"],
    ]
    assert len(written) == 3


@pytest.mark.slow
def test_a_label_cannot_break_the_lines_or_drive_the_terminal(cli):
    train_tiny("run", [("one", "a\nb\t\x1b[0m"), ("two", "c\nd")], epochs=1, min_count=1)
    out = cli("predict", "--run_dir=run", "--top_k=2", stdin=b"one").out
    assert (out.count("\n"), out.count("\t"), out.count("\x1b")) == (1, 3, 0)


@pytest.mark.parametrize("output", ["in.txt", "./in.txt", "soft.txt", "hard.txt"])
def test_predict_never_writes_over_its_input(predict, output):
    Path("in.txt").write_text("great\n")
    Path("soft.txt").symlink_to("in.txt")
    Path("hard.txt").hardlink_to("in.txt")
    assert "is the input file itself" in predict("--input=in.txt", f"--output={output}").err
    assert Path("in.txt").read_text() == "great\n"


def test_a_bad_row_leaves_an_earlier_output_whole(predict):
    Path("in.csv").write_text("text\ngreat\na,b\n")
    Path("out.txt").write_text("earlier")
    assert "in.csv, row 3" in predict("--input=in.csv", "--output=out.txt").err
    assert Path("out.txt").read_text() == "earlier"
    assert sorted(path.name for path in Path().iterdir()) == ["in.csv", "out.txt"]


def test_a_bad_byte_in_a_pipe_is_named_after_the_lines_before_it_are_answered(predict):
    status, out, err = predict(stdin=b"great\nawful\ncaf\xe9 film\n")
    assert (status, out.count("\n")) == (1, 2)
    assert "standard input, line 3" in err


@pytest.mark.parametrize("command", COMMANDS)
def test_help_is_short_and_helpfull_is_whole(cli, command):
    assert cli(command, "--help").out.count("\n  --") <= 10
    assert cli(command, "--helpfull").out.count("\n  --") == len(COMMANDS[command].flags)


@pytest.mark.slow
def test_a_tilde_means_home_in_every_path(cli, monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))
    write_csv(Path("a.csv"), make_rows())
    for command in (
        ["train", "--train_data=~/a.csv", "--max_steps=1", *as_flags(TINY)],
        ["evaluate", "--test_data=~/a.csv"],
        ["predict", "--input=~/a.csv", "--output=~/b.csv"],
        ["export", "--output=~/m"],
    ):
        assert cli(*command, "--run_dir=~/r").status == 0
    assert sorted(path.name for path in Path().iterdir()) == ["a.csv", "b.csv", "m", "r"]


def test_csv_in_a_pipe_is_read_as_a_table(predict):
    table = b"id,text\n1,great\n"
    assert "text in column 'text'" in predict(stdin=table).err
    assert predict("--text_column=text", stdin=table).out.startswith("good\t")


@pytest.mark.slow
def test_labels_that_are_nearly_all_different_get_a_hint(cli):
    write_csv(Path("a.csv"), [("good", f"text {number}") for number in range(30)])
    assert "wrong column" in cli("--train_data=a.csv", "--max_steps=1", *as_flags(TINY)).err


def test_running_out_of_memory_is_explained(cli, train_csv, monkeypatch):
    monkeypatch.setattr("tfgcnn.tasks.classify.task.Classifier", mock.Mock(side_effect=MemoryError))
    assert "Error: There is not enough memory" in cli(f"--train_data={train_csv}").err


def test_escaped_cells_are_counted_and_can_be_left_alone(predict):
    write_csv(Path("in.csv"), [("+44 20 7946", "great"), ("=1", "@a")], header=("phone", "text"))
    assert "Put ' before 3 cells" in predict("--input=in.csv", "--output=out.csv").err
    assert "Put '" not in predict("--input=in.csv", "--output=out.csv", "--noescape_formulas").err
    assert "\n+44 20 7946,great" in Path("out.csv").read_text("utf-8")
    assert "only to a .csv" in predict("--noescape_formulas").err


def test_evaluate_counts_the_rows_that_the_run_trained_on(run, capsys):
    run.evaluate([("never seen", "good")])
    assert "training data" not in capsys.readouterr().err
    trained_on = [row for row in make_rows() if row[0] == "great"][:1]
    run.evaluate([("never seen", "good"), *trained_on])
    assert "1 of 2 rows have a text from the training data" in capsys.readouterr().err


@pytest.mark.slow
def test_evaluate_says_so_for_a_translator_and_a_language_model_too(
    trained_job, trained_lm, capsys
):
    trained_job("gated_translator").evaluate(make_translations()[:20])
    trained_lm("gate_cnn").evaluate(make_lines())
    notes = capsys.readouterr().err
    assert "have a text from the training data" in notes and "is the training text" in notes


def test_workers_are_refused_on_windows(cli, train_csv, monkeypatch):
    monkeypatch.setattr("tfgcnn.api.train.sys", mock.Mock(platform="win32"))
    assert "does not run on Windows" in cli(f"--train_data={train_csv}", "--workers=2").err
