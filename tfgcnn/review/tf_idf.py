"""Texts as sparse vectors, to compare them and to fit quick linear models without TensorFlow."""

import re
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.feature_extraction.text import CountVectorizer, TfidfTransformer
from sklearn.preprocessing import normalize

from tfgcnn.data.labels.names import plain_form

_TOKEN = re.compile(r"[\u3040-\u9fff]|[^\W\u3040-\u9fff]+|\S")
_DIGIT = re.compile(r"\d")
_MOST_CHARACTERS = 10_000  # That are read of a text.


class Ngrams:
    """Each attribute is float32 [texts, n-grams], and no row is empty.

    Attributes:
        words: counts.
        tf_idf: words, pairs of words and runs of 2 to 5 characters, in rows of length 1.
        phrases: words and pairs, and how the text starts, which tells a question's kind.
    """

    def __init__(self, texts: Sequence[str]) -> None:
        tokens = [_TOKEN.findall(plain_form(text[:_MOST_CHARACTERS])) or [""] for text in texts]
        counter = CountVectorizer(analyzer=list, dtype=np.float32)
        self.words = counter.fit_transform(tokens)
        both = sparse.hstack([self.words, _counts(_pairs, tokens)], "csr")
        # Each distinct word is spelled out once.
        runs = self.words @ _counts(_runs, sorted(counter.vocabulary_, key=counter.vocabulary_.get))
        halves = [TfidfTransformer(sublinear_tf=True).fit_transform(x) for x in (both, runs)]
        self.tf_idf = normalize(sparse.hstack(halves, "csr"), copy=False)
        starts = normalize(_counts(_starts, tokens)) / 2
        self.phrases = sparse.hstack([normalize(both.sign()), starts], "csr")


def wordings(texts: Sequence[str]) -> Any:
    """Float32 [texts, words and pairs], in rows of length 1. All words with digits are alike."""
    tokens = [_TOKEN.findall(plain_form(text[:_MOST_CHARACTERS])) for text in texts]
    tokens = [["0" if _DIGIT.search(word) else word for word in own] for own in tokens]
    return normalize(_counts(lambda words: [*words, *_pairs(words)], tokens).sign())


def _counts(analyzer: Callable[[Any], list[str]], items: Sequence[Any]) -> Any:
    return CountVectorizer(analyzer=analyzer, dtype=np.float32).fit_transform(items)


def _pairs(words: list[str]) -> list[str]:
    return list(map(" ".join, zip(["", *words], [*words, ""], strict=True)))


def _runs(word: str) -> list[str]:
    word = f" {word[:50]} "
    return [word[n : n + size] for size in range(2, 6) for n in range(len(word) - size + 1)]


def _starts(words: list[str]) -> list[str]:
    placed = (f"{place}\t{word}" for place, word in enumerate(words[:5]))
    return [*placed, *(" ".join(words[:size]) for size in (1, 2, 3))]
