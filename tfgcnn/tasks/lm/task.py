"""Language modelling: predicting each token from those before it."""

import copy
import functools
import math
from collections.abc import Callable, Mapping
from typing import Self

import numpy as np
import tensorflow as tf

from tfgcnn.base.formatting import Metrics
from tfgcnn.engine.layers.dropout import DropoutKey
from tfgcnn.engine.task import Adagrad, Tensors, Totals
from tfgcnn.engine.text.vocabulary import UNKNOWN_ID, Vocabulary
from tfgcnn.models.neural_cache import CacheSettings
from tfgcnn.models.ngram_embedding import TABLE as NGRAM_TABLE
from tfgcnn.settings.catalog import TASKS
from tfgcnn.settings.config import Config
from tfgcnn.tasks.lm.corpus_store import Encoded
from tfgcnn.tasks.lm.generation import Generator, Sampling
from tfgcnn.tasks.lm.model import LanguageModel
from tfgcnn.tasks.lm.reader import Reader
from tfgcnn.tasks.lm.running import END_MARK
from tfgcnn.tasks.lm.softmax import NO_TARGET
from tfgcnn.tasks.lm.subwords import piece_bytes
from tfgcnn.tasks.lm.text import RunningText
from tfgcnn.tasks.lm.windows import OverlappingWindows, ShuffledWindows, Streams, Windows

_EVALUATION_BATCH, _EVALUATION_LENGTH = 4, 512
_NGRAM_UPDATE = Adagrad(rate=0.1, first_square=1e-10)
_COMPARED = "perplexity", "bits_per_byte"  # With and without the neural cache.
_LARGEST_LOSS = 700  # Keeps the perplexity a finite float, as JSON needs.
_SAMPLE_TOKENS = {"char": 300, "word": 60, "whitespace": 60, "subword": 80}


def perplexity(loss: float) -> float:
    return math.exp(min(loss, _LARGEST_LOSS))


def loss_metrics(totals: Mapping[str, float], kind: str) -> Metrics:
    """Takes the sums `count` and `loss` over tokens of that kind, and any of these:

    `unknown`, `loss_without_cache`, and `bytes` with the `spelling_loss` of the unknown tokens.
    """
    count = int(totals["count"])
    loss = totals["loss"] / count
    metrics = {"count": count, "loss": loss, "perplexity": perplexity(loss)}
    if "unknown" in totals:
        metrics["unknown_rate"] = totals["unknown"] / count
    if kind == "char":
        metrics["bits_per_character"] = loss / math.log(2)
    if "bytes" in totals:
        bits = (totals["loss"] + totals["spelling_loss"]) / math.log(2)
        metrics["bits_per_byte"] = bits / totals["bytes"]
    if "loss_without_cache" in totals:
        alone = {**totals, "loss": totals["loss_without_cache"]}
        del alone["loss_without_cache"]
        figures = loss_metrics(alone, kind)
        metrics |= {f"{name}_without_cache": figures[name] for name in _COMPARED if name in figures}
    return metrics


class LanguageTask:
    """The `Task` of a language model."""

    unit, speed_name = "token", "tokens_per_second"
    usual_length = TASKS["lm"].usual_length
    most_eager_batches = 0

    def __init__(
        self,
        config: Config,
        vocabulary: Vocabulary,
        counts: np.ndarray | None = None,
        training_dtype: str = "float32",
        in_halves: bool = False,
        ngrams: np.ndarray | None = None,
    ) -> None:
        """`counts`, of each id in the training text, only sets the first weights."""
        self._config = config
        self.vocabulary = vocabulary
        self.tokens = config.text.tokens
        self.model = LanguageModel(
            config.model,
            np.zeros(vocabulary.size) if counts is None else counts,
            config.text.context == "line",
            config.training.seed,
            training_dtype,
            in_halves,
            ngrams,
        )
        self.updates = {NGRAM_TABLE: _NGRAM_UPDATE}
        self.reader = Reader(self.model)

    def with_cache(self, cache: CacheSettings | None) -> Self:
        """The same weights, read with that neural cache, or with none."""
        task = copy.copy(self)
        task.reader = Reader(self.model, cache)
        return task

    def training_batches(self, ids: np.ndarray) -> Windows:
        training, length = self._config.training, self._config.text.seq_len
        if self.model.reach is None:
            return Streams(ids, training.batch_size, length)
        return ShuffledWindows(ids, training.batch_size, length, training.seed)

    def evaluation_batches(
        self, ids: np.ndarray, batch_size: int | None = None, length: int | None = None
    ) -> Windows:
        """Whatever the sizes, each token is predicted from all that the model can see before it."""
        batch_size, length = batch_size or _EVALUATION_BATCH, length or _EVALUATION_LENGTH
        if self.model.reach is None or self.reader.cache:
            return Streams(ids, 1, batch_size * length)
        return OverlappingWindows(ids, batch_size, length, self.model.reach)

    def batches_of(
        self, text: Encoded, batch_size: int | None = None, length: int | None = None
    ) -> Windows:
        batches = self.evaluation_batches(text.ids, batch_size, length)
        batches.text = text
        return batches

    def held_out_batches(self, ids: np.ndarray) -> Windows:
        """For the training corpus's tail. Only subwords tell how many bytes it had."""
        if self.tokens != "subword":
            return self.evaluation_batches(ids)
        sizes = [len(END_MARK), 0, *map(len, piece_bytes(self.vocabulary.words))]
        return self.batches_of(Encoded(ids, int(np.take(sizes, ids).sum()), spelling_loss=0.0))

    def first_state(self, batches: Windows) -> Tensors:
        return self.reader.first_state(batches.streams) if batches.streams else {}

    def inputs(self, batch: Tensors) -> Tensors:
        return batch

    def step(
        self, batch: Tensors, state: Tensors, dropout_key: DropoutKey | None
    ) -> tuple[Tensors, Tensors]:
        if state:
            goes_on = tf.reshape(batch["goes_on"], [-1, 1, 1])
            state = {name: tf.where(goes_on, part, 0.0) for name, part in state.items()}
        targets = batch["targets"]
        totals = {
            "count": tf.math.count_nonzero(targets - NO_TARGET, dtype=tf.float64),
            "unknown": tf.math.count_nonzero(tf.equal(targets, UNKNOWN_ID), dtype=tf.float64),
        }
        if dropout_key is not None:
            features, state = self.model(batch["ids"], state=state, dropout_key=dropout_key)
            loss = _sum(self.model.losses(features, targets, training=True))
            return {**totals, "loss": loss, "objective": loss}, state
        losses, state = self.reader.losses(batch["ids"], targets, state)
        totals["loss"] = _sum(losses.cached)
        if self.reader.cache:
            totals["loss_without_cache"] = _sum(losses.alone)
        return totals, state

    def metrics(self, totals: Totals, batches: Windows) -> Metrics:
        sums = {name: float(total) for name, total in totals.items()}
        if text := batches.text:
            sums.update(bytes=text.bytes, spelling_loss=text.spelling_loss)
        return loss_metrics(sums, self.tokens)

    def summaries(self, totals: Totals) -> Mapping[str, np.ndarray]:
        """The seed is always the same, so a sample changes only as the model does."""
        return {"samples": np.array([[line] for line in self._sample().split("\n")])}

    @functools.cached_property
    def _sample(self) -> Callable[[], str]:
        self._text = RunningText(self.vocabulary, self.tokens)  # A graph keeps no table alive.
        generator = Generator(self.reader, self._text)
        sampling = Sampling(1.0, 0, 1.0, self._config.training.seed)
        traced = tf.function(
            lambda: generator.whole(tf.constant(""), _SAMPLE_TOKENS[self.tokens], sampling),
            autograph=False,
        ).get_concrete_function()
        return lambda: traced().numpy().decode()


def _sum(losses: tf.Tensor) -> tf.Tensor:
    return tf.reduce_sum(tf.cast(losses, tf.float64))
