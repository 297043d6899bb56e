import io
import sys
from pathlib import Path

import numpy as np
import pytest

import tfgcnn
from tests.helpers import (
    assert_identical_arrays,
    fit,
    fit_tiny,
    last_checkpoint,
    make_rows,
    signal_during_step,
    train_tiny,
)
from tfgcnn.engine.training import state
from tfgcnn.engine.training.schedule import Schedule


@pytest.mark.slow
def test_early_stopping_keeps_the_best_weights_not_the_last(capsys):
    swap = {"good": "bad", "bad": "so-so", "so-so": "good"}
    misleading = [(text, swap[label]) for text, label in make_rows(30, seed=1)]
    flags = {"monitor": "loss", "patience": 2, "epochs": 20, "calibrate": False}
    run = train_tiny("run", valid_data=misleading, **flags)
    assert (run.metrics["train"]["best_step"], run.metrics["train"]["steps"]) == (10, 30)
    notes = capsys.readouterr().err
    assert "Stopped early at step 30" in notes
    assert f"valid loss {run.evaluate(misleading)['loss']:.4f}" in notes.partition("(best)")[0]
    kept = sorted(path.name for path in Path("run/checkpoints").iterdir())
    assert kept == ["best.npz", "step-00000030.npz"]


def test_the_loss_breaks_a_tie_in_the_monitored_metric():
    progress = state.TrainState()
    results = [(0.5, 1.0), (0.5, 0.9), (0.5, 0.9), (0.4, 0.1), (0.6, 2.0)]
    verdicts = [
        progress.record_validation({"accuracy": a, "loss": b}, "accuracy") for a, b in results
    ]
    assert verdicts == [True, True, False, False, True]


@pytest.mark.slow
@pytest.mark.parametrize("bad_step", [6, 8])  # Just before a checkpoint too.
def test_a_loss_that_is_not_finite_keeps_the_last_good_checkpoint(train_csv, bad_step):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Schedule, "learning_rate", lambda _, n: 1e38 if n + 1 == bad_step else 0.01)
        with pytest.raises(tfgcnn.UserError, match=r"not finite.*step 4, is kept.* learning_rate"):
            train_tiny("run", train_csv, checkpoint_every=4)
    kept = last_checkpoint("run")
    assert kept.state["step"] == 4
    assert all(np.isfinite(array).all() for array in kept.arrays.values())
    fit(run_dir="run", resume=True, learning_rate=0.001)
    assert last_checkpoint("run").state["step"] == 18


@pytest.mark.slow
def test_float16_lowers_a_loss_scale_that_overflows_and_learns(monkeypatch):
    monkeypatch.setattr(
        "tfgcnn.engine.training.trainer.TrainState", lambda: state.TrainState(loss_scale=2.0**28)
    )
    run = train_tiny("run", precision="float16", epochs=10, patience=0)
    assert 1 < last_checkpoint("run").state["loss_scale"] < 2.0**28
    assert run.metrics["valid"]["accuracy"] >= 0.9


@pytest.mark.slow
def test_a_damaged_checkpoint_falls_back_to_the_one_before(monkeypatch, train_csv, capsys):
    fit_tiny("whole", train_csv)
    signal_during_step(monkeypatch, 12)
    with pytest.raises(tfgcnn.Interrupted):
        train_tiny("run", train_csv)
    path = last_checkpoint("run").path
    path.write_bytes(path.read_bytes()[:-99])
    fit(run_dir="run", resume=True)
    assert "step-00000012.npz is damaged" in capsys.readouterr().err
    assert_identical_arrays(last_checkpoint("run").arrays, last_checkpoint("whole").arrays)


@pytest.mark.slow
@pytest.mark.parametrize("terminal", [True, False])
def test_a_terminal_gets_a_bar_and_a_log_gets_lines(monkeypatch, terminal):
    screen = io.StringIO()
    screen.isatty = lambda: terminal
    monkeypatch.setattr(sys, "stderr", screen)
    fit_tiny("run")
    shown = screen.getvalue()
    assert ("\r" in shown) == ("%|" in shown) == terminal
    for expected in ("ETA", "texts/s", "CPU:0", "float32", "parameters"):
        assert expected in shown
