"""`tfgcnn.load`, and the `Run` that it and `tfgcnn.train` return."""

import functools
import itertools
import os
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec, TypeVar, cast

import numpy as np

from tfgcnn.api import corpus, display, drift, filtering, frames, generating, review, thresholds
from tfgcnn.api.arguments import (
    data_settings,
    require_one_source,
    use_settings,
    wrong_command,
)
from tfgcnn.api.export import export, validation_data
from tfgcnn.api.held_out import PATH, read_for
from tfgcnn.api.opening import model_of, open_export, open_run, packed, unpacked
from tfgcnn.api.protected import data_access, data_files, model_files
from tfgcnn.api.result_columns import result_columns
from tfgcnn.base import files, tf_setup
from tfgcnn.base.errors import UserError, arg, called_from
from tfgcnn.base.log import cut_note, logger
from tfgcnn.data.formats.table import is_path
from tfgcnn.data.sources import Texts
from tfgcnn.data.writing.protection import Protected, refuse_harm
from tfgcnn.engine.opened import Embedded, OpenedModel, in_batches, unpickled_device
from tfgcnn.inference.texts import as_texts
from tfgcnn.review.tables import checked_output
from tfgcnn.runs.exports import find_export
from tfgcnn.runs.folder import RunFolder, newest_run
from tfgcnn.runs.record import RunRecord, read_record
from tfgcnn.settings.config import FLAGS, GENERATION, flags_of, unknown_flag
from tfgcnn.settings.data_flags import DataConfig
from tfgcnn.settings.training_flags import DeviceConfig

if TYPE_CHECKING:
    from tfgcnn.engine.trained import TrainedModel
    from tfgcnn.review.compare import Change
    from tfgcnn.tasks.classify.trained import TrainedClassifier

Arguments = ParamSpec("Arguments")
Value = TypeVar("Value")
_WORTH_COLLECTING = 100_000  # Parameters. A collection takes a third of a second.


def _public(
    method: Callable[Concatenate["Run", Arguments], Value],
) -> Callable[Concatenate["Run", Arguments], Value]:
    """Makes a method work on the run's own device, and name arguments in its errors."""

    @functools.wraps(method)
    def call(run: "Run", /, *arguments: Arguments.args, **named: Arguments.kwargs) -> Value:
        with called_from("python"), run._model.device_scope():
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

    def __init__(self, folder: RunFolder, model: OpenedModel) -> None:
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
        lines = (f"\n  {name}: {fact}" for name, fact in self._facts().items())
        return f"<tfgcnn.Run {self.run_dir}{''.join(lines)}>"

    def _repr_html_(self) -> str:
        return display.as_html(f"tfgcnn.Run {self.run_dir}", self._facts())

    def _facts(self) -> dict[str, str]:
        return display.facts(self.metrics, self._folder.report)

    def __getstate__(self) -> dict[str, Any]:
        state = {**vars(self), "_folder": str(self._folder.path), "run_dir": str(self.run_dir)}
        if self._model.is_export:
            return {**state, "_model": {"source": self._model.source}}
        model = self._trained("be pickled")
        with model.device_scope():
            return {**state, "_model": {"files": packed(model), "device": model.device}}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._folder, self.run_dir = RunFolder(Path(state["_folder"])), Path(state["run_dir"])
        match state["_model"]:  # Release 0.2.0 pickled an export's model as it is.
            case {"source": source}:
                self._model = model_of(source)
            case {"files": contents, "device": device}:
                self._model = unpacked(contents, unpickled_device(device))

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
        text_column: str | None = None,
        pair_column: str | None = None,
        as_frame: bool = False,
        workers: int | None = None,
    ) -> Any:
        """Returns a list with one result for each text, or each (text, text_pair), in order.

        A result has the `label`, its `probability`, the `probabilities` of all labels (or the
        `top_k` likeliest) from most to least likely, and whether the text was `truncated`.
        The `label` is None if its probability is below `threshold`, by default the run's own.
        Other runs give `labels`, a `value` or an `output` instead. With `explain`, a classifier
        adds an `explanation`: each `word` of the text, its `start` and `end`, and its `weight`.

        `texts` may be a pandas column or DataFrame. With `as_frame`, it returns a DataFrame of
        them, with the columns that the `predict` command adds to a table.

        `workers` is the number of cores for a model that needs no TensorFlow: by default up to 4.
        """
        record = self._record_for("predict")
        settings = use_settings(
            record, "predict", top_k=top_k, threshold=threshold, explain=explain or None,
            batch_size=batch_size, beam_size=beam_size, max_new_tokens=max_new_tokens,
        )  # fmt: skip
        columns = {"text_column": text_column, "pair_column": pair_column}
        rows = frames.rows_of(texts, record, "predict", **columns)
        with corpus.on_cores(self._model, workers):
            results = self._model.predict(rows, **settings)
        if not as_frame:
            return results
        frame, added = frames.frame_of(texts, rows), result_columns(record, top_k, explain)
        return frames.with_results(frame, results, added)

    @_public
    def predict_proba(
        self,
        texts: Iterable[str] | Iterable[Sequence[str]],
        *,
        text_column: str | None = None,
        pair_column: str | None = None,
    ) -> np.ndarray:
        """Takes what `predict` does. Returns float32 [texts, labels], in the order of `labels`."""
        if not self.labels:
            raise UserError("This run has no labels, so it has no probabilities.", "Use predict.")
        columns = {"text_column": text_column, "pair_column": pair_column}
        rows = frames.rows_of(texts, self._model.record, "predict_proba", **columns)
        return self._model.predictor.probabilities(rows)

    @_public
    def embed(
        self,
        texts: Iterable[str] | Iterable[Sequence[str]],
        *,
        text_column: str | None = None,
        pair_column: str | None = None,
    ) -> np.ndarray:
        """Takes what `predict` does. Returns float32 [texts, channels], each row of length 1.

        An encoder gives its teacher's vectors, as nearly as it can. A classifier gives the features
        that its network ends in, in which texts of one label lie close together.
        """
        columns = {"text_column": text_column, "pair_column": pair_column}
        rows = frames.rows_of(texts, self._record_for("embed"), "embed", **columns)
        vectors, truncated = embedded(self, rows)
        if cut := int(truncated.sum()):
            limit = self._model.record.config.text.max_length
            logger.warning(cut_note("texts", cut, len(rows), limit))
        return vectors

    @_public
    def suggest(
        self,
        texts: Any,
        *,
        count: int | None = None,
        output: str | os.PathLike[str] | None = None,
        overwrite: bool = False,
        **flags: Any,
    ) -> list[dict[str, Any]]:
        """Picks `count` texts to label next, by default 100, the best first.

        `texts` is a path, a list or a DataFrame, and `flags` say how to read it. A result has the
        `row`'s number, its `text`, and the model's `label` and `probability`. `output` is a table
        to write them to, with an empty column for their labels. It must be new, unless `overwrite`.
        """
        options, path = self._review_settings("suggest", flags), PATH.parse("output", output)
        count = FLAGS["count"].default if count is None else FLAGS["count"].parse("count", count)
        texts = PATH.parse("input", texts) if is_path(texts) else texts
        given = {"input": texts}
        table = checked_output(
            path, [*data_files(given), *self._protected()], data_access(given),
            FLAGS["overwrite"].parse("overwrite", overwrite or False),
        )  # fmt: skip
        with review.texts_of(texts, self._model.record, options) as source:
            return review.suggest(self._model, self._trained_texts(), source, count, table)

    def compare(
        self,
        baseline: "Run | str | os.PathLike[str]",
        data: Any = None,
        *,
        output: str | os.PathLike[str] | None = None,
        **flags: Any,
    ) -> dict[str, Any]:
        """Measures this run against `baseline`, on a path or rows in memory that `flags` describe.

        The result has both figures, their `difference` with its 95% `interval` and `p_value`, and
        the number of rows `fixed` and `broken`. `output` is a table for the rows that changed.
        """
        return compare_with_changes(self, baseline, data, output, **flags)[0]

    @_public
    def score(
        self,
        texts: Iterable[str],
        *,
        batch_size: int | None = None,
        workers: int | None = None,
        neural_cache: bool | None = None,
    ) -> list[dict[str, Any]]:
        """Returns a language model's result for each text, read as a line on its own.

        A result has the natural `log_probability`, and the number of `tokens` that it is the sum
        over. Both include the line's end mark. It also has the number of `unknown` tokens, and
        `bits_per_byte`, which pays for spelling those and is the one to compare texts by.
        That figure is the text's without extra spaces, blank lines and invisible characters, and
        the neural cache takes at most a tenth off it. `neural_cache=False` reads without the cache.
        """
        settings = use_settings(self._record_for("score"), "score", batch_size=batch_size)
        use_settings(self._model.record, "score", workers=workers)  # TensorFlow keeps its cores.
        model = self._reading("score", neural_cache)
        return model.score(as_texts(texts, "score"), **settings)

    @_public
    def filter(
        self,
        texts: Any,
        *,
        keep: float | None = None,
        baseline: "Run | str | os.PathLike[str] | None" = None,
        keep_labels: str | Sequence[str] | None = None,
        threshold: float | None = None,
        output: str | os.PathLike[str] | None = None,
        workers: int | None = None,
        text_column: str | None = None,
        pair_column: str | None = None,
        encoding: str | None = None,
        delimiter: str | None = None,
        quote: str | None = None,
    ) -> Any:
        """Returns the texts with the best scores, in their order. Blank ones are left out first.

        A classifier's score is the summed probability of `keep_labels`, or else its number. It
        keeps those that reach `threshold`, by default 0.5, or the share `keep` of them. A language
        model keeps that share, by default half, that is most like its training text; or with a
        `baseline`, a model of general text, that it predicts best compared with that one.

        With `output`, a folder, `texts` is the path of a file, folder or glob. It then does what
        the command does, and returns the command's JSON.
        """
        record = self._record_for("filter")
        columns = {"text_column": text_column, "pair_column": pair_column}
        syntax = {"encoding": encoding, "delimiter": delimiter, "quote": quote}
        rule = filtering.rule_of(record, keep_labels, threshold, keep, baseline is not None)
        if not (baseline is None or isinstance(baseline, Run)):
            baseline = load(FLAGS["baseline"].parse("baseline", baseline))
        if other := baseline._model if baseline else None:
            filtering.require_language_model(other.record)
        if output is not None:
            if not is_path(texts):
                raise UserError("output needs the texts to be in files.", "Give their path.")
            paths = PATH.parse("input", texts), PATH.parse("output", output)
            shards = shards_for(self, *paths, workers, {**columns, **syntax}, baseline)
            return shards.filter(self._model, other, rule)
        if named := [name for name, value in syntax.items() if value is not None]:
            raise UserError(f"{named[0]} applies only to files, with output.", "Leave it out.")
        rows = frames.rows_of(texts, record, "filter", **columns)
        with corpus.on_cores(self._model, workers):
            kept = rule.kept(filtering.scorer(self._model, other, rule)(rows))
        if frames.is_frame(texts):
            return texts[kept]
        return [row if record.config.pairs else row[0] for row in itertools.compress(rows, kept)]

    @_public
    def drift(self, texts: Any, **flags: Any) -> dict[str, Any]:
        """Compares unlabelled texts with the validation rows, and returns the command's JSON.

        `texts` is a path, a list or a DataFrame, and `flags` say how to read it. The result says
        whether they have `drifted` enough to matter, and gives the `reasons`, the
        `estimated_accuracy`, the `unknown_rate`, the `labels`' shares and the `new_words`.
        """
        options, record = self._review_settings("drift", flags), self._model.record
        before = drift.stored_figures(record, self.run_dir, self._model.is_export)
        texts = PATH.parse("input", texts) if is_path(texts) else texts
        with review.texts_of(texts, record, options) as source:
            return drift.drift(self._model, before, source)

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
        stop_at_line_end: bool = False,
        samples: int | None = None,
        neural_cache: bool | None = None,
    ) -> Any:
        """Returns a language model's continuation of `prompt`, without the prompt.

        With `samples`, it returns a list of that many, made with `seed` and the seeds after it.

        The settings are those of the `generate` command; None means its default. `on_text` is
        called with each token's text as soon as it is drawn; for an export, once with them all.
        """
        self._record_for("generate")
        if not isinstance(prompt, str):
            raise UserError(f"The prompt is {prompt!r:.60}.", "Give one string.")
        given = max_new_tokens, temperature, sample_top_k, sample_top_p, seed
        settings = {
            name: declared.default if value is None else declared.parse(name, value)
            for (name, declared), value in zip(GENERATION.items(), given, strict=True)
        }
        stops = FLAGS["stop_at_line_end"].parse("stop_at_line_end", stop_at_line_end)
        count = FLAGS["samples"].parse("samples", samples)
        model = self._reading("generate", neural_cache)
        outputs = [
            generating.collected(model.generate(prompt, **settings, seed=own), stops, on_text)
            for own in generating.seeds_from(settings.pop("seed"), count or 1)
        ]
        return outputs if count else outputs[0]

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
        exact_labels: bool | None = None,
        target_precision: float | None = None,
        per_label: bool = False,
        reject_label: str | None = None,
        neural_cache: bool | None = None,
    ) -> dict[str, Any]:
        """Returns the metrics on a path or rows in memory, or on two polarity or parallel files."""
        record, model = self._model.record, self._reading("evaluate", neural_cache)
        settings = use_settings(
            record, "evaluate", batch_size=batch_size, seq_len=seq_len, threshold=threshold,
            beam_size=beam_size, max_new_tokens=max_new_tokens, reject_label=reject_label,
            target_precision=target_precision, per_label=per_label or None,
        )  # fmt: skip
        target, per_label = thresholds.taken_from(settings)
        options = data_settings(
            record, text_column=text_column, pair_column=pair_column, label_column=label_column,
            label_separator=label_separator, encoding=encoding, data_dir=data_dir,
            positive_data_file=positive_data_file, negative_data_file=negative_data_file,
            source_file=source_file, target_file=target_file, delimiter=delimiter, quote=quote,
            label_prefix=label_prefix, rows_key=rows_key, exact_labels=exact_labels,
        )  # fmt: skip
        require_one_source(data, options)
        found = read_for(self._model, data, "test", options, settings.pop("reject_label", None))
        metrics = model.evaluate(found, **settings)
        if target:
            chosen = thresholds.for_evaluate(self._model, found, target, per_label)
            metrics["target_precision"] = chosen
        return metrics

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
        target_precision: float | None = None,
        per_label: bool = False,
        reject_label: str | None = None,
        neural_cache: bool | None = None,
    ) -> Path:
        """Adds the model to `output`, or to the run's own export/, as the next numbered version.

        With `format="onnx"`, `output` is the file to write: by default model.onnx in the run's
        folder. There `cascade` lets the linear path answer the texts that it is sure of.

        With `quantize` its weights are int8. What that changes is measured on `valid_data`, by
        default the run's own, and written to a SavedModel's assets.extra/quantization.json.
        `target_precision` and `reject_label` choose the export's thresholds on the same rows.
        """
        return export_with_report(
            self, output, threshold=threshold, beam_size=beam_size, max_new_tokens=max_new_tokens,
            quantize=quantize, valid_data=valid_data, format=format, cascade=cascade,
            target_precision=target_precision, per_label=per_label or None,
            reject_label=reject_label, neural_cache=neural_cache,
        )[0]  # fmt: skip

    @_public
    def keras_model(self) -> Any:
        """Returns a classifier as a `keras.Model`, which can be a fixed part of a larger one.

        It maps string [batch], or a list of two for pairs, to float32 [batch, labels]: the
        probabilities, in the order of `labels`. With no labels it gives [batch, 1], the number.
        """
        if (task := self._model.record.config.choice.task) != "classify":
            raise UserError(
                f"keras_model needs a run trained with {arg('task')}=classify, and this one has "
                f"{arg('task')}={task}.",
                "Load its SavedModel with tf.saved_model.load instead.",
            )
        model = cast("TrainedClassifier", self._trained("become a Keras model"))
        with model.device_scope():
            return model.keras_model()

    def _record_for(self, command: str) -> RunRecord:
        """Refuses a command that is for another task."""
        if command not in self._model.record.config.task.commands:
            raise wrong_command(self._model.record, command)
        return self._model.record

    def _reading(self, command: str, neural_cache: bool | None) -> OpenedModel:
        """The model, with or without a language model's cache if that is asked for."""
        asked = use_settings(self._model.record, command, neural_cache=neural_cache)
        return self._model.with_neural_cache(asked["neural_cache"]) if asked else self._model

    def _trained(self, doing: str) -> "TrainedModel":
        """For what needs a run's weights."""
        if self._model.is_export:
            raise UserError(
                f"{self.run_dir} is an export, which cannot {doing}.",
                f"Give {arg('run_dir')} a run's folder.",
            )
        return self._model.trained()

    def _review_settings(self, command: str, flags: dict[str, Any]) -> DataConfig:
        record = self._record_for(command)
        known = sorted(flags_of(command).keys() & DataConfig.options().keys() - {"test_data"})
        if unknown := sorted(flags.keys() - set(known)):
            raise unknown_flag(unknown[0], known)
        return data_settings(record, **flags)

    def _protected(self, whose: str = "the run's", exports: bool = True) -> list[Protected]:
        return model_files(self._folder.path, whose, self._model.record, exports)

    def _trained_texts(self) -> np.ndarray:
        return review.trained_texts(self._model, self._folder)


@_public
def embedded(run: Run, rows: Sequence[Texts]) -> Embedded:
    """`Run.embed`, with which texts were cut."""
    if run._record_for("embed").config.choice.task == "classify":
        run._trained("give vectors")
    parts = [run._model.embed(batch) for batch in in_batches(rows, None)] or [run._model.embed([])]
    return Embedded(*map(np.concatenate, zip(*parts, strict=True)))


@_public
def compare_with_changes(
    run: Run, baseline: Any, data: Any, output: Any = None, **flags: Any
) -> tuple[dict[str, Any], list["Change"]]:
    """`Run.compare`, with the rows that changed."""
    options = run._review_settings("compare", flags)
    require_one_source(data, options)
    if not isinstance(baseline, Run):
        baseline = load(FLAGS["baseline"].parse("baseline", baseline or ""))
    review.require_same_job(run._model.record, baseline._model.record)
    given = {**flags, "test_data": data}
    protected = [*data_files(given), *run._protected(), *baseline._protected("the baseline's")]
    path = PATH.parse("output", output)
    table = checked_output(path, protected, data_access(given), overwrite=True)
    found, both = read_for(run._model, data, "test", options), (run, baseline)
    key = found.key_with(found.label_counts, run.labels, baseline.labels)
    review.require_known_labels(found, run.labels, key, "the run")
    review.require_known_labels(found, baseline.labels, key, "the baseline")
    predicts, trained = [own.predict for own in both], [own._trained_texts() for own in both]
    rejected = [own._model.record.config.target.reject_label for own in both]
    return review.compare(found, predicts, trained, rejected, key, table)


@_public
def export_with_report(
    run: Run,
    output: str | os.PathLike[str] | None = None,
    *,
    quantize: bool = False,
    valid_data: Any = None,
    format: str = "saved_model",
    cascade: bool = False,
    neural_cache: bool | None = None,
    **given: Any,
) -> tuple[Path, dict[str, Any]]:
    """`Run.export`, with what the command prints beside the path."""
    run._trained("be exported again")
    model = run._reading("export", neural_cache).trained()
    settings = use_settings(run._model.record, "export", **given)
    path = PATH.parse("output", output)
    refuse_harm(path, [*data_files({"valid_data": valid_data}), *run._protected(exports=False)])
    valid = validation_data(run._model, valid_data, settings, is_measured=quantize or cascade)
    with model.device_scope():
        return export(
            model, run._folder, Path(path) if path else None, settings,
            format=format, quantize=quantize, cascade=cascade, valid=valid,
        )  # fmt: skip


@called_from("python")
def load(
    run_dir: str | os.PathLike[str] | None = None,
    *,
    device: str = "auto",
    replicas: int | None = None,
) -> Run:
    """Opens a run: by default the newest finished one under `runs/`.

    It also opens an export: a SavedModel, the newest in a folder of versions, or an .onnx file.
    Answers from that file, or from a run that the native core covers, need no TensorFlow.
    """
    settings = DeviceConfig(device=device, replicas=replicas)
    folder = find_run(run_dir)
    if found := find_export(folder.path):
        return Run(folder, open_export(found, settings))
    source = folder.in_use
    model = open_run(source, read_record(source), settings)
    if source != folder:
        logger.info(f"{folder.path} is training again. Using its last finished model.")
    elif not folder.finished:
        logger.warning(f"{folder.path} is unfinished. Using its weights of step {model.step:,}.")
    elif model.record.config.target.target_precision and not model.record.exported:
        logger.warning(f"{folder.path} missed its --target_precision, so it has no threshold.")
    return Run(folder, model)


def after_training(folder: RunFolder, model: "TrainedModel") -> Run:
    """Also frees what only training needed."""
    if model.task.model.count_params() >= _WORTH_COLLECTING:
        tf_setup.give_back_memory()
    return Run(folder, model)


def record_of(run: Run) -> RunRecord:
    return run._model.record


def model_of_run(run: Run) -> OpenedModel:
    return run._model


def shards_for(
    run: Run,
    input: str,
    output: str,
    workers: int | None,
    data_flags: dict[str, Any],
    baseline: Run | None = None,
) -> corpus.Shards:
    others = baseline._protected("the baseline's") if baseline else []
    return corpus.Shards(input, output, workers, data_flags, [*run._protected(), *others])


def find_run(run_dir: str | os.PathLike[str] | None) -> RunFolder:
    path = FLAGS["run_dir"].parse("run_dir", run_dir)
    return RunFolder(Path(path)) if path else newest_run(finished=True)
