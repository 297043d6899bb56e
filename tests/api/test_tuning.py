"""--tune_seconds. A made-up clock sets the number of trials."""

import re
import sys
import types

import optuna
import pytest

import tfgcnn
from tests.helpers import (
    as_flags,
    assert_identical_arrays,
    best_arrays,
    make_rows,
    tiny_config,
    train_tiny,
)
from tfgcnn.api import tuning
from tfgcnn.api.tuning import Trial, winner_of
from tfgcnn.runs.folder import RunFolder
from tfgcnn.runs.record import read_record
from tfgcnn.runs.report.command import command_of


@pytest.fixture
def tried(monkeypatch):
    """Collects each trial's data. A trial takes 10 seconds."""
    seen, really = [], tuning._try

    def try_(data, flags, calibrated):
        return really(data, flags, lambda own: seen.append(own) or calibrated(own))

    monkeypatch.setattr(tuning, "_try", try_)
    monkeypatch.setattr(tuning, "time", types.SimpleNamespace(monotonic=lambda: 10 * len(seen)))
    return seen


@pytest.mark.parametrize(
    ("others", "winner"),
    [
        ([], 0),
        ([(0.497, 0.9)], 0),  # Within luck.
        ([(0.4, 0.79)], 0),  # The monitored figure is worse.
        ([(0.45, 0.9), (0.44, 0.8), (0.3, 0.7)], 2),
    ],
)
def test_the_first_trial_wins_unless_it_is_clearly_beaten(others, winner):
    trials = [Trial({"n": n}, *figures, 1, 1) for n, figures in enumerate([(0.5, 0.8), *others])]
    assert winner_of(trials) is trials[winner]


def test_only_flags_that_apply_and_were_not_typed_are_searched():
    def searched(typed, **flags):
        return set(tuning._space(optuna.distributions, tiny_config(**flags), typed, 4)[0])

    usual = {"learning_rate", "embedding_rate", "epochs", "dropout", "filter_sizes"}
    assert searched([]) == usual
    assert searched(["dropout"], max_steps=9) == usual - {"dropout", "epochs"}
    assert searched([], model="lstm") == searched([], init_from="a") == usual - {"filter_sizes"}


@pytest.mark.slow
def test_the_printed_flags_repeat_the_run_and_a_resume_does_not_search_again(
    cli, train_csv, tried, monkeypatch
):
    monkeypatch.setattr(tuning, "winner_of", lambda trials: trials[-1])
    sizes = {"embedding_dim": 8, "num_filters": 8, "batch_size": 16, "epochs": 2, "refit": False}
    flags = as_flags({**sizes, "train_data": train_csv, "test_data": train_csv, "seed": 1})
    tuned = [*flags, "--nolinear_path", "--tune_seconds=35", "--run_dir=tuned"]
    done = cli(*tuned)
    best = re.search(r"Tuning made 3 trials. The best flags are (.*)", done.err)[1].split()
    assert [set(data.splits) for data in tried] == [{"train"}] * 3
    assert {data.plan.config.training.epochs for data in tried} == {2}
    command = command_of(read_record(RunFolder(tfgcnn.load("tuned").run_dir)))
    assert set(best) < set(command.split()) and "tune_seconds" not in command
    assert cli(*flags, "--nolinear_path", *best, "--run_dir=plain").status == 0
    assert_identical_arrays(best_arrays("tuned"), best_arrays("plain"))
    assert cli(*tuned, "--resume").status == 0 and len(tried) == 3


@pytest.mark.slow
def test_data_too_small_to_validate_trains_with_its_own_flags(tried, caplog):
    run = train_tiny("run", iter(make_rows(30)), tune_seconds=100)
    assert "no validation rows to tune on" in caplog.text
    assert len(tried) == 1 and run.metrics["valid"] is None


def test_it_is_refused_without_optuna_or_validation_and_with_workers(monkeypatch):
    monkeypatch.setitem(sys.modules, "optuna", None)
    for flags, message in (
        ({}, "pip install optuna"),
        ({"valid_fraction": 0}, "does not apply"),
        ({"workers": 2}, "Tune without them"),
    ):
        with pytest.raises(tfgcnn.UserError, match=message):
            train_tiny("run", tune_seconds=1, **flags)
