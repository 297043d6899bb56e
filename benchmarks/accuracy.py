"""Compares tfgcnn with tuned peers on the same splits.

    python -m benchmarks.accuracy FOLDER ...

Each folder holds train.csv and test.csv, with `text` and `label` columns. Every contender runs in
its own process, and times are CPU seconds. All but fastText have one thread, so --jobs can run
several at once. A result is kept under the commit of the code that gave it, and is measured again
only when that code has changed.
"""

import argparse
import concurrent.futures
import json
import shlex
import statistics
import sys
from collections.abc import Sequence
from pathlib import Path

from benchmarks import picture, turns
from benchmarks.peers import MORE_PEERS, PEERS

MINILM_VECTORS = "--embeddings=hf:sentence-transformers/all-MiniLM-L6-v2"
ONE_THREAD = dict.fromkeys(
    ("TF_NUM_INTRAOP_THREADS", "TF_NUM_INTEROP_THREADS", "OMP_NUM_THREADS", "RAYON_NUM_THREADS"),
    "1",
)
_PEERS_CODE = ("benchmarks/peers.py",)
# Field: its heading, scale and format.
_TABLES = {
    "accuracy": ("accuracy, %", 100, ".1f"),
    "network": ("network alone, %", 100, ".1f"),
    "linear": ("linear model alone, %", 100, ".1f"),
    "macro_f1": ("macro F1, %", 100, ".1f"),
    "calibration_error": ("calibration error", 1, ".3f"),
    "training_seconds": ("training, CPU seconds", 1, ",.0f"),
    "texts_per_second": ("prediction, texts a CPU second", 1, ",.0f"),
    "cascade_accuracy": ("accuracy of the ONNX cascade, %", 100, ".1f"),
    "cascade_texts_per_second": ("its texts a CPU second", 1, ",.0f"),
    "megabytes": ("size, MB", 1, ".1f"),
}


def measure(name: str, folder: Path, seed: int) -> turns.Result:
    """`name` is a peer's, or `tfgcnn` and its flags."""
    command = ["-m", "benchmarks.contenders", folder.absolute(), seed, *shlex.split(name)]
    return {"name": name, "set": folder.name, "seed": seed, **turns.json_from(command, ONE_THREAD)}


def report(results: Sequence[turns.Result], names: Sequence[str], sets: Sequence[str]) -> str:
    """Each cell is the mean over the seeds."""
    lines = []
    for field, (heading, scale, form) in _TABLES.items():
        lines += ["", f"| {heading} | {' | '.join(sets)} | mean |", "|---" * (len(sets) + 2) + "|"]
        for name in names:
            matching = [result for result in results if result["name"] == name and field in result]
            cells = [[result[field] for result in matching if result["set"] == one] for one in sets]
            if all(cells):
                means = [scale * statistics.fmean(cell) for cell in cells]
                shown = (format(mean, form) for mean in (*means, statistics.fmean(means)))
                lines.append(f"| {name} | {' | '.join(shown)} |")
    return "\n".join(lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("data", type=Path, nargs="+")
    parser.add_argument(
        "--contenders",
        nargs="+",
        default=[*PEERS, "tfgcnn", f"tfgcnn {MINILM_VECTORS}"],
        help="each is 'tfgcnn' and any flags, or one of: " + ", ".join(PEERS | MORE_PEERS),
    )
    parser.add_argument("--seeds", type=int, default=3, help="for tfgcnn; a peer runs once")
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--output", type=Path, default=turns.RESULTS / "accuracy.jsonl")
    parser.add_argument("--picture", type=Path, help="a .png or .svg of accuracy against speed")
    arguments = parser.parse_args()
    output, names = arguments.output, arguments.contenders
    output.parent.mkdir(parents=True, exist_ok=True)
    output.touch()

    commits = {
        name: turns.commit_of(turns.OUR_CODE if name.startswith("tfgcnn") else _PEERS_CODE)
        for name in names
    }

    def saved() -> list[turns.Result]:
        results = map(json.loads, output.read_text().splitlines())
        return [one for one in results if one.get("commit") == commits.get(one["name"], "")]

    def run(name: str, folder: Path, seed: int) -> None:
        if (name, folder.name, seed) not in {(r["name"], r["set"], r["seed"]) for r in saved()}:
            line = json.dumps({**measure(name, folder, seed), "commit": commits[name]})
            with output.open("a") as file:
                file.write(line + "\n")
            print(line, file=sys.stderr, flush=True)

    with concurrent.futures.ThreadPoolExecutor(arguments.jobs) as pool:
        for done in [
            pool.submit(run, name, folder, seed)
            for seed in range(arguments.seeds)
            for name in names
            for folder in arguments.data
            if seed == 0 or name.startswith("tfgcnn")
        ]:
            done.result()
    sets = [folder.name for folder in arguments.data]
    print(report(saved(), names, sets))
    if arguments.picture:
        picture.draw([result for result in saved() if result["set"] in sets], arguments.picture)


if __name__ == "__main__":
    main()
