"""Trains many times in one process, as in a notebook, and gives the memory after each.

    python -m benchmarks.repeated_training --train_data=train.csv --epochs=1

The flags are those of training. Memory is resident memory, so this needs Linux.
"""

import argparse
import logging
import os
import tempfile
from typing import Any

import tfgcnn
from benchmarks import turns
from benchmarks.memory import resident_mb
from flags.parsing import parse


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0], allow_abbrev=False)
    parser.add_argument("--times", type=int, default=20)
    asked, rest = parser.parse_known_args()
    flags, held = parse(rest).typed, dict[str, Any]()
    logging.getLogger("tfgcnn").setLevel("WARNING")

    def measure(_: str) -> turns.Result:
        with tempfile.TemporaryDirectory() as run_dir:
            held["run"] = tfgcnn.train(run_dir=run_dir, **flags)  # As a notebook's variable does.
        return {"resident_mb": resident_mb(os.getpid())}

    names = map(str, range(1, asked.times + 1))
    results = turns.take_turns(names, 1, measure, turns.RESULTS / "repeated_training.jsonl")
    early, last = (results[place]["resident_mb"] for place in (asked.times // 4 - 1, -1))
    print(f"After {asked.times // 4}: {early:,} MB. After {asked.times}: {last:,} MB.", end=" ")
    print(f"Ratio: {last / early:.3f}")


if __name__ == "__main__":
    main()
