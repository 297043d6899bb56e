"""What the classifier's tasks share, whichever --target they predict."""

import abc
from collections.abc import Mapping, Sequence
from typing import TypeAlias

import numpy as np
import tensorflow as tf

from tfgcnn.base.formatting import Metrics
from tfgcnn.engine.batches import RowBatches
from tfgcnn.engine.layers.core import reduced
from tfgcnn.engine.layers.dropout import DropoutKey
from tfgcnn.engine.layers.weights import weights_of
from tfgcnn.engine.task import EACH, Adagrad, RateMultiplier, Tensors, Totals
from tfgcnn.engine.training.feed import traced_once
from tfgcnn.inference.targets import Target
from tfgcnn.inference.thresholds import Thresholds
from tfgcnn.settings.catalog import TASKS
from tfgcnn.settings.config import Config
from tfgcnn.settings.model_flags import ModelConfig
from tfgcnn.tasks.classify.calibration import Scored
from tfgcnn.tasks.classify.examples import Examples
from tfgcnn.tasks.classify.features.word_features import Features, WordFeatures
from tfgcnn.tasks.classify.lexicon import ClassifierLexicon
from tfgcnn.tasks.classify.models.classifier import NETWORK, Classifier

Labelled: TypeAlias = RowBatches[Examples]

# For gradients summed over a batch. The large start makes the steps of a rare n-gram plain gradient
# descent, which tends to the small weights that a support vector machine has.
_MARGINS_FIRST_SQUARE = 10.0
# Adam would move a subword that one word has as far as one that thousands share.
_SUBWORDS = Adagrad(rate=0.3, first_square=1e-5)
_NEVER = -30.0  # A score that adds nothing to any loss.
_ENCODER_RATE = RateMultiplier(0.3)


class ClassifierTask(abc.ABC):
    """The `Task` of a classifier. A subclass says what its outputs mean."""

    unit, speed_name = "text", "examples_per_second"
    most_eager_batches = 16

    def __init__(
        self,
        config: Config,
        lexicon: ClassifierLexicon,
        labels: Sequence[str],
        training_dtype: str = "float32",
        encoder: ModelConfig | None = None,
        network_graph: str | None = None,
    ) -> None:
        """With no `labels` there is one output."""
        self.config, self.labels = config, list(labels)
        self.abstention = Thresholds(config.target.threshold)
        self.usual_length = config.training.base_epochs, TASKS["classify"].fewest_steps
        # After a warm start: the outputs that it kept with no rows to train on, and the new ones.
        self.without_rows = self.added = np.zeros(max(len(labels), 1), bool)
        self.read_with(lexicon)
        self.model = Classifier(
            config.model, lexicon, max(len(labels), 1), config.training.seed, training_dtype,
            encoder, config.pairs, self._first_path_weights(), network_graph,
        )  # fmt: skip

    def read_with(self, lexicon: ClassifierLexicon) -> None:
        """A later lexicon must have the sizes of the first."""
        self.lexicon = lexicon
        self.features = WordFeatures(lexicon, self.config.model.counts_repeats)
        self._traced_features = traced_once(self.features.__call__)

    @property
    def updates(self) -> Mapping[str, RateMultiplier | Adagrad]:
        training = self.config.training
        updates: dict[str, RateMultiplier | Adagrad] = {
            "embedding.table": RateMultiplier(training.embedding_rate),
            "embedding.subwords": _SUBWORDS,
            "embedding.bigrams": _SUBWORDS,
        }
        for layer in self.model.encoder:
            updates |= dict.fromkeys(weights_of(layer), _ENCODER_RATE)
        if self.model.linear is not None:
            rule = Adagrad(training.linear_rate, _MARGINS_FIRST_SQUARE / training.batch_size**2)
            updates |= dict.fromkeys(weights_of(self.model.linear), rule)
            squares = rule.first_square + self._damping() / training.batch_size**2
            updates["linear.table"] = rule._replace(first_square=squares)
        return updates

    def _damping(self) -> np.ndarray:
        """Slows the n-grams that most texts hold, for each row of the linear path's table.

        All of a batch's rows of one label push those the same way, and a long text has hundreds of
        them. Undamped they overshoot, and training ends before the rare labels have converged.
        """
        shares, table = self.lexicon.shares, self.model.linear.table
        strength = self.config.training.linear_damping * shares.sum() / max(len(self.labels), 1)
        if len(self.lexicon.bounds):
            shares = np.repeat(shares, np.diff(self.lexicon.bounds))
        return strength * np.expand_dims(shares, tuple(range(1, len(table.shape))))

    def first_state(self, batches: Labelled) -> Tensors:
        return {}

    def inputs(self, batch: Tensors) -> Features:
        """The tokens' features, in place of the tokens."""
        tokens = {name: batch[name] for name in ("ids", "spellings") if name in batch}
        others = {name: tensor for name, tensor in batch.items() if name not in tokens}
        features = self.features if tf.executing_eagerly() else self._traced_features
        return {**features(tokens), **others}

    def step(
        self, batch: Features, state: Tensors, dropout_key: DropoutKey | None
    ) -> tuple[Tensors, Tensors]:
        """In training, the loss and the other figures are those of the network alone."""
        scores = self.model.scores(batch, dropout_key)
        targets = self._targets(batch)
        if dropout_key is not None and self.without_rows.any():
            scores = {name: self._spared(part, targets) for name, part in scores.items()}
        if dropout_key is None:
            logits = self.model.path_weights(scores)
            return self._sums(self._losses(logits, targets), logits, batch, scores), state
        # Each path has a loss of its own: trained together, the quicker would starve the other.
        losses, objective = self._network_losses(scores[NETWORK], targets, batch)
        if "margins" in scores:
            # So that a row counts the same in a short batch, although the trainer takes a mean.
            fullness = (
                tf.cast(dropout_key.global_rows, tf.float32) / self.config.training.batch_size
            )
            objective += fullness * self._margin_losses(scores["margins"], targets, batch)
        weights = self._row_weights(targets) * batch.get("weight", 1.0)
        objective = total(weights * objective + self.model.penalty())
        return {**self._sums(losses, scores[NETWORK], batch, None), "objective": objective}, state

    def _sums(
        self, losses: tf.Tensor, logits: tf.Tensor, batch: Tensors, scores: Tensors | None
    ) -> Tensors:
        count = tf.cast(tf.size(losses), tf.float64)
        return {"count": count, "loss": total(losses), **self._totals(logits, batch, scores)}

    @property
    @abc.abstractmethod
    def target(self) -> Target:
        """With the model's thresholds as they are now."""

    def metrics(self, totals: Totals, batches: Labelled) -> Metrics:
        totals = {name.removeprefix(EACH): values for name, values in totals.items()}
        examples = batches.examples
        return self.target.under(examples.threshold).metrics(totals, examples.unseen_labels)

    def summaries(self, totals: Totals) -> Mapping[str, np.ndarray]:
        return {}

    @abc.abstractmethod
    def prepare_for(self, train: Examples) -> None:
        """Sets what training takes from its targets as a whole."""

    def prepare_for_more(self, added: Examples) -> None:  # noqa: B027
        """The same for the rows that a second fit adds. The weights must keep their meaning."""

    @abc.abstractmethod
    def fit_path_weights(self, scored: Scored, first: Mapping[str, float]) -> dict[str, float]:
        """Weighs the paths on validation rows. The `first` weights steady a small split."""

    @abc.abstractmethod
    def _first_path_weights(self) -> Mapping[str, float]: ...

    @abc.abstractmethod
    def _losses(self, logits: tf.Tensor, targets: tf.Tensor) -> tf.Tensor:
        """Maps two float32 [batch, outputs] to float32 [batch]."""

    @abc.abstractmethod
    def _totals(self, logits: tf.Tensor, batch: Tensors, scores: Tensors | None) -> Tensors:
        """What `Target.totals` gives besides the loss, in a form that replicas can add up.

        The paths' `scores` are given only in validation.
        """

    def _spared(self, scores: tf.Tensor, targets: tf.Tensor) -> tf.Tensor:
        """Keeps the labels without rows from learning that they are never right.

        Rows ignore them, but for those of an added label, which must beat them. That too is left
        out if all rows have added labels: those would then learn to win on any text.
        """
        competes = self.added & (~self.added & ~self.without_rows).any()
        rows = tf.reduce_any((targets > 0) & competes, axis=1, keepdims=True)
        return tf.where(self.without_rows, tf.where(rows, tf.stop_gradient(scores), _NEVER), scores)

    def _targets(self, batch: Tensors) -> tf.Tensor:
        if "targets" in batch:
            return tf.cast(batch["targets"], tf.float32)
        return tf.one_hot(batch["label"], len(self.labels))

    def _network_losses(
        self, logits: tf.Tensor, targets: tf.Tensor, batch: Tensors
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """The `_losses` to report, and those to train on."""
        losses = self._losses(logits, targets)
        return losses, losses

    def _margin_losses(self, margins: tf.Tensor, targets: tf.Tensor, batch: Tensors) -> tf.Tensor:
        """The squared hinge loss of each label against the rest, as expected under `targets`."""
        short, over = tf.square(tf.nn.relu(1 - margins)), tf.square(tf.nn.relu(1 + margins))
        return reduced(tf.reduce_sum, targets * short + (1 - targets) * over)

    def _row_weights(self, targets: tf.Tensor) -> tf.Tensor | float:
        return 1.0


def total(values: tf.Tensor) -> tf.Tensor:
    """Sums over the batch, in float64."""
    return tf.squeeze(tf.reduce_sum(tf.cast(values, tf.float64), axis=0, keepdims=True), 0)
