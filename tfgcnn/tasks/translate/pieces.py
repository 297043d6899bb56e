"""A translator's rows in subwords. Both sides share the pieces, so that a name can be copied."""

import dataclasses

import numpy as np

from tfgcnn.base.formatting import utf8
from tfgcnn.base.log import cut_note, logger
from tfgcnn.engine.text.counting import commonest
from tfgcnn.engine.text.ragged import Ragged
from tfgcnn.engine.text.vocabulary import FIRST_WORD_ID, Vocabulary
from tfgcnn.settings.task_flags import TextConfig
from tfgcnn.tasks.lm.subwords import MOST_WORDS, Subwords, learn_pieces
from tfgcnn.tasks.rows import Part
from tfgcnn.tasks.token_store import TokenStore


def shared_pieces(train: Part, config: TextConfig) -> Vocabulary:
    def counts(side: int | None) -> dict[bytes, int]:
        times = train.store.word_counts(train.rows, side).tolist()
        return commonest([dict(zip(utf8(train.store.words), times, strict=True))], MOST_WORDS, 1)

    return learn_pieces(counts(None), config, written=counts(1))


def in_pieces(part: Part, vocabulary: Vocabulary, max_length: int) -> TokenStore:
    """The part's whole store. As there, only the sources are cut."""
    pieces = Subwords(vocabulary).of_words(utf8(part.store.words))
    sides, cut = [], 0
    for words, is_source in zip(part.store.sides, (True, False), strict=True):
        offsets = np.r_[0, pieces.lengths(words.values).cumsum()][words.offsets]
        values, lengths = pieces.take(words.values) - FIRST_WORD_ID, np.diff(offsets)
        cut += int(np.sum(lengths > max_length))
        if is_source:
            values = values[np.arange(len(values)) - np.repeat(offsets[:-1], lengths) < max_length]
            offsets = np.r_[0, np.minimum(lengths, max_length).cumsum()]
        sides.append(Ragged(values, offsets))
    if cut := max(cut, part.store.cut):
        logger.warning(cut_note(part.data.name, cut, 2 * part.data.size, max_length))
    return dataclasses.replace(part.store, words=[*vocabulary.words], sides=tuple(sides), cut=cut)
