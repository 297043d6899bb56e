"""Says what share of this machine's matrix-multiply peak a training step reaches.

    python -m benchmarks.peak_share "--train_data=train.csv" "--preset=ptb --train_data=ptb.txt"

A step is credited with the products of the model as published: two operations for each use of a
weight by a real token, and twice as many on the way back. A classifier does fewer, since it works
on distinct words. The peak is the best rate of large products in TensorFlow, in the run's
precision, on all cores. This is for a CPU, and a language model's tables must be tied.
"""

import argparse
import shlex
import tempfile
import time
from typing import Any

import numpy as np

from benchmarks import turns
from flags.parsing import parse
from tfgcnn.base import tf_setup
from tfgcnn.data.loading import scan_splits
from tfgcnn.settings.config import resolve


def peak(precision: str) -> float:
    """In operations a second."""
    import tensorflow as tf

    rates = []
    for size in (1024, 2048):
        matrix = tf.cast(tf.random.normal([size, size]), precision)
        for _ in range(8):
            started = time.perf_counter()
            tf.matmul(matrix, matrix)
            rates.append(2 * size**3 / (time.perf_counter() - started))
    return max(rates)


def operations(flags: list[str]) -> tuple[float, str]:
    """For each text of a classifier, or token of a language model; and the precision."""
    from tfgcnn.engine.training.devices import choose_devices
    from tfgcnn.settings.catalog import TASKS, class_of

    config = resolve(parse(flags).typed)
    devices = choose_devices(config.devices)
    setup: Any = class_of(TASKS[config.choice.task]).set_up(
        scan_splits(config, {}), config, devices, None
    )
    model, train = setup.task.model, setup.batches["train"]
    sizes = {weight.name: np.prod(weight.shape) for weight in model.weights}
    uses = sum(size for name, size in sizes.items() if name.endswith((".kernel", ".recurrent")))
    if config.choice.task == "classify":
        tokens = train.examples.store.lengths(train.examples.rows).mean()
        uses = (uses - sizes["output.kernel"]) * tokens + sizes["output.kernel"]
    else:  # The softmax starts as the unigram model, so its biases say how often a cluster is used.
        head, *tails = (bias.numpy() for bias in model.softmax.biases)
        shares = np.exp(head[len(head) - len(tails) :])
        uses += config.model.embedding_dim * (len(head) + shares @ [len(tail) for tail in tails])
    return 6 * float(uses), devices.precision


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("runs", nargs="+", help="the flags of each; put -- before the first")
    parser.add_argument("--steps", type=int, default=300)
    asked = parser.parse_args()
    tf_setup.load_tensorflow()

    def measure(name: str) -> turns.Result:
        each, precision = operations(flags := shlex.split(name))
        with tempfile.TemporaryDirectory() as run_dir:
            command = ["main.py", *flags, f"--run_dir={run_dir}", "--valid_fraction=0", "--json"]
            train = turns.json_from([*command, f"--max_steps={asked.steps}"])["train"]
        speed, best = train["examples_per_second"], peak(precision)
        rates = {"gflops": speed * each / 1e9, "peak_gflops": best / 1e9}
        return {"precision": precision, "speed": speed, **rates, "share": speed * each / best}

    turns.take_turns(asked.runs, 1, measure, turns.RESULTS / "peak_share.jsonl")


if __name__ == "__main__":
    main()
