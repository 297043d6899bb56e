"""Compares the scoring speeds of the `ptb` gated model and of an LSTM of the same size.

    python -m benchmarks.lm_scoring_speed TRAINING_CORPUS TEXT_TO_SCORE

Speed does not depend on the weights, so each model trains for one step.
"""

import argparse
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import tfgcnn
from benchmarks import turns
from tfgcnn.settings.config import resolve

WAYS: dict[str, Callable[[tfgcnn.Run, list[str]], int]] = {  # Each returns the tokens scored.
    "lines in batches": lambda run, lines: sum(one["tokens"] for one in run.score(lines)),
    "one line at a time": lambda run, lines: sum(run.score([x])[0]["tokens"] for x in lines[:300]),
    "one stream": lambda run, lines: run.evaluate(lines)["count"],
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("corpus", type=Path)
    parser.add_argument("text", type=Path)
    parser.add_argument("--lines", type=int, default=2000)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--output", type=Path, default=turns.RESULTS / "lm_scoring.jsonl")
    asked = parser.parse_args()
    lines = asked.text.read_text(encoding="utf-8").split("\n")[: asked.lines]
    gated = resolve({"preset": "ptb"}).model
    # In squares of the channels, a gated layer has twice its width in weights, and an LSTM 8.
    layers = {
        "gate_cnn": gated.num_layers,
        "lstm": round(gated.num_layers * gated.filter_sizes[0] / 4),
    }
    runs = {}
    for model, count in layers.items():
        with tempfile.TemporaryDirectory() as folder:
            flags: dict[str, Any] = {
                "model": model,
                "num_layers": count,
                "max_steps": 1,
                "valid_fraction": 0,
            }
            runs[model] = run = tfgcnn.train(asked.corpus, run_dir=folder, preset="ptb", **flags)
        for way in WAYS.values():
            way(run, lines[:50])  # Traces it.

    def measure(model: str) -> turns.Result:
        speeds = {}
        for name, way in WAYS.items():
            started = time.perf_counter()
            speeds[name] = way(runs[model], lines) / (time.perf_counter() - started)
        return {**speeds, "parameters": (runs[model].metrics or {})["train"]["parameters"]}

    results = turns.take_turns(runs, asked.rounds, measure, asked.output)
    print("| tokens/s, median | gate_cnn | lstm | ratio |\n|---|---|---|---|")
    for field in (*WAYS, "parameters"):
        ours, lstm = (turns.median(results, model, field) for model in runs)
        print(f"| {field} | {ours:,.0f} | {lstm:,.0f} | {ours / lstm:.2f} |")


if __name__ == "__main__":
    main()
