"""Measures how preparing a corpus scales, and the memory of training a 200,000-word vocabulary.

    python -m benchmarks.corpus_scale

The corpora are drawn from a Zipf law with no last word, so their vocabularies keep growing.
"""

import argparse
import json
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

import tfgcnn
from benchmarks import turns
from benchmarks.memory import Meter
from tfgcnn.base import tf_setup
from tfgcnn.data.loading import scan_corpus
from tfgcnn.settings.config import resolve

_FLAGS: dict[str, Any] = {"task": "lm", "tokens": "whitespace"}
_LINE, _SHARD = 20, 1_000_000


def write_corpus(folder: Path, words: int) -> int:
    """Returns the number of distinct words."""
    folder.mkdir()
    random, distinct = np.random.default_rng(0), []
    for number, start in enumerate(range(0, words, _SHARD)):
        ranks = random.zipf(1.25, (min(_SHARD, words - start) // _LINE, _LINE))
        distinct.append(np.unique(ranks))
        line = " ".join(["%x"] * _LINE) + "\n"
        (folder / f"{number:04}.txt").write_text(line * len(ranks) % tuple(ranks.ravel().tolist()))
    return len(np.unique(np.concatenate(distinct)))


def work(kind: str, folder: Path) -> turns.Result:
    """Runs in a process of its own, and watches its memory."""
    meter = Meter()
    tf_setup.load_tensorflow()
    from tfgcnn.tasks.lm.corpus_store import training_store

    meter.restart()
    config = resolve(_FLAGS)
    if kind == "prepare":
        store = training_store(
            scan_corpus(str(folder), "train", config.data), config.text, None, True
        )
        kept = len(store.vocabulary.words)
    else:
        run = tfgcnn.train(folder, run_dir=folder.with_name("run"), max_steps=30, **_FLAGS)
        kept = len(json.loads((run.run_dir / "vocabulary.json").read_text()))
    return {"vocabulary": kept, **meter.read()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--words", type=int, default=10_000_000, help="of the smaller corpus")
    parser.add_argument("--output", type=Path, default=turns.RESULTS / "corpus_scale.jsonl")
    parser.add_argument("--work", nargs=2, help=argparse.SUPPRESS)
    asked = parser.parse_args()
    if asked.work:
        print(json.dumps(work(asked.work[0], Path(asked.work[1]))))
        return
    jobs = {"prepare": asked.words, "prepare 10x": 10 * asked.words, "train": asked.words}

    def measure(name: str) -> turns.Result:
        with tempfile.TemporaryDirectory() as scratch:
            distinct = write_corpus(folder := Path(scratch, "corpus"), jobs[name])
            command = ["-m", "benchmarks.corpus_scale", "--work", name.split()[0], folder]
            result = turns.json_from(command, {"TFGCNN_CACHE": str(Path(scratch, "cache"))})
        return {"words": jobs[name], "distinct": distinct, **result}

    print(turns.scaling_report(turns.take_turns(jobs, 1, measure, asked.output)))


if __name__ == "__main__":
    main()
