"""One loaded version of the model, with its own limits and its own queue of requests."""

import asyncio
from typing import Any

from tfgcnn.server.batcher import Batcher
from tfgcnn.server.metrics import Metrics
from tfgcnn.server.protocol import Arrays, Model, Request, TextLimit, parse


class Servable:
    """A request stays with the version that it began on, and counts in its `in_flight`."""

    def __init__(self, version: int, model: Model, metrics: Metrics) -> None:
        def call(batch: Request) -> Arrays:
            outputs = batch.answered_by(model)
            metrics.count_batch(batch.size)
            metrics.count_answers(outputs)
            return outputs

        self.version, self.in_flight = version, 0
        self._model, self._limit = model, TextLimit(model.labels)
        self._batcher = Batcher(call, self._limit.most(), model.is_quick)

    @property
    def is_idle(self) -> bool:
        return not self.in_flight and self._batcher.is_idle

    def predict(self, body: bytes) -> "asyncio.Future[bytes]":
        return self._batcher(parse(body, self._model.signatures, self._limit))

    def status(self) -> dict[str, Any]:
        status = {"error_code": "OK", "error_message": ""}
        version = {"version": str(self.version), "state": "AVAILABLE", "status": status}
        return {"model_version_status": [version]}

    def metadata(self, name: str) -> dict[str, Any]:
        return {
            "model_spec": {"name": name, "signature_name": "", "version": str(self.version)},
            "metadata": {"signature_def": {"signature_def": self._model.signature_defs}},
        }
