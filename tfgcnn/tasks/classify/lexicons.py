"""Choosing the words, subwords, bigrams and n-grams that a classifier has weights for."""

import dataclasses
from typing import Any

import numpy as np

from tfgcnn.engine.text.lexicon import Lexicon
from tfgcnn.engine.text.prepare import Part
from tfgcnn.engine.text.vocabulary import Vocabulary
from tfgcnn.settings.config import Config
from tfgcnn.settings.model_flags import LABELS_PER_NGRAM, MOST_DENSE_LABELS
from tfgcnn.tasks.classify.features.ngram_counts import (
    Counts,
    added,
    count_bigrams,
    count_ngrams,
    count_subwords,
)
from tfgcnn.tasks.classify.features.overlap import VIEWS
from tfgcnn.tasks.classify.rare_words import find_rare_words
from tfgcnn.tasks.classify.warm_start import WarmStart

# Limits on a table's numbers, which keep a usual export under 50 MB.
_SUBWORD_CELLS = 4_000_000
_NGRAM_CELLS, _MOST_NGRAMS = 4_000_000, 1_000_000
# Hundreds of labels would leave too few n-grams, so those may take more room.
_FEWEST_NGRAMS, _MOST_NGRAM_CELLS = 30_000, 30_000_000


def build_lexicon(train: Part, config: Config, outputs: int, earlier: WarmStart) -> Lexicon:
    """Has all of the earlier run's words, subwords and bigrams, and then the new ones."""
    _, store, rows = train
    model, old = config.model, earlier.lexicon
    words = list(dict.fromkeys([*old.vocabulary.words, *train.vocabulary(config.text).words]))
    texts, most = texts_of(train), _SUBWORD_CELLS // model.embedding_dim
    tables: dict[str, Any] = {"pieces": old.pieces, "texts": np.union1d(old.texts, texts)}
    if model.subwords and model.tune_embeddings:
        seen = [store.words[word] for word in np.flatnonzero(store.word_counts(rows))]
        tables["subwords"] = _extended(old.subwords, count_subwords(seen, most).keys)
    if model.character_bigrams and model.tune_embeddings:
        tables["bigrams"] = _extended(old.bigrams, count_bigrams(store, rows, most).keys)
    if model.linear_path:
        cells = 1 if labels_per_ngram(config, outputs, old) else outputs
        most = model.max_ngrams or _most_ngrams(cells * (VIEWS if config.pairs else 1))
        gone = earlier.share_missing_from(texts) * len(old.texts) if len(old.ngrams) else 0
        remembered = Counts(old.ngrams, old.shares * gone)
        keys, holders = added([count_ngrams(store, rows, most), remembered], most)
        shares = np.minimum((1 + holders) / (1 + len(store.sides) * len(rows) + gone), 1)
        tables.update(ngrams=keys, shares=shares.astype(np.float32))
    lexicon = Lexicon(Vocabulary(words), **tables)
    if old.rare_words is None:
        return lexicon
    return dataclasses.replace(lexicon, rare_words=find_rare_words(lexicon, train, old.rare_words))


def narrowed(lexicon: Lexicon, train: Part, earlier: WarmStart) -> Lexicon:
    """For a fit on only these of its rows. To it, the others' n-grams are as new as a test's."""
    old, shares = earlier.lexicon, lexicon.shares
    if len(shares):
        held = count_ngrams(train.store, train.rows, 2 * max(len(shares), _MOST_NGRAMS)).keys
        shares = shares * np.isin(lexicon.ngrams, np.r_[held, old.ngrams])
    return dataclasses.replace(lexicon, shares=shares, texts=np.union1d(old.texts, texts_of(train)))


def labels_per_ngram(config: Config, outputs: int, earlier: Lexicon) -> int:
    """0 for all. An earlier linear path keeps its form."""
    if config.pairs or not config.model.linear_path:
        return 0
    sparse = len(earlier.bounds) if len(earlier.ngrams) else outputs > MOST_DENSE_LABELS
    asked = config.model.labels_per_ngram
    return (LABELS_PER_NGRAM if sparse else 0) if asked is None else asked


def texts_of(part: Part) -> np.ndarray:
    return np.unique(part.store.keys[part.rows])


def _extended(old: np.ndarray, new: np.ndarray) -> np.ndarray:
    return np.concatenate([old, new[~np.isin(new, old)]])


def _most_ngrams(outputs: int) -> int:
    fewest = min(_FEWEST_NGRAMS, _MOST_NGRAM_CELLS // outputs)
    return min(max(_NGRAM_CELLS // outputs, fewest), _MOST_NGRAMS)
