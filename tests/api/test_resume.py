import json
import shutil
from pathlib import Path

import pytest

import tfgcnn
from tests.helpers import (
    TINY,
    as_flags,
    assert_identical_arrays,
    last_checkpoint,
    make_rows,
    signal_during_step,
    train_tiny,
    write_csv,
)
from tests.jobs import assert_same_metrics
from tfgcnn.runs.folder import RunFolder


@pytest.fixture
def copy(run):
    return Path(shutil.copytree(run.run_dir, "copy"))


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"model": "text_cnn"}, "model from gate_cnn to text_cnn"),
        (
            {"filter_sizes": [4], "seed": 1},
            "filter_sizes from 2,3 to 4, and of seed from 0 to 1",
        ),
        ({"max_length": 9}, "max_length from 500 to 9"),
        ({"batch_size": 8}, "batch_size from 16 to 8"),
        ({"preset": "plain"}, "preset from unset to plain"),
        ({"train_data": make_rows(149)}, "training data .* has 149 rows, and the run had 150"),
        ({"train_data": make_rows(seed=1)}, "training data .* content or order differs"),
        ({"valid_data": make_rows()}, "had no valid_data"),
    ],
)
def test_a_change_of_model_or_data_is_refused_by_name(copy, flags, message):
    before = contents(copy)
    with pytest.raises(tfgcnn.UserError, match=message):
        tfgcnn.train(run_dir=copy, resume=True, **flags)
    assert contents(copy) == before


def test_a_finished_run_is_left_as_it_is_even_if_its_data_moved(copy, train_csv):
    before = contents(copy)
    tfgcnn.train(shutil.copy(train_csv, "moved.csv"), run_dir=copy, resume=True, **TINY)
    after = contents(copy)
    assert json.loads(after.pop(copy / "run.json"))["config"]["train_data"].endswith("moved.csv")
    assert b"moved.csv" in after.pop(copy / "report.html")  # In the command that repeats the run.
    del before[copy / "run.json"], before[copy / "report.html"]
    assert after == before


@pytest.mark.parametrize("missing", ["export", "metrics.json"])
def test_missing_outputs_are_completed(copy, run, missing):
    (copy / missing).rename("aside")
    assert tfgcnn.train(run_dir=copy, resume=True).metrics == run.metrics
    assert [path.name for path in (copy / "export").iterdir()] == ["1"]


@pytest.mark.slow
def test_a_run_works_and_completes_its_export_without_its_data():
    data = write_csv(Path("data.csv"), make_rows())
    before = train_tiny("run", data).predict(["great"])
    data.unlink()
    Path("run").rename("moved")
    shutil.rmtree("moved/export")
    assert tfgcnn.train(run_dir="moved", resume=True).predict(["great"]) == before
    assert Path("moved/export/1/saved_model.pb").exists()


@pytest.mark.slow
def test_raising_epochs_is_announced_and_adds_an_export(train_csv, capsys):
    flags = {"decay": "none", "warmup_steps": 0, "valid_fraction": 0}
    train_tiny("whole", train_csv, epochs=2, **flags)
    train_tiny("run", train_csv, epochs=1, **flags)
    longer = tfgcnn.train(run_dir="run", resume=True, epochs=2)
    assert "Changing epochs from 1 to 2." in capsys.readouterr().err
    assert longer.metrics["train"]["steps"] == 20
    assert sorted(path.name for path in Path("run/export").iterdir()) == ["1", "2"]
    assert_identical_arrays(last_checkpoint("run").arrays, last_checkpoint("whole").arrays)


@pytest.mark.slow
def test_resume_finds_the_unfinished_run_and_can_cut_it_short(cli, monkeypatch, train_csv):
    signal_during_step(monkeypatch, 5)
    stopped = cli(f"--train_data={train_csv}", "--epochs=2", *as_flags(TINY))
    (folder,) = Path("runs").iterdir()
    assert stopped.status == 130
    assert f" --resume --run_dir={folder}" in stopped.err
    assert f"is unfinished; to take it, pass --run_dir={folder}" in cli("predict").err
    assert "unfinished" in cli("predict", f"--run_dir={folder}", stdin=b"great\n").err

    resumed = cli("--resume", "--max_steps=3", "--json")
    assert f"newest unfinished run, {folder}" in resumed.err
    assert json.loads(resumed.out)["train"]["best_step"] == 5
    assert f"newest finished run, {folder}" in cli("predict").err
    assert "no unfinished run" in cli("--resume").err


@pytest.mark.slow
def test_resume_without_a_checkpoint_starts_at_step_0(copy, run):
    shutil.rmtree(copy / "checkpoints")
    tfgcnn.train(run_dir=copy, resume=True)
    assert_identical_arrays(last_checkpoint(copy).arrays, last_checkpoint(run.run_dir).arrays)
    assert train_tiny("new", resume=True).metrics["train"]["steps"] == 18


def test_a_second_writer_is_refused(copy):
    with RunFolder(copy).claimed(), pytest.raises(tfgcnn.UserError, match="Another process"):
        tfgcnn.train(run_dir=copy, resume=True)


@pytest.mark.slow
def test_flags_that_trained_nothing_are_not_recorded(copy):
    before = contents(copy)
    tfgcnn.train(run_dir=copy, resume=True, max_steps=5, learning_rate=0.5, replicas=2)
    assert contents(copy) == before


@pytest.mark.slow
def test_lost_best_weights_are_chosen_anew_with_their_own_metrics(capsys):
    misleading = [("great", "bad"), ("awful", "good")]
    flags = {"valid_data": misleading, "monitor": "loss", "patience": 1, "epochs": 9}
    assert train_tiny("run", **flags).metrics["train"]["best_step"] == 10
    Path("run/checkpoints/best.npz").unlink()
    again = train_tiny("run", resume=True, **flags)
    assert "best.npz is lost" in capsys.readouterr().err
    assert again.metrics["train"]["best_step"] > 10
    assert_same_metrics(again.metrics["valid"], again.evaluate(misleading))


@pytest.mark.slow
def test_a_run_trains_on_without_test_data_that_is_gone(train_csv, capsys):
    train_tiny("run", train_csv, test_data=shutil.copy(train_csv, "test.csv"), epochs=1)
    Path("test.csv").unlink()
    assert tfgcnn.train(run_dir="run", resume=True, epochs=2).metrics["test"] is None
    assert "without the run's test data" in capsys.readouterr().err


@pytest.mark.slow
def test_other_weights_of_the_same_step_get_their_own_export(train_csv):
    train_tiny("run", train_csv, max_steps=3)
    shutil.rmtree("run/checkpoints")
    tfgcnn.train(run_dir="run", resume=True, learning_rate=0.001)
    assert sorted(path.name for path in Path("run/export").iterdir()) == ["1", "2"]
