"""Measures how often `drift` is right, and the error of the accuracy that it estimates.

    python -m benchmarks.drift FOLDER FOLDER...

Each folder holds train.csv and test.csv. A default run is trained on each, and kept in --runs.
A sample is drawn from its test texts, alone or with a fifth from another folder's, which count as
wrong answers.
"""

import argparse
import logging
import random
import statistics
from pathlib import Path

import tfgcnn
from benchmarks import turns
from benchmarks.sets import read_rows

_OTHERS = 0.2


def measure(run: tfgcnn.Run, own: Path, other: Path, size: int, samples: int) -> turns.Result:
    (texts, labels), (others, _) = (read_rows(data / "test.csv") for data in (own, other))
    answers = run.predict(texts, top_k=1)
    right = [answer["label"] == label for answer, label in zip(answers, labels, strict=True)]
    draw, alarms, errors = random.Random(0), [], []
    foreign = 0 if other == own else round(_OTHERS * size)
    for _ in range(samples):
        places = draw.sample(range(len(texts)), size - foreign)
        found = run.drift([texts[place] for place in places] + draw.sample(others, foreign))
        alarms.append(found["drifted"])
        errors.append(found["estimated_accuracy"] - sum(right[place] for place in places) / size)
    return {"alarms": statistics.mean(alarms), "error": statistics.mean(map(abs, errors))}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("folders", type=Path, nargs="+")
    parser.add_argument("--size", type=int, default=1000, help="of a sample")
    parser.add_argument("--samples", type=int, default=100, help="and a fifth as many mixed ones")
    parser.add_argument("--runs", type=Path, default=turns.RESULTS / "drift")
    parser.add_argument("--output", type=Path, default=turns.RESULTS / "drift.jsonl")
    asked = parser.parse_args()
    logging.getLogger("tfgcnn").setLevel("ERROR")
    runs = {}
    for data in asked.folders:
        if not (run_dir := asked.runs / data.name).exists():
            tfgcnn.train(data / "train.csv", run_dir=run_dir)
        runs[data] = tfgcnn.load(run_dir)
    pairs = {f"{own.name} with {other.name}": (own, other) for own in runs for other in runs}

    def one(name: str) -> turns.Result:
        own, other = pairs[name]
        samples = asked.samples if own == other else max(asked.samples // 5, 1)
        return measure(runs[own], own, other, asked.size, samples)

    results = dict(zip(pairs.values(), turns.take_turns(pairs, 1, one, asked.output), strict=True))
    print("| set | false alarms | found, by other set | error alone | error when mixed |")
    print("|---" * 5 + "|")
    for own in runs:
        alone, mixed = results[own, own], [results[own, x] for x in runs if x != own]
        found = ", ".join(f"{result['alarms']:.0%}" for result in mixed)
        errors = alone["error"], statistics.mean(result["error"] for result in mixed)
        points = " | ".join(f"{100 * error:.1f}" for error in errors)
        print(f"| {own.name} | {alone['alarms']:.0%} | {found} | {points} |")


if __name__ == "__main__":
    main()
