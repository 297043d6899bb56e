"""Choosing the words, subwords, bigrams and n-grams that a classifier has weights for."""

import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from tfgcnn.base.errors import UserError, arg
from tfgcnn.base.log import logger
from tfgcnn.engine.text.long_numbers import LONG_NUMBER, could_be_long_numbers
from tfgcnn.engine.text.vocabulary import UNKNOWN_ID, Vocabulary, commonest_words
from tfgcnn.settings.config import Config
from tfgcnn.settings.model_flags import LABELS_PER_NGRAM, MOST_DENSE_LABELS
from tfgcnn.tasks.classify.features.holders import Holders
from tfgcnn.tasks.classify.features.ngram_counts import (
    Counts,
    added,
    count_bigrams,
    count_ngrams,
    count_subwords,
)
from tfgcnn.tasks.classify.features.overlap import VIEWS
from tfgcnn.tasks.classify.lexicon import ClassifierLexicon
from tfgcnn.tasks.classify.rare_words import find_rare_words
from tfgcnn.tasks.classify.warm_start import WarmStart
from tfgcnn.tasks.rows import Part

# Limits on a table's numbers, which keep a usual export under 50 MB.
_SUBWORD_CELLS = 4_000_000
_NGRAM_CELLS, _MOST_NGRAMS = 4_000_000, 1_000_000
# Hundreds of labels would leave too few n-grams, so those may take more room.
_FEWEST_NGRAMS, _MOST_NGRAM_CELLS = 30_000, 30_000_000
# A dense table is better as long as it has room for this share of the n-grams' occurrences. It has
# for one language, and not for dozens.
_LEAST_COVERED = 0.9
# In a sparse table, an n-gram has weights for at most one in so many labels.
_LABELS_LEFT_OUT, _FEWEST_LABELS = 5, 8
_MOST_LEFT_OUT = 0.5  # Of the tokens, before a warning.


class Chosen(NamedTuple):
    """A lexicon, and bool [words]: the store's words that training must read as long numbers."""

    lexicon: ClassifierLexicon
    hidden: np.ndarray


def build_lexicon(
    train: Part, holders: Holders | None, config: Config, outputs: int, earlier: WarmStart
) -> Chosen:
    """Has all of the earlier run's words, subwords and bigrams, and then the new ones.

    With `holders`, the new ones are only those that enough different texts hold.
    """
    old, store = earlier.lexicon, train.store
    vocabulary = vocabulary_of(train, holders, config, earlier)
    hidden = _hidden(store.words, vocabulary, holders)
    tables = _tables(train, holders, hidden, config, outputs, earlier)
    texts = np.union1d(old.texts, texts_of(train))
    lexicon = ClassifierLexicon(vocabulary, pieces=old.pieces, texts=texts, **tables)
    is_spelled = lexicon.reads_spellings or config.model.embeddings
    if not (vocabulary.words or is_spelled):
        raise UserError(
            f"{train.data.name}: no word is in enough different training texts to learn from.",
            f"Add rows, or give {arg('min_count')}=1, which stores every word in the model.",
        )
    if holders and not (config.model.embeddings or len(old.pieces)):
        _warn_of_few_words(train, vocabulary, holders)
    if hidden.any() and is_spelled and not lexicon.number_id:
        vocabulary = Vocabulary([*vocabulary.words, LONG_NUMBER])
        lexicon = dataclasses.replace(lexicon, vocabulary=vocabulary)
    if old.rare_words is not None:
        rare_words = find_rare_words(lexicon, train, old.rare_words)
        lexicon = dataclasses.replace(lexicon, rare_words=rare_words)
    return Chosen(lexicon, hidden)


def vocabulary_of(
    train: Part, holders: Holders | None, config: Config, earlier: WarmStart
) -> Vocabulary:
    if holders:
        counts = train.store.word_counts(train.rows) * holders.is_common
        new = commonest_words(train.store.words, counts, config.text.vocab_size)
    else:
        new = train.vocabulary(config.text)
    return Vocabulary(list(dict.fromkeys([*earlier.lexicon.vocabulary.words, *new.words])))


def _warn_of_few_words(train: Part, vocabulary: Vocabulary, holders: Holders) -> None:
    """As when a few texts are repeated many times."""
    counts = train.store.word_counts(train.rows)
    is_left_out = ~holders.is_common & (vocabulary.ids(train.store.words) == UNKNOWN_ID)
    if (share := counts[is_left_out].sum() / counts.sum()) >= _MOST_LEFT_OUT:
        logger.warning(
            f"{train.data.name}: {share:.0%} of the words are in too few different texts to be "
            f"stored, so the model may learn little. {arg('min_count')}=1 stores them all."
        )


def _hidden(words: Sequence[str], vocabulary: Vocabulary, holders: Holders | None) -> np.ndarray:
    """If there are long numbers to hide, it also marks the words that could be taken for one."""
    if holders is None:
        return np.zeros(len(words), bool)
    is_unlisted = vocabulary.ids(words) == UNKNOWN_ID
    hidden = (holders.is_private | holders.is_long) & is_unlisted
    if hidden.any() or LONG_NUMBER in vocabulary.words:
        hidden |= could_be_long_numbers(words) & is_unlisted
    return hidden


def _tables(
    train: Part,
    holders: Holders | None,
    hidden: np.ndarray,
    config: Config,
    outputs: int,
    earlier: WarmStart,
) -> dict[str, Any]:
    """The lexicon's `subwords`, `bigrams`, `ngrams` and `shares`, as far as the model has them."""
    _, store, rows = train
    model, old = config.model, earlier.lexicon
    inherited = Counts(old.ngrams[old.shares > 0], old.shares[old.shares > 0])
    found: dict[str, Counts] = {}
    most_vectors = _SUBWORD_CELLS // model.embedding_dim
    # If there may prove to be too many for a dense table, they are all counted.
    most_ngrams = _most_ngrams(config, outputs, old, _MOST_NGRAMS)
    if model.subwords and model.tune_embeddings:
        seen = np.flatnonzero(store.word_counts(rows) * ~hidden)
        found["subwords"] = count_subwords([store.words[word] for word in seen], most_vectors)
    if model.character_bigrams and model.tune_embeddings:
        found["bigrams"] = count_bigrams(store, rows, most_vectors)
    if model.linear_path:
        found["ngrams"] = count_ngrams(store, rows, most_ngrams, hidden)
    if holders and found:
        common = holders.common_keys(np.concatenate([own.keys for own in found.values()]), hidden)
        common = np.union1d(common, inherited.keys)
        found = {name: own.among(common) for name, own in found.items()}
    ngrams = found.pop("ngrams", None)
    tables = {name: _extended(getattr(old, name), own.keys) for name, own in found.items()}
    if ngrams is not None:
        needed = np.searchsorted(np.cumsum(ngrams.counts), _LEAST_COVERED * ngrams.counts.sum())
        most_ngrams = _most_ngrams(config, outputs, old, int(needed))
        missing = earlier.share_missing_from(texts_of(train)) if len(old.ngrams) else 0
        gone = missing * len(old.texts)
        keys, counts = added([ngrams, Counts(inherited.keys, inherited.counts * gone)], most_ngrams)
        shares = np.minimum((1 + counts) / (1 + len(store.sides) * len(rows) + gone), 1)
        tables.update(ngrams=keys, shares=shares.astype(np.float32))
    return tables


def narrowed(
    lexicon: ClassifierLexicon,
    hidden: np.ndarray,
    train: Part,
    holders: Holders | None,
    earlier: WarmStart,
) -> ClassifierLexicon:
    """For a fit on only these of its rows. It has just the n-grams that they alone would give."""
    old, shares = earlier.lexicon, lexicon.shares
    if len(shares):
        if holders:
            held = holders.common_keys(lexicon.ngrams, hidden)
        else:
            held = count_ngrams(train.store, train.rows, 2 * max(len(shares), _MOST_NGRAMS)).keys
        shares = shares * np.isin(lexicon.ngrams, np.r_[held, old.ngrams[old.shares > 0]])
    return dataclasses.replace(lexicon, shares=shares, texts=np.union1d(old.texts, texts_of(train)))


def labels_per_ngram(config: Config, outputs: int, earlier: ClassifierLexicon, ngrams: int) -> int:
    """0 for all, as long as a dense table has room for so many `ngrams`.

    An earlier linear path keeps its form.
    """
    model = config.model
    if config.pairs or not model.linear_path:
        return 0
    if model.labels_per_ngram is not None:
        return model.labels_per_ngram
    if len(earlier.ngrams):
        is_sparse = len(earlier.bounds) > 0
    else:
        is_crowded = not model.max_ngrams and ngrams > _room_for_ngrams(outputs)
        is_sparse = outputs > MOST_DENSE_LABELS or (outputs > model.always_dense and is_crowded)
    return (
        min(LABELS_PER_NGRAM, max(outputs // _LABELS_LEFT_OUT, _FEWEST_LABELS)) if is_sparse else 0
    )


def texts_of(part: Part) -> np.ndarray:
    return np.unique(part.store.keys[part.rows])


def _extended(old: np.ndarray, new: np.ndarray) -> np.ndarray:
    return np.concatenate([old, new[~np.isin(new, old)]])


def _most_ngrams(config: Config, outputs: int, earlier: ClassifierLexicon, wanted: int) -> int:
    cells = 1 if labels_per_ngram(config, outputs, earlier, wanted) else outputs
    return config.model.max_ngrams or _room_for_ngrams(cells * (VIEWS if config.pairs else 1))


def _room_for_ngrams(outputs: int) -> int:
    fewest = min(_FEWEST_NGRAMS, _MOST_NGRAM_CELLS // outputs)
    return min(max(_NGRAM_CELLS // outputs, fewest), _MOST_NGRAMS)
