"""Compares the ONNX file with the SavedModel and fastText, on one core and then on all.

    python -m benchmarks.onnx_speed FOLDER...

Each folder holds train.csv and test.csv. The contenders take turns in one process, from strings to
labels, on the distinct test texts that are not in the training data. Needs Linux. Runs and their
exports are kept in --runs.
"""

import argparse
import functools
import json
import multiprocessing
import os
import random
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks import contenders, peers, turns
from benchmarks.prediction_speed import exported, probabilities, trained
from benchmarks.turns import Predict
from tfgcnn.base import tf_setup
from tfgcnn.inference.runtime import onnxruntime

_FILES = "ONNX", "--cascade", "--quantize"
_ON_TOKENS = "fastText, given tokens"
_MOST_TEXTS = 4000
_FORKED: dict[str, Predict] = {}


def prepare(data: Path, run_dir: Path) -> None:
    run = trained(data, run_dir)
    for name in _FILES:
        cascade, quantize = name == "--cascade", name == "--quantize"
        run.export(file_of(run_dir, name), format="onnx", cascade=cascade, quantize=quantize)


def file_of(run_dir: Path, name: str) -> Path:
    return run_dir / f"{name.strip('-').lower()}.onnx"


def unseen_rows(data: Path) -> dict[str, str]:
    seen = set(contenders.read_rows(data / "train.csv")[0])
    rows = list(zip(*contenders.read_rows(data / "test.csv"), strict=True))
    random.Random(0).shuffle(rows)
    return dict([(text, label) for text, label in rows if text not in seen][:_MOST_TEXTS])


def disagreement(run_dir: Path, texts: list[str]) -> float:
    """The largest change of a probability, with one and two of onnxruntime's own threads."""
    generator, codes = random.Random(0), [*range(0xD800), *range(0xE000, 0x110000)]
    every = [text.encode() for text in texts[:1000]]
    every += [generator.randbytes(generator.randrange(200)) for _ in range(1000)]
    every += ["".join(map(chr, codes[n : n + 256])).encode() for n in range(0, len(codes), 256)]
    expected, largest = probabilities(run_dir / "export/1", every), 0.0
    for threads in (1, 2):
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        session = onnxruntime.InferenceSession(file_of(run_dir, "ONNX"), options)
        for start in range(0, len(every), 500):
            batch = every[start : start + 500]
            text, lengths = np.frombuffer(b"".join(batch), np.uint8), np.array([*map(len, batch)])
            found = session.run(None, {"text": text, "text_lengths": lengths})[0]
            largest = max(largest, float(abs(found - expected[start : start + 500]).max()))
    return largest


def in_processes(name: str, predict: Predict, cores: int) -> Predict:
    """fastText holds Python's lock while it predicts, so only processes give it a second core."""
    if cores == 1:
        return predict
    _FORKED[name] = predict
    pool = multiprocessing.get_context("fork").Pool(cores)

    def shared(texts: list[str]) -> list[str]:
        size = -(-len(texts) // cores)
        parts = [texts[start : start + size] for start in range(0, len(texts), size)]
        answer = functools.partial(_forked, name)
        return [label for part in pool.map(answer, parts) for label in part]

    return lambda texts: shared(texts) if len(texts) > 1 else predict(texts)


def _forked(name: str, texts: list[str]) -> list[str]:
    return list(map(str, _FORKED[name](texts)))


def measure(predict: Predict, rows: dict[str, str]) -> turns.Result:
    time.sleep(0.1)  # The last contender's threads may still be spinning.
    answers, speed = turns.throughput(predict, list(rows), 0.25)
    waits = turns.waits(predict, list(rows))
    accuracy = float(np.mean(np.array(answers) == list(rows.values())))
    return {"speed": speed, "wait": float(np.median(waits)), "accuracy": accuracy}


def compare(data: Path, run_dir: Path, cores: int, rounds: int, output: Path) -> list[turns.Result]:
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:cores])
    rows = unseen_rows(data)
    tokenized, models = {text: peers.spaced(text) for text in rows}, {}
    with tempfile.TemporaryDirectory() as scratch:
        train = contenders.read_rows(data / "train.csv")
        on_tokens = peers.fasttext(train, Path(scratch), 0, lambda text: text).predict
    for name, tokenize in (("fastText", peers.spaced), (_ON_TOKENS, tokenized.__getitem__)):
        predict = functools.partial(lambda how, texts: on_tokens([*map(how, texts)]), tokenize)
        models[name] = in_processes(name, predict, cores)
    tf_setup.load_tensorflow()
    models["SavedModel"] = exported(run_dir / "export/1")
    models |= {name: contenders.from_file(file_of(run_dir, name), cores) for name in _FILES}
    for model in models.values():
        model(list(rows)[:300])
    return turns.take_turns(models, rounds, lambda name: measure(models[name], rows), output)


def report(results: list[turns.Result]) -> str:
    lines = ["| contender | texts/s | range | to fastText | to the SavedModel | one text, ms "]
    lines[0] += "| to the SavedModel | accuracy |\n" + "|---" * 8 + "|"
    for name in dict.fromkeys(result["name"] for result in results):
        speed, wait, accuracy = (
            turns.median(results, name, field) for field in ("speed", "wait", "accuracy")
        )
        ratios = (speed / turns.median(results, x, "speed") for x in ("fastText", "SavedModel"))
        cells = [name, turns.spread(results, name, "speed"), *(f"{x:.2f}" for x in ratios)]
        cells += [f"{wait:.3f}", f"{wait / turns.median(results, 'SavedModel', 'wait'):.3f}"]
        lines.append(f"| {' | '.join(cells)} | {accuracy:.2%} |")
    return "\n".join(lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("data", type=Path, nargs="+")
    parser.add_argument("--runs", type=Path, default=turns.RESULTS / "runs")
    parser.add_argument("--rounds", type=int, default=15)
    parser.add_argument("--output", type=Path, default=turns.RESULTS)
    parser.add_argument("--cores", type=int, help="Only time exports that are there, as JSON.")
    asked = parser.parse_args()
    runs, output = asked.runs.absolute(), asked.output.absolute()
    for data in map(Path.absolute, asked.data):
        run_dir = runs / data.name
        if asked.cores:
            saved = output / f"onnx_{data.name}_{asked.cores}.jsonl"
            print(json.dumps({"results": compare(data, run_dir, asked.cores, asked.rounds, saved)}))
            continue
        prepare(data, run_dir)
        sizes = {name: file_of(run_dir, name).stat().st_size for name in _FILES}
        change = disagreement(run_dir, list(unseen_rows(data)))
        print(f"{data.name}: probabilities within {change:.1e} of the SavedModel's. Bytes: {sizes}")
        for cores in sorted({1, tf_setup.cores()}):
            # TensorFlow sizes its thread pools once, so each count needs a process.
            command = ["-m", __spec__.name, data, f"--cores={cores}", f"--runs={runs}"]
            found = turns.json_from([*command, f"--rounds={asked.rounds}", f"--output={output}"])
            print(f"{data.name}, cores: {cores}", report(found["results"]), sep="\n")
            sys.stdout.flush()


if __name__ == "__main__":
    main()
