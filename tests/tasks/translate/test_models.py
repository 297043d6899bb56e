"""What every translator must do, and the search over one."""

import itertools

import numpy as np
import pytest
import tensorflow as tf

from tests.helpers import assert_same
from tests.jobs import TINY_TRANSLATOR
from tests.tasks.classify.test_models import dropout_key
from tfgcnn.engine.layers.weights import weights_of
from tfgcnn.settings.catalog import TASKS
from tfgcnn.settings.config import resolve
from tfgcnn.tasks.translate.model import Translator
from tfgcnn.tasks.translate.search import search

SOURCES = [[], [2], [1, 1, 1], [3, 4], [5, 2, 5, 2, 5, 2, 7], [4, 3]]
TARGET_IDS = 7


def padded(texts, time=None):
    time = max(map(len, texts)) if time is None else time
    return tf.constant([text + [0] * (time - len(text)) for text in texts], tf.int32)


@pytest.fixture(scope="module", params=tuple(TASKS["seq2seq"].models))
def model(request):
    """Has random biases too, since zero ones would hide a leak from the padding."""
    flags = {"model": request.param, "num_layers": 2, "dropout": 0.2}
    made = Translator(resolve({**TINY_TRANSLATOR, **flags}).model, 8, np.ones(TARGET_IDS))
    random = np.random.default_rng(0)
    for variable in made.trainable_weights:
        variable.assign(random.normal(0, 0.3, variable.shape))
    return made


def forced(model, source, targets, step_key=None):
    """Each target token's log-probability, given the true ones before it."""
    targets = np.array(targets, np.int32)
    inputs = tf.constant(np.pad(targets, [(0, 0), (1, 0)])[:, :-1])
    state = model.decoder.first_state(len(targets))
    features, _ = model.decode(inputs, model.encode(source, step_key), state, step_key)
    return -model.decoder.losses(features, tf.constant(targets))


def test_every_name_has_a_model_whose_weights_have_names_of_their_own(model):
    assert len(weights_of(model)) == len(model.weights)


def test_scores_are_the_same_alone_and_under_any_padding_and_depend_on_the_source(model):
    targets = [[2, 3, 6, 0]] * len(SOURCES)
    alone = np.concatenate([forced(model, padded([one]), targets[:1]) for one in SOURCES])
    assert_same(forced(model, padded(SOURCES, 15), targets), alone)
    assert len({tuple(row.round(3)) for row in alone}) == len(SOURCES)


def test_a_later_token_cannot_change_an_earlier_prediction(model):
    first, second = forced(model, padded([[3, 4]] * 2), [[2, 3, 4, 5, 6], [2, 3, 6, 5, 6]]).numpy()
    assert_same(first[:2], second[:2])
    assert abs(first[3] - second[3]) > 1e-4


def test_every_weight_gets_a_gradient_and_dropout_is_the_same_on_any_replica(model):
    targets, variables = [[2, 3, 6, 0]] * 6, [weight.value for weight in model.trainable_weights]
    with tf.GradientTape() as tape:
        tape.watch(variables)
        whole = forced(model, padded(SOURCES), targets, dropout_key())
    assert all(np.any(tf.convert_to_tensor(part)) for part in tape.gradient(whole, variables))
    assert_same(
        forced(model, padded(SOURCES)[2:4], targets[2:4], dropout_key(first_row=2)), whole[2:4]
    )
    assert not np.allclose(forced(model, padded(SOURCES), targets, dropout_key(step=1)), whole)


def test_one_beam_is_greedy_and_its_cached_state_gives_the_scores_of_a_whole_pass(model):
    found = search(model, padded(SOURCES[3:5]), 1, 4)
    for source, ids, score, stopped in zip(SOURCES[3:5], *found, strict=True):
        output, choices = [], range(TARGET_IDS)
        while len(output) < 4 and 0 not in output:
            scores = forced(model, padded([source] * TARGET_IDS), [[*output, n] for n in choices])
            output.append(int(np.argmax(scores[:, -1])))
        assert ids.numpy().tolist()[: len(output)] == output
        assert bool(stopped) == (0 not in output)
        assert_same(score, np.sum(scores[output[-1]]))


def test_enough_beams_find_the_best_of_all_outputs(model):
    outputs = np.array(list(itertools.product(range(TARGET_IDS), repeat=3)))
    counts = np.cumsum(outputs == 0, axis=1) - (outputs == 0) == 0  # Up to the first end mark.
    found = search(model, padded(SOURCES[:4]), len(outputs), 3)
    for source, ids, score, _ in zip(SOURCES[:4], *found, strict=True):
        sums = (forced(model, padded([source] * len(outputs)), outputs).numpy() * counts).sum(1)
        best = np.argmax(sums / counts.sum(axis=1))
        assert ids.numpy().tolist() == (outputs[best] * counts[best]).tolist()
        assert_same(score, sums[best])
