"""What every classifier must do. A model in the table of names gets these tests."""

import keras
import numpy as np
import pytest
import tensorflow as tf

from tests.helpers import CLASSIFIERS, assert_same, probabilities, tiny_config
from tfgcnn.engine.layers import weights
from tfgcnn.engine.layers.dropout import DropoutKey
from tfgcnn.engine.text.vocabulary import Vocabulary
from tfgcnn.tasks.classify.features.word_features import WordFeatures
from tfgcnn.tasks.classify.lexicon import ClassifierLexicon
from tfgcnn.tasks.classify.models.classifier import Classifier

LEXICON = ClassifierLexicon(Vocabulary(list("abcdefgh")))
TEXTS = [[], [2], [1, 1, 1], [3, 4], [5, 2, 5, 2, 5, 2, 7, 8, 9], [9, 8, 7, 6, 5]]


def padded(texts, time=None):
    time = max(map(len, texts)) if time is None else time
    ids = tf.constant([text + [0] * (time - len(text)) for text in texts], tf.int32)
    return WordFeatures(LEXICON)({"ids": ids})


def convolved(model, features, dropout_key):
    return model.scores(features, dropout_key)["convolutions"]


def dropout_key(step=0, first_row=0, global_rows=6):
    return DropoutKey(
        tf.constant(0, tf.int64),
        tf.constant(step, tf.int64),
        *tf.constant([first_row, global_rows]),
    )


def make_model(name, pairs=False, **flags):
    """Has random biases too, since zero ones would hide a leak from the padding."""
    config = tiny_config(model=name, filter_sizes="1,2,5", **flags).model
    model = Classifier(config, LEXICON, 3, pairs=pairs)
    random = np.random.default_rng(0)
    for variable in model.trainable_weights:
        variable.assign(random.normal(0, 0.3, variable.shape))
    return model


@pytest.fixture(
    params=[
        (n, layers)
        for n in CLASSIFIERS
        for layers in {"text_cnn": (1,), "lstm": (2,)}.get(n, (1, 3))
    ],
    ids=str,
)
def architecture(request):
    return dict(zip(("name", "num_layers"), request.param, strict=True))


def by_keras(arrays, text, num_layers):
    x = arrays["embedding.table"][text][None] if text else np.zeros((1, 1, 12), np.float32)
    for layer in range(num_layers):
        both = keras.layers.Bidirectional(keras.layers.LSTM(8, return_sequences=True))
        both.build(x.shape)
        parts = ("_input.kernel", ".recurrent", "_input.bias")
        ways = (f"branch0.layer{layer}_{way}" for way in ("forward", "backward"))
        both.set_weights([arrays[way + part] for way in ways for part in parts])
        x = both(x).numpy()
    return x[0].max(axis=0)


def by_the_papers(model, text, name, num_layers):
    """One text's logits in plain NumPy, with no batch and no mask."""
    arrays = weights.snapshot(weights.variables_of(model))
    pooled = [by_keras(arrays, text, num_layers)] if name == "lstm" else []
    for branch in range(0 if pooled else 3):
        x = arrays["embedding.table"][text]
        for layer in range(num_layers):
            kernel, bias = (arrays[f"branch{branch}.layer{layer}.{p}"] for p in ("kernel", "bias"))
            width = len(kernel)
            x = np.pad(x, [(0, max((1 if name == "gate_cnn" else width) - len(x), 0)), (0, 0)])
            read = np.pad(x, [((width - 1) // 2, width // 2), (0, 0)]) if name == "gate_cnn" else x
            starts = range(len(read) - width + 1)
            y = np.array([np.tensordot(read[t : t + width], kernel, 2) for t in starts]) + bias
            values, gates = np.split(y, 2, axis=1)
            y = np.maximum(y, 0) if name == "text_cnn" else values / (1 + np.exp(-gates))
            x = y + x[: len(y)] if layer else y
        pooled.append(x.max(axis=0))
    return np.concatenate(pooled) @ arrays["output.kernel"] + arrays["output.bias"]


def test_scores_match_the_papers_alone_and_under_any_padding(architecture):
    model = make_model(**architecture)
    expected = [by_the_papers(model, text, **architecture) for text in TEXTS]
    assert_same(np.concatenate([model(padded([text])) for text in TEXTS]), expected)
    assert_same(model(padded(TEXTS)), expected)
    assert_same(model(padded(TEXTS, time=40)), expected)


def test_the_public_model_has_the_scores_and_gradients_of_the_shortcuts(architecture):
    model, features = make_model(**architecture, dropout=0), padded(TEXTS, time=12)
    sizes = {"vocab_size": LEXICON.vocabulary.size, "num_classes": 3}
    public = type(model.network).from_config({**model.network.get_config(), **sizes})
    paths = weights.variables_of(public)
    weights.restore(paths, weights.snapshot(weights.variables_of(model)))
    direction = np.random.default_rng(1).normal(size=(len(TEXTS), 3))

    def scores_and_gradients(owner, score):
        variables = [weights.variables_of(owner)[path] for path in paths]
        with tf.GradientTape() as tape:
            tape.watch(variables)
            logits = score()
            loss = tf.reduce_sum(logits * direction)
        return [logits, *map(tf.convert_to_tensor, tape.gradient(loss, variables))]

    plain = scores_and_gradients(public, lambda: public(keras.utils.pad_sequences(TEXTS)))
    for key in (dropout_key(), None):  # Training and evaluation have a shortcut each.
        fast = scores_and_gradients(model, lambda key=key: convolved(model, features, key))
        for actual, expected in zip(fast, plain, strict=True):
            assert np.abs(expected).max() > 0, "every weight must get a gradient"
            assert_same(actual, expected)
        table = fast[1 + list(paths).index("embedding.table")]
        assert not np.any(table[0]), "padding must not train its row of the table"


def test_dropout_depends_on_the_step_but_not_on_padding_or_the_replica(architecture):
    model = make_model(**architecture)
    whole = convolved(model, padded(TEXTS), dropout_key())
    assert_same(convolved(model, padded(TEXTS, time=30), dropout_key()), whole)
    assert_same(convolved(model, padded(TEXTS[2:4]), dropout_key(first_row=2)), whole[2:4])
    assert not np.allclose(convolved(model, padded(TEXTS), dropout_key(step=1)), whole)


def test_a_pairs_scores_and_dropout_depend_on_neither_padding_nor_the_other_pairs(architecture):
    model = make_model(**architecture, pairs=True)
    pairs = list(zip(TEXTS, [*TEXTS[1:], TEXTS[0]], strict=True))

    def features(some, time=None):
        time = time or max(len(text) for pair in some for text in pair)
        ids = [[text + [0] * (time - len(text)) for text in pair] for pair in some]
        return WordFeatures(LEXICON)({"ids": tf.constant(ids, tf.int32)})

    assert_same(model(features(pairs, 20)), np.concatenate([model(features([p])) for p in pairs]))
    variables = [weight.value for weight in model.trainable_weights]
    with tf.GradientTape() as tape:
        tape.watch(variables)
        whole = convolved(model, features(pairs), dropout_key())
    assert all(np.any(tf.convert_to_tensor(part)) for part in tape.gradient(whole, variables))
    assert_same(convolved(model, features(pairs[2:4], 15), dropout_key(first_row=2)), whole[2:4])


def test_a_trained_model_has_learned_and_tells_single_words_apart(trained, model_name):
    run = trained(model_name)
    assert run.metrics["valid"]["accuracy"] >= 0.9
    assert min(run.metrics["valid"]["accuracy_alone"].values()) >= 0.8
    assert [result["label"] for result in run.predict(["great", "awful"])] == ["good", "bad"]


def test_odd_texts_get_finite_scores(any_classifier):
    run = any_classifier
    for texts in ([""], ["", ""], ["great"], ["zzz qqq"], ["very " * 5000]):
        assert_same(probabilities(run, texts).sum(axis=1), 1)
