"""Trains one contender of the accuracy benchmark, and prints its figures as JSON.

python -m benchmarks.contenders FOLDER SEED NAME [FLAG ...]
"""

import contextlib
import csv
import functools
import io
import json
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import turns
from benchmarks.peers import MORE_PEERS, PEERS, Rows, Trained


def read_rows(path: Path) -> Rows:
    csv.field_size_limit(1 << 30)
    with path.open(newline="", encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    return [row["text"] for row in rows], [row["label"] for row in rows]


def read_lines(path: Path) -> list[str]:
    """A table's texts, each on one line."""
    return [" ".join(text.split()) for text in read_rows(path)[0]]


def ours(folder: Path, flags: Sequence[str], scratch: Path) -> Trained:
    """Trains through the command line's own code. The export is what predicts."""
    from flags.cli import main
    from tfgcnn.base import tf_setup

    tf_setup.own_process()
    data = [f"--{split}_data={folder / split}.csv" for split in ("train", "test")]
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        if main([*data, *flags, f"--run_dir={scratch}", "--json"]):
            sys.exit(1)
    metrics, export = json.loads(printed.getvalue()), scratch / "export/1"
    import tensorflow as tf

    load = functools.cache(lambda: tf.saved_model.load(str(export)))

    def predict(texts: list[str]) -> list[str]:
        serve, labels = load().signatures["serving_default"], np.empty(len(texts), object)
        by_length = np.argsort([len(text) for text in texts])
        batches = max(len(texts) // 256, sum(map(len, texts)) // 50_000, 1)
        for group in np.array_split(by_length, min(batches, len(texts))):
            labels[group] = serve(text=tf.constant([texts[n] for n in group]))["label"].numpy()
        return [label.decode() for label in labels]

    return Trained(
        predict,
        lambda: sum(path.stat().st_size for path in export.rglob("*") if path.is_file()),
        lambda: {
            "calibration_error": metrics["test"]["calibration_error"],
            **metrics["test"].get("accuracy_alone", {}),
            **metrics.get("embeddings", {}),
        },
    )


def from_file(path: Path, cores: int) -> turns.Predict:
    from tfgcnn import lite

    model = lite.load(path, threads=cores)
    labels = np.array(model.labels, object)
    return lambda texts: labels[model.predict_proba(texts).argmax(axis=1)].tolist()


def cascade(run_dir: Path) -> turns.Predict | None:
    """The same run as an ONNX file with a cascade, unless its flags rule that out."""
    import tfgcnn

    try:
        return from_file(tfgcnn.load(run_dir).export(format="onnx", cascade=True), 1)
    except tfgcnn.UserError as error:
        print(error, file=sys.stderr)
        return None


def timed(predict: turns.Predict, texts: list[str]) -> tuple[Sequence[str], float]:
    """The answers, and the texts a CPU second. Loading and warming up are not timed."""
    predict(texts[:16])
    return turns.throughput(predict, texts, clock=time.process_time)


def measure(folder: Path, seed: str, name: str, flags: Sequence[str]) -> dict[str, Any]:
    from sklearn.metrics import accuracy_score, f1_score

    train, (texts, labels) = read_rows(folder / "train.csv"), read_rows(folder / "test.csv")
    with tempfile.TemporaryDirectory() as scratch:
        started = time.process_time()
        if name == "tfgcnn":
            model = ours(folder, [*flags, f"--seed={seed}"], Path(scratch))
        else:
            with contextlib.redirect_stdout(sys.stderr):
                model = (PEERS | MORE_PEERS)[name](train, Path(scratch), *flags)
        training_seconds = time.process_time() - started
        answers, speed = timed(model.predict, texts)
        figures = {
            "accuracy": accuracy_score(labels, answers),
            "macro_f1": f1_score(labels, answers, average="macro"),
            "training_seconds": training_seconds,
            "texts_per_second": speed,
            "megabytes": model.size() / 1e6,
            **model.more(),
        }
        if name == "tfgcnn" and (predict := cascade(Path(scratch))):
            answers, figures["cascade_texts_per_second"] = timed(predict, texts)
            figures["cascade_accuracy"] = accuracy_score(labels, answers)
        return figures


if __name__ == "__main__":
    print(json.dumps(measure(Path(sys.argv[1]), sys.argv[2], sys.argv[3], sys.argv[4:])))
