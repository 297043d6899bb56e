"""Compares subword language models with KenLM's Kneser-Ney models on the same pieces.

    python -m benchmarks.lm_ngram FOLDER RUN [RUN ...]

The runs were trained on FOLDER/train.csv. KenLM gets the first one's subwords, and the best of its
orders. Every model scores each text of FOLDER/test.csv on its own. A run is timed through its
newest export, so one from an earlier release runs that release's graph. KenLM's lmplz,
build_binary and query must be on the path.
"""

import argparse
import functools
import math
import re
import subprocess
import tempfile
import time
from pathlib import Path

import tfgcnn
from benchmarks import turns
from benchmarks.sets import read_lines
from tfgcnn.base import tf_setup
from tfgcnn.runs.folder import RunFolder, versions_in
from tfgcnn.runs.record import read_record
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


def _call(*command: object, text: str = "") -> tuple[str, float]:
    started, words = time.perf_counter(), list(map(str, command))
    done = subprocess.run(words, input=text, capture_output=True, text=True, check=True)
    return done.stdout, time.perf_counter() - started


def kneser_ney(train: str, test: str, order: int) -> turns.Result:
    """Its speed is that of the default binary, once loaded. The trie is the smaller one."""
    with tempfile.TemporaryDirectory() as scratch:
        arpa, binary, trie = (Path(scratch, name) for name in ("arpa", "binary", "trie"))
        options = f"--order={order}", "--memory=1G", "--discount_fallback", f"--arpa={arpa}"
        _call("lmplz", *options, f"--temp_prefix={scratch}/", text=train)
        _call("build_binary", arpa, binary)
        _call("build_binary", "trie", arpa, trie)
        query = "query", "-v", "summary", binary
        summary, loading = _call(*query, text=test)
        perplexity, tokens = re.findall(r"(?:including OOVs|Tokens):\t(\S+)", summary)
        return {
            "bits": int(tokens) * math.log2(float(perplexity)),
            "seconds": (_call(*query, text=test * (1 + _REPEATS))[1] - loading) / _REPEATS,
            "mb": binary.stat().st_size / 1e6,
            "trie_mb": trie.stat().st_size / 1e6,
        }


def bits_of(scores: list[turns.Result]) -> float:
    return -sum(score["log_probability"] for score in scores) / math.log(2)


@functools.cache
def _export(run_dir: Path) -> tuple[tfgcnn.Run, float]:
    """It has answered once. Also gives its size in MB."""
    versions = RunFolder(run_dir).export
    version = versions / str(max(versions_in(versions)))
    export = tfgcnn.load(version)
    export.score(["a text"])
    return export, sum(path.stat().st_size for path in version.rglob("*")) / 1e6


def exported(run_dir: Path, test: list[str]) -> turns.Result:
    export, size = _export(run_dir)
    scores: list[turns.Result] = []
    speed = turns.per_second(lambda texts: scores.extend(export.score(texts)), test, len(test))
    return {"bits": bits_of(scores), "seconds": len(test) / speed, "mb": size}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("runs", type=Path, nargs="+")
    parser.add_argument("--texts", type=int, default=1000)
    parser.add_argument("--orders", type=int, nargs="*", default=[4, 5, 6])
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--output", type=Path, default=turns.RESULTS / "lm_ngram.jsonl")
    asked = parser.parse_args()
    tf_setup.own_process()
    tf_setup.load_tensorflow()
    train = read_lines(asked.data / "train.csv")
    seen = set(train)
    test = [line for line in read_lines(asked.data / "test.csv") if line not in seen][: asked.texts]
    size = sum(len(line.encode()) + 1 for line in test)
    peers = {f"KenLM, order {order}": order for order in asked.orders}
    train_pieces, test_pieces = (as_pieces(asked.runs[0], own) for own in (train, test))

    def measure(name: str) -> turns.Result:
        if name in peers:
            found = kneser_ney(train_pieces, test_pieces, peers[name])
        else:
            found = exported(Path(name), test)
        speed = size / 1000 / found.pop("seconds")
        return {"bits_per_byte": found.pop("bits") / size, "kb_per_second": speed, **found}

    results = turns.take_turns(
        [*map(str, asked.runs * asked.rounds), *peers], 1, measure, asked.output
    )
    print(
        "| model | bits per byte | without the cache | kB a CPU second | MB |\n" + "|---" * 5 + "|"
    )
    for name in dict.fromkeys(result["name"] for result in results):
        bits, speed, megabytes = (
            turns.median(results, name, field) for field in ("bits_per_byte", "kb_per_second", "mb")
        )
        alone = ""
        if name not in peers and read_record(RunFolder(Path(name))).neural_cache:
            alone = f"{bits_of(tfgcnn.load(name).score(test, neural_cache=False)) / size:.3f}"
        print(f"| {name} | {bits:.3f} | {alone} | {speed:,.0f} | {megabytes:,.0f} |")


if __name__ == "__main__":
    main()
