"""Loads `serve` with wrk on loopback: one client, and then many, each sending one text at a time.

    python -m benchmarks.server_load RUN_DIR TEST.csv --onnx=model.onnx

With --onnx, that file and the run's SavedModel take turns, and their ratios are printed.
With TFGCNN_CORE=off, the file runs in onnxruntime.
Needs Linux, and wrk on the path. wrk shares the cores with the server.
"""

import argparse
import contextlib
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks import turns
from benchmarks.memory import resident_mb
from benchmarks.sets import read_rows

_SAVED, _ONNX = "SavedModel", "ONNX"
_SCRIPT = """
local bodies, number = {}, 0
for line in io.lines("%s") do bodies[#bodies + 1] = line end
request = function()
  number = number %% #bodies + 1
  return wrk.format("POST", nil, nil, bodies[number])
end
done = function(summary, latency)
  local e = summary.errors
  print(string.format(
    '{"requests_per_second": %%f, "failed": %%d, "median_ms": %%f, "p99_ms": %%f}',
    summary.requests / summary.duration * 1e6, e.connect + e.read + e.write + e.status + e.timeout,
    latency:percentile(50) / 1000, latency:percentile(99) / 1000))
end
"""


def load(script: Path, url: str, pid: int, clients: int, seconds: int) -> turns.Result:
    command = ["wrk", "-t1", f"-c{clients}", f"-d{seconds}s", "-s", str(script), url]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as wrk:
        memory = []
        for _ in range(6):
            time.sleep(seconds / 6)
            memory.append(resident_mb(pid))
        result = json.loads(wrk.communicate()[0].splitlines()[-1])
    return {**result, "resident_mb": memory, "most_resident_mb": max(memory)}


@contextlib.contextmanager
def serving(model: Path) -> Iterator[tuple[str, int]]:
    """Yields the URL to post to, and the server's process id."""
    command = [sys.executable, str(turns.ROOT / "main.py"), "serve", f"--run_dir={model}"]
    with subprocess.Popen([*command, "--port=0"], stderr=subprocess.PIPE, text=True) as server:
        try:
            assert server.stderr is not None
            for line in server.stderr:
                if line.startswith("Serving"):
                    break
                print(line, end="", file=sys.stderr)
            else:
                sys.exit(f"The server of {model} did not start.")
            yield line.split()[-1], server.pid
        finally:
            server.terminate()


def report(results: list[turns.Result], models: list[str], loads: list[str]) -> str:
    fields = {"requests_per_second": ",.0f", "median_ms": ".1f", "p99_ms": ".1f"}
    fields |= {"most_resident_mb": ",.0f"}
    lines = [f"| model, load | {' | '.join(fields)} | failed |", "|---" * (len(fields) + 2) + "|"]
    for name in (f"{model}, {clients}" for model in models for clients in loads):
        cells = (format(turns.median(results, name, field), fields[field]) for field in fields)
        failed = sum(result["failed"] for result in results if result["name"] == name)
        lines.append(f"| {name} | {' | '.join(cells)} | {failed} |")
    for clients in loads if _ONNX in models else ():
        speed, memory = (
            turns.median(results, f"{_ONNX}, {clients}", field)
            / turns.median(results, f"{_SAVED}, {clients}", field)
            for field in ("requests_per_second", "most_resident_mb")
        )
        lines.append(
            f"{clients}: ONNX has {speed:.2f}x the requests a second, in {memory:.2f}x the memory."
        )
    return "\n".join(lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("run_dir", type=Path)
    parser.add_argument("texts", type=Path)
    parser.add_argument("--onnx", type=Path, help="The same run's .onnx file.")
    parser.add_argument("--seconds", type=int, default=60, help="For each turn of 64 clients.")
    parser.add_argument("--rounds", type=int, default=1)
    parser.add_argument("--output", type=Path, default=turns.RESULTS / "server_load.jsonl")
    asked = parser.parse_args()
    loads = {"1 client": (1, max(asked.seconds // 6, 1)), "64 clients": (64, asked.seconds)}
    models = {_SAVED: asked.run_dir / "export", **({_ONNX: asked.onnx} if asked.onnx else {})}
    with tempfile.TemporaryDirectory() as scratch, contextlib.ExitStack() as stack:
        bodies, script = Path(scratch, "bodies"), Path(scratch, "script.lua")
        lines = (json.dumps({"instances": [text]}) for text in read_rows(asked.texts)[0])
        bodies.write_text("\n".join(lines))
        script.write_text(_SCRIPT % bodies)
        servers = {name: stack.enter_context(serving(path)) for name, path in models.items()}

        def measure(name: str) -> turns.Result:
            model, clients = name.split(", ")
            return load(script, *servers[model], *loads[clients])

        names = [f"{model}, {clients}" for clients in loads for model in models]
        results = turns.take_turns(names, asked.rounds, measure, asked.output)
    print(report(results, list(models), list(loads)))


if __name__ == "__main__":
    main()
