"""The neural cache."""

import json
import math
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

import tfgcnn
from tests.helpers import assert_same, make_lines, train_tiny_lm
from tests.tasks.lm.test_models import FORMS, IDS, SIZE, make_model, predictions, read
from tfgcnn.engine.layers import weights
from tfgcnn.models import neural_cache
from tfgcnn.models.neural_cache import CacheSettings
from tfgcnn.tasks.lm import cache
from tfgcnn.tasks.lm.cache_fitting import fitted_cache
from tfgcnn.tasks.lm.reader import Reader

SETTINGS, WINDOW = CacheSettings(3.0, 0.5), 4
TARGETS = np.roll(IDS, -1, axis=1)
each_model = pytest.mark.parametrize("form", [FORMS[0], FORMS[-1]], ids=["gate_cnn", "lstm"])


@pytest.fixture
def short_window(monkeypatch):
    monkeypatch.setattr(neural_cache, "WINDOW", WINDOW)
    monkeypatch.setattr(cache, "_POSITIONS_AT_ONCE", 3)


def by_hand(model, by_line):
    """Float [batch, time, ids] log-probabilities."""
    features, chances = read(model, IDS).numpy(), np.exp(predictions(model, IDS))
    features /= np.linalg.norm(features, axis=2, keepdims=True)
    for row, now in np.ndindex(IDS.shape):
        for voter in range(max(now - WINDOW, 0), now):
            if not (by_line and 0 in IDS[row, voter + 1 : now + 1]):
                cosine = features[row, voter] @ features[row, now]
                weight = math.exp(SETTINGS.sharpness * (cosine - 1) + SETTINGS.bias)
                weight *= math.exp((voter - now) / neural_cache.FADING)
                chances[row, now, IDS[row, voter + 1]] += weight
    return np.log(chances / chances.sum(axis=2, keepdims=True))


@each_model
@pytest.mark.parametrize("by_line", [False, True], ids=["stream", "line"])
def test_scoring_and_generating_follow_the_formula_in_any_windows(short_window, form, by_line):
    reader = Reader(make_model(form, by_line), SETTINGS)
    expected = by_hand(reader.model, by_line)
    for cuts in ([], [1, 2, 6, 11]):
        state, parts = reader.first_state(2), []
        for ids, targets in zip(*(np.split(x, cuts, axis=1) for x in (IDS, TARGETS)), strict=True):
            losses, state = reader.losses(tf.constant(ids), tf.constant(targets), state)
            parts.append(losses.cached)
        wanted = np.take_along_axis(expected, TARGETS[..., None], axis=2)[..., 0]
        assert_same(-np.concatenate(parts, axis=1), wanted)
    state = reader.first_state(1)
    for token, wanted in zip(IDS[0], expected[0], strict=True):
        scores, state = reader.next_token(tf.constant(token), state)
        assert_same(scores, wanted)


@each_model
def test_the_public_model_follows_it_too(short_window, form):
    model = make_model(form)
    public = type(model.network).from_config({**model.network.get_config(), "neural_cache": True})
    arrays = weights.snapshot(weights.variables_of(model))
    arrays["cache.log_sharpness"] = np.log(np.float32(SETTINGS.sharpness))
    arrays["cache.bias"] = np.float32(SETTINGS.bias)
    weights.restore(weights.variables_of(public), arrays)
    assert_same(public(IDS), by_hand(model, by_line=False))


def test_it_is_trusted_on_text_that_repeats_itself_and_not_on_text_that_never_does():
    model, random = make_model(FORMS[0]), np.random.default_rng(0)
    repeats = np.tile(random.integers(1, SIZE, 20, np.int32), 10)
    reader, rows = Reader(model, fitted_cache(model, repeats)), tf.constant(repeats[np.newaxis])
    (cached, alone), _ = reader.losses(rows[:, :-1], rows[:, 1:], reader.first_state(1))
    assert np.mean(cached) < np.mean(alone) - 1
    assert fitted_cache(model, np.arange(1, SIZE, dtype=np.int32)).bias < -8


@pytest.fixture
def lm(trained_lm):
    return trained_lm("gate_cnn")


def log_probabilities(run, texts, **options):
    return [result["log_probability"] for result in run.score(texts, **options)]


def test_score_never_carries_it_from_one_line_to_the_next(lm):
    line = "purrs Owl loudly the " * 5
    first, second = log_probabilities(lm, [line, line])
    assert_same(second, first)
    assert first > log_probabilities(lm, [line], neural_cache=False)[0] + 5


def test_repeating_itself_takes_at_most_a_tenth_off_a_lines_bits(lm):
    junk = ["purrs Owl loudly the " * 50]
    [cached], [alone] = lm.score(junk), lm.score(junk, neural_cache=False)
    assert cached["log_probability"] > 0.7 * alone["log_probability"]
    assert_same(cached["bits_per_byte"], 0.9 * alone["bits_per_byte"])


def test_figures_are_given_with_it_and_without(cli, lm):
    Path("test.txt").write_text("purrs Owl loudly the .\n" * 9)
    command = "evaluate", f"--run_dir={lm.run_dir}", "--test_data=test.txt"
    both, alone = (json.loads(cli(*command, "--json", *x).out) for x in ([], ["--noneural_cache"]))
    exported = tfgcnn.load(lm.run_dir / "export").evaluate("test.txt")
    assert exported == pytest.approx(both, rel=1e-4)
    for name in ("perplexity", "bits_per_byte"):
        assert both[name] < alone[name]
        assert_same(both[f"{name}_without_cache"], alone[name])
    assert f"({alone['perplexity']:,.2f} without the cache)" in cli(*command).out
    assert "perplexity_without_cache" in lm.metrics["valid"]
    assert "perplexity without the cache" in (lm.run_dir / "report.html").read_text()


@pytest.mark.slow
def test_an_export_has_it_unless_it_is_written_without(cli, lm):
    line, flags = "purrs Owl loudly the " * 5, {"max_new_tokens": 40, "temperature": 1.0}
    assert (
        cli("export", f"--run_dir={lm.run_dir}", "--output=plain", "--noneural_cache").status == 0
    )
    for path, wanted in [(lm.run_dir / "export", True), ("plain", False)]:
        export = tfgcnn.load(path)
        expected = log_probabilities(lm, [line], neural_cache=wanted)
        assert_same(log_probabilities(export, [line]), expected)
        assert export.generate(line, **flags) == lm.generate(line, neural_cache=wanted, **flags)
    assert lm.generate(line, **flags) != lm.generate(line, neural_cache=False, **flags)


@pytest.mark.slow
def test_a_flag_that_would_do_nothing_is_refused(cli, lm, run):
    without = train_tiny_lm("none", neural_cache=False)
    assert "perplexity_without_cache" not in without.metrics["valid"]
    for call, message in [
        (lambda: without.score(["a"], neural_cache=True), "which has none"),
        (lambda: train_tiny_lm("new", neural_cache=True, valid_fraction=0), "valid_fraction=0"),
        (lambda: run.evaluate([("a", "good")], neural_cache=False), "only to task=lm"),
        (lambda: tfgcnn.load(lm.run_dir / "export").score([], neural_cache=False), "to an export"),
    ]:
        with pytest.raises(tfgcnn.UserError, match=message):
            call()
    done = cli("score", "--run_dir=none", "--neural_cache", "--output=out.csv", stdin=b"a\n")
    assert done.status == 1 and not Path("out.csv").exists()


@pytest.mark.slow
def test_training_on_fits_it_again_and_a_finished_run_keeps_it():
    def stored():
        return json.loads(Path("run/run.json").read_text())["neural_cache"]

    first = train_tiny_lm("run")
    before = stored()
    again = tfgcnn.train(make_lines(), run_dir="run", resume=True)
    assert (stored(), again.metrics) == (before, first.metrics)
    tfgcnn.train(make_lines(), run_dir="run", resume=True, max_steps=80)
    assert stored() not in (None, before)
