"""What the API needs of each task: a setup to train on, and a run's best weights ready for use."""

import abc
import dataclasses
import functools
from pathlib import Path
from typing import Any, Generic, TypeVar

import numpy as np
import tensorflow as tf

from tfgcnn import files
from tfgcnn.config import Config
from tfgcnn.errors import UserError
from tfgcnn.models import weights
from tfgcnn.runs.folder import RunFolder
from tfgcnn.runs.record import RunRecord
from tfgcnn.tasks.task import Batches, Metrics, Task
from tfgcnn.text.vocabulary import Vocabulary
from tfgcnn.training.checkpoints import Checkpoints
from tfgcnn.training.devices import Devices
from tfgcnn.training.evaluation import Evaluator

OwnTask = TypeVar("OwnTask", bound=Task)


@dataclasses.dataclass(frozen=True)
class Setup:
    task: Task
    vocabulary: Vocabulary
    labels: list[str]
    batches: dict[str, Batches]  # Always "train"; "valid" and "test" if there are any.


class TrainedModel(abc.ABC, Generic[OwnTask]):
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
        self.vocabulary = Vocabulary(words)
        try:
            with tf.device(devices.names[0]):
                self.task = self._copy(checkpoint.arrays)
        except ValueError as error:
            raise files.damaged(checkpoint.path, error) from None

    @staticmethod
    @abc.abstractmethod
    def set_up(splits: Any, config: Config, devices: Devices) -> Setup:
        """Prepares the task's own kind of surveyed data, and makes an untrained task."""

    @abc.abstractmethod
    def export(self, parent: Path) -> Path: ...

    @abc.abstractmethod
    def _new_task(self) -> OwnTask: ...

    def measure(self, batches: Batches) -> Metrics:
        return self.task.metrics(self._evaluator(batches), batches)

    def _copy(self, arrays: dict[str, np.ndarray]) -> OwnTask:
        task = self._new_task()
        weights.restore(weights.variables_of(task.model), arrays)
        return task

    @functools.cached_property
    def _evaluator(self) -> Evaluator:
        """Has a mirrored copy of the weights: prediction and the export use plain ones."""
        arrays = weights.snapshot(weights.variables_of(self.task.model))
        with self._devices.strategy.scope():
            return Evaluator(self._copy(arrays), self._devices.strategy)
