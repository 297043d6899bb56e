"""Loads `serve` with wrk on loopback: one client, and then many, each sending one text at a time.

    python -m benchmarks.server_load RUN_DIR TEST.csv

Needs Linux, and wrk on the path. wrk shares the cores with the server.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks import turns
from benchmarks.contenders import read_rows
from benchmarks.memory import resident_mb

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


def load(url: str, script: Path, pid: int, clients: int, seconds: int) -> turns.Result:
    command = ["wrk", "-t1", f"-c{clients}", f"-d{seconds}s", "-s", str(script), url]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as wrk:
        memory = []
        for _ in range(6):
            time.sleep(seconds / 6)
            memory.append(resident_mb(pid))
        return {**json.loads(wrk.communicate()[0].splitlines()[-1]), "resident_mb": memory}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("run_dir", type=Path)
    parser.add_argument("texts", type=Path)
    parser.add_argument("--seconds", type=int, default=60)
    parser.add_argument("--output", type=Path, default=turns.RESULTS / "server_load.jsonl")
    asked = parser.parse_args()
    turn = {"1 client": (1, max(asked.seconds // 6, 1)), "64 clients": (64, asked.seconds)}
    command = [sys.executable, str(turns.ROOT / "main.py"), "serve", f"--run_dir={asked.run_dir}"]
    with (
        tempfile.TemporaryDirectory() as scratch,
        subprocess.Popen([*command, "--port=0"], stderr=subprocess.PIPE, text=True) as server,
    ):
        try:
            bodies, script = Path(scratch, "bodies"), Path(scratch, "script.lua")
            lines = (json.dumps({"instances": [text]}) for text in read_rows(asked.texts)[0])
            bodies.write_text("\n".join(lines))
            script.write_text(_SCRIPT % bodies)
            assert server.stderr is not None
            url = next(line.split()[-1] for line in server.stderr if line.startswith("Serving"))
            one, many = turns.take_turns(
                turn, 1, lambda name: load(url, script, server.pid, *turn[name]), asked.output
            )
        finally:
            server.terminate()
    print(f"64 clients get {many['requests_per_second'] / one['requests_per_second']:.1f}x one.")


if __name__ == "__main__":
    main()
