"""Trains one contender of the accuracy benchmark, and prints its figures as JSON.

python -m benchmarks.contenders FOLDER SEED NAME [FLAG ...]
"""

import contextlib
import csv
import functools
import io
import json
import pickle
import re
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

Rows = tuple[list[str], list[str]]
_MINILM_IN_ONNX = "Xenova/all-MiniLM-L6-v2"


class Trained(NamedTuple):
    predict: Callable[[list[str]], Sequence[str]]
    size: Callable[[], int]
    more: Callable[[], dict[str, float]] = dict


def read_rows(path: Path) -> Rows:
    csv.field_size_limit(1 << 30)
    with path.open(newline="", encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    return [row["text"] for row in rows], [row["label"] for row in rows]


def spaced(text: str) -> str:
    """Neither peer would find the words of Chinese, or a word before a comma, by itself."""
    return " ".join(re.findall(r"[\u4e00-\u9fff]|[^\W\u4e00-\u9fff]+|\S", text.lower()))


def fasttext(train: Rows, scratch: Path) -> Trained:
    import fasttext

    labels = sorted(set(train[1]))
    lines = [f"__label__{labels.index(y)} {spaced(x)}\n" for x, y in zip(*train, strict=True)]
    path = scratch / "train.txt"
    path.write_text("".join(lines[n] for n in np.random.RandomState(0).permutation(len(lines))))
    model = fasttext.train_supervised(
        str(path), epoch=25, lr=0.5, wordNgrams=2, thread=1, verbose=0
    )

    def predict(texts: list[str]) -> list[str]:
        answers, _ = model.predict([spaced(text) for text in texts])
        return [labels[int(answer[0].removeprefix("__label__"))] for answer in answers]

    def size() -> int:
        model.save_model(str(path))
        return path.stat().st_size

    return Trained(predict, size)


def svm(train: Rows, scratch: Path, class_weight: str | None = None) -> Trained:
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.pipeline import make_pipeline, make_union
    from sklearn.svm import LinearSVC

    tfidf = functools.partial(TfidfVectorizer, sublinear_tf=True)
    features = make_union(
        tfidf(ngram_range=(1, 2), token_pattern=r"\S+", preprocessor=spaced),
        tfidf(ngram_range=(2, 5), analyzer="char_wb"),
    )
    classifier = LinearSVC(C=0.5, class_weight=class_weight, random_state=0)
    model = make_pipeline(features, classifier).fit(*train)
    return Trained(model.predict, lambda: len(pickle.dumps(model)))


def minilm(train: Rows, scratch: Path, threads: int = 1) -> Trained:
    """Frozen, mean-pooled and normalised, under a logistic regression."""
    import onnxruntime
    from huggingface_hub import hf_hub_download
    from sklearn.linear_model import LogisticRegression
    from tokenizers import Padding, Tokenizer, Truncation

    weights = hf_hub_download(_MINILM_IN_ONNX, "onnx/model.onnx")
    spec = Tokenizer.from_file(hf_hub_download(_MINILM_IN_ONNX, "tokenizer.json"))
    spec.padding, spec.truncation = Padding(), Truncation(max_length=256)
    tokenizer = spec.compile()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(weights, options)

    def embed(texts: list[str]) -> np.ndarray:
        vectors = np.zeros((len(texts), 384), np.float32)
        by_length = np.argsort([len(text) for text in texts])
        for group in np.array_split(by_length, -(-len(texts) // 16)):
            encoded = tokenizer.encode_batch([texts[n] for n in group])
            ids = np.array([one.ids for one in encoded])
            mask = np.array([one.attention_mask for one in encoded])
            inputs = {"input_ids": ids, "attention_mask": mask, "token_type_ids": 0 * ids}
            vectors[group] = (session.run(None, inputs)[0] * mask[..., None]).sum(axis=1)
        return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)

    head = LogisticRegression(C=20, max_iter=2000).fit(embed(train[0]), train[1])
    return Trained(
        lambda texts: head.predict(embed(texts)),
        lambda: Path(weights).stat().st_size + len(pickle.dumps(head)),
    )


def ours(folder: Path, flags: Sequence[str], scratch: Path) -> Trained:
    """Trains through the command line's own code. The export is what predicts."""
    from flags.cli import main
    from tfgcnn.base import tf_setup

    tf_setup.own_process()
    data = [f"--{split}_data={folder / split}.csv" for split in ("train", "test")]
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        if main([*data, *flags, f"--run_dir={scratch}", "--json"]):
            sys.exit(1)
    metrics, export = json.loads(printed.getvalue()), scratch / "export/1"
    import tensorflow as tf

    load = functools.cache(lambda: tf.saved_model.load(str(export)))

    def predict(texts: list[str]) -> list[str]:
        serve, labels = load().signatures["serving_default"], np.empty(len(texts), object)
        by_length = np.argsort([len(text) for text in texts])
        batches = max(len(texts) // 256, sum(map(len, texts)) // 50_000, 1)
        for group in np.array_split(by_length, min(batches, len(texts))):
            labels[group] = serve(text=tf.constant([texts[n] for n in group]))["label"].numpy()
        return [label.decode() for label in labels]

    return Trained(
        predict,
        lambda: sum(path.stat().st_size for path in export.rglob("*") if path.is_file()),
        lambda: {
            "calibration_error": metrics["test"]["calibration_error"],
            **metrics["test"].get("accuracy_alone", {}),
            **metrics.get("embeddings", {}),
        },
    )


PEERS: dict[str, Callable[[Rows, Path], Trained]] = {
    "fasttext": fasttext,
    "svm": svm,
    "minilm": minilm,
}
_VARIANTS = PEERS | {"balanced_svm": lambda train, scratch: svm(train, scratch, "balanced")}


def measure(folder: Path, seed: str, name: str, flags: Sequence[str]) -> dict[str, Any]:
    from sklearn.metrics import accuracy_score, f1_score

    train, (texts, labels) = read_rows(folder / "train.csv"), read_rows(folder / "test.csv")
    with tempfile.TemporaryDirectory() as scratch:
        started = time.process_time()
        if name == "tfgcnn":
            model = ours(folder, [*flags, f"--seed={seed}"], Path(scratch))
        else:
            model = _VARIANTS[name](train, Path(scratch))
        training_seconds = time.process_time() - started
        model.predict(train[0][:16])  # Loading and warming up are not timed.
        started = time.process_time()
        answers = model.predict(texts)
        speed = len(texts) / (time.process_time() - started)
        return {
            "accuracy": accuracy_score(labels, answers),
            "macro_f1": f1_score(labels, answers, average="macro"),
            "training_seconds": training_seconds,
            "texts_per_second": speed,
            "megabytes": model.size() / 1e6,
            **model.more(),
        }


if __name__ == "__main__":
    print(json.dumps(measure(Path(sys.argv[1]), sys.argv[2], sys.argv[3], sys.argv[4:])))
