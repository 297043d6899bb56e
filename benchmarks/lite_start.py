"""Measures what tfgcnn-lite costs, from starting Python to the first answer.

    python -m benchmarks.lite_start model.onnx

It installs the working tree's wheel into a new environment. It reads /proc, so it needs Linux.
"""

import argparse
import re
import statistics
import subprocess
import sys
import tempfile
import time
import venv
from pathlib import Path

_LITE = Path(__file__).resolve().parent.parent / "lite"
_FIRST_ANSWER = """
import sys, tfgcnn_lite
model = tfgcnn_lite.load(sys.argv[1])
text = "A warm, funny film about a caf\\xe9"
try:
    answer = model.predict([text])
except tfgcnn_lite.UserError:
    answer = model.predict([(text, text)])
print(ascii(answer), flush=True)
print(open("/proc/self/status").read())
"""


def install(source: Path, folder: Path) -> Path:
    """Returns the Python of an environment that has tfgcnn-lite, what that needs, and no pip."""
    venv.create(folder, symlinks=True)
    python = folder / "bin/python"
    pip: list[str | Path] = [sys.executable, "-m", "pip", "--python", python]
    subprocess.run([*pip, "install", "--quiet", source], stdout=sys.stderr, check=True)
    return python


def installed_mb(folder: Path) -> float:
    """With the bytecode that pip compiles, and without the interpreter."""
    return sum(path.lstat().st_size for path in folder.glob("lib/**/*") if path.is_file()) / 1e6


def first_answer(python: Path, model: Path) -> tuple[float, float]:
    """Returns the seconds until the answer is printed, and the peak resident memory in MB."""
    started = time.perf_counter()
    command: list[str | Path] = [python, "-I", "-c", _FIRST_ANSWER, model]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        assert process.stdout
        process.stdout.readline()
        seconds = time.perf_counter() - started
        # Not ru_maxrss, which a child inherits from its parent.
        peak = re.search(r"VmHWM:\s+(\d+) kB", process.stdout.read())
    if not peak:
        sys.exit(f"tfgcnn-lite gave no answer with {model}.")
    return seconds, int(peak[1]) * 1024 / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("models", type=Path, nargs="+", metavar="model.onnx")
    parser.add_argument(
        "--lite", type=Path, default=_LITE, help="Another lite/ folder, or a wheel."
    )
    parser.add_argument("--rounds", type=int, default=9)
    asked = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        python = install(asked.lite, Path(scratch))
        size = installed_mb(Path(scratch))
        print("| model | file, MB | first answer, s | range | resident, MB | installed, MB |")
        print("|---" * 6 + "|")
        for model in asked.models:
            rounds = [first_answer(python, model) for _ in range(asked.rounds)]
            seconds, peaks = zip(*rounds, strict=True)
            print(
                f"| {model.name} | {model.stat().st_size / 1e6:.1f} "
                f"| {statistics.median(seconds):.2f} | {min(seconds):.2f} to {max(seconds):.2f} "
                f"| {max(peaks):.0f} | {size:.0f} |"
            )


if __name__ == "__main__":
    main()
