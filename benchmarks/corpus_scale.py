"""Measures how preparing a corpus scales, and the memory of training a 200,000-word vocabulary.

    python -m benchmarks.corpus_scale

The corpora are drawn from a Zipf law with no last word, so their vocabularies keep growing. Memory
is read from /proc, so this needs Linux.
"""

import argparse
import json
import re
import resource
import tempfile
import threading
import time
from pathlib import Path
from typing import Any

import numpy as np

import tfgcnn
from benchmarks import turns
from tfgcnn import runtime
from tfgcnn.config import resolve
from tfgcnn.data import corpus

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
    peak = [0]

    def watch() -> None:
        while found := re.search(r"RssAnon:\s+(\d+)", Path("/proc/self/status").read_text()):
            peak[0] = max(peak[0], int(found[1]))
            time.sleep(0.02)

    threading.Thread(target=watch, daemon=True).start()
    runtime.load_tensorflow()
    from tfgcnn.text.corpus_store import training_store

    started, cpu_started = time.perf_counter(), time.process_time()
    config = resolve(_FLAGS)
    if kind == "prepare":
        store = training_store(corpus.from_path(str(folder), config.data), config.text, None, True)
        kept = len(store.vocabulary.words)
    else:
        run = tfgcnn.train(folder, run_dir=folder.with_name("run"), max_steps=30, **_FLAGS)
        kept = len(json.loads((run.run_dir / "vocabulary.json").read_text()))
    return {
        "vocabulary": kept,
        "seconds": time.perf_counter() - started,
        "cpu_seconds": time.process_time() - cpu_started,
        "anonymous_mb": peak[0] / 1024,
        "resident_mb": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024,
    }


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

    results = turns.take_turns(jobs, 1, measure, asked.output)
    print(f"| {' | '.join(results[0])} |\n{'|---' * len(results[0])}|")
    for name, *figures in (result.values() for result in results):
        print(f"| {name} | {' | '.join(f'{figure:,.0f}' for figure in figures)} |")
    small, large, _ = results
    for field in ("seconds", "cpu_seconds", "anonymous_mb"):
        print(f"Ten times the words takes {large[field] / small[field]:.2f}x the {field}.")


if __name__ == "__main__":
    main()
