"""What every public model must do. A model in the catalog gets these tests."""

import json
import subprocess
import sys

import keras
import numpy as np
import pytest
import tensorflow as tf

from tests.helpers import ROOT, assert_identical_arrays, assert_same, slow_but
from tfgcnn import models
from tfgcnn.engine.layers.weights import snapshot, variables_of
from tfgcnn.engine.training.devices import choose_devices
from tfgcnn.settings.catalog import TASKS, class_of
from tfgcnn.settings.config import resolve
from tfgcnn.settings.training_flags import DeviceConfig

SIZE, CLASSES = 15, 3
FLAGS = {
    class_of(row).__name__: {"task": task, "model": name}
    for task in ("classify", "lm")
    for name, row in TASKS[task].models.items()
}
CLASSIFIERS = [name for name, flags in FLAGS.items() if flags["task"] == "classify"]
LANGUAGE_MODELS = [name for name in FLAGS if name not in CLASSIFIERS]
SPECIAL = {
    "TextCNN": {"filter_sizes": (2, 5), "max_norm": 9.0, "l2_reg_lambda": 1e-4},
    "GatedCNN": {"filter_sizes": (2, 3), "num_layers": 2},
    "GatedCNNNoPadding": {"filter_sizes": (1, 4), "num_layers": 2},
    "GatedCNNLanguageModel": {"num_layers": 2, "normalisation": "weight", "dilations": (1, 2)},
    "LSTMLanguageModel": {"num_layers": 1, "tie_embeddings": False},
}
for name in LANGUAGE_MODELS:
    SPECIAL[name] |= {"ngram_embeddings": True, "ngram_rows": 101, "neural_cache": True}
TEXTS = [[], [2], [1, 1, 1], [3, 4], [5, 2, 5, 2, 5, 2, 7, 8, 9], [9, 8, 7, 6, 5]]
IDS = keras.utils.pad_sequences(TEXTS, padding="post")
LOSS = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
each_model = pytest.mark.parametrize("name", FLAGS)


def make(name, **arguments):
    sizes = {"embedding_dim": 6, "num_filters": 8, "seed": 0, **SPECIAL.get(name, {})}
    sizes |= {"num_classes": CLASSES} if name in CLASSIFIERS else {"adaptive_cutoffs": (4, 9)}
    return getattr(models, name)(SIZE, **{**sizes, **arguments})


def randomised(model):
    """Biases of zero would hide a leak from the padding."""
    random = np.random.default_rng(0)
    for weight in model.trainable_weights:
        weight.assign(random.normal(0, 0.3, weight.shape))
    return model


def targets_of(name):
    return np.arange(len(IDS)) % CLASSES if name in CLASSIFIERS else (IDS + 1) % SIZE


def test_the_public_models_are_those_that_the_flag_picks():
    assert sorted(FLAGS) == models.__all__


@each_model
def test_its_defaults_are_the_flags(name):
    flags, config = resolve(FLAGS[name]).flat(), getattr(models, name)(SIZE).get_config()
    own = config.keys() - {"name", "trainable", "dtype", "seed", "vocab_size", "num_classes"}
    own -= {"ngram_embeddings", "ngram_rows", "neural_cache"}  # The trainer decides by the data.
    assert {key: config[key] for key in own} == {key: flags[key] for key in own}


@each_model
def test_its_summary_has_every_shape_before_any_call(name):
    model, printed = make(name), []
    model.summary(120, print_fn=printed.append)
    shape = (None, CLASSES) if name in CLASSIFIERS else (None, None, SIZE)
    assert str(shape) in printed[0] and "?" not in printed[0] and "unbuilt" not in printed[0]
    logits = model(keras.Input((None,), dtype="int32"))
    assert (logits.shape, logits.dtype) == (shape, "float32")


@each_model
def test_its_config_and_seed_make_it_again(name):
    def arrays(model):
        return snapshot(variables_of(model))

    model = make(name, seed=None)
    again = type(model).from_config(json.loads(json.dumps(model.get_config())))
    assert again.get_config() == model.get_config()
    assert_identical_arrays(arrays(again), arrays(model))
    assert len(arrays(model)) == len(model.weights)
    assert not np.allclose(make(name, seed=None).get_weights()[0], model.get_weights()[0])


@each_model
def test_every_weight_gets_a_gradient_and_only_training_drops_out(name):
    model = randomised(make(name, dropout=0.3))
    with tf.GradientTape() as tape:
        logits = model(IDS, training=True)
        loss = LOSS(targets_of(name), logits)
    learned = [weight for weight in model.weights if weight.dtype == "float32"]
    assert all(np.any(tf.convert_to_tensor(x)) for x in tape.gradient(loss, learned))
    assert not np.allclose(logits, model(IDS))
    np.testing.assert_array_equal(model(IDS), model(IDS))


@pytest.mark.parametrize("name", CLASSIFIERS)
def test_a_classifiers_answer_depends_on_neither_padding_nor_batch(name):
    model = randomised(make(name))
    alone = np.concatenate([model(np.array([text], np.int32)) for text in TEXTS])
    assert np.isfinite(alone).all() and len(np.unique(alone, axis=0)) == len(TEXTS)
    for side in ("pre", "post"):
        assert_same(model(keras.utils.pad_sequences(TEXTS, 12, padding=side)), alone)
    assert_same(model(np.where(IDS, IDS, 7), mask=IDS > 0), alone)
    assert model(IDS[:0]).shape == (0, CLASSES)


@pytest.mark.parametrize("name", LANGUAGE_MODELS)
def test_a_later_token_never_changes_an_earlier_prediction(name):
    model, changed = randomised(make(name)), IDS.copy()
    changed[:, 5:] += 1
    before, after = model(IDS).numpy(), model(changed).numpy()
    np.testing.assert_array_equal(after[:, :5], before[:, :5])
    assert not np.allclose(after[:, 5], before[:, 5])
    assert_same(np.exp(before).sum(axis=2), 1)


@pytest.mark.parametrize("name", slow_but(["GatedCNN"], FLAGS))
@pytest.mark.filterwarnings("error:Gradients do not exist")
def test_it_fits_a_tiny_batch_on_two_replicas(name):
    strategy = choose_devices(DeviceConfig(device="cpu", replicas=2)).strategy
    with strategy.scope():
        model = make(name, dropout=0.0)
        model.compile(keras.optimizers.Adam(0.05 if name in CLASSIFIERS else 0.02), LOSS)
    ids, targets = IDS[:5], targets_of(name)[:5]  # The second batch leaves a replica no rows.
    batches = tf.data.Dataset.from_tensor_slices((ids, targets)).batch(4).repeat(50)
    model.fit(batches, shuffle=False, verbose=0)
    assert np.mean(np.argmax(model(ids), -1) == targets) > 0.95


@pytest.mark.slow
@each_model
def test_it_trains_under_a_mixed_policy_and_gives_float32_logits(name):
    model = randomised(make(name, dtype="mixed_bfloat16"))
    rough, exact = model(IDS), randomised(make(name))(IDS)
    assert rough.dtype == tf.float32 and 0 < np.abs(rough - exact).max() < 0.1
    model.compile("adam", LOSS)
    assert np.isfinite(model.train_on_batch(IDS, targets_of(name)))


@each_model
def test_a_keras_file_gives_its_answers(name):
    model = randomised(make(name))
    model.save("model.keras")
    assert_same(keras.saving.load_model("model.keras")(IDS), model(IDS))


@pytest.mark.slow
def test_trained_files_and_exports_load_in_a_fresh_process(tmp_path):
    answers = {}
    for name in FLAGS:
        model = make(name)
        model.compile("adam", LOSS)
        model.train_on_batch(IDS, targets_of(name))
        model.save(f"{name}.keras")
        model.export(name, input_signature=[tf.TensorSpec([None, None], tf.int32)], verbose=False)
        answers[name] = model(IDS)
    np.savez("answers.npz", ids=IDS, **answers)
    program = f"""
import sys, tfgcnn
assert "tensorflow" not in sys.modules
names = tfgcnn.models.__all__
import keras, numpy as np, tensorflow as tf
stored = np.load("{tmp_path}/answers.npz")
for name in names:
    path = "{tmp_path}/" + name
    model, export = keras.saving.load_model(path + ".keras"), tf.saved_model.load(path)
    assert int(model.optimizer.iterations) == 1
    for answer in (model, export.serve):
        np.testing.assert_allclose(answer(stored["ids"]), stored[name], atol=1e-5)
"""
    subprocess.run([sys.executable, "-c", program], cwd=ROOT, check=True)
