"""Compares the native core with onnxruntime, fastText and heliport, on one core and then on all.

    pip install --no-deps --target=turbo fasttext-turbo    # It has fastText's module name.
    python -m benchmarks.core_speed FOLDER... --turbo=turbo

Each folder holds train.csv and test.csv. heliport runs on one that is named `languages`. The
contenders take turns, each in a process of its own. After some training texts, each is timed on one
pass over test texts that are new to it. tfgcnn gets raw text, and fastText gets ready tokens.
Runs, exports and fastText's models are kept in --runs. It needs Linux.
"""

import argparse
import contextlib
import itertools
import json
import os
import random
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from benchmarks import peers, turns
from benchmarks.contenders import read_rows
from benchmarks.speed_contenders import Texts
from tfgcnn.base import tf_setup
from tfgcnn.base.formatting import utf8
from tfgcnn.inference.core import extension
from tfgcnn.inference.loading import open_onnx
from tfgcnn.inference.onnx_model import OnnxModel

_EXPORTS: dict[str, dict[str, Any]] = {
    "cascade": {"cascade": True},
    "whole": {},
    "quantized": {"quantize": True},
    "quantized_cascade": {"cascade": True, "quantize": True},
}
_DIMENSIONS = 100, 16
_STOCK = "fastText, 100 dimensions"
_MOST_TEXTS, _TEST_CHARACTERS, _WARM_UP_CHARACTERS = 4000, 1_000_000, 1_000_000
_FIELDS = {
    "batch": "batch",
    "cold": "just loaded",
    "again": "the same again",
    "one": "one text",
    "predict": "`predict`",
}
_STOCK_FIELDS = {"cold": "batch", "predict": "one"}  # What each of these is compared with.


class Contender(NamedTuple):
    kind: str
    model: Path
    environment: dict[str, str]


def export(data: Path, run_dir: Path) -> None:
    if missing := [name for name in _EXPORTS if not (run_dir / f"{name}.onnx").exists()]:
        from benchmarks.prediction_speed import trained

        run = trained(data, run_dir)
        for name in missing:
            run.export(run_dir / f"{name}.onnx", format="onnx", **_EXPORTS[name])


def fasttext_model(data: Path, runs: Path, dimensions: int) -> Path:
    """A label is its place among the sorted ones."""
    if not (path := runs / f"{data.name}-fasttext-{dimensions}.bin").exists():
        with tempfile.TemporaryDirectory() as scratch:
            rows = read_rows(data / "train.csv")
            peers.fasttext(rows, Path(scratch), 0, keep_at=path, dim=dimensions)
    return path


def texts_of(data: Path) -> Texts:
    def sample(rows: dict[str, str], most: int, characters: int) -> list[list[str]]:
        texts = random.Random(0).sample(list(rows), min(len(rows), most))
        totals = itertools.accumulate(map(len, texts))
        texts = [text for text, total in zip(texts, totals, strict=True) if total <= characters]
        return [texts, [rows[text] for text in texts]]

    train, test = (
        dict(zip(*read_rows(data / f"{split}.csv"), strict=True)) for split in ("train", "test")
    )
    unseen = {text: label for text, label in test.items() if text not in train}
    return Texts(
        *sample(train, len(train), _WARM_UP_CHARACTERS),
        *sample(unseen, _MOST_TEXTS, _TEST_CHARACTERS),
    )


def for_fasttext(data: Path, texts: Texts) -> Texts:
    names = sorted(set(read_rows(data / "train.csv")[1]))
    numbers = {name: str(number) for number, name in enumerate(names)}
    warm_up, test = (list(map(peers.spaced, own)) for own in (texts.warm_up, texts.test))
    return Texts(warm_up, [], test, [numbers.get(label, "") for label in texts.labels])


def contenders_for(data: Path, runs: Path, turbo: Path | None) -> dict[str, Contender]:
    def ours(name: str, core: str = "") -> Contender:
        return Contender("ours", runs / data.name / f"{name}.onnx", {"TFGCNN_CORE": core})

    found = {}
    for size in _DIMENSIONS:
        model = fasttext_model(data, runs, size)
        found[f"fastText, {size} dimensions"] = Contender("fasttext", model, {})
        if turbo:
            place = {"PYTHONPATH": str(turbo.absolute())}
            found[f"fasttext-turbo, {size} dimensions"] = Contender("fasttext", model, place)
    if data.name == "languages":
        found["heliport"] = Contender("heliport", data, {})
    found |= {f"core, {name}": ours(name) for name in _EXPORTS}
    if "avx2" in extension().KERNELS[1:]:
        found |= {f"core with AVX2, {name}": ours(name, "avx2") for name in ("cascade", "whole")}
    return found | {f"onnxruntime, {name}": ours(name, "off") for name in ("cascade", "whole")}


@contextlib.contextmanager
def running(contender: Contender, texts: Path) -> Iterator[subprocess.Popen[str]]:
    command = [sys.executable, "-m", "benchmarks.speed_contenders", contender.kind]
    # NumPy's idle threads would count as the process's time.
    variables = {**os.environ, "OPENBLAS_NUM_THREADS": "1", **contender.environment}
    with subprocess.Popen(
        [*command, contender.model, texts], stdin=subprocess.PIPE, stdout=subprocess.PIPE,
        text=True, cwd=turns.ROOT, env=variables,
    ) as process:  # fmt: skip
        yield process


def compare(data: Path, texts: Texts, asked: argparse.Namespace) -> list[turns.Result]:
    contenders = contenders_for(data, asked.runs, asked.turbo)
    with tempfile.TemporaryDirectory() as scratch, contextlib.ExitStack() as stack:
        raw, tokens = Path(scratch, "raw.json"), Path(scratch, "tokens.json")
        raw.write_text(json.dumps(texts))
        tokens.write_text(json.dumps(for_fasttext(data, texts)))
        processes = {}

        def measure(name: str) -> turns.Result:
            if name not in processes:
                given = tokens if contenders[name].kind == "fasttext" else raw
                processes[name] = stack.enter_context(running(contenders[name], given))
            figures = turn(processes[name], 1)
            return {**figures, "all_cores": turn(processes[name], tf_setup.cores())["batch"]}

        output = asked.output / f"core_{data.name}.jsonl"
        return turns.take_turns(contenders, asked.rounds, measure, output)


def turn(process: subprocess.Popen[str], cores: int) -> turns.Result:
    assert process.stdout
    print(cores, file=process.stdin, flush=True)
    return json.loads(process.stdout.readline())


def disagreement(path: Path, texts: list[str]) -> float:
    """The largest gap in a probability, on test rows, random bytes and every code point."""
    generator, codes = random.Random(0), list(map(chr, range(0x110000)))
    every = utf8(texts[:1000]) + [generator.randbytes(n % 200) for n in range(1000)]
    every += utf8("".join(codes[n : n + 256]) for n in range(0, len(codes), 256))
    native, other = (model.scores(every) for model in (open_onnx(path, 1), OnnxModel(path, 1)))
    assert (native.truncated == other.truncated).all()
    return float(np.abs(native.values - other.values).max())


def report(results: list[turns.Result]) -> str:
    """Each speed is the median of its turns. In brackets it is divided by stock fastText's."""

    def cell(name: str, field: str) -> str:
        if not any(field in result for result in results if result["name"] == name):
            return ""
        own = turns.median(results, name, field)
        stock = turns.median(results, _STOCK, _STOCK_FIELDS.get(field, field))
        return f"{own:,.0f} ({own / stock:.2f})"

    lines = [f"| texts/s | accuracy | {' | '.join(_FIELDS.values())} | all cores, to one |"]
    lines.append("|---" * (len(_FIELDS) + 3) + "|")
    for name in dict.fromkeys(result["name"] for result in results):
        accuracy, one, every = (
            turns.median(results, name, field) for field in ("accuracy", "batch", "all_cores")
        )
        cells = [name, f"{accuracy:.2%}", *(cell(name, field) for field in _FIELDS)]
        lines.append(f"| {' | '.join(cells)} | {every / one:.2f} |")
    return "\n".join(lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("data", type=Path, nargs="+")
    parser.add_argument(
        "--turbo", type=Path, help="The folder that fasttext-turbo is installed in."
    )
    parser.add_argument("--runs", type=lambda x: Path(x).absolute(), default=turns.RESULTS / "runs")
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--output", type=Path, default=turns.RESULTS)
    asked = parser.parse_args()
    if not extension():
        sys.exit("The native core is not built. Run: python core/build.py")
    for data in map(Path.absolute, asked.data):
        export(data, run_dir := asked.runs / data.name)
        gap = disagreement(run_dir / "whole.onnx", (texts := texts_of(data)).test)
        print(f"{data.name}: {len(texts.test):,} texts, with {extension().KERNELS[0]}.", end=" ")
        print(f"The core's probabilities are within {gap:.1e} of onnxruntime's.")
        print(report(compare(data, texts, asked)), flush=True)


if __name__ == "__main__":
    main()
