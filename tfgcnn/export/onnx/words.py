"""Tokens to the rows of a model's tables, as `features/word_features.py` finds them."""

from typing import NamedTuple

import numpy as np

from tfgcnn.engine.text.long_numbers import FEWEST_DIGITS, FEWEST_IN_A_GROUP, digits
from tfgcnn.engine.text.vocabulary import FIRST_WORD_ID, PADDING_ID, UNKNOWN_ID
from tfgcnn.export.onnx.arrays import (
    bounds_of,
    count,
    diff,
    full,
    join,
    kept,
    owners,
    positions,
    previous,
    ranges,
    take,
)
from tfgcnn.export.onnx.graph import FLOAT, INT64, Value, constant, op
from tfgcnn.export.onnx.tables import KeyTable, by_code, integers, precomputed
from tfgcnn.export.onnx.tokenizer import Tokens
from tfgcnn.inference.frozen import FrozenClassifier
from tfgcnn.inference.keys import (
    INVERSE_POWERS,
    LONGEST_SPAN,
    LONGEST_WORD,
    POWERS,
    WORD_END,
    WORD_START,
    hashes_of,
    pair_keys,
)
from tfgcnn.tasks.classify.lexicon import ClassifierLexicon

# Stands after each word's spelling. A run that reaches it is in no table.
_BETWEEN_WORDS = 0x2545F4914F6CDD1D
_LAST_DIGIT_SYMBOL = 0xFFFF  # Every digit's is lower.
_PAIR_KEYS = 2**42  # Each pair has a range of keys to itself.
_MARKS = [ord(WORD_START) + 1, ord(WORD_END) + 1, _BETWEEN_WORDS]


class Rows(NamedTuple):
    """A ragged array of a table's rows, counted from 1. Those that are 0 were not found."""

    rows: Value
    bounds: Value

    def found(self) -> "Rows":
        places, bounds = kept(self.rows > 0, self.bounds)
        return Rows(take(self.rows, places), bounds)


class Words:
    """Numbers the words: 0 for a stranger, 1 for the separator, and then as the vocabulary does.

    The lexicon's rare words come last. A word's key is a FarmHash, which the graph cannot work
    out, so each word that is part of a stored n-gram has its key in the file.
    """

    def __init__(self, frozen: FrozenClassifier) -> None:
        self.lexicon = lexicon = ClassifierLexicon.of(frozen)
        words, summed = ["", *frozen.words, *frozen.rare_words], frozen.summed_ids
        self.size = len(words) + 1
        self._table, self._number_id = KeyTable(hashes_of(words)), lexicon.number_id
        keys = frozen.lookups["word_keys"]
        self._edge, self.keys = keys[:1], constant(np.r_[_BETWEEN_WORDS, keys])
        every = op.Range(0, self.size, 1)
        is_listed = (every >= FIRST_WORD_ID) & (every < lexicon.vocabulary.size)
        is_summed, is_separator = is_listed & (every < summed), op.Equal(every, 1)
        others = op.Where(is_separator, PADDING_ID, UNKNOWN_ID)
        self.ids = precomputed(op.Where(is_listed, every, others))
        self.summed_ids = precomputed(op.Where(is_summed, every, PADDING_ID))
        is_unspelled = is_summed | is_separator
        if self._number_id:
            is_unspelled |= op.Equal(every, self._number_id)
        self.is_spelled = precomputed(~is_unspelled)

    def numbers(self, tokens: Tokens) -> Value:
        """Returns int64 [tokens]."""
        numbers = self._table(tokens.hashes)
        if not self._number_id:
            return numbers
        is_digit = np.zeros(_LAST_DIGIT_SYMBOL + 1, np.int64)
        is_digit[[ord(digit) + 1 for digit in digits()]] = 1
        before = bounds_of(by_code(is_digit, op.Min(tokens.symbols, _LAST_DIGIT_SYMBOL)))
        counts = take(before, tokens.starts + tokens.sizes) - take(before, tokens.starts)
        fewest = op.Where(op.Equal(counts, tokens.sizes), FEWEST_IN_A_GROUP, FEWEST_DIGITS)
        return op.Where(op.Equal(numbers, 0) & (counts >= fewest), self._number_id, numbers)

    def keys_with_next(self, numbers: Value) -> Value:
        """So a text's first and last words also pair with the padding."""
        keys = take(self.keys, numbers)
        return pair_keys(keys, join(keys[1:], self._edge))

    def keys_with_previous(self, numbers: Value) -> Value:
        keys = take(self.keys, numbers)
        return pair_keys(previous(keys, 0), keys)


class Spellings:
    """The characters of some tokens, each word with its marks."""

    def __init__(self, tokens: Tokens, places: Value) -> None:
        sizes = op.Min(take(tokens.sizes, places), LONGEST_WORD)
        # For each size of word, where each place of its spelling is read from.
        size, place = np.ogrid[: LONGEST_WORD + 1, : LONGEST_WORD + len(_MARKS)]
        is_letter = (place > 0) & (place <= size)
        offsets = np.where(is_letter, len(_MARKS) + place - 1, np.maximum(place - size, 0))
        starts = op.Unsqueeze(take(tokens.starts, places), [1])
        sources = starts * op.Gather(integers(is_letter), sizes) + op.Gather(
            integers(offsets), sizes
        )
        is_used = op.Reshape(op.Gather(place < size + len(_MARKS), sizes), [-1])
        self._symbols = take(join(_MARKS, tokens.symbols), op.Compress(sources, is_used))
        self._bounds = bounds_of(sizes + len(_MARKS))

    def _keys(self, shortest: int, longest: int) -> Value:
        """Returns int64 [places * lengths], the key of each run from each place."""
        lengths, places = np.arange(shortest, longest + 1), np.arange(longest)
        powers = POWERS[:longest] * (places < lengths[:, None])
        # Copies end to end, cut into rows that are one longer: each row starts one place later.
        after = [_BETWEEN_WORDS] * longest
        windows = op.Reshape(join(*[self._symbols, after] * longest, after), [longest, -1])
        return op.Reshape(op.Transpose(powers @ windows), [-1])[: -(longest + 1) * len(lengths)]

    def runs(self, table: KeyTable, shortest: int, longest: int) -> Rows:
        """For each word, its runs of so many characters."""
        return Rows(table(self._keys(shortest, longest)), self._bounds * (longest - shortest + 1))

    def pieces(self, table: KeyTable) -> Rows:
        """Takes the longest piece at each word's start, and so on, as `cut_into_pieces` does."""
        places, words = positions(self._symbols), owners(self._bounds)
        offsets = op.Min(places - take(self._bounds, words), LONGEST_SPAN - 1)
        # Every run inside a word, by its start and end. Its key is a difference of running sums.
        ends, bounds = ranges(places + 1, take(self._bounds[1:], words) - 1 - places)
        starts, sums = owners(bounds), bounds_of(self._symbols * take(POWERS, offsets))
        shifts = take(take(INVERSE_POWERS, offsets), starts)
        rows = table((take(sums, ends) - take(sums, starts)) * shifts)
        # The runs from one start come shortest first, so the last that is found is the longest.
        found, bounds = kept(rows > 0, bounds)
        lasts = take(join([0], found + 1), bounds[1:]) * op.Sign(diff(bounds))
        longest = take(join([0], rows), lasts)
        next_places = op.Max(take(join([0], ends), lasts), places + 1)
        # Every word's end leads to the next word's start. Each round doubles the length of a leap.
        leap, reached = join(next_places, count(places)), self._bounds
        for _ in range((LONGEST_SPAN - 1).bit_length()):
            reached, leap = join(reached, take(leap, reached)), take(leap, leap)
        taken = op.ScatterElements(full(count(leap), 0), reached, full(count(reached), 1))
        return Rows(longest * taken[:-1], self._bounds)


class Sides(NamedTuple):
    """The first texts of all pairs come first, and then the second ones.

    Attributes:
        pairs, sides: int64 [tokens], each token's pair, and 0 or 1 for its text there.
    """

    pairs: Value
    sides: Value

    @classmethod
    def of(cls, tokens: Tokens) -> "Sides":
        texts, size = owners(tokens.bounds), op.Max(count(tokens.bounds) / 2, 1)
        return cls(texts % size, texts / size)

    def in_both(self, keys: Value) -> Value:
        """Whether the other text has that int64 [tokens] too."""
        by_pair = self.pairs * _PAIR_KEYS + op.BitwiseAnd(keys, _PAIR_KEYS - 1)
        # One more key, since an empty batch would have none.
        distinct, _, groups = op.Unique(join(by_pair, [0]), outputs=3)
        cells, ones = groups[:-1] * 2 + self.sides, full(count(keys), 1)
        seen = op.ScatterElements(full(count(distinct) * 2, 0), cells, ones)
        return take(seen, op.BitwiseXor(cells, 1)) > 0


def overlap(tokens: Tokens, known: Value) -> tuple[Value, Value]:
    """As `features/overlap.py`: bool [tokens], and float32 [pairs, figures]."""
    sides, hashes, lengths = Sides.of(tokens), tokens.hashes, tokens.lengths
    words = known & sides.in_both(hashes)
    neighbours = known & previous(known, False)
    neighbours &= sides.in_both(pair_keys(previous(hashes, 0), hashes))
    figures = []
    for shared, size in ((words, lengths), (neighbours, op.Max(lengths - 1, 0))):
        hits = diff(take(bounds_of(shared.cast(INT64)), tokens.bounds)).cast(FLOAT)
        total = size.cast(FLOAT)
        figures += [2.0 * hits / op.Max(total, 1.0) - 1.0, op.Log(1.0 + total - hits) - 1.0]
    by_text = op.Concat(*(op.Unsqueeze(figure, [1]) for figure in figures), axis=1)
    return words, op.Concat(*halves(by_text), axis=1)


def halves(by_text: Value) -> tuple[Value, Value]:
    """The rows of the pairs' first texts, and those of their second ones."""
    pairs = count(by_text) / 2
    return by_text[:pairs], by_text[pairs:]
