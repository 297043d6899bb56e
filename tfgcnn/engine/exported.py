"""What the API needs of each task's export. An .onnx file comes this way, so no TensorFlow does."""

import abc
import contextlib
import itertools
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Generic, Protocol, TypeVar

import numpy as np

from tfgcnn.base.formatting import Metrics
from tfgcnn.inference.metadata import UNKNOWN_TARGET, Metadata
from tfgcnn.runs.exports import record_of
from tfgcnn.settings.training_flags import DeviceConfig

Item = TypeVar("Item")
PREDICTION_BATCH = 4096  # The graph groups them by length.


class Source(Protocol):
    """A loaded .onnx file or SavedModel. It can be pickled."""

    metadata: Metadata

    def outputs(self, *sides: list[bytes]) -> Mapping[str, np.ndarray]:
        """Those of the default signature."""

    def roles(self, characters: Iterable[str]) -> Mapping[int, str]: ...


class SignedSource(Source, Protocol):
    """A SavedModel, which may have other signatures."""

    def call(self, signature: str, **inputs: Any) -> Mapping[str, np.ndarray]: ...


SourceType = TypeVar("SourceType", bound=Source)


class ExportedModel(abc.ABC, Generic[SourceType]):
    """Stands in for a `TrainedModel`, as far as an export's inputs and outputs allow."""

    def __init__(self, source: SourceType) -> None:
        self.source, self.record = source, record_of(source.metadata)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.source,)

    @property
    def may_be_soft(self) -> bool:
        """Whether its data may have probabilities, although its record says labels."""
        return self.source.metadata.target == UNKNOWN_TARGET

    def device_scope(self) -> contextlib.AbstractContextManager[object]:
        """The source keeps to its own device."""
        return contextlib.nullcontext()

    @abc.abstractmethod
    def evaluate(self, data: Any, **settings: Any) -> Metrics:
        """Takes the task's own kind of scanned data."""


def in_batches(items: Iterable[Item], size: int | None) -> Iterator[list[Item]]:
    left = iter(items)
    while batch := list(itertools.islice(left, size or PREDICTION_BATCH)):
        yield batch


def unpickled_device(asked: str) -> DeviceConfig:
    """A pickle may be opened on a machine without the GPU that it was made on."""
    return DeviceConfig("cpu" if asked == "cpu" else "auto")
