"""The encoder's task: to come as near as it can to the teacher's vector for each text."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from tfgcnn.base.formatting import Metrics
from tfgcnn.engine.layers.core import reduced
from tfgcnn.engine.layers.dropout import DropoutKey
from tfgcnn.engine.task import RateMultiplier, Tensors, Totals
from tfgcnn.engine.training.feed import traced_once
from tfgcnn.runs.encoder_file import PIECES
from tfgcnn.settings.catalog import TASKS
from tfgcnn.settings.config import Config
from tfgcnn.tasks.classify.features.word_features import Features, WordFeatures
from tfgcnn.tasks.classify.lexicon import ClassifierLexicon
from tfgcnn.tasks.classify.models.classifier import NETWORK, Classifier, Constants
from tfgcnn.tasks.classify.task import total


class EncoderTask:
    """The model is a classifier's network, with an output for each of the teacher's channels.

    Some teachers' vectors all point nearly the same way. So the model learns how a text's vector
    differs from the mean, and the loss is the share of that variance which it leaves unexplained.
    """

    unit, speed_name = "text", "examples_per_second"
    usual_length = TASKS["encoder"].usual_length
    most_eager_batches = 16

    def __init__(
        self,
        config: Config,
        lexicon: ClassifierLexicon,
        channels: int,
        training_dtype: str = "float32",
    ) -> None:
        self.updates = {PIECES: RateMultiplier(config.training.embedding_rate)}
        self.features = WordFeatures(lexicon)
        self._traced_features = traced_once(self.features.__call__)
        self.model = Classifier(
            config.model, lexicon, channels, config.training.seed, training_dtype, pretraining=True
        )
        self.model.mean = Constants("mean", np.zeros(channels))
        self.model.spread = Constants("spread", np.ones(1))

    def standardise_like(self, vectors: np.ndarray) -> None:
        """Takes a sample of the teacher's."""
        mean = vectors.mean(axis=0)
        self.model.mean.values.assign(mean)
        self.model.spread.values.assign([np.sqrt(np.mean((vectors - mean) ** 2)) or 1])

    def first_state(self, batches: Any) -> Tensors:
        return {}

    def inputs(self, batch: Tensors) -> Features:
        features = self.features if tf.executing_eagerly() else self._traced_features
        tokens = {name: batch[name] for name in ("ids", "spellings")}
        return {**features(tokens), "vectors": batch["vectors"]}

    def step(
        self, batch: Features, state: Tensors, dropout_key: DropoutKey | None
    ) -> tuple[Tensors, Tensors]:
        outputs = self.model.scores(batch, dropout_key)[NETWORK]
        mean, spread = self.model.mean.values.value, self.model.spread.values.value
        losses = reduced(tf.reduce_mean, tf.square(outputs - (batch["vectors"] - mean) / spread))
        sums = {"count": tf.cast(tf.size(losses), tf.float64), "loss": total(losses)}
        if dropout_key is not None:
            return {**sums, "objective": sums["loss"]}, state
        ours = tf.math.l2_normalize(mean + spread * outputs, axis=1)
        return {**sums, "cosine": total(reduced(tf.reduce_sum, ours * batch["vectors"]))}, state

    def metrics(self, totals: Totals, batches: Any) -> Metrics:
        names = (name for name in ("cosine", "loss") if name in totals)
        means = {name: float(totals[name] / totals["count"]) for name in names}
        return {"count": int(totals["count"]), **means}

    def summaries(self, totals: Totals) -> Mapping[str, np.ndarray]:
        return {}
