"""Fitting the neural cache's two settings on validation text."""

import numpy as np
import tensorflow as tf

from tfgcnn.engine.layers.shortcuts import State
from tfgcnn.engine.training.feed import traced_once
from tfgcnn.models.neural_cache import CacheSettings, with_votes
from tfgcnn.tasks.lm.cache import Memory
from tfgcnn.tasks.lm.model import LanguageModel
from tfgcnn.tasks.lm.reader import Reader
from tfgcnn.tasks.lm.softmax import NO_TARGET
from tfgcnn.tasks.lm.windows import Streams

_SHARPNESSES = (3.0, 4.5, 6.0, 7.5, 9.0, 12.0, 16.0, 24.0)
_BIASES = np.arange(-12, 6.1, 0.25)
_MOST_TOKENS, _WINDOW_TOKENS = 40_000, 2048


def fitted_cache(model: LanguageModel, ids: np.ndarray) -> CacheSettings:
    """Those of a grid that give the first of the int32 [tokens] the least loss."""
    losses, votes = _losses_and_votes(model, ids[:_MOST_TOKENS])
    tried = {}
    for sharpness, (own, total) in zip(_SHARPNESSES, votes, strict=True):
        for bias in _BIASES.tolist():
            scale = np.exp(bias).item()
            mixed = with_votes(-losses, own * scale, total * scale)
            tried[CacheSettings(sharpness, bias)] = -mixed.numpy().sum(dtype=np.float64)
    return min(tried, key=tried.__getitem__)


def _losses_and_votes(model: LanguageModel, ids: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The network's float32 [tokens], and [sharpnesses, 2, tokens] as `votes_for` gives them."""
    reader = Reader(model, CacheSettings(0.0, 0.0))

    def read(
        inputs: tf.Tensor, targets: tf.Tensor, state: State
    ) -> tuple[tf.Tensor, tf.Tensor, State]:
        features, memory, state = reader.read(inputs, state)
        assert isinstance(memory, Memory)
        votes = tf.map_fn(
            lambda sharpness: tf.concat(memory.votes_for(targets, CacheSettings(sharpness, 0)), 0),
            tf.constant(_SHARPNESSES),
            parallel_iterations=1,
        )
        return model.losses(features, targets)[0], votes, state

    step, batches = traced_once(read), Streams(ids, 1, _WINDOW_TOKENS)
    state, losses, votes = reader.first_state(1), [], []
    for number in range(batches.per_epoch):
        batch = batches.tensors(number)
        own_losses, own_votes, state = step(batch["ids"], batch["targets"], state)
        is_real = batch["targets"].numpy()[0] != NO_TARGET
        losses.append(own_losses.numpy()[is_real])
        votes.append(own_votes.numpy()[..., is_real])
    return np.concatenate(losses), np.concatenate(votes, axis=-1)
