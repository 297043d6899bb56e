"""`tfgcnn.load`, and the `Run` that it and `tfgcnn.train` return."""

import contextlib
import functools
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec, Protocol, TypeVar, runtime_checkable

from tfgcnn.api.arguments import (
    data_settings,
    require_one_source,
    use_settings,
    wrong_command,
)
from tfgcnn.api.export import export
from tfgcnn.api.messages import naming_arguments
from tfgcnn.api.opening import open_export, open_model, packed, unpacked
from tfgcnn.base import files, tf_setup
from tfgcnn.base.errors import UserError
from tfgcnn.base.log import logger
from tfgcnn.data.loading import announce, reader
from tfgcnn.data.sources import Texts
from tfgcnn.data.table import is_path
from tfgcnn.engine.exported import ExportedModel, unpickled_device
from tfgcnn.inference.texts import as_pairs, as_texts
from tfgcnn.runs.exports import find_export
from tfgcnn.runs.folder import RunFolder, newest_run
from tfgcnn.runs.record import RunRecord, read_record
from tfgcnn.settings.config import FLAGS, GENERATION
from tfgcnn.settings.data_flags import DataConfig
from tfgcnn.settings.options import Option
from tfgcnn.settings.training_flags import DeviceConfig

if TYPE_CHECKING:
    from tfgcnn.engine.trained import TrainedModel

Arguments = ParamSpec("Arguments")
Value = TypeVar("Value")
_PATH = Option(Path, None, "A path.")
_WORTH_COLLECTING = 100_000  # Parameters. A collection takes a third of a second.


@runtime_checkable
class _Predictor(Protocol):
    """A classifier or a translator."""

    def predict(self, rows: Sequence[Texts], **settings: Any) -> list[dict[str, Any]]: ...


@runtime_checkable
class _LanguageModel(Protocol):
    def score(self, rows: Sequence[Texts], **settings: Any) -> list[dict[str, Any]]: ...

    def generate(self, prompt: str, **settings: Any) -> Iterator[str]: ...


def _public(
    method: Callable[Concatenate["Run", Arguments], Value],
) -> Callable[Concatenate["Run", Arguments], Value]:
    """Makes a method work on the run's own device, and name arguments in its errors."""

    @functools.wraps(method)
    def call(run: "Run", /, *arguments: Arguments.args, **named: Arguments.kwargs) -> Value:
        with naming_arguments(), run._model.device_scope():
            return method(run, *arguments, **named)

    return call


class Run:
    """A trained model. Get one from `tfgcnn.train` or `tfgcnn.load`.

    A pickle of it holds the model, and needs no folder.

    Attributes:
        run_dir: the run's folder, or the export that it was loaded from.
        labels: the label names, sorted. A run that gives no labels has none.
        metrics: the contents of metrics.json, or None if there is no whole one.
    """

    def __init__(self, folder: RunFolder, model: "TrainedModel | ExportedModel[Any]") -> None:
        self._model = model
        self._folder = RunFolder(folder.path.absolute())
        self.run_dir: Path = folder.path
        self.labels: list[str] = list(model.record.labels)
        self.metrics: dict[str, Any] | None = None
        try:
            self.metrics = folder.in_use.read_metrics() if folder.in_use.finished else None
        except files.DamagedFile as error:
            logger.warning(str(error))

    def __repr__(self) -> str:
        return f"<tfgcnn.Run {self.run_dir}>"

    def __getstate__(self) -> dict[str, Any]:
        state = {**vars(self), "_folder": str(self._folder.path), "run_dir": str(self.run_dir)}
        if not isinstance(model := self._model, ExportedModel):
            with model.device_scope():
                state["_model"] = {"files": packed(model), "device": model.device}
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._folder, self.run_dir = RunFolder(Path(state["_folder"])), Path(state["run_dir"])
        if isinstance(stored := state["_model"], dict):
            self._model = unpacked(stored["files"], unpickled_device(stored["device"]))

    @_public
    def predict(
        self,
        texts: Iterable[str] | Iterable[Sequence[str]],
        *,
        top_k: int | None = None,
        threshold: float | None = None,
        explain: bool = False,
        batch_size: int | None = None,
        beam_size: int | None = None,
        max_new_tokens: int | None = None,
    ) -> list[dict[str, Any]]:
        """Returns one result for each text, or each (text, text_pair) of a run on pairs, in order.

        A result has the `label`, its `probability`, the `probabilities` of all labels (or the
        `top_k` likeliest) from most to least likely, and whether the text was `truncated`.
        The `label` is None if its probability is below `threshold`, by default the run's own.
        Other runs give `labels`, a `value` or an `output` instead. With `explain`, a classifier
        adds an `explanation`: each `word` of the text, its `start` and `end`, and its `weight`.
        """
        record = self._model.record
        if not isinstance(self._model, _Predictor):
            raise wrong_command(record, "predict")
        settings = use_settings(
            record, "predict", top_k=top_k, threshold=threshold, explain=explain or None,
            batch_size=batch_size, beam_size=beam_size, max_new_tokens=max_new_tokens,
        )  # fmt: skip
        rows = as_pairs(texts) if record.config.pairs else as_texts(texts, "predict")
        return self._model.predict(rows, **settings)

    @_public
    def score(self, texts: Iterable[str], *, batch_size: int | None = None) -> list[dict[str, Any]]:
        """Returns a language model's result for each text, read as a line on its own.

        A result has the natural `log_probability`, and the number of `tokens` that it is the sum
        over. Both include the line's end mark.
        """
        if not isinstance(self._model, _LanguageModel):
            raise wrong_command(self._model.record, "score")
        settings = use_settings(self._model.record, "score", batch_size=batch_size)
        return self._model.score(as_texts(texts, "score"), **settings)

    @_public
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
        called with each token's text as soon as it is drawn; for an export, once with them all.
        """
        if not isinstance(self._model, _LanguageModel):
            raise wrong_command(self._model.record, "generate")
        if not isinstance(prompt, str):
            raise UserError(f"The prompt is {prompt!r:.60}. Give one string.")
        given = max_new_tokens, temperature, sample_top_k, sample_top_p, seed
        settings = {
            name: declared.default if value is None else declared.parse(name, value)
            for (name, declared), value in zip(GENERATION.items(), given, strict=True)
        }
        pieces = []
        for piece in self._model.generate(prompt, **settings):
            pieces.append(piece)
            if on_text:
                on_text(piece)
        return "".join(pieces)

    @_public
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
        pair_column: str | None = None,
        label_separator: str | None = None,
        source_file: str | os.PathLike[str] | None = None,
        target_file: str | os.PathLike[str] | None = None,
        beam_size: int | None = None,
        max_new_tokens: int | None = None,
        delimiter: str | None = None,
        quote: str | None = None,
        label_prefix: str | None = None,
        rows_key: str | None = None,
    ) -> dict[str, Any]:
        """Returns the metrics on a path or rows in memory, or on two polarity or parallel files."""
        record = self._model.record
        settings = use_settings(
            record, "evaluate", batch_size=batch_size, seq_len=seq_len, threshold=threshold,
            beam_size=beam_size, max_new_tokens=max_new_tokens,
        )  # fmt: skip
        options = data_settings(
            record, text_column=text_column, pair_column=pair_column, label_column=label_column,
            label_separator=label_separator, encoding=encoding, data_dir=data_dir,
            positive_data_file=positive_data_file, negative_data_file=negative_data_file,
            source_file=source_file, target_file=target_file, delimiter=delimiter, quote=quote,
            label_prefix=label_prefix, rows_key=rows_key,
        )  # fmt: skip
        require_one_source(data, options)
        return self._model.evaluate(self._read(data, "test", options), **settings)

    def export(
        self,
        output: str | os.PathLike[str] | None = None,
        *,
        threshold: float | None = None,
        beam_size: int | None = None,
        max_new_tokens: int | None = None,
        quantize: bool = False,
        valid_data: Any = None,
        format: str = "saved_model",
        cascade: bool = False,
    ) -> Path:
        """Adds the model to `output`, or to the run's own export/, as the next numbered version.

        With `format="onnx"`, `output` is the file to write: by default model.onnx in the run's
        folder. There `cascade` lets the linear path answer the texts that it is sure of.

        With `quantize` its weights are int8. What that changes is measured on `valid_data`, by
        default the run's own, and written to a SavedModel's assets.extra/quantization.json.
        """
        return export_with_report(
            self, output, threshold=threshold, beam_size=beam_size, max_new_tokens=max_new_tokens,
            quantize=quantize, valid_data=valid_data, format=format, cascade=cascade,
        )[0]  # fmt: skip

    def _read(self, data: Any, split: str, options: DataConfig) -> Any:
        record = self._model.record
        data = _PATH.parse(f"{split}_data", data) if is_path(data) else data
        read = functools.partial(reader(record.config), split=split, config=options)
        if isinstance(self._model, ExportedModel) and self._model.may_be_soft:
            found = _as_labels_or_soft(functools.partial(read, remembered=record.columns), data)
        else:
            found = read(data, remembered=record.columns)
        announce(found)
        return found


def _as_labels_or_soft(read: Callable[..., Any], data: Any) -> Any:
    data = list(data) if isinstance(data, Iterator) else data
    try:
        return read(data)
    except UserError:
        with contextlib.suppress(UserError):
            return read(data, target_type="soft")
        raise


@_public
def export_with_report(
    run: Run,
    output: str | os.PathLike[str] | None = None,
    *,
    quantize: bool = False,
    valid_data: Any = None,
    format: str = "saved_model",
    cascade: bool = False,
    **given: Any,
) -> tuple[Path, dict[str, Any]]:
    """`Run.export`, with what the command prints beside the path."""
    if isinstance(run._model, ExportedModel):
        raise UserError(
            f"{run.run_dir} is an export, which cannot be exported again. "
            "Give --run_dir a run's folder."
        )
    record, valid = run._model.record, None
    settings = use_settings(record, "export", **given)
    if valid_data is not None:
        if not (quantize or cascade):
            raise UserError(
                "--valid_data applies to export only with --quantize or --cascade. Add one."
            )
        valid = run._read(valid_data, "valid", data_settings(record))
    path = _PATH.parse("output", output)
    return export(
        run._model, run._folder, Path(path) if path else None, settings,
        format=format, quantize=quantize, cascade=cascade, valid=valid,
    )  # fmt: skip


@naming_arguments()
def load(
    run_dir: str | os.PathLike[str] | None = None,
    *,
    device: str = "auto",
    replicas: int | None = None,
) -> Run:
    """Opens a run: by default the newest finished one under `runs/`.

    It also opens an export: a SavedModel, the newest in a folder of versions, or an .onnx file.
    The last needs no TensorFlow.
    """
    settings = DeviceConfig(device=device, replicas=replicas)
    folder = find_run(run_dir)
    if found := find_export(folder.path):
        return Run(folder, open_export(found, settings))
    source = folder.in_use
    model = open_model(source, read_record(source), settings)
    if source != folder:
        logger.info(f"{folder.path} has begun to train on. Using the model that it finished with.")
    elif not folder.finished:
        logger.warning(f"{folder.path} is unfinished. Using its weights of step {model.step:,}.")
    return Run(folder, model)


def after_training(folder: RunFolder, model: "TrainedModel") -> Run:
    """Also frees what only training needed."""
    if model.task.model.count_params() >= _WORTH_COLLECTING:
        tf_setup.give_back_memory()
    return Run(folder, model)


def record_of(run: Run) -> RunRecord:
    return run._model.record


def find_run(run_dir: str | os.PathLike[str] | None) -> RunFolder:
    path = FLAGS["run_dir"].parse("run_dir", run_dir)
    return RunFolder(Path(path)) if path else newest_run(finished=True)
