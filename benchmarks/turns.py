"""Running contenders in turn, each in a process of its own, and saving each result as it ends."""

import json
import os
import statistics
import subprocess
import sys
import time
import zlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

ROOT = Path(__file__).parent.parent
RESULTS = ROOT / "benchmarks/results"
OUR_CODE = "main.py", "flags", "tfgcnn"
Result = dict[str, Any]
Predict = Callable[[list[str]], Sequence[str]]


def json_from(arguments: Sequence[object], environment: Mapping[str, str] | None = None) -> Result:
    """Runs Python on `arguments`, and parses what it prints."""
    command = [sys.executable, *map(str, arguments)]
    variables = {**os.environ, **(environment or {})}
    done = subprocess.run(command, cwd=ROOT, env=variables, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{' '.join(command)} failed:\n{done.stderr}")
    return json.loads(done.stdout)


def commit_of(paths: Sequence[str]) -> str:
    """The last commit that changed those files, and a checksum of any changes since."""
    commit, changes = (
        subprocess.check_output(["git", *command, "--", *paths], cwd=ROOT)
        for command in (("log", "-1", "--format=%h"), ("diff", "HEAD"))
    )
    return commit.decode().strip() + (f"+{zlib.crc32(changes):08x}" if changes else "")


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


def throughput(
    predict: Predict,
    texts: list[str],
    seconds: float = 1,
    clock: Callable[[], float] = time.perf_counter,
) -> tuple[Sequence[str], float]:
    """The answers, and the texts a second over whole passes that take at least that long."""
    passes, started = 0, clock()
    while not passes or clock() - started < seconds:
        answers, passes = predict(texts), passes + 1
    return answers, passes * len(texts) / (clock() - started)


def waits(predict: Predict, texts: list[str]) -> list[float]:
    """Milliseconds for one text at a time, for up to 200 texts or two seconds."""
    found: list[float] = []
    for text in texts[:200]:
        started = time.perf_counter()
        predict([text])
        found.append(1000 * (time.perf_counter() - started))
        if sum(found) > 2000:
            break
    return found


def median(results: Sequence[Result], name: str, field: str) -> float:
    return statistics.median(result[field] for result in results if result["name"] == name)


def spread(results: Sequence[Result], name: str, field: str) -> str:
    """Two cells of a table: the median and the range."""
    values = [result[field] for result in results if result["name"] == name]
    return f"{statistics.median(values):,.0f} | {min(values):,.0f} to {max(values):,.0f}"


def scaling_report(results: Sequence[Result]) -> str:
    """The second result has ten times the data of the first."""
    lines = [f"| {' | '.join(results[0])} |", "|---" * len(results[0]) + "|"]
    for name, *figures in (result.values() for result in results):
        lines.append(f"| {name} | {' | '.join(f'{figure:,.0f}' for figure in figures)} |")
    for field in ("seconds", "cpu_seconds", "anonymous_mb"):
        lines.append(f"Ten times the data: {results[1][field] / results[0][field]:.2f}x {field}.")
    return "\n".join(lines)
