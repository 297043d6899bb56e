"""A trained classifier inside a larger Keras model."""

import zipfile

import keras
import numpy as np
import pytest
import tensorflow as tf

import tfgcnn
from tests.helpers import ODD_TEXTS, ROOT, assert_same, make_rows, slow_but

STORED = ROOT / "tests/stored_runs/format-2"


def test_a_model_round_it_fits_saves_and_exports_and_leaves_it_as_it_was(run):
    inner = run.keras_model()
    text, extra = keras.Input((), dtype="string", name="text"), keras.Input((1,), name="extra")
    joined = keras.layers.Concatenate()([inner(text), extra])
    model = keras.Model([text, extra], keras.layers.Dense(3)(joined))
    assert len(model.trainable_weights) == 2
    texts, labels = zip(*make_rows(60, seed=2), strict=True)
    inputs = [tf.constant(texts), tf.zeros([60, 1])]
    wanted = np.array([run.labels.index(label) for label in labels])
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    model.compile(keras.optimizers.Adam(0.3), loss)
    model.fit(inputs, wanted, batch_size=20, epochs=6, verbose=0)
    expected = model(inputs).numpy()
    assert np.mean(expected.argmax(axis=1) == wanted) > 0.9
    assert_same(inner(tf.constant(ODD_TEXTS)), run.predict_proba(ODD_TEXTS))

    model.save("model.keras")
    assert_same(keras.saving.load_model("model.keras")(inputs), expected)
    model.export("exported", verbose=False)
    exported = tf.saved_model.load("exported")
    assert_same(exported.serve(inputs), expected)


@pytest.mark.parametrize(
    "name", slow_but(["number_pairs"], ["number_pairs", "multi_label", "from_lm"])
)
def test_each_kind_of_classifier_gives_its_own_answers_after_saving(name):
    run, texts = tfgcnn.load(STORED / name / "run"), ["great film", "", "a dull plot"]
    run.keras_model().save("model.keras")
    model = keras.saving.load_model("model.keras")
    if name == "number_pairs":
        values = [
            [result["value"]] for result in run.predict(list(zip(texts, texts[::-1], strict=True)))
        ]
        assert_same(model([tf.constant(texts), tf.constant(texts[::-1])]), values)
    else:
        assert_same(model(tf.constant(texts)), run.predict_proba(texts))
    if start := run._model.record.config.model.earlier_run:
        with zipfile.ZipFile("model.keras") as saved:
            assert not any(start.encode() in saved.read(part) for part in saved.namelist())


@pytest.mark.parametrize(
    ("path", "message"),
    [
        ("format-2/lm/run", "needs a run trained with task=classify, and this one has task=lm"),
        ("onnx-1/default.onnx", "is an export, which cannot become a Keras model. Give run_dir"),
    ],
)
def test_what_cannot_give_one_says_why(path, message):
    with pytest.raises(tfgcnn.UserError, match=message):
        tfgcnn.load(STORED.parent / path).keras_model()
