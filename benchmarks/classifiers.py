"""Compares classifiers' accuracy, training time, size and speed. `make benchmark` runs this.

    python -m benchmarks.classifiers [FOLDER ...] [--contenders NAME ...]

A folder is a set, with train.csv and test.csv, or holds the usual sets. Those that no folder has
are downloaded. With the usual sets and contenders, the results go into the README and the docs.
Trained models are kept in --output, so a stopped benchmark goes on. It needs Linux.
"""

import argparse
import os
import random
import re
import statistics
import sys
import time
from collections.abc import Sequence
from pathlib import Path

from benchmarks import picture, sets, tables, turns
from benchmarks.contenders import CONTENDERS, HEADLINE, trained
from benchmarks.model import Model

BATCH_SIZE = 256
_WARM_UP_SECONDS = 0.5
_SCRAP = re.compile(r".{1,8}[^\W\u4e00-\u9fff]*")  # It cuts no word but a Chinese one.
_SCRAPS, _SCRAPS_A_CALL = 100_000, 32


def find_sets(folders: Sequence[Path], downloads: Path) -> list[Path]:
    if folders and all(map(sets.is_set, folders)):
        if len({folder.name for folder in folders}) < len(folders):
            sys.exit("Results are kept under each folder's name, so give them different names.")
        return list(folders)
    given = {
        name: folder / name
        for folder in folders
        for name in sets.DOWNLOADS
        if sets.is_set(folder / name)
    }
    if folders and not given:
        wrong = next(folder for folder in folders if not sets.is_set(folder))
        sys.exit(f"{wrong} needs train.csv and test.csv, or folders such as mr/ that have them.")
    return [given.get(name) or sets.fetched(name, downloads) for name in sets.DOWNLOADS]


def accuracy_of(model: Model, path: Path) -> float:
    texts, labels = sets.read_rows(path)
    answers = model.labels(model.call(list(map(model.prepare, texts))))
    return statistics.fmean(own == label for own, label in zip(answers, labels, strict=True))


def size_of(path: Path) -> int:
    return sum(file.stat().st_size for file in (path, *path.rglob("*")) if file.is_file())


def measure_speeds(data: Path, files: dict[str, Path], rounds: int, output: Path) -> turns.Result:
    """Each timing gets a newly loaded model, which has then met only scraps of training texts.

    Whole ones would not do, since a cascade is sure of them and would leave its network cold.
    """
    train = sets.read_lines(data / "train.csv")
    scraps = [scrap for text in train for scrap in _SCRAP.findall(text)][:_SCRAPS]
    texts = sorted(set(sets.read_lines(data / "test.csv")) - set(train))
    if not texts:
        sys.exit(f"{data} has no test text that is not a training text too.")
    random.Random(0).shuffle(texts)

    def speed(name: str, batch_size: int) -> float:
        model = CONTENDERS[name].load(files[name])
        warm_up, timed = (list(map(model.prepare, own)) for own in (scraps, texts))
        model.call(warm_up[:1])
        turns.per_second(model.call, warm_up, _SCRAPS_A_CALL, _WARM_UP_SECONDS)
        return turns.per_second(model.call, timed, batch_size)

    def turn(name: str) -> turns.Result:
        return {"batch": speed(name, BATCH_SIZE), "single": speed(name, 1)}

    found = turns.take_turns(files, rounds, turn, output)
    return {
        name: {field: turns.median(found, name, field) for field in ("batch", "single")}
        for name in files
    }


def measure(data: Path, names: list[str], rounds: int, output: Path) -> list[turns.Result]:
    """Gives a result for each contender."""
    trainings = {name: trained(CONTENDERS[name].training, data, output) for name in names}
    files = {name: trainings[name][0] / CONTENDERS[name].file for name in names}
    speeds = measure_speeds(data, files, rounds, output / data.name / "speeds.jsonl")

    def figures(name: str) -> turns.Result:
        _, costs = trainings[name]
        return {
            "set": data.name,
            "accuracy": accuracy_of(CONTENDERS[name].load(files[name]), data / "test.csv"),
            "training_seconds": costs["cpu_seconds"],
            "training_mb": costs["resident_mb"],
            "megabytes": size_of(files[name]) / 1e6,
            **speeds[name],
        }

    return turns.take_turns(names, 1, figures, output / data.name / "figures.jsonl")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("folders", type=Path, nargs="*")
    parser.add_argument("--contenders", nargs="+", choices=CONTENDERS, default=list(HEADLINE))
    parser.add_argument("--rounds", type=int, default=5, help="of timing")
    parser.add_argument("--output", type=Path, default=turns.RESULTS)
    asked = parser.parse_args()
    os.environ.update(turns.ONE_THREAD)
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    output = asked.output.resolve()
    folders = find_sets([folder.resolve() for folder in asked.folders], output / "data")
    names, models = asked.contenders, output / "models"
    for data in folders:  # First, while this process is small.
        for name in names:
            trained(CONTENDERS[name].training, data, models)
    results = [one for data in folders for one in measure(data, names, asked.rounds, models)]
    report = tables.report(results, measuring_seconds=time.process_time())
    print(report)
    (output / "tables.md").write_text(report, encoding="utf-8")
    picture.draw(results, output / "accuracy.png")
    is_usual = [folder.name for folder in folders] == list(sets.DOWNLOADS)
    if is_usual and names == list(HEADLINE):
        tables.write_into(turns.ROOT / "docs/benchmarks.md", report)
        tables.write_into(turns.ROOT / "README.md", tables.headline(results))
        picture.draw(results, turns.ROOT / "docs/accuracy.png")


if __name__ == "__main__":
    main()
