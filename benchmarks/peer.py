"""What the peers' scripts share: the model's sizes, the tokenized data and the clock."""

import dataclasses
import json
import sys
import time

import numpy as np

EMBEDDING_DIM = 128
FILTER_SIZES = (3, 4, 5)
NUM_FILTERS = 128
BATCH_SIZE = 64
DROPOUT = 0.5
LEARNING_RATE = 1e-3


@dataclasses.dataclass(frozen=True)
class Job:
    """tfgcnn's own split and token ids. `ids` is int [rows, longest text], padded with 0."""

    ids: np.ndarray
    labels: np.ndarray
    valid_ids: np.ndarray
    valid_labels: np.ndarray
    vocabulary_size: int
    classes: int
    epochs: int


def job_from_arguments() -> Job:
    """Reads the file and the number of epochs that `training_speed` passes."""
    with np.load(sys.argv[1]) as arrays:
        fields = {name: arrays[name] for name in arrays.files}
    sizes = {name: int(fields.pop(name)) for name in ("vocabulary_size", "classes")}
    return Job(**{**fields, **sizes, "epochs": int(sys.argv[2])})


class Clock:
    """Times every step but the first, with its input, as tfgcnn's `examples_per_second` does."""

    def __init__(self) -> None:
        self._first_rows = 0
        self._started = self._last = 0.0

    def step_ended(self, rows: int) -> None:
        self._last = time.perf_counter()
        if not self._first_rows:
            self._first_rows, self._started = rows, self._last

    def report(self, job: Job, parameters: int, accuracy: float) -> None:
        """Prints the fields of tfgcnn's metrics.json that the benchmark reads."""
        speed = (job.epochs * len(job.ids) - self._first_rows) / (self._last - self._started)
        train = {"examples_per_second": speed, "parameters": parameters}
        print(json.dumps({"train": train, "valid": {"accuracy": accuracy}}))
