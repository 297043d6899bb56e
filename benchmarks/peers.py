"""What people would use instead of tfgcnn. Each chooses its settings on training rows alone."""

import functools
import itertools
import pickle
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

Rows = tuple[list[str], list[str]]
_MINILM_IN_ONNX = "Xenova/all-MiniLM-L6-v2"
_FASTTEXT_START = {"epoch": 25, "lr": 0.5, "wordNgrams": 2}
_FASTTEXT_TUNES = ("epoch", "lr", "wordNgrams", "dim", "minn", "maxn", "bucket")


class Trained(NamedTuple):
    predict: Callable[[list[str]], Sequence[str]]
    size: Callable[[], int]
    more: Callable[[], dict[str, Any]] = dict


def spaced(text: str) -> str:
    """No peer would find the words of Chinese, or a word before a comma, by itself."""
    return " ".join(re.findall(r"[\u4e00-\u9fff]|[^\W\u4e00-\u9fff]+|\S", text.lower()))


def fasttext(
    train: Rows,
    scratch: Path,
    autotune_seconds: int | str = 90,
    tokenize: Callable[[str], str] = spaced,
    keep_at: Path | None = None,
    **fixed: Any,
) -> Trained:
    """Autotune's best must beat the usual setting on a fifth of the rows. Then it gets them all."""
    import fasttext

    labels, numbers = np.unique(train[1], return_inverse=True)
    lines = [f"__label__{y} {spaced(x)}\n" for x, y in zip(train[0], numbers, strict=True)]
    lines = [lines[n] for n in np.random.RandomState(0).permutation(len(lines))]
    whole, part, valid = (scratch / name for name in ("all.txt", "part.txt", "valid.txt"))
    fifth = len(lines) // 5
    for path, some in ((whole, lines), (part, lines[fifth:]), (valid, lines[:fifth])):
        path.write_text("".join(some), encoding="utf-8")
    fit = functools.partial(fasttext.train_supervised, thread=2, verbose=0)
    settings = _FASTTEXT_START | fixed
    if seconds := int(autotune_seconds):
        usual = fit(str(part), **settings).test(str(valid))[1]
        tuned = fit(str(part), autotuneValidationFile=str(valid), autotuneDuration=seconds, **fixed)
        if tuned.test(str(valid))[1] > usual:
            settings |= {name: getattr(tuned, name) for name in _FASTTEXT_TUNES}
        del tuned
    model = fit(str(whole), **settings)
    if keep_at:
        model.save_model(str(keep_at))

    def predict(texts: list[str]) -> list[str]:
        answers, _ = model.predict(list(map(tokenize, texts)))
        return [labels[int(answer[0].removeprefix("__label__"))] for answer in answers]

    def size() -> int:
        model.save_model(str(whole))
        return whole.stat().st_size

    return Trained(predict, size, lambda: {"settings": settings})


def svm(
    train: Rows, scratch: Path, class_weight: str | None = None, search: bool = True
) -> Trained:
    """A linear SVM on sublinear TF-IDF. Without the search, it takes the first of each choice."""
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.pipeline import make_pipeline, make_union
    from sklearn.svm import LinearSVC

    tfidf = functools.partial(TfidfVectorizer, sublinear_tf=True)
    words = {
        "all tokens": tfidf(ngram_range=(1, 2), token_pattern=r"\S+", preprocessor=spaced),
        "scikit-learn's words": tfidf(ngram_range=(1, 2)),
    }
    characters = {
        "char_wb 2-5": tfidf(ngram_range=(2, 5), analyzer="char_wb"),
        "char 1-3": tfidf(ngram_range=(1, 3), analyzer="char"),
    }
    features = {
        f"{first} and {second}": make_union(words[first], characters[second])
        for first, second in itertools.product(words, characters)
    }
    models = {
        f"C={cost}": LinearSVC(C=cost, class_weight=class_weight, random_state=0)
        for cost in (0.5, 0.15, 1.5)
    }
    metric = "f1_macro" if class_weight else "accuracy"
    first = next(iter(features)), next(iter(models))
    best = _cross_validated(train, features, models, metric) if search else first
    model = make_pipeline(features[best[0]], models[best[1]]).fit(*train)
    return Trained(model.predict, lambda: len(pickle.dumps(model)), lambda: {"settings": best})


def nb_svm(train: Rows, scratch: Path) -> Trained:
    """Wang and Manning 2012: an SVM on n-grams scaled by naive Bayes, for each label."""
    from sklearn.base import BaseEstimator, ClassifierMixin
    from sklearn.feature_extraction.text import CountVectorizer
    from sklearn.multiclass import OneVsRestClassifier
    from sklearn.svm import LinearSVC

    class NBSVM(ClassifierMixin, BaseEstimator):
        def __init__(self, cost: float, beta: float) -> None:
            self.cost, self.beta = cost, beta

        def fit(self, x: Any, y: np.ndarray) -> "NBSVM":
            ours, others = (1 + np.asarray(x[y == side].sum(axis=0))[0] for side in (1, 0))
            ratios = np.log(ours / ours.sum()) - np.log(others / others.sum())
            fitted = LinearSVC(C=self.cost, random_state=0).fit(x.multiply(ratios).tocsr(), y)
            weights = fitted.coef_[0]
            self.coef_ = ratios * ((1 - self.beta) * abs(weights).mean() + self.beta * weights)
            self.intercept_, self.classes_ = self.beta * fitted.intercept_[0], fitted.classes_
            return self

        def decision_function(self, x: Any) -> np.ndarray:
            return x @ self.coef_ + self.intercept_

        def predict(self, x: Any) -> np.ndarray:
            return self.decision_function(x) > 0

    features = {
        f"1-{longest}-grams": CountVectorizer(
            ngram_range=(1, longest), token_pattern=r"\S+", preprocessor=spaced, binary=True
        )
        for longest in (2, 3)
    }
    models = {
        f"C={cost}, beta={beta}": OneVsRestClassifier(NBSVM(cost, beta))
        for cost, beta in itertools.product((0.1, 1.0), (0.25, 1.0))
    }
    best = _cross_validated(train, features, models, "accuracy")
    counter = features[best[0]]
    model = models[best[1]].fit(counter.fit_transform(train[0]), train[1])
    return Trained(
        lambda texts: model.predict(counter.transform(texts)),
        lambda: len(pickle.dumps([counter, [one.coef_ for one in model.estimators_]])),
        lambda: {"settings": best},
    )


def _cross_validated(
    train: Rows, features: dict[str, Any], models: dict[str, Any], metric: str
) -> tuple[str, str]:
    """The names of the best pair, over three folds."""
    from sklearn.model_selection import KFold, cross_val_score

    folds, scores = KFold(3, shuffle=True, random_state=0), {}
    for feature_name, extractor in features.items():
        table = extractor.fit_transform(train[0])
        for name, model in models.items():
            each = cross_val_score(model, table, np.array(train[1]), scoring=metric, cv=folds)
            scores[feature_name, name] = each.mean()
    return max(scores, key=scores.__getitem__)


def minilm(train: Rows, scratch: Path, threads: int = 1, search: bool = True) -> Trained:
    """Frozen, mean-pooled and normalised, under a logistic regression."""
    from huggingface_hub import hf_hub_download
    from sklearn.linear_model import LogisticRegression
    from sklearn.model_selection import GridSearchCV, KFold
    from tokenizers import Tokenizer

    from tfgcnn.inference.runtime import onnxruntime

    weights = hf_hub_download(_MINILM_IN_ONNX, "onnx/model.onnx")
    tokenizer = Tokenizer.from_file(hf_hub_download(_MINILM_IN_ONNX, "tokenizer.json"))
    tokenizer.enable_padding()
    tokenizer.enable_truncation(256)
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

    head = LogisticRegression(C=20, max_iter=2000)
    if search:
        head = GridSearchCV(head, {"C": [2, 20, 200]}, cv=KFold(3, shuffle=True, random_state=0))
    head.fit(embed(train[0]), train[1])
    return Trained(
        lambda texts: head.predict(embed(texts)),
        lambda: Path(weights).stat().st_size + len(pickle.dumps(head)),
        lambda: {"settings": head.best_params_} if search else {},
    )


def model2vec(
    train: Rows, scratch: Path, source: str = "sentence-transformers/all-MiniLM-L6-v2"
) -> Trained:
    """Its own classifier and early stopping, on static vectors that it distils from `source`."""
    from model2vec.distill import distill
    from model2vec.train import StaticModelForClassification

    model = StaticModelForClassification.from_static_model(model=distill(source, device="cpu"))
    model.fit(*train, device="cpu")
    return Trained(model.predict, lambda: sum(x.nbytes for x in model.state_dict().values()))


PEERS: dict[str, Callable[..., Trained]] = {
    "fasttext": fasttext,
    "svm": svm,
    "nb_svm": nb_svm,
    "minilm": minilm,
}
# Those that are measured only when they are asked for.
MORE_PEERS: dict[str, Callable[..., Trained]] = {
    "model2vec": model2vec,
    "balanced_svm": functools.partial(svm, class_weight="balanced"),
    "untuned_svm": functools.partial(svm, search=False),
    "hierarchical_fasttext": functools.partial(fasttext, loss="hs"),
}
