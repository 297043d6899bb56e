"""Compares a taught tfgcnn with its teacher, with peers, and with tfgcnn alone.

    python -m benchmarks.teaching few FOLDER ... --contenders taught untaught frozen setfit

A folder holds train.csv, test.csv, few.csv, and unlabelled.txt with train.csv's other texts.

few       few.csv and the pool.
thinned   the same, with the pool's labels in a ratio of 20 to 1.
names     only the labels' names, and all of train.csv's texts.
tuned     all of train.csv, with --tune_teacher and no pool.
imdb      the same, with sentences of the sample package's IMDB reviews as the pool.

Each result is measured in a process of its own, on one thread, and saved as it ends. The CPU time
includes the teacher's process. A set's first seed starts with an empty cache of sentence vectors.
"""

import argparse
import contextlib
import json
import os
import random
import re
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Sized
from pathlib import Path

import numpy as np

from benchmarks import derived_sets, few_shot_peers, turns
from benchmarks.accuracy import ONE_THREAD
from benchmarks.contenders import read_rows

_CASES = "few", "thinned", "names", "tuned", "imdb"
_IMDB_SENTENCES, _TIMED_TEXTS = 150_000, 1000


def write_lines(path: Path, texts: list[str]) -> Path:
    path.write_text("".join(" ".join(text.split()) + "\n" for text in texts), encoding="utf-8")
    return path


def data_flags(case: str, folder: Path, scratch: Path) -> dict[str, object]:
    whole, few, pool = folder / "train.csv", folder / "few.csv", scratch / "pool.txt"
    if case == "few":
        return {"train_data": few, "unlabelled_data": folder / "unlabelled.txt"}
    if case == "tuned":
        return {"train_data": whole, "tune_teacher": True}
    if case == "imdb":
        reviews = (text.replace("<br />", " ") for text, _ in derived_sets.imdb())
        sentences = [x for text in reviews for x in re.split(r"(?<=[.!?])\s+", text)]
        usual = [sentence for sentence in sentences if 5 <= len(sentence.split()) <= 40]
        write_lines(pool, random.Random(0).sample(usual, _IMDB_SENTENCES))
        return {"train_data": whole, "tune_teacher": True, "unlabelled_data": pool}
    texts, labels = read_rows(whole)
    if case == "names":
        names = write_lines(scratch / "names.txt", sorted(set(labels)))
        return {"label_names": names, "unlabelled_data": write_lines(pool, texts)}
    labelled = set(read_rows(few)[0])
    others = [row for row in zip(texts, labels, strict=True) if row[0] not in labelled]
    write_lines(pool, [text for text, _ in derived_sets.thinned(others)])
    return {"train_data": few, "unlabelled_data": pool}


def ours(case: str, folder: Path, seed: int, taught: bool, scratch: Path) -> turns.Result:
    import tfgcnn
    from tfgcnn import lite
    from tfgcnn.base import tf_setup

    tf_setup.own_process()
    flags: dict = data_flags(case, folder, scratch)
    flags = flags if taught else {"train_data": flags["train_data"]}
    run = tfgcnn.train(**flags, test_data=folder / "test.csv", seed=seed, run_dir=scratch / "run")
    assert run.metrics
    result = {"accuracy": run.metrics["test"]["accuracy"], "cpu_seconds": sum(os.times()[:4])}
    if not taught:
        return result
    teacher, texts = run.metrics["teacher"], read_rows(folder / "test.csv")[0]
    texts = random.Random(0).sample(texts, min(_TIMED_TEXTS, len(texts)))
    student = lite.load(run.export(scratch / "model.onnx", format="onnx"), threads=1)
    result["teacher_accuracy"] = teacher["test"] and teacher["test"]["accuracy"]
    if seed == 0:
        timed = ["-m", "benchmarks.teaching", "--time", teacher["name"].removeprefix("hf:")]
        theirs = turns.json_from([*timed, case, write_lines(scratch / "timed.txt", texts)])
        result["speed_ratio"] = speed(student.predict_proba, texts) / theirs["texts_per_second"]
    return {**result, "teacher": teacher}


def speed(predict: Callable[[list[str]], Sized], texts: list[str]) -> float:
    """Texts for a CPU-second, over at least one of those."""
    predict(texts[:64])
    started, done = time.process_time(), 0
    while time.process_time() - started < 1:
        done += len(predict(texts))
    return done / (time.process_time() - started)


def peer(case: str, folder: Path, name: str, scratch: Path) -> turns.Result:
    """It gets the encoder that tfgcnn would choose."""
    from tfgcnn.teacher.hub import default_teacher

    train = read_rows(folder / ("few.csv" if case in ("few", "thinned") else "train.csv"))
    model = default_teacher(train[0][:150]).removeprefix("hf:")
    predict = few_shot_peers.PEERS[name](train, model, scratch)
    texts, labels = read_rows(folder / "test.csv")
    accuracy = float(np.mean(np.array(predict(texts)) == labels))
    return {"accuracy": accuracy, "cpu_seconds": sum(os.times()[:4])}


def measure(case: str, folder: Path, name: str, seed: int) -> turns.Result:
    with tempfile.TemporaryDirectory() as scratch, contextlib.redirect_stdout(sys.stderr):
        if name in few_shot_peers.PEERS:
            return peer(case, folder, name, Path(scratch))
        return ours(case, folder, seed, name == "taught", Path(scratch))


def report(results: list[turns.Result], sets: list[str]) -> str:
    """The mean over the seeds, but for the CPU time, which is the longest."""
    lines = [f"| | {' | '.join(sets)} | mean |", "|---" * (len(sets) + 2) + "|"]
    fields = {"accuracy": 100, "teacher_accuracy": 100, "cpu_seconds": 1 / 60, "speed_ratio": 1}
    for field, scale in fields.items():
        for name in dict.fromkeys(result["name"] for result in results):
            own = [result for result in results if result["name"] == name and result.get(field)]
            cells = [[scale * x[field] for x in own if x["set"] == one] for one in sets]
            if all(cells):
                values = list(map(max if field == "cpu_seconds" else statistics.fmean, cells))
                shown = " | ".join(f"{x:.1f}" for x in (*values, statistics.fmean(values)))
                lines.append(f"| {name}, {field.replace('seconds', 'minutes')} | {shown} |")
    return "\n".join(lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("case", choices=_CASES)
    parser.add_argument("data", type=Path, nargs="+")
    names = ["taught", "untaught", *few_shot_peers.PEERS]
    parser.add_argument("--contenders", nargs="+", choices=names, default=["taught"])
    parser.add_argument("--seeds", type=int, default=3, help="for tfgcnn; a peer runs once")
    parser.add_argument("--output", type=Path, default=turns.RESULTS / "teaching.jsonl")
    parser.add_argument("--seed", type=int, help=argparse.SUPPRESS)  # Measures just that one.
    parser.add_argument("--time", help=argparse.SUPPRESS)  # Times that encoder on a file's lines.
    arguments = parser.parse_args()
    case, folders, output = arguments.case, arguments.data, arguments.output
    if arguments.time:
        texts = folders[0].read_text(encoding="utf-8").splitlines()
        print(
            json.dumps({"texts_per_second": speed(few_shot_peers.encoder(arguments.time), texts)})
        )
        return
    if arguments.seed is not None:
        print(json.dumps(measure(case, folders[0], arguments.contenders[0], arguments.seed)))
        return
    output.parent.mkdir(parents=True, exist_ok=True)
    output.touch()

    def saved() -> list[turns.Result]:
        return [x for x in map(json.loads, output.read_text().splitlines()) if x["case"] == case]

    for folder in folders:
        with tempfile.TemporaryDirectory() as cache:
            for name in arguments.contenders:
                for seed in range(1 if name in few_shot_peers.PEERS else arguments.seeds):
                    key = {"case": case, "set": folder.name, "name": name, "seed": seed}
                    if not any(key.items() <= result.items() for result in saved()):
                        command = ["-m", "benchmarks.teaching", case, folder.absolute()]
                        command += [f"--seed={seed}", f"--contenders={name}"]
                        found = turns.json_from(command, {**ONE_THREAD, "TFGCNN_CACHE": cache})
                        with output.open("a") as file:
                            print(json.dumps({**key, **found}), file=file)
    print(report(saved(), [folder.name for folder in folders]))


if __name__ == "__main__":
    main()
