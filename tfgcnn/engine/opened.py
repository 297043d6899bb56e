"""What the API asks of a model, whether it was opened from a run or from an export.

An .onnx file comes this way, so no TensorFlow does.
"""

import abc
import contextlib
import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, Protocol, TypeVar

import numpy as np

from tfgcnn.base.formatting import Metrics
from tfgcnn.data.sources import Texts
from tfgcnn.inference.metadata import Metadata
from tfgcnn.inference.predictor import Predictor
from tfgcnn.inference.results import Results
from tfgcnn.runs.record import RunRecord
from tfgcnn.settings.training_flags import DeviceConfig

Item = TypeVar("Item")
PREDICTION_BATCH = 4096  # The graph groups them by length.


class Embedded(NamedTuple):
    """Float32 [texts, channels], and bool [texts]: whether each was cut at --max_length."""

    vectors: np.ndarray
    truncated: np.ndarray


class Signatures(Protocol):
    """A SavedModel, for a task that needs more of it than a `Backend`'s scores."""

    metadata: Metadata

    def call(self, signature: str, **inputs: Any) -> Mapping[str, np.ndarray]: ...


class OpenedModel(abc.ABC):
    """Has the methods for its task's commands, as `settings/catalog.py` lists them.

    Attributes:
        record: for an export, as much of its run's as it knows.
        step: for a run, the one that its weights are from.
        source: an export's loaded file, which can be pickled. A run has none.
        may_be_soft: whether its data may have probabilities, although its record says labels.
    """

    record: RunRecord
    step: int
    source: object = None
    may_be_soft = False

    @property
    def is_export(self) -> bool:
        return self.source is not None

    @property
    def trained_texts(self) -> np.ndarray:
        """The `text_key`s of the rows that it trained on. An export knows none."""
        return np.zeros(0, np.int64)

    def trained(self) -> Any:
        """A run's `TrainedModel`, for what needs its weights in TensorFlow."""
        return self

    def device_scope(self) -> contextlib.AbstractContextManager[object]:
        """An export keeps to its own device."""
        return contextlib.nullcontext()

    @abc.abstractmethod
    def evaluate(self, data: Any, **settings: Any) -> Metrics:
        """Takes the task's own kind of scanned data."""

    @property
    def predictor(self) -> Predictor:
        """A classifier's."""
        raise NotImplementedError

    def predict(self, rows: Sequence[Texts], **settings: Any) -> Results:
        return self.predictor.predict(rows, **settings)

    def embed(self, rows: Sequence[Texts]) -> Embedded:
        raise NotImplementedError

    def with_neural_cache(self, wanted: bool) -> "OpenedModel":
        """A language model that reads with its cache, or without."""
        raise NotImplementedError

    def score(self, rows: Sequence[Texts], batch_size: int | None = None) -> Results:
        raise NotImplementedError

    def generate(self, prompt: str, **settings: Any) -> Iterator[str]:
        raise NotImplementedError


def in_batches(items: Iterable[Item], size: int | None) -> Iterator[list[Item]]:
    left = iter(items)
    while batch := list(itertools.islice(left, size or PREDICTION_BATCH)):
        yield batch


def unpickled_device(asked: str) -> DeviceConfig:
    """A pickle may be opened on a machine without the GPU that it was made on."""
    return DeviceConfig("cpu" if asked == "cpu" else "auto")
