"""Setting a classifier up to train, and using a trained one."""

import functools
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import tensorflow as tf

from tfgcnn.api.job import Setup, TrainedModel
from tfgcnn.api.prepare import examples_of, prepare, tokenized
from tfgcnn.config import Config
from tfgcnn.data.survey import Survey
from tfgcnn.runs.export import add_version
from tfgcnn.tasks.batches import OrderedBatches, ShuffledBatches, group_by_length
from tfgcnn.tasks.classify import Classify
from tfgcnn.tasks.serving import Serving
from tfgcnn.tasks.task import Batches, Metrics
from tfgcnn.training.devices import Devices

_EVALUATION_BATCH = 256


class TrainedClassifier(TrainedModel[Classify]):
    @staticmethod
    def set_up(splits: Mapping[str, Survey], config: Config, devices: Devices) -> Setup:
        prepared, training = prepare(splits, config), config.training
        with devices.strategy.scope():
            task = Classify(config, prepared.vocabulary, prepared.labels, devices.precision)
        batches: dict[str, Batches] = {
            split: ShuffledBatches(examples, training.batch_size, training.seed)
            if split == "train"
            else OrderedBatches(examples, _EVALUATION_BATCH)
            for split, examples in prepared.examples.items()
        }
        return Setup(task, prepared.vocabulary, prepared.labels, batches)

    def _new_task(self) -> Classify:
        return Classify(self.record.config, self.vocabulary, self.record.labels)

    @functools.cached_property
    def _serving(self) -> Serving:
        return Serving(self.task)

    def evaluate(self, data: Survey, batch_size: int | None) -> Metrics:
        store = tokenized(data, self.task.max_length, cache=False)
        examples = examples_of(data, store, self.vocabulary, self.record.labels)
        return self.measure(OrderedBatches(examples, batch_size or _EVALUATION_BATCH))

    def predict(
        self, texts: Sequence[bytes], batch_size: int | None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Returns float32 [texts, labels] probabilities, and bool [texts]: which were cut."""
        probabilities = np.zeros((len(texts), len(self.record.labels)), np.float32)
        truncated = np.zeros(len(texts), bool)
        # A text's bytes stand in for its tokens, which are not known yet.
        sizes = np.minimum([len(text) for text in texts], self.task.max_length)
        with tf.device(self._devices.names[0]):
            for group in group_by_length(sizes, batch_size or _EVALUATION_BATCH):
                outputs = self._serving.serve(tf.constant([texts[index] for index in group]))
                probabilities[group] = outputs["probabilities"].numpy()
                truncated[group] = outputs["truncated"].numpy()
        return probabilities, truncated

    def export(self, parent: Path) -> Path:
        return add_version(self._serving, {"serving_default": self._serving.serve}, parent)
