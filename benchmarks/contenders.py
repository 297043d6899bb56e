"""The table of classifiers that are compared, and training each in a process of its own."""

import hashlib
import json
import shutil
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

from benchmarks import minilm, ours, peers, turns
from benchmarks.model import Model


class Training(NamedTuple):
    """`train` takes a set's folder and one to write into. `code` has globs of what it runs."""

    train: Callable[[Path, Path], None]
    code: tuple[str, ...]


class Contender(NamedTuple):
    """`load` opens `file`, which `training` wrote. Several contenders may share a training."""

    title: str
    training: str
    file: str
    load: Callable[[Path], Model]


_OURS = "benchmarks/ours.py", "tfgcnn/**/*.py", "tfgcnn/**/*.npz"
_PEERS = ("benchmarks/peers.py",)
TRAININGS = {
    "tfgcnn": Training(ours.train, _OURS),
    "from_nothing": Training(partial(ours.train, init_from="none"), _OURS),
    "fasttext": Training(peers.train_fasttext, _PEERS),
    "fasttext_16": Training(partial(peers.train_fasttext, dim=16), _PEERS),
    "fasttext_quantized": Training(partial(peers.train_fasttext, dim=16, quantize=True), _PEERS),
    "fasttext_autotuned": Training(partial(peers.train_fasttext, autotune_seconds=120), _PEERS),
    "svm": Training(peers.train_svm, _PEERS),
    "minilm": Training(minilm.fine_tune, ("benchmarks/minilm.py",)),
    "setfit": Training(peers.train_setfit, _PEERS),
}
HEADLINE = {
    "saved_model": Contender("tfgcnn, SavedModel", "tfgcnn", "run/export/1", ours.load_saved_model),
    "onnx": Contender("tfgcnn, ONNX file", "tfgcnn", "whole.onnx", ours.load_onnx),
    "cascade": Contender("tfgcnn, `--cascade`", "tfgcnn", "cascade.onnx", ours.load_onnx),
    "quantized": Contender(
        "tfgcnn, `--cascade --quantize`", "tfgcnn", "quantized.onnx", ours.load_onnx
    ),
    "from_nothing": Contender(
        "the same with `--init_from=none`", "from_nothing", "quantized.onnx", ours.load_onnx
    ),
    "fasttext": Contender("fastText", "fasttext", "model.bin", peers.load_fasttext),
    "fasttext_16": Contender(
        "fastText, 16 dimensions", "fasttext_16", "model.bin", peers.load_fasttext
    ),
    "fasttext_quantized": Contender(
        "fastText, 16, quantized", "fasttext_quantized", "model.bin", peers.load_fasttext
    ),
    "svm": Contender("TF-IDF and an SVM", "svm", "model.pickle", peers.load_svm),
    "minilm": Contender("fine-tuned MiniLM", "minilm", "model.onnx", minilm.load),
    "minilm_int8": Contender("fine-tuned MiniLM, int8", "minilm", "int8.onnx", minilm.load),
}
CONTENDERS = {
    **HEADLINE,
    "fasttext_autotuned": Contender(
        "fastText, autotuned", "fasttext_autotuned", "model.bin", peers.load_fasttext
    ),
    "setfit": Contender("SetFit", "setfit", "model", peers.load_setfit),
}


def trained(name: str, data: Path, models: Path) -> tuple[Path, turns.Result]:
    """One of TRAININGS: its folder, and what it cost. It is kept until its code or data change."""
    output = models / data.name / name
    receipt, digest = output / "trained.json", hashlib.sha256((data / "train.csv").read_bytes())
    for pattern in TRAININGS[name].code:
        for path in sorted(turns.ROOT.glob(pattern)):
            digest.update(path.read_bytes())
    if not receipt.exists() or json.loads(receipt.read_text())["digest"] != digest.hexdigest():
        print(f"Training {name} on {data.name}.", file=sys.stderr, flush=True)
        shutil.rmtree(output, ignore_errors=True)
        output.mkdir(parents=True)
        environment = {**turns.ONE_THREAD, "TFGCNN_CACHE": str(output / "cache")}
        costs = turns.costs_of(["-m", __spec__.name, name, data, output], environment)
        receipt.write_text(json.dumps({"digest": digest.hexdigest(), **costs}))
    return output, json.loads(receipt.read_text())


if __name__ == "__main__":
    TRAININGS[sys.argv[1]].train(Path(sys.argv[2]), Path(sys.argv[3]))
