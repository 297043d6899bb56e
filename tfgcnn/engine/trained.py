"""What the API needs of each task: a setup to train on, and a run's best weights ready for use."""

import abc
import contextlib
import dataclasses
import functools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Generic, NamedTuple, Self, TypeVar

import numpy as np
import tensorflow as tf

from tfgcnn.base import files
from tfgcnn.base.formatting import Metrics, utf8
from tfgcnn.base.liveness import report_progress
from tfgcnn.data.sources import Texts
from tfgcnn.engine.group import ALONE
from tfgcnn.engine.layers import weights
from tfgcnn.engine.layers.quantized import fixed_variables
from tfgcnn.engine.opened import OpenedModel, in_batches
from tfgcnn.engine.task import Batches, Task
from tfgcnn.engine.text.lexicon import Lexicon
from tfgcnn.engine.text.unicode_tables import warn_of_other_tables
from tfgcnn.engine.training.devices import Devices
from tfgcnn.engine.training.evaluation import Evaluator
from tfgcnn.inference.metadata import Metadata
from tfgcnn.inference.quantized import quantized as as_int8
from tfgcnn.runs.checkpoints import Checkpoint, Checkpoints
from tfgcnn.runs.folder import RunFolder
from tfgcnn.runs.record import RunRecord
from tfgcnn.runs.report.findings import Findings
from tfgcnn.settings.config import Config
from tfgcnn.settings.model_flags import ModelConfig

TaskType = TypeVar("TaskType", bound=Task)
LexiconType = TypeVar("LexiconType", bound=Lexicon)
Item = TypeVar("Item")


@dataclasses.dataclass(frozen=True)
class Setup:
    """An untrained task and its data.

    Attributes:
        batches: always "train"; "valid" and "test" if there are any.
        encoder, start, output_limit, network_graph: for the run's record.
        facts: for metrics.json.
        refit: makes the setup that also trains on the validation rows, if the run ends with one.
            It may have this very task, which then goes on from its weights.
        first_words: a classifier's vocabulary, without what the validation rows added to it.
        settled: settings that followed from the data, for the run's record.
    """

    task: Task
    lexicon: Lexicon
    labels: list[str]
    batches: dict[str, Batches]
    encoder: ModelConfig | None = None
    start: int | None = None
    facts: Metrics = dataclasses.field(default_factory=dict)
    refit: "Callable[[], Setup] | None" = None
    output_limit: int | None = None
    network_graph: str | None = None
    first_words: Sequence[str] = ()
    settled: Mapping[str, Any] = dataclasses.field(default_factory=dict)

    @property
    def parameters(self) -> int:
        return sum(math.prod(weight.shape) for weight in self.task.model.trainable_weights)


class Servable(NamedTuple):
    """`inputs` are the names of the default signature's strings."""

    module: tf.Module
    signatures: Mapping[str, Any]
    inputs: tuple[str, ...] = ("text",)


class TrainedModel(OpenedModel, Generic[TaskType, LexiconType]):
    """Reads all that it needs at once, so it keeps working if the folder moves."""

    lexicon_class: type[LexiconType]

    def __init__(
        self,
        folder: RunFolder,
        record: RunRecord,
        devices: Devices,
        last: bool = False,
        stored: tuple[LexiconType, Checkpoint] | None = None,
    ) -> None:
        """With `last`, takes the weights that training ended with, and not the best.

        `stored` is what `with_best_weights` gives, if that has been read.
        """
        self.record = record
        self._devices = devices if devices.group is ALONE else devices.first()
        self.lexicon, checkpoint = stored or self.lexicon_class.with_best_weights(folder, record)
        warn_of_other_tables(
            self.lexicon.unicode.checksum(), record.config.text.tokens, folder.path
        )
        if last:
            checkpoint = Checkpoints(folder.checkpoints).latest() or checkpoint
        self.step: int = checkpoint.state["step"]
        try:
            with tf.device(devices.names[0]):
                self.task = self._copy(checkpoint.arrays)
        except ValueError as error:
            raise files.DamagedFile(checkpoint.path, error) from None

    @staticmethod
    @abc.abstractmethod
    def set_up(splits: Any, config: Config, devices: Devices, fold: int | None) -> Setup:
        """Prepares the task's own kind of scanned data, and makes an untrained task."""

    @abc.abstractmethod
    def batches_of(self, data: Any, batch_size: int | None = None, **settings: Any) -> Batches:
        """Evaluation batches of the task's own kind of scanned data."""

    @abc.abstractmethod
    def held_out(self, train: Any, **settings: Any) -> Batches | None:
        """The validation batches that were cut from that training data, if any were."""

    @abc.abstractmethod
    def servable(self, quantized: bool = False, **settings: Any) -> Servable:
        """What a SavedModel with those settings built in is saved from."""

    @abc.abstractmethod
    def findings(self, data: Any, batches: Any, with_texts: bool) -> Findings | None:
        """For the report, on held-out `batches` of the scanned `data`. Either may be None."""

    @abc.abstractmethod
    def word_vectors(self, most: int) -> np.ndarray:
        """Those of the vocabulary's first words."""

    @abc.abstractmethod
    def _new_task(self) -> TaskType: ...

    def device_scope(self) -> contextlib.AbstractContextManager[object]:
        return self._devices.scope()

    @property
    def trained_texts(self) -> np.ndarray:
        return self.lexicon.texts

    @property
    def device(self) -> str:
        """The --device that it was opened with."""
        return self._devices.settings.device

    def keep(self, folder: RunFolder) -> None:
        """Writes the few files that it takes to open this model again."""
        self.record.write(folder)
        source = folder.refit if self.record.refitted else folder
        self.lexicon.keep(source)
        checkpoints = Checkpoints(source.checkpoints, self.lexicon.checksums())
        checkpoints.save_best(self.step, self.arrays())

    def like(self, folder: RunFolder, record: RunRecord) -> Self:
        """Another model, on the same devices."""
        return type(self)(folder, record, self._devices)

    def metadata(self, **settings: Any) -> Metadata:
        """That of an export with those settings built in."""
        return self.record.metadata(self.lexicon.unicode)

    def calibrate(self, valid: Any) -> None:
        """Fits what is left to fit on the validation batches, and notes it in `record`."""

    def hand_on(self, folder: RunFolder) -> None:
        """Writes any file that later runs start from."""

    def measure(self, batches: Batches) -> Metrics:
        return self.task.metrics(self._evaluator(batches), batches)

    def evaluate(self, data: Any, **settings: Any) -> Metrics:
        return self.measure(self.batches_of(data, **settings))

    def measure_export(
        self, data: Any, batches: Batches, quantized: bool, **settings: Any
    ) -> Metrics:
        """As an export computes it. The `batches` were made of the `data`, with those settings."""
        task = self._int8_task if quantized else self.task
        with tf.device(self._devices.names[0]):
            return task.metrics(Evaluator(task, self._devices.first())(batches), batches)

    def weight_bytes(self, quantized: bool) -> int:
        """Those of an export."""
        arrays = self.arrays().values()
        return sum(weight.nbytes for weight in (map(as_int8, arrays) if quantized else arrays))

    def arrays(self) -> dict[str, np.ndarray]:
        """The weights, as a checkpoint has them."""
        return weights.snapshot(weights.variables_of(self.task.model))

    @functools.cached_property
    def _int8_task(self) -> TaskType:
        arrays = self.arrays()
        with tf.device(self._devices.names[0]), fixed_variables(int8=True):
            return self._copy(arrays)

    def _in_batches(
        self, answer: Callable[..., list[Item]], rows: Sequence[Texts], batch_size: int | None
    ) -> list[Item]:
        batches = in_batches(rows, batch_size)
        return [result for batch in batches for result in self._answered(answer, batch)]

    def _answered(self, answer: Callable[..., Item], rows: Sequence[Texts]) -> Item:
        """`answer` is given the texts, and any second texts, as string [batch]."""
        report_progress()
        with tf.device(self._devices.names[0]):
            return answer(*(tf.constant(utf8(side)) for side in zip(*rows, strict=True)))

    def _copy(self, arrays: dict[str, np.ndarray]) -> TaskType:
        task = self._new_task()
        weights.restore(weights.variables_of(task.model), arrays)
        return task

    @functools.cached_property
    def _evaluator(self) -> Evaluator:
        """Replicas need a mirrored copy of the weights. The export uses plain ones."""
        if self._devices.replicas == 1:
            return Evaluator(self.task, self._devices.first())
        arrays = self.arrays()
        with self._devices.strategy.scope():
            return Evaluator(self._copy(arrays), self._devices)
