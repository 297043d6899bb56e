"""What every language model must do, in each of its forms."""

import numpy as np
import pytest
import tensorflow as tf

from tests.helpers import LANGUAGE_MODELS, TINY_LM, assert_same
from tfgcnn.engine.layers import stock, weights
from tfgcnn.engine.layers.dropout import DropoutKey, window_dropout
from tfgcnn.engine.layers.lstm_loop import read_window
from tfgcnn.engine.layers.shortcuts import Shortcuts
from tfgcnn.layers import GatedConv1D
from tfgcnn.settings.config import resolve
from tfgcnn.tasks.lm import softmax
from tfgcnn.tasks.lm.model import LanguageModel
from tfgcnn.tasks.lm.ngrams import commonest_ngrams

SIZE = 15
IDS = np.random.default_rng(0).integers(1, SIZE, (2, 13)).astype(np.int32)
IDS[0, [0, 5, 6]] = IDS[1, 9] = 0
PLAIN = {"dropout": 0, "token_dropout": 0, "ngram_embeddings": False}
FORMS = [
    {"model": "gate_cnn", "dilations": "1,3", "filter_sizes": "3,2", "gate": "silu"},
    {"model": "gate_cnn", "bottleneck": 5, "normalisation": "weight", "embedding_dim": 7},
    {"model": "gate_cnn", "num_layers": 3, "residual_every": 2, "tie_embeddings": False},
    {"model": "gate_cnn", "filter_sizes": "1,4", "normalisation": "none", "adaptive_cutoffs": 0},
    {"model": "gate_cnn", "ngram_embeddings": True},
    {"model": "lstm"},
    {"model": "lstm", "num_filters": 7, "tie_embeddings": False, "ngram_embeddings": True},
]
each_form = pytest.mark.parametrize("form", FORMS, ids=str)
each_context = pytest.mark.parametrize("by_line", [False, True], ids=["stream", "line"])


def make_model(form, by_line=False, dtype="float32", in_halves=False):
    """Has random biases too, since zero ones would hide a leak from the padding."""
    config = resolve({**TINY_LM, **PLAIN, **form}).model
    # Half of the n-grams have vectors of their own. A prime number of rows suits hashing too.
    keys = commonest_ngrams(IDS.ravel(), SIZE, False, 1)[::2][:23]
    ngrams = keys if config.ngram_embeddings else None
    model = LanguageModel(config, np.zeros(SIZE), by_line, 0, dtype, in_halves, ngrams)
    random = np.random.default_rng(0)
    for variable in model.trainable_weights:
        variable.assign(random.normal(0, 0.4, variable.shape))
    return model


def learned(model):
    return {path: x for path, x in weights.variables_of(model).items() if x.dtype.is_floating}


def dropout_key(first_row=0, global_rows=2):
    return DropoutKey(*tf.constant([0, 0], tf.int64), *tf.constant([first_row, global_rows]))


def read(model, ids, dropout_key=None):
    """As training and evaluation do: a convolution is given no state."""
    state = model.first_state(len(ids)) if model.reach is None else {}
    return model(tf.constant(ids), state=state, dropout_key=dropout_key)[0]


def predictions(model, ids):
    return np.stack([model.log_probabilities(row) for row in read(model, ids)])


def test_every_name_has_a_form():
    assert {form["model"] for form in FORMS} == set(LANGUAGE_MODELS)


@each_form
def test_the_public_model_has_the_trainers_predictions_and_gradients(form):
    model = make_model(form)
    public = type(model.network).from_config(model.network.get_config())
    weights.restore(weights.variables_of(public), weights.snapshot(weights.variables_of(model)))
    with tf.GradientTape() as tape:
        logits = public(IDS, training=True)
        losses = tf.nn.sparse_softmax_cross_entropy_with_logits(IDS[::-1], logits)
        loss = tf.reduce_sum(losses * tf.range(13.0))
    assert_same(logits, predictions(model, IDS))
    plain = tape.gradient(loss, list(learned(public).values()))
    for actual, expected in zip(gradients(model)[1], map(tf.convert_to_tensor, plain), strict=True):
        assert np.abs(actual - expected).max() < 1e-5 * np.abs(expected).max()


@each_form
@each_context
def test_a_later_token_never_changes_an_earlier_prediction(form, by_line):
    model, changed = make_model(form, by_line), IDS.copy()
    changed[:, 8:] = (changed[:, 8:] + 1) % SIZE
    before, after = predictions(model, IDS), predictions(model, changed)
    np.testing.assert_array_equal(after[:, :8], before[:, :8])
    assert np.abs(after[:, 8] - before[:, 8]).max(axis=1).min() > 1e-3


@each_form
@each_context
def test_reading_on_from_a_state_equals_reading_at_once(form, by_line):
    model = make_model(form, by_line)
    state, parts = model.first_state(2), []
    for window in np.split(IDS, [1, 2, 6, 7, 11], axis=1):
        features, state = model(tf.constant(window), state=state)
        parts.append(features)
    assert_same(np.concatenate(parts, axis=1), read(model, IDS))


@each_form
def test_by_line_an_end_mark_hides_all_before_it(form):
    alone = predictions(make_model(form), IDS[:1, 6:])
    assert_same(predictions(make_model(form, by_line=True), IDS)[:1, 6:], alone)
    assert not np.allclose(predictions(make_model(form), IDS)[:1, 6:], alone, atol=1e-3)


@pytest.mark.parametrize(("ngrams", "reach"), [(False, 5), (True, 7)])
def test_reach_is_just_as_far_as_a_convolution_sees(ngrams, reach):
    model = make_model({**FORMS[0], "ngram_embeddings": ngrams})
    if ngrams:  # Hashed, so that no n-gram is unknown.
        model.network.ngrams.keys.assign(np.full(model.network.ngrams.rows, -1))
    changed = IDS.copy()
    changed[:, 0] += 1
    moved = np.abs(predictions(model, changed) - predictions(model, IDS)).max(axis=(0, 2))
    assert np.flatnonzero(moved).max() == model.reach == reach


@each_form
def test_probabilities_are_normalised_and_are_those_of_both_losses(form, monkeypatch):
    monkeypatch.setattr(softmax, "_MOST_SCORES", 1)
    monkeypatch.setattr(softmax, "_ROW_STEP", 4)
    model, targets = make_model(form), IDS[::-1].copy()
    scores = predictions(model, IDS)
    assert scores.shape == (2, 13, SIZE)
    assert_same(np.exp(scores).sum(axis=2), 1)
    expected = -np.take_along_axis(scores, targets[..., None], axis=2)[..., 0]
    targets[0, 3], expected[0, 3] = softmax.NO_TARGET, 0
    for training in (False, True):
        assert_same(model.losses(read(model, IDS), tf.constant(targets), training), expected)


def test_an_untrained_softmax_is_the_unigram_model():
    counts = np.arange(SIZE)[::-1] ** 2
    model = LanguageModel(resolve(TINY_LM).model, counts, by_line=False)
    assert_same(
        np.exp(model.log_probabilities(tf.zeros([1, 12]))[0]), (counts + 1) / sum(counts + 1)
    )


def gradients(model, rows=2):
    variables = list(learned(model).values())
    with tf.GradientTape() as tape:
        tape.watch(variables)
        losses = model.losses(
            read(model, IDS[:rows], dropout_key()), tf.constant(IDS[::-1][:rows]), training=True
        )
        loss = tf.reduce_sum(losses * tf.range(13.0))
    return float(loss), [tf.convert_to_tensor(g).numpy() for g in tape.gradient(loss, variables)]


@each_form
@each_context
def test_each_weights_gradient_is_the_slope_of_the_loss(form, by_line):
    model = make_model(form, by_line)
    targets = tf.constant(IDS[::-1])
    loss = tf.function(
        lambda: tf.reduce_sum(model.losses(read(model, IDS), targets) * tf.range(13.0)),
        autograph=False,
    )
    by_path = learned(model)
    for (path, weight), gradient in zip(by_path.items(), gradients(model)[1], strict=True):
        start, size = weight.numpy(), np.linalg.norm(gradient)
        assert size > 0, path
        ends = []
        for distance in (0.01, -0.01, 0):
            weight.assign(start + distance * gradient / size)
            ends.append(float(loss()))
        assert (ends[0] - ends[1]) / 0.02 == pytest.approx(size, rel=0.02, abs=0.01), path


@pytest.mark.parametrize("form", [FORMS[0], FORMS[-1]], ids=str)
@pytest.mark.parametrize("dtype", ["bfloat16", "float16"])
def test_16_bit_gradients_are_near_the_float32_ones(form, dtype):
    exact, rough = (
        np.concatenate([part.ravel() for part in gradients(make_model(form, dtype=name))[1]])
        for name in ("float32", dtype)
    )
    assert 0 < np.linalg.norm(rough - exact) < 0.05 * np.linalg.norm(exact)


@pytest.mark.parametrize("form", [FORMS[0], FORMS[2]], ids=str)
@pytest.mark.parametrize("rows", [0, 1, 2])
def test_training_in_halves_has_the_same_dropout_and_gradients(form, rows):
    form = {**form, "dropout": 0.3, "token_dropout": 0.2}
    whole, halves = (gradients(make_model(form, True, in_halves=x), rows) for x in (False, True))
    assert_same(halves[0], whole[0])
    for part, expected in zip(halves[1], whole[1], strict=True):
        np.testing.assert_allclose(part, expected, rtol=1e-4, atol=1e-3)


def test_a_gated_block_is_the_papers():
    form = {"num_layers": 1, "dilations": 2, "normalisation": "weight", "gate": "sigmoid"}
    model = make_model(form)
    arrays = weights.snapshot(weights.variables_of(model))
    kernel = arrays["layer0.kernel"].reshape(36, 24)
    kernel = (kernel * arrays["layer0.length"] / np.linalg.norm(kernel, axis=0)).reshape(3, 12, 24)
    inputs = arrays["embedding.table"][IDS]
    padded = np.pad(inputs, [(0, 0), (4, 0), (0, 0)])
    sums = tf.nn.conv1d(padded, kernel, 1, "VALID", dilations=2) + arrays["layer0.bias"]
    assert_same(read(model, IDS), inputs + sums[..., :12] * tf.sigmoid(sums[..., 12:]))


@pytest.mark.parametrize(
    ("width", "dilation", "padding"),
    [(1, 1, "causal"), (3, 2, "causal"), (4, 1, "causal"), (4, 1, "same"), (5, 3, "same")],
)
def test_im2col_gives_the_outputs_and_gradients_of_a_real_convolution(width, dilation, padding):
    [layer] = stock.built([GatedConv1D(6, width, padding, dilation, "silu", weight_norm=True)], 5)
    random = np.random.default_rng(0)
    inputs, direction = (tf.constant(random.normal(size=(2, 9, n)), tf.float32) for n in (5, 6))
    sources = [inputs, *(weight.value for weight in layer.weights)]

    def outputs_and_gradients(forward):
        with tf.GradientTape() as tape:
            tape.watch(sources)
            outputs = forward()
        return [outputs, *tape.gradient(outputs, sources, output_gradients=direction)]

    def line_by_line():
        return tf.concat([layer(part) for part in tf.split(inputs, [4, 5], axis=1)], 1)

    run = Shortcuts(None, "float32", line_starts=tf.constant([np.arange(9) == 4] * 2))
    fast = outputs_and_gradients(lambda: run(layer, inputs))
    for actual, expected in zip(fast, outputs_and_gradients(line_by_line), strict=True):
        assert_same(actual, expected)


@pytest.mark.parametrize("cleared", [False, True])
@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 1e-5), ("bfloat16", 0.1)])
def test_the_lstms_loop_and_written_gradient_are_those_of_keras(cleared, dtype, tolerance):
    [layer] = stock.built([stock.lstm("lstm", 0, 4)], 3)
    random = np.random.default_rng(0)
    shapes = (2, 6, 3), (2, 2, 4), (2, 6, 4)
    inputs, state, upstream = (tf.constant(random.normal(size=s), tf.float32) for s in shapes)
    goes_on = np.ones((6, 2, 1), np.float32)
    goes_on[4] = 0
    with tf.GradientTape(persistent=True) as tape:
        tape.watch(inputs)
        by_time = tf.cast(tf.transpose(inputs, [1, 0, 2]), dtype)
        arguments = layer, by_time, tf.constant(goes_on) if cleared else None, state
        outputs, next_state = read_window(*arguments, training=True)
        lean = read_window(*arguments, training=False)
        for own, expected in zip(lean, (outputs, next_state), strict=True):
            np.testing.assert_array_equal(own, expected)
        outputs = tf.transpose(outputs, [1, 0, 2])
        expected = layer(inputs, initial_state=tf.unstack(state, axis=1))
        if cleared:
            expected = tf.concat([expected[:, :4], layer(inputs[:, 4:])], axis=1)
    sources = [inputs, *(weight.value for weight in layer.weights)]
    actual, wanted = ([x, *tape.gradient(x, sources, upstream)] for x in (outputs, expected))
    for first, second in zip(actual, wanted, strict=True):
        np.testing.assert_allclose(first, second, atol=tolerance)


@pytest.mark.parametrize("whole_tokens", [False, True])
def test_window_dropout_keeps_the_mean_and_ignores_the_replica(whole_tokens):
    ones = tf.ones([4, 2000, 7])
    whole = window_dropout(ones, 0.3, dropout_key(0, 4), "site", whole_tokens).numpy()
    assert (whole == 0).mean() == pytest.approx(0.3, abs=0.02)
    assert whole.mean() == pytest.approx(1, abs=0.03)
    assert (whole.min(axis=2) == whole.max(axis=2)).all() == whole_tokens
    part = window_dropout(ones[:2], 0.3, dropout_key(1, 4), "site", whole_tokens)
    np.testing.assert_array_equal(part, whole[1:3])
