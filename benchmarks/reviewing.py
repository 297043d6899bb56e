"""Measures audit, compare and --target_precision.

    python -m benchmarks.reviewing audit FOLDER ...

A folder holds train.csv and test.csv.

audit      flips 5% of the training labels, at random or to each label's most confused one.
compare    200 simulated pairs of equally good models. It needs no folder.
precision  chooses a threshold on half of the test rows and checks it on the rest, 20 times.

Each result is saved as it ends.
"""

import argparse
import collections
import csv
import json
import logging
import random
import statistics
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

import tfgcnn
from benchmarks import audit_peers, turns
from benchmarks.sets import Pairs, read_pairs, read_rows
from tfgcnn.base import tf_setup
from tfgcnn.data.sources import Row
from tfgcnn.review.compare import Comparison
from tfgcnn.settings.config import resolve
from tfgcnn.settings.teacher_flags import ENGLISH_TEACHER
from tfgcnn.teacher.run import sentence_vectors

Results = Iterator[tuple[str, float]]
_PRECISION, _SPLITS, _PAIRS = 0.95, 20, 200


def trained(rows: Pairs, seed: int, **flags: Any) -> tfgcnn.Run:
    with tempfile.TemporaryDirectory() as scratch:
        return tfgcnn.train(rows, run_dir=scratch, seed=seed, **flags)


def audit(folder: Path, seed: int) -> Results:
    """The share of flipped rows among as many of the most suspect."""
    texts, labels = read_rows(folder / "train.csv")
    names, true = np.unique(labels, return_inverse=True)
    generator = np.random.RandomState(seed)
    flipped = generator.permutation(len(true))[: len(true) // 20]
    words = audit_peers.tf_idf(texts)
    vectors = sentence_vectors(texts, resolve({"teacher": ENGLISH_TEACHER}))
    others = {
        "random": (true + generator.randint(1, len(names), len(true))) % len(names),
        "confused": audit_peers.most_confused(words, true)[true],
    }
    for kind, other in others.items():
        given = true.copy()
        given[flipped] = other[flipped]
        rows = list(zip(texts, names[given].tolist(), strict=True))
        for name, features, teacher in ("words", words, None), ("MiniLM", vectors, ENGLISH_TEACHER):
            results = tfgcnn.audit(rows, teacher=teacher, seed=seed)
            ours = np.array([result["row"] - 1 for result in results])
            theirs = audit_peers.cleanlab_rankings(features, given, seed)
            for who, ranking in {"audit": ours, **theirs}.items():
                yield f"{kind}, {name}, {who}", np.isin(ranking[: len(flipped)], flipped).mean()


def compare(folder: Path, seed: int) -> Results:
    """Both models have the same chance of getting a row right. Some rows are hard for both."""
    generator = np.random.RandomState(seed)
    for size in (100, 1000):
        held = 0
        for _ in range(_PAIRS):
            comparison, chances = Comparison("label"), generator.beta(2, 0.3, (size, 1))
            for answers in np.where(generator.rand(size, 2) < chances, "right", "wrong").tolist():
                comparison.add(Row("", 0, "", "right"), answers)
            low, high = comparison.result()["interval"]
            held += low <= 0 <= high
        yield f"intervals that hold zero, {size:,} rows", held / _PAIRS


def precision(folder: Path, seed: int) -> Results:
    with tempfile.TemporaryDirectory() as scratch:
        run = trained(read_pairs(folder / "train.csv"), seed)
        run = tfgcnn.load(run.export(Path(scratch, "model.onnx"), format="onnx"))
    rows, found = read_pairs(folder / "test.csv"), []
    for split in range(_SPLITS):
        random.Random(_SPLITS * seed + split).shuffle(rows)
        first, second = rows[: len(rows) // 2], rows[len(rows) // 2 :]
        chosen = run.evaluate(first, target_precision=_PRECISION)["target_precision"]
        if chosen["threshold"]:
            found.append(run.evaluate(second, threshold=chosen["threshold"])["abstention"])
    yield "splits with a threshold", len(found) / _SPLITS
    if found:
        yield "of those, reached", statistics.fmean(x["accuracy"] >= _PRECISION for x in found)
        yield "coverage", statistics.fmean(x["coverage"] for x in found)


CASES = {case.__name__: case for case in (audit, compare, precision)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("case", choices=CASES)
    parser.add_argument("data", type=Path, nargs="*", default=[Path("simulated")])
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--output", type=Path, default=turns.RESULTS / "reviewing.jsonl")
    arguments = parser.parse_args()
    tf_setup.own_process()
    logging.getLogger("tfgcnn").setLevel(logging.ERROR)
    arguments.output.parent.mkdir(parents=True, exist_ok=True)
    values = collections.defaultdict(list)
    for folder in arguments.data:
        for seed in range(arguments.seeds):
            for name, value in CASES[arguments.case](folder, seed):
                values[folder.name, name].append(value)
                result = {"set": folder.name, "seed": seed, "name": name, "value": float(value)}
                with arguments.output.open("a") as file:
                    print(json.dumps(result), file=file)
    rows = ([*key, f"{statistics.fmean(own):.4f}"] for key, own in values.items())
    csv.writer(sys.stdout, delimiter="\t").writerows(rows)


if __name__ == "__main__":
    main()
