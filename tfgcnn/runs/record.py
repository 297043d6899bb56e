"""run.json: what a run was trained with and on."""

import dataclasses
import importlib.metadata
import platform
from typing import Any

from tfgcnn.base import files
from tfgcnn.base.errors import UserError, arg
from tfgcnn.base.version import VERSION
from tfgcnn.inference.metadata import Metadata
from tfgcnn.inference.unicode import UnicodeTables
from tfgcnn.runs.folder import RunFolder
from tfgcnn.settings.config import Config, from_stored
from tfgcnn.settings.model_flags import ModelConfig

# Covers the whole folder: run.json, the vocabulary, the checkpoints and the tokenizer.
FORMAT_VERSION = 3


@dataclasses.dataclass(frozen=True)
class RunRecord:
    """The contents of run.json.

    Attributes:
        labels: in the order of the model's outputs.
        data: the `rows` and `fingerprint` of each split that was given: train, valid, test.
        columns: the training data's, as the values of the column flags, and its `Targets` habits.
        devices: the `names` and `precision` of the latest training process.
        exported: the `version` under export/ that holds the best weights, and their `checksum`.
        fold: which of the --folds this run holds out, if it is one of a cross-validation.
        encoder: the flags of the language model whose causal blocks a classifier has.
        start: a checksum of the weights that --embeddings or --init_from brought.
        mix: the weight of each of a classifier's paths in its logits, once that is fitted.
        length_factors: for each length up to the training texts' shortest, the factors on the
            network's and the linear path's weights.
        cascade: the margin and temperatures for `export --cascade`, and what they change.
        refitted: whether the weights to use are those under refit/.
        thresholds: the tuned one of each label, for --target=multi_label.
        abstention: for one label, the `Thresholds` that --target_precision or --reject_label chose.
        output_limit: the most tokens that a translator writes, unless it is told otherwise.
        typed: the names of the flags that the user gave, at the start or on a resume.
        network_graph: a user's network, traced, so that using the run needs none of their code.
        drift: the `Figures` of a classifier's validation rows, to compare later texts with.
        neural_cache: a language model's `CacheSettings`, once they are fitted.
    """

    config: Config
    labels: list[str]
    data: dict[str, dict[str, Any]]
    columns: dict[str, str]
    devices: dict[str, Any]
    exported: dict[str, int] | None = None
    fold: int | None = None
    encoder: ModelConfig | None = None
    start: int | None = None
    mix: dict[str, float] | None = None
    refitted: bool = False
    thresholds: list[float] | None = None
    output_limit: int | None = None
    typed: list[str] | None = None
    cascade: dict[str, Any] | None = None
    abstention: dict[str, Any] | None = None
    network_graph: str | None = None
    length_factors: list[list[float]] | None = None
    drift: dict[str, Any] | None = None
    neural_cache: dict[str, float] | None = None

    def metadata(self, unicode: UnicodeTables) -> Metadata:
        """What an export of any task says about itself."""
        config, text = self.config, self.config.text
        return Metadata(
            self.labels, config.target.target, config.target.threshold, None, config.pairs,
            text.tokens, text.max_length, self.columns, task=config.choice.task,
            unicode_checksum=unicode.checksum(), drift=self.drift,
        )  # fmt: skip

    def write(self, folder: RunFolder) -> None:
        versions = {"tfgcnn": VERSION, "python": platform.python_version()}
        versions.update({name: _version(name) for name in ("tensorflow", "keras", "numpy")})
        contents = {**dataclasses.asdict(self), "config": self.config.flat(), "versions": versions}
        files.write_json(folder.record, {"format_version": FORMAT_VERSION, **contents})


def read_record(folder: RunFolder) -> RunRecord:
    if folder.resumable and not folder.started:
        raise UserError(
            f"{folder.path} stopped before training began.",
            f"Continue with {arg('resume', True)} {arg('run_dir')}={folder.path}",
        )
    if not folder.started:
        problem = "has no run.json" if folder.path.is_dir() else "is not a folder"
        raise UserError(
            f"{folder.path} {problem}.",
            f"Give {arg('run_dir')} the folder of a run or a SavedModel, or an .onnx file itself.",
        )
    try:
        return _parsed(files.read_json(folder.record), folder)
    except files.DamagedFile as error:
        fix = "Restore it from a copy. Nothing can rebuild it, but the exports work without it."
        raise files.DamagedFile(error.path, error.damage, fix) from None


def _parsed(stored: Any, folder: RunFolder) -> RunRecord:
    try:
        if stored["format_version"] > FORMAT_VERSION:
            raise UserError(
                f"{folder.path} has format version {stored['format_version']}, but this tfgcnn "
                f"reads up to {FORMAT_VERSION}.",
                "Upgrade tfgcnn.",
            )
        stored.setdefault("columns", {})
        names = [field.name for field in dataclasses.fields(RunRecord)]
        fields = {name: stored[name] for name in names if name in stored}
        try:
            fields["config"] = from_stored(stored["config"])
            if fields.get("encoder"):
                fields["encoder"] = from_stored({"task": "lm", **fields["encoder"]}).model
            return RunRecord(**fields)
        except UserError as error:
            raise files.DamagedFile(folder.record, error.reason) from None
    except (KeyError, TypeError) as error:
        raise files.DamagedFile(folder.record, f"it is not a run's record ({error!r})") from None


def _version(package: str) -> str:
    try:
        return importlib.metadata.version(package)
    except importlib.metadata.PackageNotFoundError:  # Installed under another name.
        return importlib.import_module(package).__version__
