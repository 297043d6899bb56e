"""Measures how well bits per byte tell a language model's own kind of text from others.

    python -m benchmarks.lm_filtering FOLDER OTHER.csv ...

The default model trains on the texts of FOLDER/train.csv. Those of FOLDER/test.csv are then set
against each other file's texts, against random letters, and against their own words, shuffled or
with three of them repeated.
"""

import argparse
import json
import random
import string
import tempfile
import time
from pathlib import Path

from sklearn.metrics import roc_auc_score

import tfgcnn
from benchmarks import turns
from benchmarks.sets import read_lines
from tfgcnn.base import tf_setup


def lines_of(path: Path) -> list[str]:
    """Shuffled, since a file may be sorted by label."""
    lines = read_lines(path)
    return random.Random(0).sample(lines, len(lines))


def spoiled(lines: list[str]) -> dict[str, list[str]]:
    generator, words = random.Random(0), [line.split() for line in lines]
    letters = ([generator.choices(string.ascii_lowercase, k=len(x)) for x in own] for own in words)
    return {
        "random letters": [" ".join(map("".join, own)) for own in letters],
        "shuffled words": [" ".join(generator.sample(own, len(own))) for own in words],
        "repeated words": [" ".join(generator.choices(own, k=3) * 8) for own in words],
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("others", type=Path, nargs="*")
    parser.add_argument("--tokens", nargs="+", default=["subword", "word"])
    parser.add_argument("--output", type=Path, default=turns.RESULTS / "lm_filtering.jsonl")
    arguments = parser.parse_args()
    tf_setup.own_process()
    arguments.output.parent.mkdir(parents=True, exist_ok=True)
    train, test = (lines_of(arguments.data / name) for name in ("train.csv", "test.csv"))
    others = {str(path): lines_of(path)[: len(test)] for path in arguments.others} | spoiled(test)
    for tokens in arguments.tokens:
        started = time.process_time()
        with tempfile.TemporaryDirectory() as scratch:
            run = tfgcnn.train(train, task="lm", tokens=tokens, run_dir=scratch)
        result = {"tokens": tokens, "cpu_seconds": time.process_time() - started}
        own = [x["bits_per_byte"] for x in run.score(test)]
        for name, lines in others.items():
            bits = own + [x["bits_per_byte"] for x in run.score(lines)]
            result[name] = float(roc_auc_score([0] * len(own) + [1] * len(lines), bits))
        print(json.dumps(result))
        with arguments.output.open("a") as file:
            print(json.dumps(result), file=file)


if __name__ == "__main__":
    main()
