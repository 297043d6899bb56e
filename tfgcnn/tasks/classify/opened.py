"""A run's classifier in the native core. It imports TensorFlow only for what needs that."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from tfgcnn.base.formatting import Metrics
from tfgcnn.data.scanning import ScannedData
from tfgcnn.data.sources import Texts
from tfgcnn.engine.opened import Embedded, OpenedModel
from tfgcnn.inference.core import chosen_kernels
from tfgcnn.inference.native_model import NativeModel
from tfgcnn.inference.predictor import Predictor
from tfgcnn.runs.checkpoints import Checkpoint
from tfgcnn.runs.folder import RunFolder
from tfgcnn.runs.record import RunRecord
from tfgcnn.tasks.classify.core_model import is_covered, native_model
from tfgcnn.tasks.classify.evaluation import evaluate
from tfgcnn.tasks.classify.freezing import freeze
from tfgcnn.tasks.classify.lexicon import ClassifierLexicon

if TYPE_CHECKING:
    from tfgcnn.engine.trained import TrainedModel

Stored = tuple[ClassifierLexicon, Checkpoint]


class OpenedClassifier(OpenedModel):
    """Stands in for a `TrainedClassifier`, and makes one when it is asked for more than answers.

    It has read all that it needs, so it keeps working if the folder moves.
    """

    def __init__(
        self,
        record: RunRecord,
        stored: Stored,
        backend: NativeModel,
        in_tensorflow: Callable[[Stored], "TrainedModel"],
    ) -> None:
        self.record, self._predictor = record, Predictor(backend)
        self.lexicon, checkpoint = stored
        self.step, self._arrays = checkpoint.state["step"], checkpoint.arrays
        self._in_tensorflow = functools.cache(lambda: in_tensorflow(stored))

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return getattr(self.trained(), name)

    def trained(self) -> "TrainedModel":
        return self._in_tensorflow()

    def arrays(self) -> dict[str, np.ndarray]:
        return self._arrays

    @property
    def trained_texts(self) -> np.ndarray:
        return self.lexicon.texts

    @property
    def predictor(self) -> Predictor:
        return self._predictor

    def evaluate(self, data: ScannedData, **settings: Any) -> Metrics:
        return evaluate(self, data, **settings)

    def embed(self, rows: Sequence[Texts]) -> Embedded:
        with self.trained().device_scope():
            return self.trained().embed(rows)


def open_in_core(folder: RunFolder, record: RunRecord) -> tuple[Stored, NativeModel] | None:
    """None if the run needs TensorFlow: for its model, for its keys, or to say what is damaged."""
    config = record.config
    if config.choice.task != "classify":
        return None
    if not is_covered(dataclasses.asdict(config.model), config.pairs, record.encoder):
        return None
    if not chosen_kernels():
        return None
    lexicon, checkpoint = ClassifierLexicon.with_best_weights(folder, record)
    if lexicon.word_keys is None or lexicon.rare_words is None:  # Run formats 1 and 2.
        return None
    try:
        backend = native_model(freeze(record, lexicon, checkpoint.arrays))
    except (LookupError, TypeError, ValueError):
        return None
    return ((lexicon, checkpoint), backend) if backend else None
