"""Using a classifier's export. It needs no TensorFlow, unless the export does."""

from typing import Any

from tfgcnn.base.formatting import Metrics
from tfgcnn.data.scanning import ScannedData
from tfgcnn.engine.opened import OpenedModel
from tfgcnn.inference.backend import Backend
from tfgcnn.inference.metadata import UNKNOWN_TARGET
from tfgcnn.inference.predictor import Predictor
from tfgcnn.runs.exports import record_of
from tfgcnn.tasks.classify.evaluation import evaluate


class ExportedClassifier(OpenedModel):
    def __init__(self, source: Backend) -> None:
        self.source, self.record = source, record_of(source.metadata)
        self.may_be_soft = source.metadata.target == UNKNOWN_TARGET
        self._predictor = Predictor(source)

    @property
    def predictor(self) -> Predictor:
        return self._predictor

    def evaluate(self, data: ScannedData, **settings: Any) -> Metrics:
        return evaluate(self, data, **settings)
