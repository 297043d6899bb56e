"""The words that have an n-gram but no place in the vocabulary, which an ONNX file must know."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from tfgcnn.runs.folder import RunFolder
from tfgcnn.runs.record import RunRecord, read_record
from tfgcnn.runs.vocabulary import read_words
from tfgcnn.tasks.classify.features.ngram_counts import words_with_keys
from tfgcnn.tasks.classify.lexicon import ClassifierLexicon
from tfgcnn.tasks.rows import Part


def find_rare_words(lexicon: ClassifierLexicon, train: Part, earlier: Sequence[str]) -> list[str]:
    """Has all of the `earlier` run's that are still outside the vocabulary."""
    _, store, rows = train
    keys, listed = np.r_[lexicon.ngrams, lexicon.bigrams], set(lexicon.vocabulary.words)
    seen = (store.words[word] for word in np.flatnonzero(store.word_counts(rows)))
    found = [] if not len(keys) or listed.issuperset(seen) else words_with_keys(store, rows, keys)
    return sorted({*earlier, *found} - listed)


def stored_rare_words(lexicon: ClassifierLexicon, record: RunRecord) -> Sequence[str] | None:
    """Returns None if the run may have some, and did not store them."""
    if lexicon.rare_words is not None:
        return lexicon.rare_words
    has_keys = len(lexicon.ngrams) or len(lexicon.bigrams)
    return None if has_keys and _left_words_out(record, len(lexicon.vocabulary.words)) else []


def _left_words_out(record: RunRecord, words: int) -> bool:
    """A warm start that is gone is taken to have had the same flags, which it hands on."""
    text, start = record.config.text, record.config.model.earlier_run
    if (text.min_count or 1) > 1 or words >= text.vocab_size:
        return True
    if not (start and (folder := RunFolder(Path(start)).in_use).started):
        return False
    earlier = read_record(folder)
    return earlier.config.choice.task == "classify" and _left_words_out(
        earlier, len(read_words(folder.vocabulary))
    )
