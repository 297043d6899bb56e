"""Training and using a language model from Python."""

import json
import math
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from tensorboard.backend.event_processing.plugin_event_accumulator import EventAccumulator

import tfgcnn
from tests.helpers import (
    LANGUAGE_MODELS,
    assert_same,
    last_checkpoint,
    make_lines,
    slow_but,
    train_tiny_lm,
)
from tfgcnn import UserError
from tfgcnn.models.neural_cache import with_votes
from tfgcnn.runs.checkpoints import Checkpoints
from tfgcnn.settings.config import resolve
from tfgcnn.settings.presets import PRESETS
from tfgcnn.tasks.lm import generation


def test_it_learns_the_grammar(trained_lm, lm_name):
    run = trained_lm(lm_name)
    assert run.metrics["valid"]["perplexity"] < 5  # Word counts alone give 14.
    right, wrong = run.score(["the cat purrs .", "purrs the . cat"])
    assert right["log_probability"] > wrong["log_probability"] + 5
    assert right["tokens"] == 5


@pytest.mark.slow
def test_uniform_scores_over_v_tokens_give_perplexity_v(tmp_path):
    lines = ["a b c <unk>", "d e"]
    run = train_tiny_lm(tmp_path / "run", lines, adaptive_cutoffs=0)
    checkpoints = Checkpoints(run.run_dir / "checkpoints")
    checkpoints.save_best(1, {name: 0 * array for name, array in checkpoints.best().arrays.items()})
    metrics = tfgcnn.load(run.run_dir).evaluate([*lines, "z"])
    expected = {"count": 10, "loss": math.log(7), "perplexity": 7, "unknown_rate": 0.2}
    assert metrics.pop("bits_per_byte") > 10 * math.log2(7) / 18
    assert metrics == pytest.approx(expected)


@pytest.mark.parametrize("lm_name", slow_but(["gate_cnn"], LANGUAGE_MODELS))
def test_cached_generation_equals_full_recomputation(trained_lm, lm_name):
    run = trained_lm(lm_name, "char", "line") if lm_name == "lstm" else trained_lm(lm_name)
    reader, text = run._model.task.reader, run._model._serving.text
    model = reader.model
    prompt = "the dog barks at night .\n" * 50 + "the cat"
    ids = [0, *text.ids(tf.constant([prompt])).values.numpy()]
    assert len(ids) > generation.READING_LENGTH

    @tf.function(input_signature=[tf.TensorSpec([1, None], tf.int32)], autograph=False)
    def recomputed(ids):
        features, memory, _ = reader.read(ids, reader.first_state(1))
        scores = model.log_probabilities(features[0])[-1]
        votes = memory.last_votes(scores.shape[0], reader.cache)
        return with_votes(scores, votes, tf.reduce_sum(votes))

    for number in range(25):
        sampling = generation.Sampling(2.0, 0, 1.0, 3)
        ids.append(int(generation.draw(recomputed(tf.constant([ids])), sampling, number)))
    output = run.generate(prompt, max_new_tokens=25, temperature=2, seed=3)
    assert text.ids(tf.constant([prompt + output])).values.numpy().tolist() == ids[1:]


def test_text_keeps_its_case_by_default():
    for task in ("lm", "seq2seq"):
        text = resolve({"task": task}).text
        assert (text.tokens, text.vocab_size) == ("subword", 8000)
    assert resolve({"task": "lm", "tokens": "word"}).text.vocab_size == 200_000


@pytest.mark.parametrize("prompt", ["", " ", "zzz qqq", "the ", "the\n", "\ud800"])
def test_any_prompt_generates_and_streams(trained_lm, lm_name, prompt):
    run, pieces = trained_lm(lm_name), []
    output = run.generate(prompt, max_new_tokens=30, on_text=pieces.append)
    assert len(pieces) == 30
    assert "".join(pieces) == output != run.generate(prompt, max_new_tokens=30, seed=1)
    assert len(output.split()) + output.count("\n") == 30
    assert "\n " not in output
    assert output[0].isspace() or not prompt[-1:].strip()
    assert "  " not in prompt + output


@pytest.mark.slow
def test_a_character_vocabulary_survives_saving(tmp_path):
    text = "a \t\r\n\u2028A\0\x85" * 40
    Path("chars.txt").write_bytes(text.encode())
    train_tiny_lm(tmp_path / "run", "chars.txt", tokens="char", max_steps=60)
    run = tfgcnn.load(tmp_path / "run")
    assert set(json.loads((run.run_dir / "vocabulary.json").read_text())) == set(text) - {"\n"}
    metrics = run.evaluate("chars.txt")
    assert (metrics["count"], metrics["unknown_rate"]) == (len(text), 0)
    assert_same(metrics["bits_per_character"], math.log2(metrics["perplexity"]))
    assert run.generate(text[:9], max_new_tokens=18, temperature=0) == text[:18]
    exported = tf.saved_model.load(str(run.run_dir / "export/1"))
    output = exported.generate(tf.constant([text[:9]]), 18, 0.0)["output"]
    assert output.numpy()[0].decode() == text[:18]
    assert len((run.run_dir / "tensorboard/words.tsv").read_text().splitlines()) == 8


@pytest.mark.slow
def test_a_corpus_may_be_shorter_than_one_window(lm_name, capsys):
    run = tfgcnn.train(["Hi"], task="lm", model=lm_name, max_steps=40)
    assert "too small to hold out" in capsys.readouterr().err
    assert run.metrics["valid"] is None
    assert run.generate(max_new_tokens=1, temperature=0) == "H"
    assert last_checkpoint(run.run_dir).state["timed_examples"] == 39 * 3


@pytest.mark.slow
@pytest.mark.parametrize("preset", [name for name in PRESETS if PRESETS[name].get("task") == "lm"])
def test_every_preset_trains(preset):
    # The one change keeps the test quick: 44 million weights take a while to save.
    smaller = {"num_filters": 90} if preset == "dauphin2017" else {}
    lines = [*make_lines(20), " ".join(map(str, range(2100)))]
    run = tfgcnn.train(lines, preset=preset, max_steps=3, valid_data=lines[:3], **smaller)
    assert run.metrics["train"]["steps"] == 3
    assert all(np.isfinite(array).all() for array in last_checkpoint(run.run_dir).arrays.values())
    assert math.isfinite(run.metrics["valid"]["loss"])


def test_tensorboard_gets_the_speed_in_tokens_and_a_sample_at_each_validation(trained_lm, lm_name):
    events = EventAccumulator(str(trained_lm(lm_name).run_dir / "tensorboard")).Reload()
    assert tf.make_ndarray(events.Tensors("train/tokens_per_second")[-1].tensor_proto) > 0
    samples = events.Tensors("valid/samples")
    assert [s.step for s in samples] == [s.step for s in events.Tensors("valid/perplexity")]
    first, *_, last = (b"\n".join(sample.tensor_proto.string_val) for sample in samples)
    assert b"the " in last != first


def test_each_task_refuses_the_others_methods_and_settings(run, trained_lm):
    lm = trained_lm("gate_cnn")
    for call, message in [
        (lambda: lm.predict(["a"]), "Use score or filter or generate"),
        (lambda: run.score(["a"]), "Use predict"),
        (lambda: run.generate("a"), "needs a run trained with task=lm"),
        (lambda: run.evaluate([("a", "good")], seq_len=3), "seq_len does not apply"),
        (lambda: lm.evaluate(["a"], label_column="x"), "label_column does not apply"),
        (lambda: lm.evaluate([("a", "good")]), "row 1.*Give a string"),
        (lambda: lm.score("one text"), r"write score\(\[text\]\)"),
        (lambda: lm.generate(["a"]), "Give one string"),
        (lambda: lm.generate(temperature=-1), "^temperature=-1"),
    ]:
        with pytest.raises(UserError, match=message):
            call()
