"""Trains a preset's gated language model in tfgcnn and in tuned PyTorch, and compares speeds.

    python -m benchmarks.lm_training_speed CORPUS --preset=ptb

PyTorch is judged by the fastest of its forms, and tfgcnn by its defaults.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np

from benchmarks import turns
from tfgcnn.base import tf_setup
from tfgcnn.data.loading import scan_corpus
from tfgcnn.settings.config import resolve

CONTENDERS = {
    "tfgcnn": None,
    "PyTorch, convolution": "native",
    "PyTorch, joined taps": "taps",
    "torch.compile, joined taps": "compiled",
}


def write_ids(text: Path, preset: str, path: Path) -> None:
    config = resolve({"preset": preset})
    tf_setup.load_tensorflow()
    from tfgcnn.tasks.lm.corpus_store import training_store

    store = training_store(
        scan_corpus(str(text), "train", config.data), config.text, 0.0, keep=True
    )
    np.save(path, store.train)


def main() -> None:
    fastest = "bfloat16" if tf_setup.cpu_has_fast_bfloat16() else "float32"
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("corpus", type=Path)
    parser.add_argument(
        "--preset", default="ptb", choices=["ptb", "shakespeare", "shakespeare_small"]
    )
    parser.add_argument("--precision", default=fastest, choices=["bfloat16", "float32"])
    parser.add_argument("--steps", type=int, default=200)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--nocompile", action="store_true", help="it needs a C++ compiler")
    parser.add_argument("--output", type=Path)
    asked = parser.parse_args()

    names = list(CONTENDERS)[: -1 if asked.nocompile else None]

    def measure(name: str) -> turns.Result:
        with tempfile.TemporaryDirectory() as run_dir:
            command = ["-m", "benchmarks.torch_gated_lm", ids, asked.preset, asked.steps]
            command += [asked.precision, CONTENDERS[name]]
            if name == "tfgcnn":
                command = ["main.py", "--json", "--valid_fraction=0", f"--run_dir={run_dir}"]
                command += [f"--preset={asked.preset}", f"--train_data={asked.corpus.absolute()}"]
                command += [f"--max_steps={asked.steps}", f"--precision={asked.precision}"]
            train = turns.json_from(command)["train"]
        return {"speed": train["examples_per_second"], "parameters": train["parameters"]}

    output = asked.output or turns.RESULTS / f"lm_training_{asked.preset}_{asked.precision}.jsonl"
    with tempfile.TemporaryDirectory() as scratch:
        write_ids(asked.corpus, asked.preset, ids := Path(scratch, "ids.npy"))
        results = turns.take_turns(names, asked.rounds, measure, output)
    print("| contender | tokens/s, median | range | parameters |\n|---|---|---|---|")
    for name in names:
        parameters = turns.median(results, name, "parameters")
        print(f"| {name} | {turns.spread(results, name, 'speed')} | {parameters:,.0f} |")
    ours, *peers = (turns.median(results, name, "speed") for name in names)
    print(f"\nIn {asked.precision}, tfgcnn is {ours / max(peers):.2f}x the fastest PyTorch.")


if __name__ == "__main__":
    main()
