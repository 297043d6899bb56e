import types

import numpy as np
import pytest
import tensorflow as tf

from tests.helpers import assert_identical_arrays, assert_same, make_rows, untrained
from tfgcnn.engine.layers import weights
from tfgcnn.engine.layers.dropout import DropoutKey
from tfgcnn.engine.training import all_reduce
from tfgcnn.engine.training.feed import iterate
from tfgcnn.engine.training.step import TrainStep
from tfgcnn.tasks.classify.features import bags
from tfgcnn.tasks.classify.features.sparse import Compressed
from tfgcnn.tasks.classify.models.fast import networks
from tfgcnn.tasks.classify.targets.single_label import SingleLabel

PLAIN_SGD = {"optimizer": "sgd", "momentum": 0, "clip_norm": 0, "linear_path": False}


def set_up(**flags):
    setup, config, devices = untrained(**flags)
    task, batches = setup.task, setup.batches["train"]
    step = TrainStep(task, {}, config.training, devices)
    iterator = iterate(task, batches, devices, 0, 100, config.devices.accumulate_steps)
    return types.SimpleNamespace(
        batches=batches,
        take=lambda rate=1.0, scale=1.0: step(iterator, rate, scale),
        weights=lambda: weights.snapshot(weights.variables_of(task.model)),
        graph=lambda: tf.function(step._step).get_concrete_function(iterator, tf.zeros(3)).graph,
    )


def change(training, **options):
    before = training.weights()
    result = training.take(**options)
    return {name: after - before[name] for name, after in training.weights().items()}, result


def norm(arrays):
    return np.sqrt(sum(np.square(array).sum() for array in arrays.values()))


def test_one_trace_serves_every_length_and_batch_size(model_name, monkeypatch):
    traces, traced = [], SingleLabel.step
    monkeypatch.setattr(
        SingleLabel, "step", lambda *arguments: traces.append(1) or traced(*arguments)
    )
    training = set_up(model=model_name)
    assert len({training.batches(step)["ids"].shape for step in range(9)}) > 4
    for step in range(9):
        training.take(rate=0.001 * step)
    assert len(traces) == 1


@pytest.mark.slow
@pytest.mark.parametrize("sparse", [True, False])
def test_only_dense_updates_visit_the_whole_table(sparse):
    rows = [(f"{text} {label}ish {label}ly", label) for text, label in make_rows()]  # For subwords.
    training = set_up(rows=rows, sparse_updates=sparse, replicas=2, weight_decay=0.1)
    names = "embedding.table", "embedding.subwords", "linear.table", "linear.log_counts"
    tables = [training.weights()[name].shape for name in names]
    outputs = (tensor for op in training.graph().get_operations() for tensor in op.outputs)
    whole = [t for t in outputs if t.shape.rank and tuple(t.shape) in tables and t.consumers()]
    assert bool(whole) != sparse, whole


def test_the_gradient_is_clipped_by_its_global_norm():
    flags = {**PLAIN_SGD, "subwords": False, "linear_path": False, "embedding_rate": 1}
    free, result = change(set_up(**flags))
    assert_same(norm(free), result.gradient_norm)
    limit = result.gradient_norm / 4
    clipped, _ = change(set_up(**{**flags, "clip_norm": limit, "replicas": 2}))
    for name in free:
        assert_same(clipped[name], free[name] / 4)


@pytest.mark.slow
def test_the_embedding_rate_scales_only_the_word_vectors_step():
    plain, fast = (change(set_up(**PLAIN_SGD, embedding_rate=rate))[0] for rate in (1, 3))
    assert np.abs(plain["embedding.table"]).max() > 1e-3
    for name in plain:
        assert_same(fast[name], plain[name] * (3 if name == "embedding.table" else 1))


@pytest.mark.slow
def test_l2_pulls_on_the_output_weights_and_stays_out_of_the_reported_loss():
    plain, plain_result = change(set_up(**PLAIN_SGD))
    training = set_up(**PLAIN_SGD, l2_reg_lambda=0.5)
    kernel = training.weights()["output.kernel"]
    pulled, result = change(training)
    assert_same(pulled["output.kernel"] - plain["output.kernel"], -0.5 * kernel)
    assert_same(result.totals["loss"], plain_result.totals["loss"])


def test_max_norm_bounds_each_labels_weights():
    training = set_up(max_norm=0.1)
    training.take()
    assert_same(np.linalg.norm(training.weights()["output.kernel"], axis=0), 0.1)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("precision", "layers", "tolerance"),
    [("bfloat16", 1, 0.01), ("bfloat16", 2, 0.05), ("float16", 1, 0.001), ("float16", 2, 0.005)],
)
def test_16_bit_steps_are_near_the_float32_one(precision, layers, tolerance):
    scale = 1024.0 if precision == "float16" else 1.0
    exact, _ = change(set_up(**PLAIN_SGD, num_layers=layers))
    rough, _ = change(set_up(**PLAIN_SGD, num_layers=layers, precision=precision), scale=scale)
    assert 0 < norm({name: rough[name] - exact[name] for name in exact}) < tolerance * norm(exact)


@pytest.mark.slow
def test_a_float16_overflow_skips_the_update_on_every_replica():
    training = set_up(precision="float16", replicas=2)
    before = training.weights()
    result = training.take(scale=1e20)
    assert result.has_finite_loss
    assert not np.isfinite(result.gradient_norm)
    assert_identical_arrays(training.weights(), before)


@pytest.mark.slow
@pytest.mark.parametrize("replicas", [1, 2])
def test_accumulating_parts_takes_the_step_of_the_whole_batch(replicas):
    flags = {"optimizer": "sgd", "clip_norm": 0.01, "batch_size": 5}
    whole, expected = change(set_up(**flags))
    parts, result = change(set_up(**flags, accumulate_steps=4, replicas=replicas))
    assert result.totals["count"] == expected.totals["count"]
    assert_same(result.gradient_norm, expected.gradient_norm)
    for name in whole:
        assert_same(parts[name], whole[name])


@pytest.mark.slow
def test_compressed_gradients_are_near_the_exact_ones_however_large_or_small():
    exact, _ = change(set_up(**PLAIN_SGD, subwords=False))
    for scale in (1e-12, 1e12):
        training = set_up(**PLAIN_SGD, subwords=False, replicas=2, compress_gradients=True)
        rough, _ = change(training, scale=scale)
        assert 0 < norm({name: rough[name] - exact[name] for name in exact}) < 2e-3 * norm(exact)


def test_the_step_does_no_work_on_text():
    operations = set_up().graph().get_operations()
    assert not [op.name for op in operations if any(x.dtype == tf.string for x in op.outputs)]


@pytest.mark.slow
def test_the_gpus_plain_ops_take_the_same_step(monkeypatch):
    flags = {"optimizer": "sgd", "accumulate_steps": 2}
    expected, _ = change(set_up(**flags))
    for module in (networks, bags, all_reduce):
        monkeypatch.setattr(module, "on_gpu", lambda: True)
    monkeypatch.setattr(Compressed, "times", None)
    for name, moved in change(set_up(**flags))[0].items():
        assert_same(moved, expected[name])


@pytest.mark.parametrize("smoothing", [0, 0.3])
def test_the_objective_is_smoothed_cross_entropy_and_squared_hinge(smoothing):
    setup, _, _ = untrained(label_smoothing=smoothing, dropout=0)
    task, zero = setup.task, tf.constant(0, tf.int64)
    task.model.linear.table.assign(
        np.random.default_rng(0).normal(size=task.model.linear.table.shape)
    )
    batch = task.inputs(tf.nest.map_structure(tf.constant, dict(setup.batches["train"](0))))
    key = DropoutKey(zero, zero, tf.constant(0), tf.constant(16))
    scores, true = task.model.scores(batch, key), np.eye(3)[batch["label"]]
    logs = tf.nn.log_softmax(scores["convolutions"]).numpy()
    hinge = np.square(np.maximum(1 - (2 * true - 1) * scores["margins"].numpy(), 0)).sum()
    totals, _ = task.step(batch, {}, key)
    assert_same(totals["loss"], -(true * logs).sum())
    assert_same(
        totals["objective"], hinge - ((true * (1 - smoothing) + smoothing / 3) * logs).sum()
    )
