"""`tfgcnn.load`, and the `Run` that it and `tfgcnn.train` return."""

import dataclasses
import os
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from tfgcnn import files, runtime
from tfgcnn.api.splits import corpus_of, is_path, report, survey_of
from tfgcnn.config import OPTIONS, DataConfig, DeviceConfig
from tfgcnn.data.survey import utf8
from tfgcnn.errors import UserError
from tfgcnn.idle_flags import refuse_other_tasks
from tfgcnn.notes import logger
from tfgcnn.options import Option
from tfgcnn.runs.folder import RunFolder, newest_run
from tfgcnn.runs.record import RunRecord, read_record
from tfgcnn.use_options import BATCH_SIZE, GENERATION, RUN_DIR, SEQ_LEN, THRESHOLD, TOP_K

if TYPE_CHECKING:
    from tfgcnn.api.classifier_job import TrainedClassifier
    from tfgcnn.api.job import TrainedModel
    from tfgcnn.api.lm_job import TrainedLanguageModel

_PATH = Option(Path, None, "A path.")
_COMMANDS = {"classify": "predict", "lm": "score or generate"}


class Run:
    """A trained model. Get one from `tfgcnn.train` or `tfgcnn.load`.

    Attributes:
        run_dir: the run's folder.
        labels: the label names, sorted. A language model has none.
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
        self,
        texts: Iterable[str],
        *,
        top_k: int | None = None,
        threshold: float | None = None,
        batch_size: int | None = None,
    ) -> list[dict[str, Any]]:
        """Returns one result for each text, in order.

        A result has the `label`, its `probability`, the `probabilities` of all labels (or the
        `top_k` likeliest) from most to least likely, and whether the text was `truncated`.
        The `label` is None if its probability is below `threshold`, by default the run's own.
        """
        top_k = TOP_K.parse("top_k", top_k)
        require_task(self._model.record, "classify", "predict")
        probabilities, truncated = cast("TrainedClassifier", self._model).predict(
            _encoded(texts, "predict"), BATCH_SIZE.parse("batch_size", batch_size)
        )
        order = np.argsort(-probabilities, axis=1, kind="stable")[:, :top_k]
        ranked = np.take_along_axis(probabilities, order, axis=1)
        labels = self._model.record.labels
        least = float(np.float32(self._threshold(threshold)))  # As the export has it.
        return [
            {
                "label": None if chances[0] < least else labels[numbers[0]],
                "probability": chances[0],
                "probabilities": {labels[n]: p for n, p in zip(numbers, chances, strict=True)},
                "truncated": cut,
            }
            for numbers, chances, cut in zip(
                order.tolist(), ranked.tolist(), truncated.tolist(), strict=True
            )
        ]

    def score(self, texts: Iterable[str], *, batch_size: int | None = None) -> list[dict[str, Any]]:
        """Returns a language model's result for each text, read as a line on its own.

        A result has the natural `log_probability`, and the number of `tokens` that it is the sum
        over. Both include the line's end mark.
        """
        require_task(self._model.record, "lm", "score")
        sums, tokens = cast("TrainedLanguageModel", self._model).score(
            _encoded(texts, "score"), BATCH_SIZE.parse("batch_size", batch_size)
        )
        return [
            {"log_probability": total, "tokens": count}
            for total, count in zip(sums.tolist(), tokens.tolist(), strict=True)
        ]

    def generate(
        self,
        prompt: str = "",
        *,
        max_new_tokens: int | None = None,
        temperature: float | None = None,
        sample_top_k: int | None = None,
        sample_top_p: float | None = None,
        seed: int | None = None,
        on_text: Callable[[str], object] | None = None,
    ) -> str:
        """Returns a language model's continuation of `prompt`, without the prompt.

        The settings are those of the `generate` command; None means its default. `on_text` is
        called with each token's text as soon as it is drawn.
        """
        require_task(self._model.record, "lm", "generate")
        if not isinstance(prompt, str):
            raise UserError(f"The prompt is {prompt!r:.60}. Give one string.")
        given = max_new_tokens, temperature, sample_top_k, sample_top_p, seed
        settings = {
            name: declared.default if value is None else declared.parse(name, value)
            for (name, declared), value in zip(GENERATION.items(), given, strict=True)
        }
        pieces = []
        for piece in cast("TrainedLanguageModel", self._model).generate(prompt, **settings):
            pieces.append(piece)
            if on_text:
                on_text(piece)
        return "".join(pieces)

    def evaluate(
        self,
        data: Any = None,
        *,
        text_column: str | None = None,
        label_column: str | None = None,
        encoding: str | None = None,
        data_dir: str | os.PathLike[str] | None = None,
        positive_data_file: str | os.PathLike[str] | None = None,
        negative_data_file: str | os.PathLike[str] | None = None,
        batch_size: int | None = None,
        seq_len: int | None = None,
        threshold: float | None = None,
    ) -> dict[str, Any]:
        """Returns the metrics on a path or rows in memory, or on two polarity files."""
        seq_len = SEQ_LEN.parse("seq_len", seq_len)
        batch_size = BATCH_SIZE.parse("batch_size", batch_size)
        settings: dict[str, Any] = {
            "text_column": text_column,
            "label_column": label_column,
            "encoding": encoding,
            "data_dir": data_dir,
            "positive_data_file": positive_data_file,
            "negative_data_file": negative_data_file,
        }
        reading, trained_with = DataConfig(**settings), self._model.record.config
        require_one_source(data, reading)
        threshold = self._threshold(threshold)
        given = [name for name, value in {**settings, "seq_len": seq_len}.items() if value]
        refuse_other_tasks({name: OPTIONS[name] for name in given}, trained_with)
        reading = dataclasses.replace(
            reading, data_dir=reading.data_dir or trained_with.data.data_dir
        )
        data = _PATH.parse("test_data", data) if is_path(data) else data
        if trained_with.choice.task == "lm":
            report(text := corpus_of(data, "test", reading, self._model.record.columns))
            return cast("TrainedLanguageModel", self._model).evaluate(text, batch_size, seq_len)
        report(rows := survey_of(data, "test", reading, self._model.record.columns))
        return cast("TrainedClassifier", self._model).evaluate(rows, batch_size, threshold)

    def export(
        self, output: str | os.PathLike[str] | None = None, *, threshold: float | None = None
    ) -> Path:
        """Adds the model to `output`, or to the run's own export/, as the next numbered version."""
        parent = Path(_PATH.parse("output", output) or self._export)
        if threshold is None:
            return self._model.export(parent)
        threshold = self._threshold(threshold)
        return cast("TrainedClassifier", self._model).export(parent, threshold)

    def _threshold(self, given: float | None) -> float:
        config = self._model.record.config
        if given is None:
            return config.target.threshold
        refuse_other_tasks({"threshold": OPTIONS["threshold"]}, config)
        return THRESHOLD.parse("threshold", given)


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
    from tfgcnn.api.session import JOBS
    from tfgcnn.training.devices import choose_devices

    model = JOBS[record.config.choice.task](folder, record, choose_devices(settings))
    if not folder.finished:
        logger.warning(f"{folder.path} is unfinished. Using its weights of step {model.step:,}.")
    return Run(folder, model)


def find_run(run_dir: str | os.PathLike[str] | None) -> RunFolder:
    path = RUN_DIR.parse("run_dir", run_dir)
    return RunFolder(Path(path)) if path else newest_run(finished=True)


def require_one_source(data: Any, config: DataConfig) -> None:
    if (data is None) == (config.positive_data_file is None):
        raise UserError(
            "Give the data to evaluate on: either --test_data=FILE, "
            "or --positive_data_file with --negative_data_file."
        )
    if data is None and (config.text_column or config.label_column):
        raise UserError("--positive_data_file has no columns. Leave the column flags out.")


def require_task(record: RunRecord, task: str, command: str) -> None:
    if (own := record.config.choice.task) != task:
        raise UserError(
            f"{command} needs a run trained with --task={task}, and this one has --task={own}. "
            f"Use {_COMMANDS[own]}, or another --run_dir."
        )


def _encoded(texts: Iterable[str], method: str) -> list[bytes]:
    if (
        isinstance(texts, str | bytes | Mapping)
        or hasattr(texts, "columns")
        or not isinstance(texts, Iterable)
    ):
        raise UserError(
            f"{method} takes a list of strings, not a {type(texts).__name__}. "
            f"For one text, write {method}([text])."
        )
    texts = list(texts)
    for number, text in enumerate(texts, 1):
        if not isinstance(text, str):
            raise UserError(f'Text {number} is {text!r:.60}. Give a string: "" for a missing one.')
    return utf8(texts)
