"""The linear path's share of the logits, as `tasks/classify/forward.py` gives it."""

from typing import NamedTuple

import numpy as np

from tfgcnn.export.onnx.arrays import (
    bounds_of,
    count,
    cumsum,
    diff,
    full,
    join,
    kept,
    owners,
    previous,
    ranges,
    running_sums,
    sort,
    take,
    where,
)
from tfgcnn.export.onnx.graph import DOUBLE, FLOAT, INT64, Value, cond, constant, in_steps, op
from tfgcnn.export.onnx.tables import KeyTable, integers, precomputed, weight
from tfgcnn.export.onnx.tokenizer import Tokens
from tfgcnn.export.onnx.words import Sides, Spellings, Words, halves
from tfgcnn.inference.frozen import FrozenClassifier
from tfgcnn.inference.keys import CHARACTER_NGRAMS, rarities
from tfgcnn.tasks.classify.core_model import linear_table

# From a row's `views` to what it adds if only the first text has it, only the second, or both.
_CASES = np.array([[1, -0.5, 0], [1, 0.5, 0], [0, 0, 0.5]], np.float32)
_HASH_BITS = 39
_WIDE, _BLOCK = 16, 8  # From so many outputs on, blocks of so many rows pay.
_BLOCKS_AT_ONCE = 256


class _Ngrams(NamedTuple):
    """Four kinds of rows end to end, each kind with its own first and last bound.

    Each text's words and pairs of words are scaled to unit length together. So are the sums of its
    known words, whose rows come after the n-grams', and the other words' runs of characters.

    Attributes:
        counts: int64 [entries], how often the text has each row's word or pair.
    """

    rows: Value
    bounds: Value
    counts: Value

    def found(self) -> "_Ngrams":
        places, bounds = kept(self.rows > 0, self.bounds)
        return _Ngrams(take(self.rows, places), bounds, take(self.counts, places))


class _Tables(NamedTuple):
    """A row for nothing, for each n-gram and for each known word: [rows, outputs] and [rows]."""

    weights: Value
    squares: Value


class LinearPath:
    def __init__(self, frozen: FrozenClassifier, words: Words) -> None:
        self._frozen, self._words, size = frozen, words, len(words.lexicon.ngrams)
        self._keys = KeyTable(words.lexicon.ngrams, words.lexicon.shares > 0)
        # Each word's own row, and the row of its sums.
        self._singles = precomputed(self._keys(words.keys))
        self._summed = precomputed(words.summed_ids + op.Sign(words.summed_ids) * (size + 1))

    def logits(self, tokens: Tokens, numbers: Value, figures: Value | None) -> Value:
        """Returns float32 [batch, outputs]. Pairs bring the `figures` of their overlap."""
        frozen = self._frozen
        neighbours = self._keys(self._words.keys_with_next(numbers))
        if len(frozen.lookups["bounds"]):
            return _sparse_logits(frozen, self._ngrams(tokens, numbers, neighbours))
        tables = _tables(frozen)

        def of_many() -> list[Value]:
            return _sums(tables, self._ngrams(tokens, numbers, neighbours), frozen.outputs)

        def of_one() -> list[Value]:
            return self._sums_of_one(tables, tokens, numbers, neighbours)

        is_one = op.Equal(count(tokens.bounds), 2)
        sums = of_many() if frozen.metadata.pairs else cond(is_one, of_one, of_many)
        weights, squares = (part.cast(FLOAT) for part in sums)
        # The least square of an n-gram is 1.
        margins = op.ReduceSum(weights / op.Sqrt(op.Max(squares, 1.0)), [0], keepdims=0)
        if figures is not None:
            margins = (
                op.Add(*halves(margins)) + figures @ weight(frozen.weights["linear.overlap"])
            ) / 2.0
        return margins + frozen.floats("linear.bias")

    def _sums_of_one(
        self, tables: _Tables, tokens: Tokens, numbers: Value, pairs: Value
    ) -> list[Value]:
        """What `_sums` gives for a single text, in half the nodes."""
        _, firsts, _, counts = op.Unique(tokens.hashes, outputs=4)
        pairs, _, _, pair_counts = op.Unique(pairs, outputs=4)
        numbers = take(numbers, firsts)
        spelled = where(take(self._words.is_spelled, numbers))
        runs, _, run_counts = self._runs(tokens, take(firsts, spelled), take(counts, spelled))
        levels = (
            (join(take(self._singles, numbers), pairs), join(counts, pair_counts)),
            (join(take(self._summed, numbers), runs), join(counts, run_counts)),
        )
        weights, squares = [], []
        for rows, times in levels:
            frequencies = op.Unsqueeze(_frequencies(self._counted(times)), [0]).cast(DOUBLE)
            weights.append(frequencies @ op.Gather(tables.weights, rows).cast(DOUBLE))
            own_squares = op.Unsqueeze(take(tables.squares, rows), [1]).cast(DOUBLE)
            squares.append((frequencies * frequencies) @ own_squares)
        return [op.Unsqueeze(join(*sums), [1]) for sums in (weights, squares)]

    def _runs(self, tokens: Tokens, places: Value, counts: Value) -> list[Value]:
        """The rows of those tokens' runs, their bounds, and for each run its token's count."""

        def spell() -> list[Value]:
            rows, bounds = Spellings(tokens, places).runs(self._keys, *CHARACTER_NGRAMS)
            return [rows, bounds, take(counts, owners(bounds))]

        return cond(count(places) > 0, spell, lambda: [places, count(places), places])

    def _counted(self, counts: Value) -> Value:
        return counts if self._frozen.network["counts_repeats"] else op.Min(counts, 1)

    def _ngrams(self, tokens: Tokens, numbers: Value, neighbours: Value) -> _Ngrams:
        order, is_new_word, is_new_pair = self._sorted(tokens, numbers, neighbours)
        counts, pair_counts = _copies(is_new_word), _copies(is_new_pair)
        # A repeated word becomes the separator, which has no rows and is not spelled.
        numbers = (take(numbers, order) - 1) * is_new_word + 1
        neighbours = take(neighbours, order) * is_new_pair
        spelled, spelled_bounds = kept(take(self._words.is_spelled, numbers), tokens.bounds)
        runs, run_bounds, run_counts = self._runs(
            tokens, take(order, spelled), take(counts, spelled)
        )
        singles, summed = take(self._singles, numbers), take(self._summed, numbers)
        if self._frozen.metadata.pairs:
            sides = Sides.of(tokens)
            of_word, of_pair = (
                op.Where(sides.in_both(values), 2, sides.sides)
                for values in (take(tokens.hashes, order), neighbours)
            )
            singles, summed = (_case(rows, of_word) for rows in (singles, summed))
            neighbours = _case(neighbours, of_pair)
            runs = _case(runs, take(take(of_word, spelled), owners(run_bounds)))
        size, first = count(numbers), tokens.bounds
        second, third = first + size, first + 2 * size
        return _Ngrams(
            join(singles, neighbours, summed, runs),
            join(first, second, third, take(run_bounds, spelled_bounds) + 3 * size),
            self._counted(join(counts, pair_counts, counts, run_counts)),
        )

    def _sorted(self, tokens: Tokens, numbers: Value, neighbours: Value) -> tuple[Value, ...]:
        """One sort brings together a text's copies of a word, and those of a pair of words.

        It goes by text, word and pair. A stranger has no pair, and so has room for its hash.

        Returns:
            The tokens' order, and in that order 1 for each first word and for each first pair.
        """
        words, rows = self._words.size, len(self._words.lexicon.ngrams) + 1
        least = 2 ** max(_HASH_BITS, (words * rows).bit_length())
        masks = op.Pad([least - 1], [0, words - 1])
        firsts = join([0], op.Range(least, least + (words - 1) * rows, rows))
        keys = cumsum(op.Equal(tokens.sizes, 0).cast(INT64) * (2 * least))
        keys += take(firsts, numbers) + op.BitwiseAnd(tokens.hashes, take(masks, numbers))
        with_pairs, order = sort(keys + neighbours)
        return order, _rises(take(keys, order)), _rises(with_pairs)


def _rises(keys: Value) -> Value:
    return (keys > previous(keys, 0)).cast(INT64)


def _frequencies(counts: Value) -> Value:
    return 1.0 + op.Log(counts.cast(FLOAT))


def _copies(is_first: Value) -> Value:
    """For each of some sorted items, how many are equal to it."""
    sizes = diff(join(where(is_first), count(is_first)))
    return take(sizes, cumsum(is_first) - 1)


def _case(rows: Value, cases: Value) -> Value:
    return (rows * len(_CASES) + cases) * op.Sign(rows)


def _rarities(frozen: FrozenClassifier) -> Value:
    """Returns float32 [1 + ngrams]. The commonest come first, so equal values lie together."""
    values = np.r_[np.float32(0), rarities(frozen.lookups["shares"])]
    bounds = np.flatnonzero(np.diff(values, prepend=-1, append=-1))
    return take(values[bounds[:-1]], owners(constant(bounds)))


def _tables(frozen: FrozenClassifier) -> _Tables:
    table, known_squares = frozen.weights["linear.table"], frozen.lookups["squares"]
    shape, rarity = table.shape[1:], precomputed(_rarities(frozen))
    rows = join(
        np.zeros((1, *shape), np.float32),
        weight(table, op.Reshape(rarity[1:], [-1, *[1] * len(shape)])),
        weight(frozen.weights["linear.sums"]),
    )
    squares = join(rarity * rarity, known_squares)
    if frozen.metadata.pairs:
        rows = op.Flatten(_CASES @ rows, axis=2)
        squares = op.Reshape(op.Expand(op.Unsqueeze(squares, [1]), [1, len(_CASES)]), [-1])
    return _Tables(precomputed(rows), precomputed(squares))


def _sums(tables: _Tables, ngrams: _Ngrams, outputs: int) -> list[Value]:
    """Returns float64 [2, texts, outputs] of the weights, and [2, texts, 1] of their squares."""
    if outputs >= _WIDE:
        ngrams = ngrams.found()
    rows, counts = join([0], ngrams.rows), join([1], ngrams.counts)
    squares = op.Unsqueeze(take(tables.squares, rows), [1])
    if outputs >= _WIDE:
        blocks, frequencies = _in_blocks(ngrams), op.Unsqueeze(_frequencies(counts), [1])
        weights = _by_level(_block_sums(tables.weights, blocks), blocks.bounds)
        return [weights, _by_level(squares * frequencies * frequencies, ngrams.bounds)]
    # Broadcasting is slow along a short axis, so each count's row of factors is looked up.
    each = op.Unsqueeze(_frequencies(op.Range(0, op.ReduceMax(counts, keepdims=0), 1) + 1), [1])
    factors = op.Gather(op.Concat(op.Expand(each, [1, outputs]), each * each, axis=1), counts - 1)
    both = op.Concat(op.Gather(tables.weights, rows), squares, axis=1) * factors
    return op.Split(_by_level(both, ngrams.bounds), [outputs, 1], axis=2, outputs=2)


def _in_blocks(bags: _Ngrams) -> _Ngrams:
    """Pads each bag to whole blocks, [1 + blocks, _BLOCK], after one that is empty.

    Adding up a block first spares the running sums most of their work on wide rows.
    """
    sizes = diff(bags.bounds)
    bounds = bounds_of((sizes + (_BLOCK - 1)) / _BLOCK)
    firsts = (bounds + 1) * _BLOCK
    places, _ = ranges(firsts[:-1], sizes)
    rows, counts = (
        op.Reshape(op.ScatterElements(full(firsts[-1:], padding), places, values), [-1, _BLOCK])
        for values, padding in ((bags.rows, 0), (bags.counts, 1))
    )
    return _Ngrams(rows, bounds, counts)


def _block_sums(table: Value, blocks: _Ngrams) -> Value:
    """A few at a time, so that the gathered rows stay in the processor's cache."""

    def step(start: Value) -> tuple[Value, Value]:
        end = start + _BLOCKS_AT_ONCE
        frequencies = op.Unsqueeze(_frequencies(blocks.counts[start:end]), [1])
        return end, op.Squeeze(frequencies @ op.Gather(table, blocks.rows[start:end]), [1])

    return in_steps(count(blocks.rows), step)


def _by_level(rows: Value, bounds: Value) -> Value:
    """Returns float64 [2, texts, channels]: each text's sums over its words and its characters."""
    sums = op.ReduceSum(running_sums(rows, op.Reshape(bounds, [2, 2, -1])), [1], keepdims=0)
    return sums[:, 1:] - sums[:, :-1]


def _sparse_logits(frozen: FrozenClassifier, ngrams: _Ngrams) -> Value:
    outputs, (rows, bounds, counts) = frozen.outputs, ngrams.found()
    rarity = take(precomputed(_rarities(frozen)), join([0], rows))
    rarity *= _frequencies(join([1], counts))
    sums = _by_level(
        op.Concat(*(op.Unsqueeze(x, [1]) for x in (rarity, rarity * rarity)), axis=1), bounds
    )
    sums = sums.cast(FLOAT)
    scales = 1.0 / op.Sqrt(op.Max(sums[:, :, 1:], 1.0))
    # Between two kinds of rows, `bounds` has one more row, which is empty.
    bags, each = owners(bounds), count(bounds) / 4
    texts, batch = bags % each, each - 1
    shares = rarity[1:] * take(op.Reshape(scales, [-1]), bags / (2 * each) * batch + texts)
    sizes = integers(np.diff(frozen.lookups["bounds"], prepend=0))
    places, spread = ranges(take(bounds_of(sizes), rows), take(sizes, rows))
    logits = constant(frozen.floats("linear.bias"))
    if "linear.totals" in frozen.weights:
        totals = op.ReduceSum(sums[:, :, :1] * scales, [0], keepdims=0)
        logits -= totals * frozen.floats("linear.totals")
    labels, entries = integers(np.maximum(frozen.lookups["labels"], 0)), owners(spread)
    table = op.Reshape(weight(linear_table(frozen)), [-1])
    cells = take(texts, entries) * outputs + take(labels, places)
    amounts = take(table, places) * take(shares, entries)
    added = op.ScatterElements(
        full(batch * outputs, np.float32(0)), cells, amounts, reduction="add"
    )
    return op.Reshape(added, [-1, outputs]) + logits
