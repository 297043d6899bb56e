"""A run's best weights, loaded and ready to evaluate, predict and export."""

import functools
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import tensorflow as tf

from tfgcnn import files
from tfgcnn.api.prepare import examples_of, tokenized
from tfgcnn.data.survey import Survey
from tfgcnn.errors import UserError
from tfgcnn.models import weights
from tfgcnn.runs.export import add_version
from tfgcnn.runs.folder import RunFolder
from tfgcnn.runs.record import RunRecord
from tfgcnn.tasks.batches import Examples, OrderedBatches, group_by_length
from tfgcnn.tasks.classify import Classify
from tfgcnn.tasks.serving import Serving
from tfgcnn.tasks.task import Metrics
from tfgcnn.text.vocabulary import Vocabulary
from tfgcnn.training.checkpoints import Checkpoints
from tfgcnn.training.devices import Devices
from tfgcnn.training.evaluation import Evaluator

EVALUATION_BATCH = 256


class TrainedModel:
    """Reads all that it needs at once, so it keeps working if the folder moves."""

    def __init__(self, folder: RunFolder, record: RunRecord, devices: Devices) -> None:
        self.record = record
        self._devices = devices
        checkpoints = Checkpoints(folder.checkpoints)
        checkpoint = checkpoints.best() or (None if folder.finished else checkpoints.latest())
        if checkpoint is None:
            raise UserError(
                f"{checkpoints.best_path} is missing, so the run has no weights to use. "
                f"Train it with --resume --run_dir={folder.path}"
            )
        self.step: int = checkpoint.state["step"]
        words = files.read_json(folder.vocabulary)
        if not (isinstance(words, list) and all(isinstance(word, str) for word in words)):
            raise files.damaged(folder.vocabulary, "it is not a list of words")
        self._vocabulary = Vocabulary(words)
        try:
            with tf.device(devices.names[0]):
                self.task = self._copy(checkpoint.arrays)
        except ValueError as error:
            raise files.damaged(checkpoint.path, error) from None

    def _copy(self, arrays: dict[str, np.ndarray]) -> Classify:
        task = Classify(self.record.config, self._vocabulary, self.record.labels)
        weights.restore(weights.variables_of(task.model), arrays)
        return task

    @functools.cached_property
    def _serving(self) -> Serving:
        return Serving(self.task)

    @functools.cached_property
    def _evaluator(self) -> Evaluator:
        """Has a mirrored copy of the weights: prediction and the export use plain ones."""
        arrays = weights.snapshot(weights.variables_of(self.task.model))
        with self._devices.strategy.scope():
            return Evaluator(self._copy(arrays), self._devices.strategy)

    def evaluate(self, data: Survey, batch_size: int | None) -> Metrics:
        store = tokenized(data, self.task.max_length, cache=False)
        examples = examples_of(data, store, self._vocabulary, self.record.labels)
        return self.score(examples, batch_size or EVALUATION_BATCH)

    def score(self, examples: Examples, batch_size: int) -> Metrics:
        batches = OrderedBatches(examples, batch_size)
        return self.task.metrics(self._evaluator(batches), batches)

    def predict(
        self, texts: Sequence[bytes], batch_size: int | None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Returns float32 [texts, labels] probabilities, and bool [texts]: which were cut."""
        probabilities = np.zeros((len(texts), len(self.record.labels)), np.float32)
        truncated = np.zeros(len(texts), bool)
        # A text's bytes stand in for its tokens, which are not known yet.
        sizes = np.minimum([len(text) for text in texts], self.task.max_length)
        with tf.device(self._devices.names[0]):
            for group in group_by_length(sizes, batch_size or EVALUATION_BATCH):
                outputs = self._serving.serve(tf.constant([texts[index] for index in group]))
                probabilities[group] = outputs["probabilities"].numpy()
                truncated[group] = outputs["truncated"].numpy()
        return probabilities, truncated

    def export(self, parent: Path) -> Path:
        return add_version(self._serving, parent)
