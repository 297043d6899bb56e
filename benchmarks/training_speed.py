"""Trains one plain TextCNN in stock Keras, in tuned PyTorch and in tfgcnn, and compares speeds.

    python -m benchmarks.training_speed FOLDER_WITH_TRAIN_CSV

A peer is judged by the fastest of its variants, and tfgcnn by its defaults.
"""

import argparse
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import peer, turns
from tfgcnn.base import tf_setup
from tfgcnn.data.loading import scan_splits
from tfgcnn.settings.config import resolve

_ON, _OFF = {"TF_ENABLE_ONEDNN_OPTS": "1"}, {"TF_ENABLE_ONEDNN_OPTS": "0"}
# Name: its family, its extra arguments and its environment.
CONTENDERS: dict[str, tuple[str, list[str], dict[str, str]]] = {
    "tfgcnn": ("tfgcnn", [], {}),
    "PyTorch, channels first": ("torch", ["channels_first"], {}),
    "PyTorch, channels last": ("torch", ["channels_last"], {}),
    "tfgcnn, oneDNN on": ("tfgcnn", [], _ON),
    "tfgcnn, oneDNN off": ("tfgcnn", [], _OFF),
    "Keras, oneDNN on": ("keras", [], _ON),
    "Keras, oneDNN off": ("keras", [], _OFF),
}


def write_job(train_csv: Path, path: Path) -> None:
    """Saves tfgcnn's split and token ids, so that the peers train on just the same."""
    config = resolve({"train_data": train_csv, "preset": "benchmark"})
    splits: Any = scan_splits(config, {})
    tf_setup.load_tensorflow()
    from tfgcnn.engine.training.devices import choose_devices
    from tfgcnn.tasks.classify.setup import set_up

    prepared: Any = set_up(splits, config, choose_devices(config.devices), None)
    arrays: dict[str, Any] = {
        "vocabulary_size": prepared.lexicon.vocabulary.size,
        "classes": len(prepared.labels),
    }
    for split, prefix in (("train", ""), ("valid", "valid_")):
        examples = prepared.batches[split].examples
        batch = examples.batch(examples.rows, slice(None))
        ids = batch["ids"].numpy()
        longest = max(np.count_nonzero(ids, axis=1).max(), *peer.FILTER_SIZES)
        arrays[f"{prefix}ids"] = ids[:, :longest]
        arrays[f"{prefix}labels"] = batch["label"].numpy()
    np.savez(path, **arrays)


def measure(name: str, train_csv: Path, job: Path, epochs: int) -> dict[str, Any]:
    family, extra, environment = CONTENDERS[name]
    with tempfile.TemporaryDirectory() as run_dir:
        if family == "tfgcnn":
            command = ["main.py", "--preset=benchmark", "--json", "--patience=0"]
            command += [f"--learning_rate={peer.LEARNING_RATE}"]
            command += [f"--train_data={train_csv}", f"--epochs={epochs}", f"--run_dir={run_dir}"]
        else:
            command = ["-m", f"benchmarks.{family}_text_cnn", str(job), str(epochs), *extra]
        started = time.perf_counter()
        metrics = turns.json_from(command, environment)
    return {
        "texts_per_second": metrics["train"]["examples_per_second"],
        "parameters": metrics["train"]["parameters"],
        "valid_accuracy": metrics["valid"]["accuracy"],
        "process_seconds": time.perf_counter() - started,
    }


def report(results: list[dict[str, Any]]) -> str:
    lines = [
        "| contender | texts/s, median | range | parameters | valid accuracy |",
        "|---" * 5 + "|",
    ]
    medians = {name: turns.median(results, name, "texts_per_second") for name in CONTENDERS}
    for first in results[: len(CONTENDERS)]:
        lines.append(
            f"| {first['name']} | {turns.spread(results, first['name'], 'texts_per_second')} "
            f"| {first['parameters']:,} | {first['valid_accuracy']:.3f} |"
        )
    lines.append("")
    for family in ("keras", "torch"):
        best = max((n for n in CONTENDERS if CONTENDERS[n][0] == family), key=medians.__getitem__)
        lines.append(f"tfgcnn is {medians['tfgcnn'] / medians[best]:.2f}x {best}.")
    return "\n".join(lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("data", type=Path, help="a folder that holds train.csv")
    parser.add_argument("--epochs", type=int, default=3)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--output", type=Path, default=turns.RESULTS / "speed.jsonl")
    arguments = parser.parse_args()
    train_csv = (arguments.data / "train.csv").absolute()
    with tempfile.TemporaryDirectory() as scratch:
        write_job(train_csv, job := Path(scratch, "job.npz"))
        results = turns.take_turns(
            CONTENDERS,
            arguments.rounds,
            lambda name: measure(name, train_csv, job, arguments.epochs),
            arguments.output,
        )
    print(report(results))


if __name__ == "__main__":
    main()
