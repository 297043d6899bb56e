"""Measures how preparing a labelled file scales, and how well its batches mix the classes.

    python -m benchmarks.table_scale

The files have distinct rows in 20 equal classes, sorted by label. Each row has a word of its own.
"""

import argparse
import json
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import turns
from benchmarks.memory import Meter
from tfgcnn.base import tf_setup
from tfgcnn.data.loading import scan_splits
from tfgcnn.settings.config import resolve

_CLASSES, _BATCHES = 20, 200


def write_rows(path: Path, rows: int) -> None:
    """Texts grow longer with their class, which is the hard case for length buckets."""
    random = np.random.default_rng(0)
    with path.open("w") as file:
        file.write("text,label\n")
        for label in range(_CLASSES):
            words = np.minimum(random.zipf(1.3, (rows // _CLASSES, 40)), 50_000).tolist()
            lengths = random.integers(5, 20, len(words)) + label
            for number, (row, length) in enumerate(zip(words, lengths, strict=True)):
                text = " ".join(f"w{word}" for word in row[:length])
                file.write(f"id{label}x{number} {text},class{label}\n")


def work(path: Path) -> turns.Result:
    """Runs in a process of its own."""
    meter = Meter()
    tf_setup.load_tensorflow()
    from tfgcnn.engine.batches import ShuffledBatches
    from tfgcnn.engine.text.lexicon import Lexicon
    from tfgcnn.tasks.classify.examples import Examples
    from tfgcnn.tasks.rows import prepare

    meter.restart()
    config = resolve({"train_data": path})
    splits: Any = scan_splits(config, {})
    names, parts, *_ = prepare(splits, config)
    vocabulary = parts["train"].vocabulary(config.text)
    examples = Examples.of(parts["train"], Lexicon(vocabulary), names)
    batches = ShuffledBatches(examples, config.training.batch_size, config.training.seed)
    batches(0)
    costs = meter.read()
    labels = (examples.store.labels[batches.rows(step)] for step in range(batches.per_epoch))
    counts = [np.zeros(_CLASSES), *(np.bincount(batch, minlength=_CLASSES) for batch in labels)]
    sums, span = np.cumsum(counts, axis=0), min(_BATCHES, batches.per_epoch)
    windows = sums[span:] - sums[:-span]
    shares = 100 * _CLASSES * windows / windows.sum(axis=1, keepdims=True)
    return {**costs, "least_share_percent": shares.min(), "most_share_percent": shares.max()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--rows", type=int, default=200_000, help="of the smaller file")
    parser.add_argument("--output", type=Path, default=turns.RESULTS / "table_scale.jsonl")
    parser.add_argument("--work", type=Path, help=argparse.SUPPRESS)
    asked = parser.parse_args()
    if asked.work:
        print(json.dumps(work(asked.work)))
        return
    jobs = {"prepare": asked.rows, "prepare 10x": 10 * asked.rows}

    def measure(name: str) -> turns.Result:
        with tempfile.TemporaryDirectory() as scratch:
            write_rows(path := Path(scratch, "rows.csv"), jobs[name])
            command = ["-m", "benchmarks.table_scale", "--work", path]
            result = turns.json_from(command, {"TFGCNN_CACHE": str(Path(scratch, "cache"))})
        return {"rows": jobs[name], **result}

    print(turns.scaling_report(turns.take_turns(jobs, 1, measure, asked.output)))


if __name__ == "__main__":
    main()
