"""Compares a subword language model with a Kneser-Ney 5-gram on the same pieces.

    python -m benchmarks.lm_ngram RUN FOLDER

The run was trained on FOLDER/train.csv with --tokens=subword. Both models score each text of
FOLDER/test.csv on its own. KenLM's lmplz, build_binary and query must be on the path.
"""

import argparse
import json
import math
import re
import subprocess
import tempfile
import time
from pathlib import Path

import tfgcnn
from benchmarks import turns
from benchmarks.contenders import read_lines
from tfgcnn.base import tf_setup
from tfgcnn.runs.folder import RunFolder
from tfgcnn.runs.vocabulary import read_words

_REPEATS = 10  # KenLM needs more text than that for its time to show.


def as_pieces(run_dir: Path, lines: list[str]) -> str:
    """A line of ids for each line. The end mark is left out, since KenLM adds its own."""
    import tensorflow as tf

    from tfgcnn.engine.text.vocabulary import Vocabulary
    from tfgcnn.tasks.lm.text import RunningText

    text = RunningText(Vocabulary(tuple(read_words(RunFolder(run_dir).vocabulary))), "subword")
    parts = (tf.constant(lines[start : start + 500]) for start in range(0, len(lines), 500))
    rows = (row for part in parts for row in text.ids(part + "\n").to_list())
    return "".join(" ".join(map(str, row[:-1])) + "\n" for row in rows)


def kneser_ney(train: str, test: str, scratch: Path) -> tuple[float, float]:
    """The test text's bits, and the seconds that scoring it takes once the model is loaded."""

    def call(*command: object, text: str = "") -> tuple[str, float]:
        started, words = time.perf_counter(), list(map(str, command))
        done = subprocess.run(words, input=text, capture_output=True, text=True, check=True)
        return done.stdout, time.perf_counter() - started

    arpa, binary = scratch / "model.arpa", scratch / "model.binary"
    call("lmplz", "--order=5", "--memory=1G", "--discount_fallback", f"--arpa={arpa}", text=train)
    call("build_binary", arpa, binary)
    query = "query", "-v", "summary", binary
    summary, loading = call(*query, text=test)
    perplexity, tokens = re.findall(r"(?:including OOVs|Tokens):\t(\S+)", summary)
    seconds = (call(*query, text=test * (1 + _REPEATS))[1] - loading) / _REPEATS
    return int(tokens) * math.log2(float(perplexity)), seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("run_dir", type=Path)
    parser.add_argument("data", type=Path)
    parser.add_argument("--texts", type=int, default=1000)
    parser.add_argument("--output", type=Path, default=turns.RESULTS / "lm_ngram.jsonl")
    asked = parser.parse_args()
    tf_setup.own_process()
    run, train = tfgcnn.load(asked.run_dir), read_lines(asked.data / "train.csv")
    seen = set(train)
    test = [line for line in read_lines(asked.data / "test.csv") if line not in seen][: asked.texts]
    sizes = [len(line.encode()) + 1 for line in test]
    run.score(test[:5])  # Traces it.

    def measure(name: str) -> turns.Result:
        if name == "tfgcnn":
            started, scores = time.perf_counter(), run.score(test)
            seconds = time.perf_counter() - started
            bits = sum(x["bits_per_byte"] * size for x, size in zip(scores, sizes, strict=True))
        else:
            with tempfile.TemporaryDirectory() as scratch:
                pieces = as_pieces(asked.run_dir, train), as_pieces(asked.run_dir, test)
                bits, seconds = kneser_ney(*pieces, scratch=Path(scratch))
        return {"bits_per_byte": bits / sum(sizes), "bytes_per_second": sum(sizes) / seconds}

    print(json.dumps(turns.take_turns(["tfgcnn", "KenLM"], 1, measure, asked.output)))


if __name__ == "__main__":
    main()
