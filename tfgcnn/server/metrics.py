"""What the server counts, for Prometheus."""

import collections
import functools
from collections.abc import Mapping

import numpy as np
import prometheus_client as prometheus

CONTENT_TYPE = b"text/plain; version=0.0.4; charset=utf-8"
_SECONDS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30)
_CONFIDENCES = (0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99)
_TEXTS = tuple(2**power for power in range(13))


class Metrics:
    """No label's value comes from a client, so the number of series is bounded."""

    def __init__(self) -> None:
        self._registry = registry = prometheus.CollectorRegistry()
        prometheus.ProcessCollector(registry=registry)
        requests = prometheus.Counter(
            "tfgcnn_requests", "Requests answered.", ["route", "status"], registry=registry
        )
        seconds = prometheus.Histogram(
            "tfgcnn_request_duration_seconds",
            "From a request's headers until its answer is ready.",
            ["route"],
            buckets=_SECONDS,
            registry=registry,
        )
        # Finding a series takes longer than adding to it.
        self._requests = functools.cache(requests.labels)
        self._seconds = functools.cache(seconds.labels)
        self._texts = prometheus.Counter(
            "tfgcnn_texts", "Texts that the model has answered.", registry=registry
        )
        self._batch_size = prometheus.Histogram(
            "tfgcnn_batch_size", "Texts in a call of the model.", buckets=_TEXTS, registry=registry
        )
        answers = prometheus.Counter(
            "tfgcnn_answers",
            "Texts by the label that a classifier gave them, which is empty if it gave none.",
            ["label"],
            registry=registry,
        )
        self._answers = functools.cache(answers.labels)
        self._confidence = prometheus.Histogram(
            "tfgcnn_confidence",
            "The probability of a text's likeliest label.",
            buckets=_CONFIDENCES,
            registry=registry,
        )
        self.version = prometheus.Gauge(
            "tfgcnn_model_version", "The version that is served.", registry=registry
        )
        self.failed_reloads = prometheus.Counter(
            "tfgcnn_failed_reloads", "New versions that could not be loaded.", registry=registry
        )

    def count_request(self, route: str, status: int, seconds: float) -> None:
        self._requests(route, status).inc()
        self._seconds(route).observe(seconds)

    def count_batch(self, texts: int) -> None:
        self._texts.inc(texts)
        self._batch_size.observe(texts)

    def count_answers(self, outputs: Mapping[str, np.ndarray]) -> None:
        """Takes any model's. A text with several labels counts under each."""
        if "probabilities" not in outputs:
            return
        if "labels" in outputs:  # The given ones come first in their row, and then empty ones.
            rows = outputs["labels"]
            given = [*rows[:, 0].tolist(), *filter(None, rows[:, 1:].ravel().tolist())]
        else:
            given = outputs["label"].tolist()
        for label, texts in collections.Counter(given).items():
            self._answers(label.decode() if isinstance(label, bytes) else label).inc(texts)
        for confidence in outputs["probabilities"].max(axis=1).tolist():
            self._confidence.observe(confidence)

    def text(self) -> bytes:
        return prometheus.generate_latest(self._registry)
