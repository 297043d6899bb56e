"""fastText, an SVM and SetFit. Each trains on a set's train.csv, and writes into a folder."""

import functools
import json
import pickle
import re
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import minilm
from benchmarks.model import Model
from benchmarks.sets import read_rows

_FASTTEXT = {"epoch": 25, "lr": 0.5, "wordNgrams": 2}
_FASTTEXT_TUNES = "epoch", "lr", "wordNgrams", "dim", "minn", "maxn", "bucket"
_QUANTIZED_ROWS = 100_000


def spaced(text: str) -> str:
    """No peer would find the words of Chinese, or a word before a comma, by itself."""
    return " ".join(re.findall(r"[\u4e00-\u9fff]|[^\W\u4e00-\u9fff]+|\S", text.lower()))


def train_fasttext(
    data: Path, output: Path, dim: int = 100, quantize: bool = False, autotune_seconds: int = 0
) -> None:
    """A label is written as its place among the sorted ones."""
    import fasttext

    texts, labels = read_rows(data / "train.csv")
    names, numbers = np.unique(labels, return_inverse=True)
    lines = [f"__label__{y} {spaced(x)}\n" for x, y in zip(texts, numbers, strict=True)]
    lines = [lines[n] for n in np.random.RandomState(0).permutation(len(lines))]

    def written(name: str, some: list[str]) -> str:
        (output / name).write_text("".join(some), encoding="utf-8")
        return str(output / name)

    fit = functools.partial(fasttext.train_supervised, thread=1, verbose=0)
    settings = {**_FASTTEXT, "dim": dim}
    if autotune_seconds:  # Its best must beat the usual settings on a fifth of the rows.
        fifth = len(lines) // 5
        part, valid = written("part.txt", lines[fifth:]), written("valid.txt", lines[:fifth])
        usual = fit(part, **settings).test(valid)[1]
        tuned = fit(part, autotuneValidationFile=valid, autotuneDuration=autotune_seconds)
        if tuned.test(valid)[1] > usual:
            settings = {name: getattr(tuned, name) for name in _FASTTEXT_TUNES}
    model = fit(whole := written("all.txt", lines), **settings)
    if quantize:
        model.quantize(whole, cutoff=_QUANTIZED_ROWS, retrain=True, thread=1, verbose=0)
    model.save_model(str(output / "model.bin"))
    (output / "labels.json").write_text(json.dumps(names.tolist()))


def load_fasttext(path: Path) -> Model:
    """It is given ready tokens, so the time that they take does not count against it."""
    import fasttext

    names = json.loads(path.with_name("labels.json").read_text())

    def labels(answers: Any) -> list[str]:
        return [names[int(own[0].removeprefix("__label__"))] for own in answers[0]]

    return Model(fasttext.load_model(str(path)).predict, labels, spaced)


def train_svm(data: Path, output: Path) -> None:
    """A linear SVM on sublinear TF-IDF of word and character n-grams."""
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.pipeline import make_pipeline, make_union
    from sklearn.svm import LinearSVC

    tf_idf = functools.partial(TfidfVectorizer, sublinear_tf=True)
    words = tf_idf(ngram_range=(1, 2), token_pattern=r"\S+", preprocessor=spaced)
    characters = tf_idf(ngram_range=(2, 5), analyzer="char_wb")
    model = make_pipeline(make_union(words, characters), LinearSVC(C=0.5, random_state=0))
    model.fit(*read_rows(data / "train.csv"))
    (output / "model.pickle").write_bytes(pickle.dumps(model))


def load_svm(path: Path) -> Model:
    return Model(pickle.loads(path.read_bytes()).predict)


def train_setfit(data: Path, output: Path) -> None:
    """The paper's setting: 20 pairs of each kind for a row, one epoch (arXiv 2209.11055)."""
    import datasets
    import torch
    from setfit import SetFitModel, Trainer, TrainingArguments

    from tfgcnn.base.tf_setup import cpu_has_fast_bfloat16

    texts, labels = read_rows(data / "train.csv")
    model = SetFitModel.from_pretrained(minilm.NAME, device="cpu")
    arguments = TrainingArguments(
        output_dir=str(output), num_iterations=20, save_strategy="no", report_to="none"
    )
    rows = datasets.Dataset.from_dict({"text": texts, "label": labels})
    with torch.autocast("cpu", torch.bfloat16, cpu_has_fast_bfloat16(), cache_enabled=False):
        Trainer(model=model, args=arguments, train_dataset=rows).train()
    model.save_pretrained(str(output / "model"))


def load_setfit(path: Path) -> Model:
    from setfit import SetFitModel

    model = SetFitModel.from_pretrained(str(path), device="cpu")
    return Model(functools.partial(model.predict, as_numpy=True))
