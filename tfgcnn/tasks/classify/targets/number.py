"""A number for each text. The model works in standard deviations from the training mean."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from tfgcnn.engine.task import EACH, Tensors
from tfgcnn.inference.targets import Number as NumberTarget
from tfgcnn.tasks.classify.answers import numbers
from tfgcnn.tasks.classify.calibration import Scored
from tfgcnn.tasks.classify.examples import Examples
from tfgcnn.tasks.classify.models.classifier import NETWORK, Constants
from tfgcnn.tasks.classify.task import ClassifierTask

# The first guess of a path's weight counts as this many rows, which steadies a small split.
_PRIOR_ROWS = 5.0


class Number(ClassifierTask):
    """Answers stay within the range of the training targets."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        # The training targets' mean, standard deviation, least and greatest.
        self.model.scale = Constants("scale", np.array([0.0, 1.0, 0.0, 0.0]), "float64")

    @property
    def target(self) -> NumberTarget:
        return NumberTarget([], spread=float(self.model.scale.values.numpy()[1]))

    def prepare_for(self, train: Examples) -> None:
        values = train.targets(train.rows)
        spread = values.std() if values.std() > 1e-30 else 1.0
        self.model.scale.values.assign(
            np.array([values.mean(), spread, values.min(), values.max()])
        )
        if self.model.linear is not None:
            self.model.linear.bias.assign([0.0])

    def prepare_for_more(self, added: Examples) -> None:
        values, scale = added.targets(added.rows), self.model.scale.values.numpy()
        scale[2:] = min(scale[2], values.min()), max(scale[3], values.max())
        self.model.scale.values.assign(scale)

    def fit_path_weights(self, scored: Scored, first: Mapping[str, float]) -> dict[str, float]:
        """Least squares, drawn towards the first weights."""
        scores, targets, weights = scored
        parts = np.concatenate([scores[name] for name in first], axis=1).astype(np.float64)
        wanted = self._targets({"targets": targets}).numpy()[:, 0]
        fitted = np.linalg.solve(
            parts.T * weights @ parts + _PRIOR_ROWS * np.eye(len(first)),
            parts.T * weights @ wanted + _PRIOR_ROWS * np.array(list(first.values())),
        )
        return dict(zip(first, fitted.tolist(), strict=True))

    def _first_path_weights(self) -> Mapping[str, float]:
        return {NETWORK: 0.5, "margins": 0.5}

    def _targets(self, batch: Tensors) -> tf.Tensor:
        mean, spread, _, _ = tf.unstack(self.model.scale.values.value)
        return tf.cast((batch["targets"] - mean) / spread, tf.float32)

    def _losses(self, logits: tf.Tensor, targets: tf.Tensor) -> tf.Tensor:
        return tf.square(tf.squeeze(logits - targets, 1))

    def _margin_losses(self, margins: tf.Tensor, targets: tf.Tensor, batch: Tensors) -> tf.Tensor:
        return self._losses(margins, targets)

    def _totals(self, logits: tf.Tensor, batch: Tensors, scores: Tensors | None) -> Tensors:
        if scores is None:
            return {}
        answers = numbers(logits, self.model.scale.values.value)
        return {EACH + "answer": answers, EACH + "target": batch["targets"][:, 0]}
