"""The five rules under "What never changes an answer", for the language models."""

import json
import subprocess
import sys
from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf
from tensorflow.core.protobuf import saved_model_pb2

import tfgcnn
from tests.helpers import (
    LANGUAGE_MODELS,
    ODD_TEXTS,
    assert_identical_arrays,
    assert_same,
    fit_tiny_lm,
    last_checkpoint,
    make_lines,
    signal_during_step,
    slow_but,
    train_tiny_lm,
)
from tfgcnn.engine.training.step import TrainStep

TEXTS = [*ODD_TEXTS, "the cat purrs .", "the dog\r\nbarks <unk>\n"]
each_context = pytest.mark.parametrize(
    ("tokens", "context"),
    [
        ("whitespace", "stream"),
        pytest.param("char", "line", marks=pytest.mark.slow),
        pytest.param("subword", "stream", marks=pytest.mark.slow),
    ],
)
# The LSTM carries a state, so it has more to get wrong.
each_model = pytest.mark.parametrize("lm_name", slow_but(["lstm"], LANGUAGE_MODELS))


def log_probabilities(run, texts, **options):
    return np.array([result["log_probability"] for result in run.score(texts, **options)])


@each_context
def test_1_a_score_is_the_same_alone_and_in_any_batch(trained_lm, lm_name, tokens, context):
    run = trained_lm(lm_name, tokens, context)
    alone = np.concatenate([log_probabilities(run, [text]) for text in TEXTS])
    assert (alone < 0).all()
    assert_same(log_probabilities(run, TEXTS), alone)
    assert_same(log_probabilities(run, TEXTS[::-1], batch_size=3), alone[::-1])


@pytest.mark.slow
@pytest.mark.parametrize(
    "flags",
    [
        {"optimizer": "sgd", "learning_rate": 1.0, "tie_embeddings": False, "context": "line"},
        {"optimizer": "adam", "learning_rate": 0.003},
    ],
    ids=str,
)
@each_model
def test_2_replicas_do_not_change_the_weights(tmp_path, monkeypatch, lm_name, flags):
    results, step = [], TrainStep.__call__
    monkeypatch.setattr(TrainStep, "__call__", lambda *a: results.append(r := step(*a)) or r)
    # Two rows leave one of three replicas empty, and 10 steps pass the end of an epoch.
    flags = {"batch_size": 2, "max_steps": 10, "clip_norm": 0.01, "valid_fraction": 0, **flags}
    for replicas in (1, 3):
        folder = tmp_path / str(replicas)
        fit_tiny_lm(folder, make_lines(15), model=lm_name, replicas=replicas, **flags)
    one, three = last_checkpoint(tmp_path / "1"), last_checkpoint(tmp_path / "3")
    assert len(results) == 20
    assert min(result.gradient_norm for result in results) > 0.01, "clipping must be active"
    assert any(name.startswith("carried.") for name in one.arrays) == (lm_name == "lstm")
    for name in one.arrays:
        assert_same(three.arrays[name], one.arrays[name])


@pytest.mark.slow
@each_model
def test_3_a_resumed_run_ends_with_the_same_bits(tmp_path, monkeypatch, trained_lm, lm_name):
    whole = trained_lm(lm_name)
    signal_during_step(monkeypatch, 53)
    with pytest.raises(tfgcnn.Interrupted):
        train_tiny_lm(tmp_path / "parts", model=lm_name, max_steps=60)
    assert last_checkpoint(tmp_path / "parts").state["step"] == 53
    parts = tfgcnn.train(make_lines(), run_dir=tmp_path / "parts", resume=True)
    assert_identical_arrays(
        last_checkpoint(parts.run_dir).arrays, last_checkpoint(whole.run_dir).arrays
    )
    assert parts.metrics["valid"] == whole.metrics["valid"]


SERVE_WITH_TENSORFLOW_ALONE = """
import json, sys
sys.modules.update(keras=None, tfgcnn=None)  # Importing either now fails.
import tensorflow as tf
folders, texts, settings = json.load(sys.stdin)
texts = tf.constant([bytes.fromhex(text) for text in texts])
settings = {name: tf.constant(value) for name, value in settings.items()}
answers = []
for folder in folders:
    model = tf.saved_model.load(folder)
    score, generate, sample = map(model.signatures.get, ["serving_default", "generate", "sample"])
    decoded = lambda answer: [text.decode() for text in answer["output"].numpy()]
    answers.append({
        **{name: value.numpy().tolist() for name, value in score(text=texts).items()},
        "output": decoded(sample(prompt=texts, **settings)),
        "default": decoded(generate(prompt=texts[:1])),
        "none": decoded(model.generate(texts[:1], max_new_tokens=0)),
        "empty": [len(score(text=texts[:0])["tokens"]), len(generate(prompt=texts[:0])["output"])],
    })
print(json.dumps(answers))
"""


@pytest.mark.slow
def test_4_the_export_answers_like_the_model_in_a_process_with_only_tensorflow(trained_lm):
    runs = [trained_lm(name, *form) for name in LANGUAGE_MODELS for form in [(), ("char", "line")]]
    runs.append(trained_lm("gate_cnn", "subword"))
    settings = {"max_new_tokens": 9, "temperature": 1.5, "sample_top_k": 6, "sample_top_p": 0.9}
    settings["seed"] = 4
    raw = [text.encode().hex() for text in TEXTS] + [b"the \xff".hex()]
    texts = [*TEXTS, "the \ufffd"]
    done = subprocess.run(
        [sys.executable, "-c", SERVE_WITH_TENSORFLOW_ALONE],
        input=json.dumps([[str(run.run_dir / "export/1") for run in runs], raw, settings]),
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    for run, answer in zip(runs, json.loads(done.stdout), strict=True):
        assert_same(answer["log_probability"], log_probabilities(run, texts))
        assert answer["tokens"] == [result["tokens"] for result in run.score(texts)]
        assert answer["output"] == [run.generate(text, **settings) for text in texts]
        assert answer["default"] == [run.generate("")]
        assert (answer["none"], answer["empty"]) == ([""], [0, 0])


@pytest.mark.slow
def test_4_an_lstm_that_is_exported_beside_a_gpu_holds_no_gpu_op(trained_lm, monkeypatch):
    def ops_in(graph):
        nodes = (node for function in graph.library.function for node in function.node_def)
        return {node.op for node in (*graph.node, *nodes)}

    monkeypatch.setattr("keras.src.backend.tensorflow.rnn._is_gpu_available", lambda: True)
    stock = tf.function(keras.layers.LSTM(4), [tf.TensorSpec([None, None, 3])], autograph=False)
    assert "CudnnRNNV3" in ops_in(stock.get_concrete_function().graph.as_graph_def())

    version = tfgcnn.load(trained_lm("lstm").run_dir).export("model")
    stored = saved_model_pb2.SavedModel.FromString((version / "saved_model.pb").read_bytes())
    ops = ops_in(stored.meta_graphs[0].graph_def)
    assert "Tanh" in ops
    assert not [op for op in ops if "cudnn" in op.lower()]


@each_context
def test_5_evaluation_counts_each_token_once_at_any_size(trained_lm, lm_name, tokens, context):
    run, lines = trained_lm(lm_name, tokens, context), [*make_lines(9, seed=1), "", " new words "]
    Path("test.txt").write_text("".join(f"{line}\n" for line in lines))
    count = sum(len(line if tokens == "char" else line.split()) + 1 for line in lines)
    if tokens == "subword":
        count = sum(result["tokens"] for result in run.score(lines))
    # `score` has its own tokenizing, windows and state, so it checks those of `evaluate`.
    scores = log_probabilities(run, lines if context == "line" else ["\n".join(lines)])
    replicated = tfgcnn.load(run.run_dir, replicas=3)
    sizes = [(run, None, None), (run, 1, 1), (run, 3, 5), (run, 10, 2), (replicated, 2, 7)]
    for evaluator, batch_size, seq_len in sizes:
        metrics = evaluator.evaluate("test.txt", batch_size=batch_size, seq_len=seq_len)
        assert metrics["count"] == count
        assert_same(metrics["loss"], -scores.sum() / count)
