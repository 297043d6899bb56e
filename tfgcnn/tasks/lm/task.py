"""Language modelling: predicting each token from those before it."""

import functools
import math
from collections.abc import Callable, Mapping
from types import MappingProxyType

import numpy as np
import tensorflow as tf

from tfgcnn.base.formatting import Metrics
from tfgcnn.engine.layers.dropout import DropoutKey
from tfgcnn.engine.task import RateMultiplier, Tensors, Totals
from tfgcnn.engine.text.vocabulary import UNKNOWN_ID, Vocabulary
from tfgcnn.settings.catalog import TASKS
from tfgcnn.settings.config import Config
from tfgcnn.tasks.lm.corpus_store import Encoded
from tfgcnn.tasks.lm.generation import Generator, Sampling
from tfgcnn.tasks.lm.model import LanguageModel
from tfgcnn.tasks.lm.softmax import NO_TARGET
from tfgcnn.tasks.lm.text import RunningText
from tfgcnn.tasks.lm.windows import OverlappingWindows, ShuffledWindows, Streams, Windows

_EVALUATION_BATCH, _EVALUATION_LENGTH = 4, 512
_LARGEST_LOSS = 700  # Keeps the perplexity a finite float, as JSON needs.
_SAMPLE_TOKENS = {"char": 300, "word": 60, "whitespace": 60, "subword": 80}


def perplexity(loss: float) -> float:
    return math.exp(min(loss, _LARGEST_LOSS))


def loss_metrics(loss_sum: float, count: int, kind: str, unknown: float | None = None) -> Metrics:
    """Takes sums over `count` tokens of that kind."""
    loss = loss_sum / count
    metrics = {"count": count, "loss": loss, "perplexity": perplexity(loss)}
    if unknown is not None:
        metrics["unknown_rate"] = unknown / count
    if kind == "char":
        metrics["bits_per_character"] = loss / math.log(2)
    return metrics


class LanguageTask:
    """The `Task` of a language model."""

    unit, speed_name = "token", "tokens_per_second"
    usual_length = TASKS["lm"].usual_length
    most_eager_batches = 0
    updates: Mapping[str, RateMultiplier] = MappingProxyType({})

    def __init__(
        self,
        config: Config,
        vocabulary: Vocabulary,
        counts: np.ndarray | None = None,
        training_dtype: str = "float32",
        in_halves: bool = False,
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
        )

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
        if self.model.reach is None:
            return Streams(ids, 1, batch_size * length)
        return OverlappingWindows(ids, batch_size, length, self.model.reach)

    def batches_of(
        self, text: Encoded, batch_size: int | None = None, length: int | None = None
    ) -> Windows:
        batches = self.evaluation_batches(text.ids, batch_size, length)
        batches.text = text
        return batches

    def first_state(self, batches: Windows) -> Tensors:
        return self.model.first_state(batches.streams) if batches.streams else {}

    def inputs(self, batch: Tensors) -> Tensors:
        return batch

    def step(
        self, batch: Tensors, state: Tensors, dropout_key: DropoutKey | None
    ) -> tuple[Tensors, Tensors]:
        if state:
            goes_on = tf.reshape(batch["goes_on"], [-1, 1, 1])
            state = {name: tf.where(goes_on, part, 0.0) for name, part in state.items()}
        targets = batch["targets"]
        features, state = self.model(batch["ids"], state=state, dropout_key=dropout_key)
        losses = self.model.losses(features, targets, training=dropout_key is not None)
        totals = {
            "count": tf.math.count_nonzero(targets - NO_TARGET, dtype=tf.float64),
            "unknown": tf.math.count_nonzero(tf.equal(targets, UNKNOWN_ID), dtype=tf.float64),
            "loss": tf.reduce_sum(tf.cast(losses, tf.float64)),
        }
        return totals if dropout_key is None else {**totals, "objective": totals["loss"]}, state

    def metrics(self, totals: Totals, batches: Windows) -> Metrics:
        loss, count, unknown = (float(totals[name]) for name in ("loss", "count", "unknown"))
        metrics = loss_metrics(loss, int(count), self.tokens, unknown)
        if text := batches.text:
            metrics["bits_per_byte"] = (loss + text.spelling_loss) / math.log(2) / text.bytes
        return metrics

    def summaries(self, totals: Totals) -> Mapping[str, np.ndarray]:
        """The seed is always the same, so a sample changes only as the model does."""
        return {"samples": np.array([[line] for line in self._sample().split("\n")])}

    @functools.cached_property
    def _sample(self) -> Callable[[], str]:
        self._text = RunningText(self.vocabulary, self.tokens)  # A graph keeps no table alive.
        generator = Generator(self.model, self._text)
        sampling = Sampling(1.0, 0, 1.0, self._config.training.seed)
        traced = tf.function(
            lambda: generator.whole(tf.constant(""), _SAMPLE_TOKENS[self.tokens], sampling),
            autograph=False,
        ).get_concrete_function()
        return lambda: traced().numpy().decode()
