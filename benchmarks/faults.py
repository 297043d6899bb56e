"""Kills training at seeded moments, and checks that each resumed run ends as an undisturbed one.

    python -m benchmarks.faults TRAIN.csv --kills=20 --longer_kills=20 --worker_kills=5

A moment is drawn evenly from the life of an undisturbed process. Every second kill of a lone
process then waits until a file is being written. A run is killed up to `--kills_a_run` times, and
resumed with no flags of its own wherever it has recorded them. `--longer_kills` hit a finished run
that is training on, whose model must stay in use. Needs Linux.
"""

import argparse
import dataclasses
import json
import os
import random
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import tfgcnn
from benchmarks import turns
from tfgcnn.base import files
from tfgcnn.runs.checkpoints import Checkpoints
from tfgcnn.runs.folder import RunFolder, versions_in

_MODEL = {"embedding_dim": 16, "num_filters": 16, "filter_sizes": 2, "batch_size": 16}
_LENGTH = {"max_steps": 120, "eval_every": 40, "checkpoint_every": 7, "patience": 0}
_TEXTS = ["a warm and funny film", ""]


@dataclasses.dataclass(frozen=True)
class Command:
    """Trains with those `flags`: in a new folder, or on from a copy of the run `before`."""

    flags: dict[str, Any]
    before: Path | None = None

    def set_up(self, folder: Path) -> None:
        files.remove(folder)
        if self.before:
            shutil.copytree(self.before, folder)

    def flags_for(self, folder: Path) -> dict[str, Any]:
        run = RunFolder(folder)
        recorded = run.has_work if self.before else run.resumable
        return {**({} if recorded else self.flags), "run_dir": folder, "resume": True}

    def start(self, folder: Path) -> "subprocess.Popen[str]":
        flags = (f"--{name}={value}" for name, value in self.flags_for(folder).items())
        command = [sys.executable, str(turns.ROOT / "main.py"), *flags]
        return subprocess.Popen(
            command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
        )


def wait_for(job: "subprocess.Popen[str]", event: Callable[[], object]) -> None:
    while job.poll() is None and not event():
        time.sleep(0.002)


def being_written(folder: Path) -> list[str]:
    """The folders, within the run's, that hold something half written."""
    places = ("", "checkpoints", "export", "tensorboard", "refit", "refit/checkpoints")
    found = []
    for place in places:
        try:
            found += [f"{place}/"] * any(map(files.is_partial, (folder / place).iterdir()))
        except OSError:  # It is not there yet, or has just gone.
            continue
    return found


def state_of(folder: Path) -> Any:
    """The weights and optimizer of both fits, the answers, and the export's versions."""
    run = RunFolder(folder)
    lasts = (Checkpoints(fit.checkpoints).latest() for fit in (run, run.refit))
    arrays = [{name: x.tobytes() for name, x in last.arrays.items()} for last in lasts if last]
    return arrays, tfgcnn.load(folder).predict(_TEXTS), sorted(versions_in(run.export))


def kill(
    command: Command, folder: Path, moment: float, victim: int | None, in_a_write: bool
) -> turns.Result | None:
    """Kills a worker, or else the lone process. Returns None if that was over by then."""
    with command.start(folder) as job:
        due = time.monotonic() + moment
        wait_for(job, lambda: time.monotonic() > due and (not in_a_write or being_written(folder)))
        pid = job.pid
        if victim is not None:
            children = Path(f"/proc/{pid}/task/{pid}/children")
            wait_for(job, lambda: len(children.read_text().split()) == 2)
            pid = int(children.read_text().split()[victim]) if job.poll() is None else pid
        if job.poll() is None:
            os.kill(pid, signal.SIGKILL)
        killed = time.monotonic()
        notes = job.communicate(timeout=120)[1]
    if not job.returncode:
        return None
    if victim is None and job.returncode != -signal.SIGKILL:
        sys.exit(notes)
    result: turns.Result = {"moment": moment, "half_written": being_written(folder)}
    if victim is not None:
        result |= {"seconds_to_end": time.monotonic() - killed, "message": notes.splitlines()[-1]}
    return result


def keeps_a_model(folder: Path, whole_answers: list[Any]) -> bool:
    """A run that had a finished model must answer as that does, or as its whole replacement."""
    if not (len(whole_answers) > 1 or Checkpoints(RunFolder(folder).checkpoints).by_step()):
        return True
    answers = tfgcnn.load(folder).predict(_TEXTS)
    return answers in whole_answers or not (len(whole_answers) > 1 or RunFolder(folder).finished)


def trials(
    command: Command, reference: Path, kills: int, kills_a_run: int, chance: random.Random
) -> Iterator[turns.Result]:
    command.set_up(reference)
    with command.start(reference) as job:
        began, notes = time.monotonic(), job.communicate()[1]
    if job.returncode:
        sys.exit(notes)
    life, expected = time.monotonic() - began, state_of(reference)
    whole_answers = [expected[1], *([state_of(command.before)[1]] if command.before else [])]
    folder, workers = reference.with_name("killed"), command.flags.get("workers")
    while kills:
        command.set_up(folder)
        results: list[turns.Result] = []
        while kills and len(results) < kills_a_run:
            victim, aimed = chance.randrange(workers) if workers else None, kills % 2 == 0
            result = kill(command, folder, chance.uniform(0, life), victim, aimed and not workers)
            if result is None:
                break
            results.append({**result, "model_kept": keeps_a_model(folder, whole_answers)})
            kills -= 1
        tfgcnn.train(**command.flags_for(folder))
        same = state_of(folder) == expected
        yield from ({**result, "same": same} for result in results)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--kills", type=int, default=20)
    parser.add_argument("--longer_kills", type=int, default=20)
    parser.add_argument("--worker_kills", type=int, default=5)
    parser.add_argument("--kills_a_run", type=int, default=4)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--output", type=Path, default=turns.RESULTS / "faults.jsonl")
    asked = parser.parse_args()
    os.environ["TF_NUM_INTRAOP_THREADS"] = "1"  # The same bits need the same threads.
    chance, results = random.Random(asked.seed), []
    flags = {**_MODEL, **_LENGTH, "train_data": asked.data.absolute()}
    asked.output.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch, asked.output.open("w") as output:
        for name, command, kills in (
            ("new", Command(flags), asked.kills),
            ("longer", Command({"max_steps": 180}, Path(scratch, "new")), asked.longer_kills),
            ("workers", Command({**flags, "workers": 2}), asked.worker_kills),
        ):
            if kills or name == "new":
                for result in trials(
                    command, Path(scratch, name), kills, asked.kills_a_run, chance
                ):
                    results.append({"run": name, **result})
                    print(json.dumps(results[-1]), file=output, flush=True)
    kept, same = (sum(result[key] for result in results) for key in ("model_kept", "same"))
    print(f"Of {len(results)} kills, {kept} lost no model, and {same} led to the undisturbed bits.")
    sys.exit(min(kept, same) != len(results))


if __name__ == "__main__":
    main()
