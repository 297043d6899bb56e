"""Compares prediction from raw strings to labels with MiniLM, an SVM, fastText and stock Keras.

    python -m benchmarks.prediction_speed FOLDER

The folder holds train.csv and test.csv. All contenders take turns in one process, on the distinct
test texts that are not in the training data. The SVM and fastText use one core, and the others all.
Runs are kept in --runs.
"""

import argparse
import json
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

import tfgcnn
from benchmarks import contenders, keras_text_cnn, peer, peers, turns
from benchmarks.turns import Predict
from tfgcnn.base import tf_setup
from tfgcnn.runs.folder import EXTRA_ASSETS, QUANTIZATION

_SMALL_BATCH = 256
_ROWS_FOR_A_HEAD = 400  # MiniLM's speed does not depend on how well its head is trained.
_ON_TOKENS = "fastText, given tokens"
_RATIOS = (
    *(("export", peer) for peer in ("MiniLM", "SVM", "fastText", _ON_TOKENS)),
    *(("predict", peer) for peer in ("MiniLM", "SVM")),
    ("export, --preset=benchmark", "stock Keras"),
)


def trained(data: Path, run_dir: Path, *flags: str) -> tfgcnn.Run:
    command = ["main.py", f"--train_data={data / 'train.csv'}", f"--run_dir={run_dir}", *flags]
    if not (run_dir / "metrics.json").exists():
        turns.json_from([*command, "--resume", "--json"])
    return tfgcnn.load(run_dir)


def exported(version: Path, batch: int = 4096) -> Predict:
    import tensorflow as tf

    loaded = tf.saved_model.load(str(version))

    def predict(texts: list[str]) -> list[str]:
        serve, starts = loaded.signatures["serving_default"], range(0, len(texts), batch)
        parts = (serve(text=tf.constant(texts[n : n + batch]))["label"].numpy() for n in starts)
        return [label.decode() for part in parts for label in part]

    return predict


def probabilities(version: Path, texts: list[str] | list[bytes]) -> np.ndarray:
    import tensorflow as tf

    loaded = tf.saved_model.load(str(version))
    return loaded.signatures["serving_default"](text=tf.constant(texts))["probabilities"].numpy()


def stock_keras(train: peers.Rows) -> Predict:
    """The sizes of --preset=benchmark. It is not trained, which does not change its speed."""
    import keras
    import tensorflow as tf

    labels, words = np.unique(train[1]), keras.layers.TextVectorization()
    words.adapt(train[0])
    none = np.zeros(0)
    body = keras_text_cnn.build(
        peer.Job(none, none, none, none, words.vocabulary_size(), len(labels), 0)
    )
    text = keras.Input([], dtype="string")
    model = keras.Model(
        text, body(keras.ops.pad(words(text), [[0, 0], [0, max(peer.FILTER_SIZES)]]))
    )
    return lambda texts: labels[model.predict(tf.constant(texts), _SMALL_BATCH, 0).argmax(axis=1)]


def measure(predict: Predict, texts: list[str], labels: list[str]) -> turns.Result:
    time.sleep(0.3)  # The last contender's threads may still be spinning.
    answers, speed = turns.throughput(predict, texts)
    waits = turns.waits(predict, texts)
    return {"speed": speed, "accuracy": float(np.mean(np.array(answers) == labels)), "waits": waits}


def report(results: list[turns.Result], names: Sequence[str]) -> str:
    lines = ["| contender | texts/s | range | one text, ms | 99th percentile | accuracy |"]
    lines.append("|---" * 6 + "|")
    waits = {n: [w for one in results if one["name"] == n for w in one["waits"]] for n in names}
    for name in names:
        usual, slow = np.percentile(waits[name], [50, 99])
        accuracy = turns.median(results, name, "accuracy")
        accuracy_cell = "" if name in ("MiniLM", "stock Keras") else f"{accuracy:.2%}"
        speeds = turns.spread(results, name, "speed")
        lines.append(f"| {name} | {speeds} | {usual:.2f} | {slow:.2f} | {accuracy_cell} |")
    for ours, other in _RATIOS:
        speed = turns.median(results, ours, "speed") / turns.median(results, other, "speed")
        wait = np.median(waits[ours]) / np.median(waits[other])
        lines.append(f"{ours}: {speed:.2f}x the speed of {other}, and {wait:.2f}x its wait.")
    return "\n".join(lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--runs", type=Path, default=turns.RESULTS / "runs")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--output", type=Path, default=turns.RESULTS)
    asked = parser.parse_args()
    data, runs = asked.data.absolute(), asked.runs.absolute()
    train, test = (contenders.read_rows(data / f"{split}.csv") for split in ("train", "test"))
    seen = set(train[0])
    unseen = {text: label for text, label in zip(*test, strict=True) if text not in seen}
    run = trained(data, runs / data.name)
    plain = trained(data, runs / f"{data.name}-benchmark", "--preset=benchmark", "--epochs=2")
    with tempfile.TemporaryDirectory() as folder:
        scratch, every = Path(folder), max(len(train[0]) // _ROWS_FOR_A_HEAD, 1)
        whole, small = run.export(scratch), run.export(scratch, quantize=True)
        facts = json.loads((small / EXTRA_ASSETS / QUANTIZATION).read_text())
        facts["float32_folder_bytes"] = sum(
            x.stat().st_size for x in whole.rglob("*") if x.is_file()
        )
        change = abs(probabilities(whole, list(unseen)) - probabilities(small, list(unseen)))
        facts["largest_probability_change"] = float(change.max())
        few = train[0][::every], train[1][::every]
        tokenized = {text: peers.spaced(text) for text in (*train[0], *unseen)}
        models: dict[str, Any] = {
            "export": exported(whole),
            f"export, {_SMALL_BATCH} texts a call": exported(whole, _SMALL_BATCH),
            "predict": lambda texts: [one["label"] for one in run.predict(texts, top_k=1)],
            "export, --quantize": exported(small),
            "MiniLM": peers.minilm(few, scratch, tf_setup.cores(), search=False).predict,
            "SVM": peers.svm(train, scratch, search=False).predict,
            "fastText": peers.fasttext(train, scratch, 0).predict,
            _ON_TOKENS: peers.fasttext(train, scratch, 0, tokenized.__getitem__).predict,
            "export, --preset=benchmark": exported(plain.export(scratch)),
            "stock Keras": stock_keras(train),
        }
        for predict in models.values():
            for size in (1, 300):
                predict(train[0][:size])
        results = turns.take_turns(
            models,
            asked.rounds,
            lambda name: measure(models[name], list(unseen), list(unseen.values())),
            asked.output / f"prediction_{data.name}.jsonl",
        )
    print(report(results, list(models)), f"{len(unseen):,} texts.", json.dumps(facts), sep="\n")


if __name__ == "__main__":
    main()
