import json
import statistics
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tfgcnn
from tests.helpers import (
    TINY,
    as_flags,
    assert_identical_arrays,
    assert_same,
    best_arrays,
    make_rows,
    signal_during_step,
    train_tiny,
    untrained,
    write_csv,
)
from tfgcnn.data.splits.stratified import stratified_folds
from tfgcnn.engine.training.schedule import Schedule
from tfgcnn.engine.training.step import TrainStep
from tfgcnn.engine.training.trainer import Trainer
from tfgcnn.settings.config import from_stored, resolve

# Only its own word tells a row's label, so a model that gets it right has trained on it.
NOISE = [(f"w{number}", "ab"[number % 7 % 2]) for number in range(200)]
MEMORISE = {"min_count": 1, "subwords": False, "valid_fraction": 0.3, "patience": 0}
ANEW = {**MEMORISE, "refit": True, "refit_from_scratch": True}


def words(folder):
    return set(json.loads(Path(folder, "vocabulary.json").read_text()))


@pytest.mark.slow
def test_the_final_model_has_seen_all_rows_and_validation_has_not(monkeypatch):
    flags = {**ANEW, "calibrate": False}
    whole = train_tiny("whole", NOISE, **flags)
    assert whole.metrics["valid"]["accuracy"] < 0.75
    assert whole.evaluate(NOISE)["accuracy"] == 1
    assert (len(words("whole")), len(words("whole/refit"))) == (140, 200)
    effort = whole.metrics["train"]
    assert [effort[name] for name in ("steps", "best_step", "refit_steps")] == [18, 18, 26]

    signal_during_step(monkeypatch, 22)  # Only the second fit gets that far.
    with pytest.raises(tfgcnn.Interrupted):
        train_tiny("parts", NOISE, **flags)
    parts = train_tiny("parts", NOISE, resume=True, **flags)
    assert_identical_arrays(best_arrays("parts/refit"), best_arrays("whole/refit"))
    assert parts.metrics["valid"] == whole.metrics["valid"]
    assert tfgcnn.load("parts").predict(["w5"]) == whole.predict(["w5"])

    longer = train_tiny("parts", NOISE, resume=True, **{**flags, "epochs": 3})
    assert longer.metrics["train"]["refit_steps"] == 39
    assert sorted(path.name for path in Path("parts/export").iterdir()) == ["1", "2"]


@pytest.mark.slow
def test_an_early_stop_shortens_the_second_fit_and_fewer_epochs_later_change_nothing():
    flags = {**ANEW, "linear_path": False, "patience": 1, "monitor": "loss"}
    run = train_tiny("run", NOISE, **flags, epochs=20)
    effort = run.metrics["train"]
    assert effort["refit_steps"] == effort["best_step"] // 9 * 13 < effort["steps"] // 9 * 13
    again = train_tiny("run", NOISE, resume=True, **flags, epochs=1)
    assert again.predict(["w5"]) == run.predict(["w5"])
    assert [path.name for path in Path("run/export").iterdir()] == ["1"]


@pytest.mark.slow
def test_given_validation_data_is_never_trained_on():
    flags = {name: value for name, value in TINY.items() if name != "refit"}
    run = tfgcnn.train(make_rows(), valid_data=make_rows(30, 1), max_steps=1, **flags)
    assert not (run.run_dir / "refit").exists()


@given(st.lists(st.integers(0, 40), min_size=1), st.integers(2, 5))
def test_folds_keep_a_texts_rows_together_and_deal_each_label_evenly(texts, folds):
    texts = np.array(texts)
    numbers = stratified_folds(texts % 3, texts, folds, seed=0, barred=[7])
    fold_of = dict(zip(texts, numbers, strict=True))
    assert numbers.tolist() == [fold_of[text] for text in texts]
    assert ((numbers == 0) == (texts == 7)).all()
    for label in range(3):
        own = [fold for text, fold in fold_of.items() if text % 3 == label]
        assert np.ptp(np.bincount(own, minlength=folds + 1)[1:]) <= 1


@pytest.mark.slow
def test_each_row_is_tested_once_by_a_fold_that_never_saw_it(cli, monkeypatch):
    data = write_csv(Path("noise.csv"), NOISE)
    flags = as_flags({**TINY, "valid_fraction": 0, "folds": 2, "epochs": 1, "subwords": False})
    fits, fit = [], Trainer.fit

    def stop_in_the_last_fold(*arguments):
        if len(fits) == 2:
            signal_during_step(monkeypatch, 2)
        fits.append(arguments[0].state.step)
        fit(*arguments)

    monkeypatch.setattr(Trainer, "fit", stop_in_the_last_fold)
    stopped = cli(f"--train_data={data}", "--run_dir=run", *flags)
    assert (stopped.status, stopped.err.split()[-1]) == (130, "--run_dir=run")
    assert "2 folds:    accuracy" in cli("--resume", "--run_dir=run").out
    assert fits == [0, 0, 0, 13, 7, 2]

    folds = tfgcnn.load("run").metrics["folds"]
    each = [json.loads(Path(f"run/fold-{n}/metrics.json").read_text())["test"] for n in (1, 2)]
    accuracies = [result["accuracy"] for result in each]
    assert [result["count"] for result in folds["each"]] == [100, 100]
    assert folds["mean"]["accuracy"] == statistics.fmean(accuracies) < 0.75
    assert folds["std"]["accuracy"] == statistics.stdev(accuracies)
    assert words("run/fold-1") ^ words("run/fold-2") == words("run")


def test_more_folds_than_texts_is_refused():
    with pytest.raises(tfgcnn.UserError, match="4 different texts to hold out, too few for"):
        train_tiny("run", NOISE[:4], folds=5)


@pytest.mark.parametrize("flags", [{"monitor": "loss"}, {"patience": 3}])
def test_a_typed_monitor_or_patience_has_enough_validations_to_act(flags):
    usual, asked = (Schedule.of(resolve(x).training, 100, 4, 100) for x in ({}, flags))
    assert (usual.total_steps // usual.eval_every, asked.total_steps // asked.eval_every) == (4, 8)


@pytest.mark.slow
def test_a_typed_monitor_decides_the_length_of_the_second_fit():
    flags = {**ANEW, "linear_path": False, "epochs": 4, "monitor": "loss"}
    run = train_tiny("run", NOISE, **flags)
    effort = run.metrics["train"]
    assert effort["steps"] == 36 > effort["best_step"]
    assert effort["refit_steps"] == effort["best_step"] // 9 * 13


GO_ON = {**MEMORISE, "refit": True}


def test_typing_a_default_changes_nothing_and_an_old_run_keeps_its_recipe():
    configs = resolve({}), resolve({"refit": True}), from_stored({"refit": True})
    assert [config.training.refit_from_scratch for config in configs] == [False, False, True]
    assert resolve({"base_epochs": 9}).training.linear_rate == resolve({}).training.linear_rate
    assert [from_stored({"base_epochs": n}).training.linear_rate for n in (3, 4)] == [0.65, 0.45]


def test_the_second_fit_widens_a_numbers_range_and_keeps_its_scale():
    rows = [(f"w{n}", n) for n in range(20)]
    setup = untrained(rows, target="number", **{**GO_ON, "valid_fraction": 0.9})[0]
    first = setup.task.model.scale.values.numpy().tolist()
    assert first[2:] != [0, 19]
    assert setup.refit().task.model.scale.values.numpy().tolist() == [*first[:2], 0, 19]


def test_until_the_second_fit_validation_rows_read_as_unseen_texts():
    setup = untrained(NOISE, **GO_ON)[0]
    alone = untrained(NOISE, **{**MEMORISE, "refit": False})[0]
    assert set(setup.lexicon.ngrams[setup.lexicon.shares > 0]) == set(alone.lexicon.ngrams)
    assert setup.lexicon.texts.tolist() == alone.lexicon.texts.tolist()
    held_out = set(setup.lexicon.vocabulary.words) - set(alone.lexicon.vocabulary.words)
    ids = setup.lexicon.vocabulary.ids(sorted(held_out))
    assert len(ids) == 60 and not setup.task.model.embedding.table.numpy()[ids].any()
    second = setup.refit()
    whole = untrained(NOISE, **{**MEMORISE, "valid_fraction": 0})[0]
    assert second.task is setup.task and second.lexicon.shares.all()
    assert_same(*(one.task.model.linear.log_counts.numpy() for one in (second, whole)))


@pytest.mark.slow
def test_going_on_learns_the_validation_rows_with_one_trace_and_keeps_little(monkeypatch):
    traces, traced = [], TrainStep._step
    monkeypatch.setattr(TrainStep, "_step", lambda *given: traces.append(1) or traced(*given))
    flags = {**GO_ON, "calibrate": False, "epochs": 3, "valid_fraction": 0.4, "batch_size": 8}
    whole = train_tiny("whole", NOISE, **flags)
    assert whole.metrics["valid"]["accuracy"] < 0.75 and whole.evaluate(NOISE)["accuracy"] > 0.97
    assert [whole.metrics["train"][name] for name in ("steps", "refit_steps")] == [45, 60]
    assert len(traces) == 1
    kept = sorted(path.as_posix() for path in Path("whole").rglob("checkpoints/*"))
    first = ["whole/checkpoints/best.npz", "whole/checkpoints/step-00000045.npz"]
    assert kept == [*first, "whole/refit/checkpoints/best.npz"]

    signal_during_step(monkeypatch, 50)  # Only the second fit gets that far.
    with pytest.raises(tfgcnn.Interrupted):
        train_tiny("parts", NOISE, **flags)
    train_tiny("parts", NOISE, resume=True, **flags)
    assert_identical_arrays(best_arrays("parts/refit"), best_arrays("whole/refit"))

    traces.clear()
    Path("whole/metrics.json").unlink()
    again = train_tiny("whole", NOISE, resume=True, **flags)
    assert not traces and again.metrics["train"]["refit_steps"] == 60
    Path("whole/refit/checkpoints/best.npz").write_bytes(b"")
    train_tiny("whole", NOISE, resume=True, **flags)
    assert_identical_arrays(best_arrays("whole/refit"), best_arrays("parts/refit"))


@pytest.mark.slow
def test_after_an_early_stop_it_goes_on_from_the_best_weights():
    flags = {**GO_ON, "linear_path": False, "patience": 2, "monitor": "loss", "epochs": 20}
    with mock.patch("tfgcnn.engine.fit._RATE_TO_GO_ON", 1e-9):
        effort = train_tiny("run", NOISE, **flags).metrics["train"]
    assert effort["best_step"] < effort["steps"]
    assert_same(*(best_arrays(name)["output.kernel"] for name in ("run/refit", "run")))
