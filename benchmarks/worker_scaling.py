"""Compares one worker on one core with two on a core each, and counts the bytes that they exchange.

    python -m benchmarks.worker_scaling CORPUS --preset=ptb --batch_sizes 8 128

The bytes are those that cross the loopback interface while the steps run, headers included, so the
machine must be idle. Needs Linux.
"""

import argparse
import functools
import json
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks import turns
from tfgcnn.cluster.launch import free_ports

CONTENDERS: dict[str, tuple[int, list[str]]] = {"1 worker": (1, []), "2 workers": (2, [])}
CONTENDERS["2 workers, compressed"] = 2, ["--compress_gradients"]


def loopback_bytes() -> int:
    lines = Path("/proc/net/dev").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.strip().startswith("lo:"))


def measure(flags: list[str], steps: int, name: str) -> turns.Result:
    workers, extra = CONTENDERS[name]
    cluster = {"worker": [f"127.0.0.1:{port}" for port in free_ports(workers)]}
    with tempfile.TemporaryDirectory() as run_dir:
        command = [sys.executable, "main.py", "--json", "--valid_fraction=0", *flags, *extra]
        command += [f"--max_steps={steps}", f"--eval_every={steps}", f"--run_dir={run_dir}"]
        jobs = []
        for index, core in enumerate(sorted(os.sched_getaffinity(0))[:workers]):
            task = json.dumps({"cluster": cluster, "task": {"type": "worker", "index": index}})
            jobs.append(
                subprocess.Popen(
                    ["taskset", "--cpu-list", str(core), *command],
                    cwd=turns.ROOT,
                    env={**os.environ, **({"TF_CONFIG": task} if workers > 1 else {})},
                    stdout=subprocess.PIPE,
                    stderr=subprocess.PIPE,
                    text=True,
                )
            )
        assert jobs[0].stderr is not None
        # By this note, the first weights have been handed out.
        notes = next((line for line in jobs[0].stderr if re.match(r"Training \d", line)), "")
        before = loopback_bytes()
        outputs = [job.communicate() for job in jobs]
        sent = loopback_bytes() - before
    if any(job.returncode for job in jobs):
        sys.exit(f"{' '.join(command)} failed:\n{notes}{''.join(err for _, err in outputs)}")
    train = json.loads(outputs[0][0])["train"]
    speed = train["examples_per_second"]
    return {"speed": speed, "megabytes": sent / steps / 1e6, "parameters": train["parameters"]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--preset", default="ptb")
    parser.add_argument("--batch_sizes", type=int, nargs="+", default=[8, 128])
    parser.add_argument("--rows", type=int, default=1600, help="to train on in each run")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--output", type=Path, default=turns.RESULTS)
    asked = parser.parse_args()
    print("| batch | contender | tokens/s | ratio | MB a step |\n" + "|---" * 5 + "|")
    for size in asked.batch_sizes:
        flags = [f"--preset={asked.preset}", f"--train_data={asked.corpus.absolute()}"]
        run = functools.partial(
            measure, [*flags, f"--batch_size={size}"], max(asked.rows // size, 8)
        )
        output = asked.output / f"worker_scaling_{size}.jsonl"
        results = turns.take_turns(CONTENDERS, asked.rounds, run, output)
        for name in CONTENDERS:
            ratio = turns.median(results, name, "speed") / turns.median(
                results, "1 worker", "speed"
            )
            speed, sent = (turns.median(results, name, x) for x in ("speed", "megabytes"))
            print(f"| {size} | {name} | {speed:,.0f} | {ratio:.2f} | {sent:.1f} |", flush=True)


if __name__ == "__main__":
    main()
