"""Compares what a whole training command costs now and at an earlier commit.

    python -m benchmarks.training_cost FILE ... --against=4d09996

Each file is training data. A test.csv beside it is the test data. The two versions take turns, each
with an empty cache. Without --against, only the present one runs.
"""

import argparse
import io
import json
import os
import shlex
import subprocess
import sys
import tarfile
import tempfile
from collections.abc import Sequence
from pathlib import Path

from benchmarks import turns


def measure(source: Path, train: Path, flags: Sequence[str]) -> turns.Result:
    data = [f"--train_data={train}", f"--test_data={train.with_name('test.csv')}"]
    with tempfile.TemporaryDirectory() as scratch:
        run = Path(scratch, "run")
        command = [sys.executable, str(source / "main.py"), *data, f"--run_dir={run}", *flags]
        variables = {**os.environ, "TFGCNN_CACHE": str(Path(scratch, "cache"))}
        job = subprocess.Popen(command, env=variables, stdout=sys.stderr)
        _, status, usage = os.wait4(job.pid, 0)
        if status:
            sys.exit(f"{shlex.join(command)} failed.")
        test = json.loads((run / "metrics.json").read_text())["test"]
        return {
            "cpu_seconds": usage.ru_utime + usage.ru_stime,
            "peak_mb": usage.ru_maxrss / 1e3,
            "folder_mb": sum(x.stat().st_size for x in run.rglob("*") if x.is_file()) / 1e6,
            "accuracy": test.get("accuracy"),
        }


def report(results: Sequence[turns.Result], files: Sequence[Path], versions: Sequence[str]) -> str:
    lines = ["| data | version | CPU seconds | memory, MB | folder, MB | time ratio |"]
    lines.append("|---" * 6 + "|")
    for file in files:
        names = [f"{version} {file}" for version in versions]
        last = turns.median(results, names[-1], "cpu_seconds")
        for version, name in zip(versions, names, strict=True):
            figures = [
                turns.median(results, name, x) for x in ("cpu_seconds", "peak_mb", "folder_mb")
            ]
            cells = " | ".join(f"{figure:,.0f}" for figure in figures)
            lines.append(f"| {file} | {version} | {cells} | {figures[0] / last:.2f} |")
    return "\n".join(lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("files", type=Path, nargs="+")
    parser.add_argument("--against", help="a commit")
    parser.add_argument("--flags", type=shlex.split, default=[], help="for both versions")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--output", type=Path, default=turns.RESULTS / "training_cost.jsonl")
    asked = parser.parse_args()
    with tempfile.TemporaryDirectory() as earlier:
        sources = {turns.commit_of(turns.OUR_CODE): turns.ROOT}
        if asked.against:
            packed = subprocess.check_output(["git", "archive", asked.against], cwd=turns.ROOT)
            with tarfile.open(fileobj=io.BytesIO(packed)) as archive:
                archive.extractall(earlier, filter="data")
            sources[asked.against] = Path(earlier)
        jobs = {
            f"{version} {file}": (source, file.absolute(), asked.flags)
            for file in asked.files
            for version, source in sources.items()
        }
        results = turns.take_turns(jobs, asked.rounds, lambda x: measure(*jobs[x]), asked.output)
    print(report(results, asked.files, list(sources)))


if __name__ == "__main__":
    main()
