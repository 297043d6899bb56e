"""--model=module:Class, and `tfgcnn.train(model=Class)`."""

import pickle
import subprocess
import sys
import textwrap
from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf

import tfgcnn
from tests.helpers import (
    ODD_TEXTS,
    ROOT,
    TINY,
    assert_identical_arrays,
    assert_same,
    fit,
    last_checkpoint,
    make_rows,
    probabilities,
    signal_during_step,
)
from tests.jobs import make_pairs
from tfgcnn.engine.layers.own_network import OwnNetwork
from tfgcnn.layers import MaskedGlobalMaxPooling1D
from tfgcnn.settings.own_network import name_of
from tfgcnn.sklearn import TextClassifier

FLAGS = {name: x for name, x in TINY.items() if name not in ("filter_sizes", "num_filters")}
pytestmark = pytest.mark.filterwarnings("error:.*Network.*does not support masking")


class Stock(keras.layers.Layer):
    """Only unnamed stock layers, two of each kind that has state."""

    def __init__(self):
        super().__init__()
        self.dense = [keras.layers.Dense(32, activation="relu") for _ in range(2)]
        self.norms = [keras.layers.BatchNormalization(momentum=0.5) for _ in range(2)]
        self.dropouts = [keras.layers.Dropout(0.1) for _ in range(2)]
        self.unused = self.add_weight(shape=(), initializer="ones")

    def call(self, vectors, mask=None, training=False):
        features = self.norms[0](self.dense[0](vectors), mask=mask, training=training)
        features = self.dropouts[0](features, training=training)
        pooled = keras.ops.max(keras.ops.where(mask[..., None], features, -1e9), axis=1)
        pooled = self.norms[1](self.dense[1](pooled), training=training)
        return self.dropouts[1](pooled, training=training)


def train(run_dir, model=Stock, rows=None, train=tfgcnn.train, **flags):
    flags = {**FLAGS, "epochs": 2, **flags}
    return train(rows or make_rows(), run_dir=run_dir, model=model, **flags)


def layer_of(call, **parts):
    """A class that no import could find. `parts` make its layers."""

    class Local(keras.layers.Layer):
        def __init__(self):
            super().__init__()
            self.parts = {name: make() for name, make in parts.items()}

        def call(self, vectors, mask=None):
            return call(vectors, mask, **self.parts)

    return Local


@pytest.fixture(scope="module")
def own(tmp_path_factory):
    return train(tmp_path_factory.mktemp("own"), epochs=15, refit=True)


def test_it_learns_and_gets_the_linear_path_and_the_report(own):
    alone = own.metrics["valid"]["accuracy_alone"]
    assert len(alone) == 2 and min(alone.values()) >= 0.8
    assert "Stock" in (own.run_dir / "report.html").read_text()
    moved = last_checkpoint(own.run_dir).arrays["network.norms.0.moving_mean"]
    assert np.abs(moved).max() > 0.01


def test_its_answers_are_the_same_alone_in_a_batch_and_from_the_export(own):
    together = probabilities(own, ODD_TEXTS)
    assert_same(np.concatenate([probabilities(own, [text]) for text in ODD_TEXTS]), together)
    assert_same(probabilities(tfgcnn.load(own.run_dir / "export"), ODD_TEXTS), together)


def test_it_can_sit_in_a_keras_model_and_its_file(own):
    own.keras_model().save("model.keras")
    texts = ["great", "the plot was dull", ""]
    answers = keras.saving.load_model("model.keras")(tf.constant(texts))
    assert_same(answers, probabilities(own, texts))


def test_a_fitted_estimator_is_pickled_without_the_class():
    network = layer_of(lambda x, mask, pool: pool(x, mask=mask), pool=MaskedGlobalMaxPooling1D)
    texts, labels = zip(*make_rows(), strict=True)
    fitted = TextClassifier(model=network, **FLAGS, max_steps=2).fit(texts, labels)
    unpickled = pickle.loads(pickle.dumps(fitted))
    assert_same(unpickled.predict_proba(texts[::30]), fitted.predict_proba(texts[::30]))
    assert fitted.model is network and unpickled.model.endswith("<locals>.Local")


@pytest.mark.filterwarnings("ignore:.*does not support masking")
def test_a_recurrent_layer_is_stored_without_cudnn_even_from_a_private_attribute():
    settings = []

    class Private(keras.layers.Layer):
        def __init__(self):
            super().__init__()
            self._gru = keras.layers.GRU(2)

        def call(self, vectors, mask=None):
            settings.append(self._gru.use_cudnn)
            return self._gru(vectors, mask=mask)

    own = OwnNetwork(name_of(Private), channels=3, seed=0)
    settings.clear()
    own.graph()  # Saving traces it a second time.
    assert set(settings) == {False} and own.network._gru.use_cudnn == "auto"


def test_onnx_refuses_it_by_name(own):
    with pytest.raises(tfgcnn.UserError, match=r"onnx.*:Stock"):
        own.export("model.onnx", format="onnx")
    assert not Path("model.onnx").exists()


@pytest.mark.parametrize(
    "flags", [{}, pytest.param({"replicas": 2, "accumulate_steps": 2}, marks=pytest.mark.slow)]
)
def test_a_resumed_run_ends_with_the_weights_statistics_and_seeds_of_an_unbroken_one(
    flags, monkeypatch
):
    flags = {**flags, "batch_size": 15, "valid_fraction": 0}
    rows = make_rows(91)  # The last batch has one row, and leaves the other parts none.
    train("whole", rows=rows, train=fit, **flags)
    signal_during_step(monkeypatch, 5)
    with pytest.raises(tfgcnn.Interrupted):
        train("broken", rows=rows, train=fit, **flags)
    train("broken", rows=rows, train=fit, resume=True, **flags)
    arrays = last_checkpoint("whole").arrays
    assert_identical_arrays(last_checkpoint("broken").arrays, arrays)
    assert all(np.isfinite(array).all() for array in arrays.values())
    assert arrays["network.dropouts.1.seed_generator_state"][1] >= 14
    assert not np.array_equal(*(arrays[f"network.dense.{n}.bias.mean"] for n in range(2)))


@pytest.mark.slow
def test_the_replicas_agree_on_its_statistics():
    model = train("run", train=fit, replicas=2, max_steps=3).first.setup.task.model
    for variable in model.network.statistics:
        np.testing.assert_array_equal(*variable.values)


@pytest.mark.slow
def test_it_trains_on_pairs_and_starts_a_new_run():
    rows, flags = make_pairs(), {"pair_column": "text_pair", "max_steps": 3}
    train("first", rows=rows, **flags)
    train("second", rows=rows, train=fit, init_from="first", **flags, learning_rate=1e-9)
    first, second = (last_checkpoint(name).arrays for name in ("first", "second"))
    assert_same(second["network.dense.0.kernel"], first["network.dense.0.kernel"])
    narrower = layer_of(lambda x, mask, pool: pool(x, mask=mask), pool=MaskedGlobalMaxPooling1D)
    with pytest.raises(tfgcnn.UserError, match="does not fit"):
        train("third", narrower, rows, init_from="first", **flags)


@pytest.mark.slow
def test_using_the_run_imports_none_of_its_code_and_training_on_does(cli, train_csv):
    Path("my_network.py").write_text(
        textwrap.dedent("""
        import keras, numpy as np, tensorflow as tf
        WAVES = tf.constant(np.sin(np.arange(600 * 32)).reshape(600, 32), tf.float32)

        class Recurrent(keras.layers.Layer):
            def __init__(self):
                super().__init__()
                self.lstm = keras.layers.LSTM(16)

            def call(self, vectors, mask=None, training=False):
                return self.lstm(vectors + WAVES[: tf.shape(vectors)[1]] / 9, mask=mask)
        """)
    )
    flags = [f"--train_data={train_csv}", "--model=my_network:Recurrent", "--max_steps=3"]
    done = cli(*flags, "--norefit", "--max_length=500")
    sys.modules.pop("my_network")
    assert done.status == 0, done.err
    [folder] = Path("runs").glob("*_Recurrent")
    run = tfgcnn.load(folder)
    Path("run.pickle").write_bytes(pickle.dumps(run))
    np.save("expected.npy", probabilities(run, ODD_TEXTS))
    program = f"""
import pickle, sys
sys.path.append({str(ROOT)!r})
import numpy as np, tfgcnn
from tests.helpers import ODD_TEXTS, probabilities
run = tfgcnn.load({str(folder)!r})
assert run.evaluate({str(train_csv)!r})["count"] == 150
run.export("small", quantize=True)
for model in run, pickle.load(open("run.pickle", "rb")), tfgcnn.load("small"):
    np.testing.assert_allclose(probabilities(model, ODD_TEXTS), np.load("expected.npy"), atol=0.01)
assert "my_network" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", program], check=True)
    Path("my_network.py").rename("gone.py")
    assert "no module my_network" in cli("--resume", f"--run_dir={folder}", "--max_steps=5").err
    Path("my_network.py").write_text(Path("gone.py").read_text().replace("LSTM(16)", "LSTM(8)"))
    assert "Undo the changes" in cli("--resume", f"--run_dir={folder}", "--max_steps=5").err
    sys.modules.pop("my_network")


@pytest.mark.slow
def test_the_example_learns(cli, train_csv, monkeypatch):
    monkeypatch.syspath_prepend(ROOT)
    done = cli(f"--train_data={train_csv}", "--model=examples.attention_pooling:AttentionPooling")
    assert done.status == 0 and "padded batch" not in done.err, done.err
    assert min(tfgcnn.load().metrics["valid"]["accuracy_alone"].values()) >= 0.8


def through_python(vectors, mask):
    return tf.ensure_shape(tf.numpy_function(np.sin, [vectors[:, 0]], tf.float32), [None, 12])


class NeedsSize(keras.layers.Layer):
    def __init__(self, size):
        super().__init__()


@pytest.mark.parametrize(
    ("model", "flags", "message"),
    [
        ("nowhere:Net", {}, "there is no module nowhere in"),
        ("json:Net", {}, "json has no class Net"),
        ("__main__:Net", {}, "Give the class itself"),
        ("json:JSONDecoder", {}, "not a class of Keras layers"),
        ("net.py", {}, "one of text_cnn.*module:Class"),
        (NeedsSize, {}, "needs arguments.*size"),
        (tfgcnn.models.GatedCNN, {}, "is a built-in model. Give its name"),
        (keras.layers.Flatten, {}, "takes no mask"),
        (layer_of(lambda x, mask: x), {}, r"returns the shape \(None, None, 12\)"),
        (layer_of(lambda x, mask: x[0]), {}, "a row for each text"),
        (layer_of(lambda x, mask: x.nothing), {}, "failed. AttributeError"),
        (layer_of(through_python), {}, "uses a Python function"),
        (layer_of(lambda x, mask: x[:, 0]), {"workers": 2}, "workers cannot import"),
        (Stock, {"task": "lm"}, "does not apply to task=lm"),
        (Stock, {"num_filters": 4}, "sets its own sizes"),
        (Stock, {"precision": "bfloat16"}, "choose their own"),
    ],
)
def test_a_mistake_gets_one_message(model, flags, message):
    with pytest.raises(tfgcnn.UserError, match=message):
        train("run", model, **flags)


def test_a_network_that_ignores_its_mask_is_pointed_out(capsys):
    train("run", layer_of(lambda x, mask: keras.ops.mean(x, axis=1)), train=fit, max_steps=1)
    assert "in a padded batch" in capsys.readouterr().err
