import types

import numpy as np
import pytest
import tensorflow as tf

from tests.helpers import assert_identical_arrays, assert_same, make_rows, tiny_config
from tfgcnn.api.prepare import prepare
from tfgcnn.api.splits import survey_splits
from tfgcnn.models import weights
from tfgcnn.tasks.batches import ShuffledBatches
from tfgcnn.tasks.classify import Classify
from tfgcnn.training.devices import choose_devices
from tfgcnn.training.feed import iterate
from tfgcnn.training.step import TrainStep

PLAIN_SGD = {"optimizer": "sgd", "momentum": 0, "clip_norm": 0}


def set_up(**flags):
    config = tiny_config(**flags)
    prepared = prepare(survey_splits(config, {"train_data": make_rows()}), config)
    devices = choose_devices(config.devices)
    with devices.strategy.scope():
        task = Classify(config, prepared.vocabulary, prepared.labels, devices.precision)
    batches = ShuffledBatches(prepared.examples["train"], config.training.batch_size, 0)
    step, iterator = TrainStep(task, {}, config.training, devices), iterate(batches, 0, 100)
    return types.SimpleNamespace(
        batches=batches,
        take=lambda rate=1.0, scale=1.0: step(iterator, rate, scale),
        weights=lambda: weights.snapshot(weights.variables_of(task.model)),
        graph=lambda: tf.function(step._step).get_concrete_function(iterator, tf.zeros(2)).graph,
    )


def change(training, **options):
    before = training.weights()
    result = training.take(**options)
    return {name: after - before[name] for name, after in training.weights().items()}, result


def norm(arrays):
    return np.sqrt(sum(np.square(array).sum() for array in arrays.values()))


def test_one_trace_serves_every_length_and_batch_size(model_name, monkeypatch):
    traces, traced = [], Classify.step
    monkeypatch.setattr(Classify, "step", lambda *arguments: traces.append(1) or traced(*arguments))
    training = set_up(model=model_name)
    assert len({training.batches(step)["ids"].shape for step in range(9)}) > 4
    for step in range(9):
        training.take(rate=0.001 * step)
    assert len(traces) == 1


@pytest.mark.parametrize("sparse", [True, False])
def test_only_dense_updates_visit_the_whole_table(sparse):
    training = set_up(sparse_updates=sparse, replicas=2, weight_decay=0.1)
    table = training.weights()["embedding.table"].shape
    outputs = (tensor for op in training.graph().get_operations() for tensor in op.outputs)
    whole = [t for t in outputs if t.shape.rank and tuple(t.shape) == table and t.consumers()]
    assert bool(whole) != sparse, whole


def test_the_gradient_is_clipped_by_its_global_norm():
    free, result = change(set_up(**PLAIN_SGD))
    assert_same(norm(free), result.gradient_norm)
    limit = result.gradient_norm / 4
    clipped, _ = change(set_up(**{**PLAIN_SGD, "clip_norm": limit, "replicas": 2}))
    for name in free:
        assert_same(clipped[name], free[name] / 4)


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


@pytest.mark.parametrize("layers", [1, 2])
@pytest.mark.parametrize(("precision", "scale"), [("bfloat16", 1.0), ("float16", 1024.0)])
def test_16_bit_steps_are_near_the_float32_one(precision, scale, layers):
    exact, _ = change(set_up(**PLAIN_SGD, num_layers=layers))
    rough, _ = change(set_up(**PLAIN_SGD, num_layers=layers, precision=precision), scale=scale)
    assert 0 < norm({name: rough[name] - exact[name] for name in exact}) < 0.3 * norm(exact)


def test_a_float16_overflow_skips_the_update_on_every_replica():
    training = set_up(precision="float16", replicas=2)
    before = training.weights()
    result = training.take(scale=1e20)
    assert result.has_finite_loss
    assert not np.isfinite(result.gradient_norm)
    assert_identical_arrays(training.weights(), before)
