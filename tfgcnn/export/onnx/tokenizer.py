"""Bytes to tokens, as `engine/text/tokenizer.py` splits them.

No standard operator splits a string into characters, so all of it is arithmetic on one stream of
numbers, in which a separator comes before each text and after the last.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tfgcnn.export.onnx.arrays import (
    bounds_of,
    count,
    cumsum,
    diff,
    full,
    inserted,
    join,
    previous,
    ranges,
    take,
    where,
)
from tfgcnn.export.onnx.graph import BOOL, INT64, Value, cond, op
from tfgcnn.export.onnx.tables import by_code
from tfgcnn.export.onnx.unicode import decode
from tfgcnn.inference.keys import PLACE_FACTORS, PLACES
from tfgcnn.inference.unicode import CODES, FINAL_SIGMA, SIGMA, Characters, UnicodeTables

_SEPARATOR = -1  # As an index, it picks a table's last entry.
# A character's role. A mark that is attached to a symbol is part of its token, and starts none.
_STARTS_NONE, _LETTER, _ALONE = 0, 1, 2


class Tokens(NamedTuple):
    """Texts end to end. Each starts with a separator, which stands for the padding word.

    Attributes:
        symbols: int64 [characters], each code point plus 1; 0 for a space or a separator.
        hashes, starts, sizes: int64 [tokens]. A token's symbols lie at its start. A separator's
            hash and size are 0.
        bounds: int64 [texts + 1], of each text's tokens.
    """

    symbols: Value
    hashes: Value
    starts: Value
    sizes: Value
    bounds: Value

    @property
    def lengths(self) -> Value:
        return diff(self.bounds) - 1

    def at(self, places: Value, bounds: Value) -> "Tokens":
        columns = (take(column, places) for column in (self.hashes, self.starts, self.sizes))
        return Tokens(self.symbols, next(columns), next(columns), next(columns), bounds)


def tokenize(
    text: Value, lengths: Value, kind: str, max_length: int, unicode: UnicodeTables
) -> tuple[Tokens, Value]:
    """Takes uint8 [bytes] and int64 [texts]. Also returns bool [texts]: which were cut."""
    most, stream = max_length + 1, text.cast(INT64)
    tables = _Tables.of(kind, unicode)
    is_ascii = op.ReduceMax(join(np.zeros(1, np.uint8), text)).cast(INT64) < 0x80

    def any_texts() -> list[Value]:
        separators = bounds_of(lengths + 1)
        whole = inserted(stream, separators, full(count(separators), _SEPARATOR))
        symbols, roles = cond(
            is_ascii,
            lambda: _of_ascii(whole, tables),
            lambda: _of_unicode(whole, tables, unicode if kind == "word" else None),
        )
        hashes, starts, sizes = _split(symbols, roles)
        tokens = Tokens(symbols, hashes, starts, sizes, where(op.Equal(join(sizes, [0]), 0)))
        counts = diff(tokens.bounds)

        def cut() -> Sequence[Value]:
            return tokens.at(*ranges(tokens.bounds[:-1], op.Min(counts, most)))[1:]

        is_cut = op.ReduceMax(join(counts, [0])) > most
        return [symbols, *cond(is_cut, cut, lambda: tokens[1:]), counts > most]

    def one_short_ascii_text() -> list[Value]:
        symbols, roles = _of_ascii(join([_SEPARATOR], stream, [_SEPARATOR]), tables)
        hashes, starts, sizes = _split(symbols, roles)
        return [symbols, hashes, starts, sizes, join([0], count(hashes)), lengths < 0]

    # One text's wait is the number of nodes that it runs, so the usual text gets few.
    is_usual = op.Equal(count(lengths), 1) & is_ascii & (count(text) < most)
    *tokens, were_cut = cond(is_usual, one_short_ascii_text, any_texts)
    return Tokens(*tokens), were_cut


def _split(symbols: Value, roles: Value) -> tuple[Value, Value, Value]:
    """Returns the tokens' hashes, starts and sizes."""
    # A letter starts a token unless it follows a letter.
    edges = where(roles > op.BitwiseAnd(previous(roles, _ALONE), _LETTER))
    starts, ends = edges[:-1], edges[1:]
    places = cumsum(op.ScatterElements(full(count(symbols), 1), ends, starts - ends + 1))
    terms = symbols * take(PLACE_FACTORS, op.BitwiseAnd(places, PLACES - 1))
    totals = (op.CumSum(values, 0, exclusive=1) for values in (terms, op.Sign(symbols)))
    hashes, sizes = (take(sums, ends) - take(sums, starts) for sums in totals)
    return hashes, starts, sizes


class _Tables(NamedTuple):
    """Each code point's symbol and role, whatever its neighbours."""

    symbols: np.ndarray
    roles: np.ndarray

    @classmethod
    def of(cls, kind: str, unicode: UnicodeTables) -> "_Tables":
        codes = np.arange(CODES)
        if kind == "char":
            return cls(codes + 1, np.full(CODES, _ALONE))
        if kind == "word":
            codes, space, alone = unicode.characters()[:3]
        else:
            space, alone = np.isin(codes, list(b" \t\n\v\f\r")), np.zeros(CODES, bool)
        roles = np.select([space, alone], [_STARTS_NONE, _ALONE], _LETTER)
        return cls(np.where(space, 0, codes + 1), roles)


def _of_ascii(stream: Value, tables: _Tables) -> list[Value]:
    symbols, roles = (table[:0x80] for table in tables)
    return [take(np.r_[symbols, 0], stream), take(np.r_[roles, _ALONE], stream)]


def _of_unicode(stream: Value, tables: _Tables, unicode: UnicodeTables | None) -> list[Value]:
    """Only --tokens=word needs the `unicode` tables."""
    stream, places = decode(stream, unicode)
    codes, (all_symbols, all_roles) = take(stream, places), tables
    symbols, roles = _of_ascii(op.Min(stream, 0x7F), tables)
    # As a difference from the code, most pages of symbols are the same.
    changes = np.where(all_symbols, all_symbols - np.arange(CODES), -CODES)
    symbols = op.ScatterElements(symbols, places, op.Max(codes + by_code(changes, codes), 0))
    roles = op.ScatterElements(roles, places, by_code(all_roles, codes))
    if unicode is None:
        return [symbols, roles]
    characters = unicode.characters()
    marks, sigmas = (
        take(places, where(found))
        for found in (by_code(characters.mark, codes), op.Equal(codes, SIGMA))
    )
    [symbols] = cond(
        count(sigmas) > 0,
        lambda: [_with_final(sigmas, stream, symbols, characters)],
        lambda: [symbols],
    )
    return [symbols, _with_attached(marks, symbols, roles)]


def _with_attached(marks: Value, symbols: Value, roles: Value) -> Value:
    """A mark is attached if something stands alone before it, with only marks between."""
    before = marks - 1
    after_one = op.Equal(take(roles, before), _ALONE) & (take(symbols, before) > 0)
    new_run = before > previous(marks, -1)
    totals = bounds_of(after_one.cast(INT64))
    firsts = take(where(new_run), cumsum(new_run.cast(INT64)) - 1)
    is_free = op.Equal(totals[1:], take(totals, firsts))
    return op.ScatterElements(roles, marks, take(roles, marks) * is_free.cast(INT64))


def _with_final(sigmas: Value, stream: Value, symbols: Value, characters: Characters) -> Value:
    """A capital sigma is final if a cased letter comes before it, and none after."""
    codes = op.Max(stream, 0)
    counts = ~by_code(characters.ignorable, codes).cast(BOOL)
    cased = by_code(characters.cased, take(codes, where(counts)))
    ranks = take(bounds_of(counts.cast(INT64)), sigmas)
    finals = take(sigmas, where(take(cased, ranks - 1) > take(cased, ranks + 1)))
    return op.ScatterElements(symbols, finals, full(count(finals), FINAL_SIGMA + 1))
