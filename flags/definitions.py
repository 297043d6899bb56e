"""The commands. Each flag's declaration, in `tfgcnn.settings`, says which of them take it."""

import dataclasses
from collections.abc import Mapping

from tfgcnn.settings.config import GENERATION, flags_of
from tfgcnn.settings.options import Option


@dataclasses.dataclass(frozen=True)
class Command:
    name: str
    summary: str
    example: str
    first_flags: tuple[str, ...]  # What --help shows.

    @property
    def flags(self) -> Mapping[str, Option]:
        return flags_of(self.name)


_COMMANDS = [
    Command(
        "train",
        "Train, evaluate and export a model. This is the default command.",
        "--model=gate_cnn --train_data=reviews.csv",
        (
            *("train_data", "text_column", "label_column", "test_data"),
            *("task", "target", "model", "epochs", "run_dir", "resume"),
        ),
    ),
    Command(
        "pretrain",
        "Teach an encoder a sentence transformer's vectors, for classifiers to start from.",
        "pretrain --train_data=corpus.txt --teacher=hf:NAME",
        ("train_data", "teacher", "text_column", "vocab_size", "epochs", "run_dir", "resume"),
    ),
    Command(
        "inspect",
        "Show how data is read, without training.",
        "inspect --train_data=reviews.csv",
        ("train_data", "test_data", "text_column", "label_column", "rows", "json"),
    ),
    Command(
        "evaluate",
        "Measure a run on labelled data, or a language model on a corpus.",
        "evaluate --test_data=test.csv",
        (
            "test_data",
            "run_dir",
            "text_column",
            "label_column",
            "target_precision",
            "reject_label",
            "json",
        ),
    ),
    Command(
        "predict",
        "Label or translate texts.",
        "predict --input=texts.txt",
        ("input", "output", "run_dir", "text_column", "top_k", "threshold", "explain", "json"),
    ),
    Command(
        "embed",
        "Give a vector for each text, from an encoder or a classifier.",
        "embed --input=texts.txt --output=vectors.npy",
        ("input", "output", "run_dir", "text_column"),
    ),
    Command(
        "audit",
        "Rank labelled rows by how likely their label is to be wrong.",
        "audit --train_data=tickets.csv --output=audit.csv",
        (
            *("train_data", "output", "overwrite", "text_column", "label_column"),
            *("target", "teacher", "json"),
        ),
    ),
    Command(
        "suggest",
        "Pick the unlabelled texts that are best to label next.",
        "suggest --input=unlabelled.txt --count=200 --output=next.csv",
        ("input", "count", "output", "overwrite", "run_dir", "text_column", "json"),
    ),
    Command(
        "compare",
        "Say whether one classifier beats another by more than noise.",
        "compare --run_dir=runs/new --baseline=runs/old --test_data=test.csv",
        ("run_dir", "baseline", "test_data", "output", "json"),
    ),
    Command(
        "score",
        "Score each line with a language model.",
        "score --input=sentences.txt",
        ("input", "output", "run_dir", "json"),
    ),
    Command(
        "filter",
        "Keep a corpus's best texts, as a classifier or a language model judges them.",
        "filter --keep_labels=en --input=shards --output=kept",
        ("input", "output", "keep_labels", "threshold", "keep", "run_dir", "baseline", "workers"),
    ),
    Command(
        "drift",
        "Say whether unlabelled texts differ from those that a classifier was validated on.",
        "drift --input=this_week.txt",
        ("input", "run_dir", "text_column", "json"),
    ),
    Command(
        "generate",
        "Continue a prompt with a language model.",
        "generate --prompt='the film' --max_new_tokens=50",
        ("prompt", *GENERATION, "stop_at_line_end", "samples", "run_dir"),
    ),
    Command(
        "export",
        "Write a run's model as the next numbered SavedModel, or as one ONNX file.",
        "export --output=models/reviews",
        ("output", "run_dir", "format", "cascade", "quantize", "threshold", "target_precision"),
    ),
    Command(
        "serve",
        "Serve a model over HTTP, with TensorFlow Serving's REST API.",
        "serve --port=8501",
        ("run_dir", "host", "port", "model_name"),
    ),
]
COMMANDS = {command.name: command for command in _COMMANDS}
