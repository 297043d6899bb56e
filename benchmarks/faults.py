"""Kills training at seeded moments, and checks that each resumed run ends as an undisturbed one.

    python -m benchmarks.faults TRAIN.csv --kills=20 --worker_kills=5

A moment is drawn evenly from the life of an undisturbed run, once it has a folder. Every second
kill of a lone process then waits until a file is being written. Needs Linux.
"""

import argparse
import json
import os
import random
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import tfgcnn
from benchmarks import turns
from tfgcnn.base import files
from tfgcnn.runs.checkpoints import Checkpoints
from tfgcnn.runs.folder import RunFolder

_FLAGS = ("--embedding_dim=16", "--num_filters=16", "--filter_sizes=2", "--batch_size=16")
_FLAGS_OF_LENGTH = ("--max_steps=120", "--eval_every=40", "--checkpoint_every=7", "--patience=0")
_TEXTS = ["a warm and funny film", ""]


def start(data: Path, folder: Path, workers: int) -> "subprocess.Popen[str]":
    """Returns once the run has its record."""
    command = [sys.executable, str(turns.ROOT / "main.py"), *_FLAGS, *_FLAGS_OF_LENGTH]
    command += [f"--train_data={data}", f"--run_dir={folder}", f"--workers={workers}"]
    job = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)
    wait_for(job, lambda: RunFolder(folder).started)
    return job


def wait_for(job: "subprocess.Popen[str]", event: Callable[[], object]) -> None:
    while job.poll() is None and not event():
        time.sleep(0.001)


def being_written(folder: Path) -> list[str]:
    """The folders, within the run's, that hold something half written."""
    places = ("", "checkpoints", "export", "tensorboard", "refit", "refit/checkpoints")
    return [
        f"{place}/" for place in places if any(map(files.is_partial, (folder / place).glob(".*")))
    ]


def weights_of(folder: Path) -> list[dict[str, bytes]]:
    """Those of both fits, with the optimizer's state."""
    run = RunFolder(folder)
    lasts = (Checkpoints(fit.checkpoints).latest() for fit in (run, run.refit))
    return [{name: x.tobytes() for name, x in last.arrays.items()} for last in lasts if last]


def kill(
    data: Path, folder: Path, workers: int, moment: float, victim: int, in_a_write: bool
) -> turns.Result | None:
    """Returns None if the run was over by then."""
    with start(data, folder, workers) as job:
        due = time.monotonic() + moment
        wait_for(job, lambda: time.monotonic() > due and (not in_a_write or being_written(folder)))
        if job.poll() is not None:
            return None
        pids = [job.pid]
        if workers > 1:
            pids = list(
                map(int, Path(f"/proc/{job.pid}/task/{job.pid}/children").read_text().split())
            )
        if len(pids) < workers:
            return None
        os.kill(pids[victim], signal.SIGKILL)
        killed = time.monotonic()
        notes = job.communicate(timeout=120)[1]
    if not job.returncode:
        return None
    told = {"seconds_to_end": time.monotonic() - killed, "message": notes.splitlines()[-1]}
    return {
        "moment": moment,
        "half_written": being_written(folder),
        **(told if workers > 1 else {}),
    }


def recover(folder: Path, reference: Path) -> turns.Result:
    last = Checkpoints(RunFolder(folder).checkpoints).latest()
    opens = bool(tfgcnn.load(folder).predict(_TEXTS)) if last else None
    resumed, whole = tfgcnn.train(run_dir=folder, resume=True), tfgcnn.load(reference)
    return {
        "checkpoint": last and last.state["step"],
        "opens": opens,
        "same": weights_of(folder) == weights_of(reference)
        and resumed.predict(_TEXTS) == whole.predict(_TEXTS)
        and sorted(path.name for path in (folder / "export").iterdir()) == ["1"],
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--kills", type=int, default=20)
    parser.add_argument("--worker_kills", type=int, default=5)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--output", type=Path, default=turns.RESULTS / "faults.jsonl")
    asked = parser.parse_args()
    os.environ["TF_NUM_INTRAOP_THREADS"] = "1"  # The same bits need the same threads.
    chance, results = random.Random(asked.seed), []
    asked.output.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch, asked.output.open("w") as output:
        for workers, kills in ((1, asked.kills), (2, asked.worker_kills)):
            if not kills:
                continue
            reference, folder = Path(scratch, f"whole{workers}"), Path(scratch, "killed")
            with start(asked.data, reference, workers) as job:
                began = time.monotonic()
                wait_for(job, lambda: RunFolder(reference).finished)  # noqa: B023
                life, notes = time.monotonic() - began, job.communicate()[1]
            if job.returncode:
                sys.exit(notes)
            for number in range(kills):
                moment, victim, result = chance.uniform(0, life), chance.randrange(workers), None
                while result is None:
                    files.remove(folder)
                    aimed = workers == 1 and number % 2 == 0
                    result, moment = (
                        kill(asked.data, folder, workers, moment, victim, aimed),
                        moment * 0.8,
                    )
                results.append({"workers": workers, **result, **recover(folder, reference)})
                print(json.dumps(results[-1]), file=output, flush=True)
    same = sum(result["same"] for result in results)
    print(f"{same} of {len(results)} resumed runs ended with the bits of an undisturbed one.")
    sys.exit(same != len(results))


if __name__ == "__main__":
    main()
