"""`tfgcnn.load`, and the `Run` that it and `tfgcnn.train` return."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from tfgcnn import files, runtime
from tfgcnn.api.splits import is_path
from tfgcnn.config import DataConfig, DeviceConfig
from tfgcnn.data import sources
from tfgcnn.data.survey import survey, utf8
from tfgcnn.errors import UserError
from tfgcnn.notes import logger
from tfgcnn.options import Option
from tfgcnn.runs.folder import RunFolder, newest_run
from tfgcnn.runs.record import read_record

if TYPE_CHECKING:
    from tfgcnn.api.trained import TrainedModel

RUN_DIR = Option(
    Path,
    None,
    "The run's folder. Default: a new one under runs/ to train in, the newest unfinished one to "
    "resume, and the newest finished one for the other commands.",
)
TOP_K = Option(int, None, "Give only this many of the likeliest labels.", at_least=1)
BATCH_SIZE = Option(
    int, None, "The most texts to score at once. No answer depends on it.", at_least=1
)
_PATH = Option(Path, None, "A path.")


class Run:
    """A trained model. Get one from `tfgcnn.train` or `tfgcnn.load`.

    Attributes:
        run_dir: the run's folder.
        labels: the label names, sorted.
        metrics: the contents of metrics.json, or None if the run is unfinished.
    """

    def __init__(self, folder: RunFolder, model: "TrainedModel") -> None:
        self._model = model
        self._export = folder.export.absolute()
        self.run_dir: Path = folder.path
        self.labels: list[str] = list(model.record.labels)
        self.metrics: dict[str, Any] | None = (
            files.read_json(folder.metrics) if folder.finished else None
        )

    def __repr__(self) -> str:
        return f"<tfgcnn.Run {self.run_dir}>"

    def predict(
        self, texts: Iterable[str], *, top_k: int | None = None, batch_size: int | None = None
    ) -> list[dict[str, Any]]:
        """Returns one result for each text, in order.

        A result has the `label`, its `probability`, the `probabilities` of all labels (or the
        `top_k` likeliest) from most to least likely, and whether the text was `truncated`.
        """
        top_k = TOP_K.parse("top_k", top_k)
        probabilities, truncated = self._model.predict(
            _encoded(texts), BATCH_SIZE.parse("batch_size", batch_size)
        )
        order = np.argsort(-probabilities, axis=1, kind="stable")[:, :top_k]
        ranked = np.take_along_axis(probabilities, order, axis=1)
        labels = self._model.record.labels
        return [
            {
                "label": labels[numbers[0]],
                "probability": chances[0],
                "probabilities": {labels[n]: p for n, p in zip(numbers, chances, strict=True)},
                "truncated": cut,
            }
            for numbers, chances, cut in zip(
                order.tolist(), ranked.tolist(), truncated.tolist(), strict=True
            )
        ]

    def evaluate(
        self,
        data: Any = None,
        *,
        text_column: str | None = None,
        label_column: str | None = None,
        encoding: str | None = None,
        positive_data_file: str | os.PathLike[str] | None = None,
        negative_data_file: str | os.PathLike[str] | None = None,
        batch_size: int | None = None,
    ) -> dict[str, Any]:
        """Returns the metrics on a CSV file, on rows in memory, or on two polarity files."""
        batch_size = BATCH_SIZE.parse("batch_size", batch_size)
        settings: dict[str, Any] = {
            "text_column": text_column,
            "label_column": label_column,
            "encoding": encoding,
            "positive_data_file": positive_data_file,
            "negative_data_file": negative_data_file,
        }
        source = _source(data, DataConfig(**settings), self._model.record.config.data)
        return self._model.evaluate(survey(source), batch_size)

    def export(self, output: str | os.PathLike[str] | None = None) -> Path:
        """Adds the model to `output`, or to the run's own export/, as the next numbered version."""
        parent = _PATH.parse("output", output)
        return self._model.export(Path(parent) if parent else self._export)


def load(
    run_dir: str | os.PathLike[str] | None = None,
    *,
    device: str = "auto",
    replicas: int | None = None,
) -> Run:
    """Opens a run: by default the newest finished one under `runs/`."""
    settings = DeviceConfig(device=device, replicas=replicas)
    folder = find_run(run_dir)
    record = read_record(folder)
    runtime.load_tensorflow()
    from tfgcnn.api.trained import TrainedModel
    from tfgcnn.training.devices import choose_devices

    model = TrainedModel(folder, record, choose_devices(settings))
    if not folder.finished:
        logger.warning(f"{folder.path} is unfinished. Using its weights of step {model.step:,}.")
    return Run(folder, model)


def find_run(run_dir: str | os.PathLike[str] | None) -> RunFolder:
    path = RUN_DIR.parse("run_dir", run_dir)
    return RunFolder(Path(path)) if path else newest_run(finished=True)


def require_one_source(data: Any, config: DataConfig) -> None:
    if (data is None) == (config.positive_data_file is None):
        raise UserError(
            "Give the data to evaluate on: either --test_data=FILE.csv, "
            "or --positive_data_file with --negative_data_file."
        )
    if data is None and (config.text_column or config.label_column):
        raise UserError("--positive_data_file has no columns. Leave the column flags out.")


def _source(data: Any, config: DataConfig, trained_on: DataConfig) -> sources.Source:
    require_one_source(data, config)
    positive, negative = config.positive_data_file, config.negative_data_file
    if positive and negative:
        return sources.from_polarity_files(positive, negative, config.encoding)
    if is_path(data):
        return sources.from_csv(_PATH.parse("test_data", data), config, trained_on)
    return sources.from_memory(data, "data", config, trained_on)


def _encoded(texts: Iterable[str]) -> list[bytes]:
    if (
        isinstance(texts, str | bytes | Mapping)
        or hasattr(texts, "columns")
        or not isinstance(texts, Iterable)
    ):
        raise UserError(
            f"predict takes a list of strings, not a {type(texts).__name__}. "
            "For one text, write predict([text])."
        )
    texts = list(texts)
    for number, text in enumerate(texts, 1):
        if not isinstance(text, str):
            raise UserError(f'Text {number} is {text!r:.60}. Give a string: "" for a missing one.')
    return utf8(texts)
