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
)
from tfgcnn.export.onnx.graph import DOUBLE, FLOAT, INT64, Value, cond, constant, in_steps, op
from tfgcnn.export.onnx.tables import KeyTable, integers, precomputed, weight
from tfgcnn.export.onnx.tokenizer import Tokens
from tfgcnn.export.onnx.words import Rows, Sides, Spellings, Words, halves
from tfgcnn.inference.frozen import FrozenClassifier
from tfgcnn.inference.keys import CHARACTER_NGRAMS, rarities

# From a row's `views` to what it adds if only the first text has it, only the second, or both.
_CASES = np.array([[1, -0.5, 0], [1, 0.5, 0], [0, 0, 0.5]], np.float32)
_HASH_BITS = 39
_WIDE, _BLOCK = 16, 8  # From so many outputs on, blocks of so many rows pay.
_BLOCKS_AT_ONCE = 256


class _Ngrams(NamedTuple):
    """Each text's rows. The first two are scaled to unit length together, as are the last two."""

    words: Rows
    neighbours: Rows
    summed: Rows  # Rows of the known words' sums, which come after the n-grams' rows.
    runs: Rows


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
        table, outputs = _table(frozen), frozen.outputs

        def of_many() -> list[Value]:
            return [_sums(table, self._ngrams(tokens, numbers, neighbours), outputs)]

        def of_one() -> list[Value]:
            return [self._sums_of_one(table, tokens, numbers, neighbours)]

        is_one = op.Equal(count(tokens.bounds), 2)
        [sums] = of_many() if frozen.metadata.pairs else cond(is_one, of_one, of_many)
        weights, squares = op.Split(sums.cast(FLOAT), [outputs, 1], axis=2, outputs=2)
        # The least square of an n-gram is 1.
        margins = op.ReduceSum(weights / op.Sqrt(op.Max(squares, 1.0)), [0], keepdims=0)
        if figures is not None:
            margins = (
                op.Add(*halves(margins)) + figures @ weight(frozen.weights["linear.overlap"])
            ) / 2.0
        return margins + frozen.floats("linear.bias")

    def _sums_of_one(self, table: Value, tokens: Tokens, numbers: Value, pairs: Value) -> Value:
        """What `_sums` gives for a single text, in half the nodes."""
        _, firsts = op.Unique(tokens.hashes, outputs=2)
        numbers = take(numbers, firsts)
        runs, _ = self._runs(tokens, op.Compress(firsts, take(self._words.is_spelled, numbers)))
        words = join(take(self._singles, numbers), op.Unique(pairs))
        characters = join(take(self._summed, numbers), runs)
        sums = (op.ReduceSum(op.Gather(table, x).cast(DOUBLE), [0]) for x in (words, characters))
        return op.Unsqueeze(join(*sums), [1])

    def _runs(self, tokens: Tokens, places: Value) -> list[Value]:
        return cond(
            count(places) > 0,
            lambda: Spellings(tokens, places).runs(self._keys, *CHARACTER_NGRAMS),
            lambda: [places, count(places)],
        )

    def _ngrams(self, tokens: Tokens, numbers: Value, neighbours: Value) -> _Ngrams:
        order, is_new_word, is_new_pair = self._sorted(tokens, numbers, neighbours)
        # A repeated word becomes the separator, which has no rows and is not spelled.
        numbers = (take(numbers, order) - 1) * is_new_word + 1
        neighbours = take(neighbours, order) * is_new_pair
        spelled, spelled_bounds = kept(take(self._words.is_spelled, numbers), tokens.bounds)
        runs, run_bounds = self._runs(tokens, take(order, spelled))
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
        of_tokens = (Rows(rows, tokens.bounds) for rows in (singles, neighbours, summed))
        return _Ngrams._make([*of_tokens, Rows(runs, take(run_bounds, spelled_bounds))])

    def _sorted(self, tokens: Tokens, numbers: Value, neighbours: Value) -> tuple[Value, ...]:
        """A word, or a pair of them, counts once in a text. One sort finds the copies of both.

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


def _case(rows: Value, cases: Value) -> Value:
    return (rows * len(_CASES) + cases) * op.Sign(rows)


def _rarities(frozen: FrozenClassifier) -> Value:
    """Returns float32 [1 + ngrams]. The commonest come first, so equal values lie together."""
    values = np.r_[np.float32(0), rarities(frozen.lookups["shares"])]
    bounds = np.flatnonzero(np.diff(values, prepend=-1, append=-1))
    return take(values[bounds[:-1]], owners(constant(bounds)))


def _table(frozen: FrozenClassifier) -> Value:
    """A row for nothing, for each n-gram and for each known word: its weights, then its square."""
    table, known_squares = frozen.weights["linear.table"], frozen.lookups["squares"]
    shape = table.shape[1:]
    column = [-1, *[1] * len(shape)]
    rarity = op.Reshape(precomputed(_rarities(frozen)), column)
    parts = (
        np.zeros((1, *shape), np.float32),
        weight(table, rarity[1:]),
        weight(frozen.weights["linear.sums"]),
    )
    rows, squares = join(*parts), join(rarity * rarity, known_squares.reshape(column))
    if frozen.metadata.pairs:
        rows = op.Flatten(_CASES @ rows, axis=2)
        squares = op.Flatten(op.Expand(squares, [1, len(_CASES), 1]), axis=2)
    return precomputed(op.Concat(rows, squares, axis=1))


def _sums(table: Value, ngrams: _Ngrams, outputs: int) -> Value:
    rows, bounds = _joined(ngrams)
    if outputs < _WIDE:
        return _by_level(op.Gather(table, join([0], rows)), bounds)
    blocks, bounds = _in_blocks(Rows(rows, bounds).found())
    return _by_level(_block_sums(table, blocks), bounds)


def _joined(ngrams: _Ngrams) -> Rows:
    """The four kinds end to end. Each keeps its own first and last bound."""
    size, bounds = count(ngrams.words.rows), ngrams.words.bounds
    starts = [bounds, second := bounds + size, third := second + size]
    return Rows(
        join(*(kind.rows for kind in ngrams)), join(*starts, ngrams.runs.bounds + third[-1:])
    )


def _in_blocks(bags: Rows) -> Rows:
    """Pads each bag to whole blocks, int64 [1 + blocks, _BLOCK], after one that is empty.

    Adding up a block first spares the running sums most of their work on wide rows.
    """
    sizes = diff(bags.bounds)
    bounds = bounds_of((sizes + (_BLOCK - 1)) / _BLOCK)
    firsts = (bounds + 1) * _BLOCK
    rows = op.ScatterElements(full(firsts[-1:], 0), ranges(firsts[:-1], sizes)[0], bags.rows)
    return Rows(op.Reshape(rows, [-1, _BLOCK]), bounds)


def _block_sums(table: Value, blocks: Value) -> Value:
    """A few at a time, so that the gathered rows stay in the processor's cache."""

    def step(start: Value) -> tuple[Value, Value]:
        some = blocks[start : (end := start + _BLOCKS_AT_ONCE)]
        rows = op.Flatten(op.Gather(table, op.Transpose(some)))
        return end, op.Reshape(np.ones((1, _BLOCK), np.float32) @ rows, join(count(some), [-1]))

    return in_steps(count(blocks), step)


def _by_level(rows: Value, bounds: Value) -> Value:
    """Returns float64 [2, texts, channels]: each text's sums over its words and its characters."""
    sums = op.ReduceSum(running_sums(rows, op.Reshape(bounds, [2, 2, -1])), [1], keepdims=0)
    return sums[:, 1:] - sums[:, :-1]


def _sparse_logits(frozen: FrozenClassifier, ngrams: _Ngrams) -> Value:
    outputs, (rows, bounds) = frozen.outputs, _joined(ngrams).found()
    rarity = take(precomputed(_rarities(frozen)), join([0], rows))
    sums = _by_level(
        op.Concat(*(op.Unsqueeze(x, [1]) for x in (rarity, rarity * rarity)), axis=1), bounds
    )
    sums = sums.cast(FLOAT)
    scales = 1.0 / op.Sqrt(op.Max(sums[:, :, 1:], 1.0))
    # Between two kinds of rows, `bounds` has one more row, which is empty.
    bags, each = owners(bounds), count(ngrams.words.bounds)
    texts, batch = bags % each, each - 1
    shares = rarity[1:] * take(op.Reshape(scales, [-1]), bags / (2 * each) * batch + texts)
    sizes = integers(np.diff(frozen.lookups["bounds"], prepend=0))
    places, spread = ranges(take(bounds_of(sizes), rows), take(sizes, rows))
    logits = constant(frozen.floats("linear.bias"))
    if "linear.totals" in frozen.weights:
        totals = op.ReduceSum(sums[:, :, :1] * scales, [0], keepdims=0)
        logits -= totals * frozen.floats("linear.totals")
    labels, entries = integers(frozen.lookups["labels"] + 1) - 1, owners(spread)
    table = op.Reshape(weight(frozen.weights["linear.table"]), [-1])
    table = precomputed(table * (labels >= 0).cast(FLOAT))
    cells = take(texts, entries) * outputs + take(precomputed(op.Max(labels, 0)), places)
    amounts = take(table, places) * take(shares, entries)
    added = op.ScatterElements(
        full(batch * outputs, np.float32(0)), cells, amounts, reduction="add"
    )
    return op.Reshape(added, [-1, outputs]) + logits
