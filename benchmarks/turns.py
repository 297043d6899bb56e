"""Timing calls and commands, letting contenders take turns, and saving each result as it ends."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

ROOT = Path(__file__).parent.parent
RESULTS = ROOT / "benchmarks/results"
_THREAD_COUNTS = (
    "TF_NUM_INTRAOP_THREADS",
    "TF_NUM_INTEROP_THREADS",
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "RAYON_NUM_THREADS",
)
ONE_THREAD = dict.fromkeys(_THREAD_COUNTS, "1")
Result = dict[str, Any]


def json_from(arguments: Sequence[object], environment: Mapping[str, str] | None = None) -> Result:
    """Runs Python on `arguments`, and parses what it prints."""
    command = [sys.executable, *map(str, arguments)]
    variables = {**os.environ, **(environment or {})}
    done = subprocess.run(command, cwd=ROOT, env=variables, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{' '.join(command)} failed:\n{done.stderr}")
    return json.loads(done.stdout)


def costs_of(arguments: Sequence[object], environment: Mapping[str, str] | None = None) -> Result:
    """Runs Python on `arguments`, and measures the whole command.

    A child starts with this process's peak memory, so call this before loading anything large.
    """
    command, started = [sys.executable, *map(str, arguments)], time.perf_counter()
    variables = {**os.environ, **(environment or {})}
    with tempfile.TemporaryFile("w+", errors="replace") as log:
        child = subprocess.Popen(command, cwd=ROOT, env=variables, stdout=log, stderr=log)
        _, child.returncode, usage = os.wait4(child.pid, 0)
        if child.returncode:
            log.seek(0)
            sys.exit(f"{' '.join(command)} failed:\n{log.read()}")
    return {
        "seconds": time.perf_counter() - started,
        "cpu_seconds": usage.ru_utime + usage.ru_stime,
        "resident_mb": usage.ru_maxrss / 1024,
    }


def take_turns(
    names: Iterable[str], rounds: int, measure: Callable[[str], Result], output: Path
) -> list[Result]:
    """Round after round, so that a busy moment of the machine hits all of the contenders."""
    output.parent.mkdir(parents=True, exist_ok=True)
    results = []
    with output.open("w") as file:
        for name in list(names) * rounds:
            results.append({"name": name, **measure(name)})
            for stream in (file, sys.stderr):
                print(json.dumps(results[-1]), file=stream, flush=True)
    return results


def per_second(
    call: Callable[[list[str]], object], texts: list[str], batch_size: int, seconds: float = 1
) -> float:
    """The timing loop. Returns texts a CPU second, over one pass or as much as fits in `seconds`.

    No text is met twice, since a model may keep what it worked out the first time.
    """
    batches = [texts[start : start + batch_size] for start in range(0, len(texts), batch_size)]
    done, deadline, started = 0, time.perf_counter() + seconds, time.process_time()
    for batch in batches:
        call(batch)
        done += len(batch)
        if time.perf_counter() > deadline:
            break
    return done / (time.process_time() - started)


def median(results: Sequence[Result], name: str, field: str) -> float:
    return statistics.median(result[field] for result in results if result["name"] == name)


def scaling_report(results: Sequence[Result]) -> str:
    """The second result has ten times the data of the first."""
    lines = [f"| {' | '.join(results[0])} |", "|---" * len(results[0]) + "|"]
    for name, *figures in (result.values() for result in results):
        lines.append(f"| {name} | {' | '.join(f'{figure:,.0f}' for figure in figures)} |")
    for field in ("seconds", "cpu_seconds", "anonymous_mb"):
        lines.append(f"Ten times the data: {results[1][field] / results[0][field]:.2f}x {field}.")
    return "\n".join(lines)
