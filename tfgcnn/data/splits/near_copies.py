"""Finding near copies, such as a text with "Re: " before it or a signature after it.

A text is the set of its words and pairs of neighbouring words (its shingles). Each weighs its
squared inverse document frequency, so a greeting or a signature that many texts share counts for
little. A text is a near copy of a lighter one if it contains most of that one's weight, or
if half of its own is in a passage that hardly any other text has.

Time and memory are linear in the words. Each text is filed under its few rarest shingles, and is
compared with a bounded number of the texts that are filed under any of its own.
"""

import array
import hashlib
import re
import zlib
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from tfgcnn.base.log import logger
from tfgcnn.data.labels.names import plain_form

_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u9fff"
_PUNCTUATION = "!-/:-@\\[-`{-~\u2000-\u206f\u3000-\u303f"
_WORD = re.compile(f"[^\\W_{_UNSPACED}]+|[^\\s{_PUNCTUATION}]")
_MOST_CHARACTERS = 50_000  # That are read of a text.

_CONTAINED = 0.85  # The share of the shorter text's weight that the longer one must have.
# A short phrase may turn up in other texts by chance. So the shared part must be this much of the
# longer text too, or else weigh as much as this many shingles that only one text has.
_SHARE_OF_LONGER, _RARE_SHINGLES = 0.5, 2
# Copies may each have a name or a ticket's number of their own. They must then share this many
# shingles that at most so many texts have.
_PASSAGE_SHINGLES, _PASSAGE_HOLDERS = 5, 4
_FEWEST_TEXTS = 1000  # Among fewer, having a shingle alone says little.

_ANCHORS, _TEXTS_PER_ANCHOR, _CANDIDATES = 3, 4, 8
_LARGEST_CHAIN = 0.1  # Of the rows.
_MOST_COLUMN_BITS = 25
_CHUNK_SHINGLES = 1 << 18
_ODD = np.uint32(0x9E3779B1)


def near_copy_groups(texts: Iterable[str]) -> np.ndarray:
    """Returns int [texts], equal for near copies. A split or fold must keep each group whole."""
    words, lengths, numbers = _distinct_texts(texts)
    if not len(numbers):
        return numbers
    parents = _originals(_shingles(words, lengths))
    while not np.array_equal(grandparents := parents[parents], parents):
        parents = grandparents
    return parents[numbers]


def side_groups(rows: Iterable[Sequence[str]]) -> np.ndarray:
    """The same for rows of one text each, or of two. Returns int [rows, texts in a row]."""
    sides = 1

    def texts() -> Iterator[str]:
        nonlocal sides
        for row in rows:
            sides = len(row)
            yield from row

    return near_copy_groups(texts()).reshape(-1, sides)


def row_groups(sides: np.ndarray, groups: np.ndarray | None = None) -> np.ndarray:
    """Maps `side_groups` to int [rows]. Pairs are near copies only if both of their texts are.

    Rows with equal values in int [rows] `groups` are kept together too. If copies would chain too
    many groups together, as "thanks" from every customer does, the groups alone decide.
    """
    copies = sides[:, 0]
    if sides.shape[1] > 1:
        copies = np.unique(sides @ [sides.size, 1], return_inverse=True)[1]
    if groups is None:
        return copies
    first_group = copies.max() + 1
    nodes = first_group + np.unique(groups, return_inverse=True)[1]
    links = sparse.coo_array((np.ones(len(copies), bool), (copies, nodes)), (nodes.max() + 1,) * 2)
    joined = connected_components(links, directed=False)[1][copies]
    largest_alone = max(np.bincount(nodes).max(), np.bincount(copies).max())
    if np.bincount(joined).max() <= max(_LARGEST_CHAIN * len(joined), 2 * largest_alone):
        return joined
    logger.warning("So many groups share texts that their copies may lie on both sides of a split.")
    return groups


def _distinct_texts(texts: Iterable[str]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Texts with the same words are one.

    Returns:
        The distinct texts' word hashes end to end, their lengths, and each text's number.
    """
    words, lengths, numbers = array.array("I"), array.array("q"), array.array("q")
    seen: dict[bytes, int] = {}
    for text in texts:
        plain = plain_form(text[:_MOST_CHARACTERS])
        joined = " ".join(_WORD.findall(plain) or [plain]).encode("utf-8", "surrogatepass")
        number = seen.setdefault(hashlib.blake2b(joined, digest_size=8).digest(), len(seen))
        numbers.append(number)
        if number == len(lengths):
            own = joined.split(b" ")
            words.extend(map(zlib.crc32, own))
            lengths.append(len(own))
    return np.asarray(words), np.asarray(lengths), np.asarray(numbers)


def _shingles(words: np.ndarray, lengths: np.ndarray) -> sparse.csr_array:
    """Returns bool [texts, hashed shingles]."""
    bits = min(max((16 * len(words)).bit_length(), 20), _MOST_COLUMN_BITS)
    ends = np.cumsum(lengths)
    hashes = np.stack([words, words], axis=1)
    hashes[:-1, 1] *= _ODD
    hashes[:-1, 1] += words[1:]
    hashes[ends - 1, 1] = words[ends - 1]  # A text's last word starts no pair.
    hashes *= _ODD
    hashes >>= 32 - bits
    index_type = np.int32 if hashes.size < 2**31 else np.int64
    columns, bounds = hashes.view(np.int32).ravel(), (2 * np.r_[0, ends]).astype(index_type)
    matrix = sparse.csr_array((np.ones(hashes.size, bool), columns, bounds), (len(ends), 1 << bits))
    matrix.sum_duplicates()
    return matrix


def _originals(shingles: sparse.csr_array) -> np.ndarray:
    """For each text, the lighter one that it shares most with, if it is a near copy; or itself."""
    texts, holders = shingles.shape[0], np.zeros(shingles.shape[1], np.int32)
    np.add.at(holders, shingles.indices, np.int32(1))
    distinctive = _RARE_SHINGLES * np.log(max(texts, _FEWEST_TEXTS)) ** 2

    def weight_of(rows: sparse.csr_array) -> np.ndarray:
        rarities = np.log((texts + 1) / holders[rows.indices]) ** 2
        return np.bincount(_row_numbers(rows), rarities, rows.shape[0])

    weights = np.concatenate([weight_of(rows) for _, rows in _chunks(shingles)])
    ranks = np.argsort(np.argsort(weights, kind="stable"))
    columns, index = _anchor_index(shingles, holders, ranks)
    originals = np.arange(texts)
    if not len(columns):
        return originals
    for start, rows in _chunks(shingles):
        longer, shorter = _candidates(rows, columns, index)
        is_lighter = ranks[shorter] < ranks[start + longer]
        longer, shorter = longer[is_lighter], shorter[is_lighter]
        both = rows[longer].multiply(shingles[shorter])
        shared = weight_of(both)
        is_rare = holders[both.indices] <= _PASSAGE_HOLDERS
        rare = np.bincount(_row_numbers(both), is_rare, len(shared))
        longer += start
        enough = np.minimum(_SHARE_OF_LONGER * weights[longer], distinctive)
        contains = shared >= np.maximum(_CONTAINED * weights[shorter], enough)
        has_passage = (rare >= _PASSAGE_SHINGLES) & (shared >= _SHARE_OF_LONGER * weights[longer])
        found = np.flatnonzero(contains | has_passage)
        best = found[_best_of_each(longer[found], -shared[found], 1)]
        originals[longer[best]] = shorter[best]
    return originals


def _anchor_index(
    shingles: sparse.csr_array, holders: np.ndarray, ranks: np.ndarray
) -> tuple[np.ndarray, sparse.csr_array]:
    """Files each text under the rarest of its shingles that another text has too.

    Returns:
        Those shingles, sorted, and float [those, texts]: the lightest few texts under each.
    """
    parts = []
    for start, rows in _chunks(shingles):
        counts = holders[rows.indices]
        shared = np.flatnonzero(counts > 1)
        owners = _row_numbers(rows)[shared]
        rarest = _best_of_each(owners, counts[shared], _ANCHORS)
        parts.append((start + owners[rarest], rows.indices[shared[rarest]]))
    texts, anchors = map(np.concatenate, zip(*parts, strict=True))
    kept = _best_of_each(anchors, ranks[texts], _TEXTS_PER_ANCHOR)
    columns, places = np.unique(anchors[kept], return_inverse=True)
    entries = 1 / holders[anchors[kept]], (places, texts[kept])
    return columns, sparse.csr_array(entries, (len(columns), len(ranks)))


def _candidates(
    rows: sparse.csr_array, columns: np.ndarray, index: sparse.csr_array
) -> tuple[np.ndarray, np.ndarray]:
    """Pairs each row with the few texts of whose anchors it has the most and rarest."""
    # This is rows[:, columns], without SciPy's scratch array of every possible shingle.
    places = columns.searchsorted(rows.indices)
    is_anchor = columns.take(places, mode="clip") == rows.indices
    entries = rows.data[is_anchor], (_row_numbers(rows)[is_anchor], places[is_anchor])
    matches = sparse.csr_array(entries, (rows.shape[0], len(columns))) @ index
    owners = _row_numbers(matches)
    best = _best_of_each(owners, -matches.data, _CANDIDATES)
    return owners[best], matches.indices[best]


def _chunks(matrix: sparse.csr_array) -> Iterator[tuple[int, sparse.csr_array]]:
    """Yields some rows at a time, after the number of the first."""
    starts = np.unique(matrix.indptr[:-1].searchsorted(np.arange(0, matrix.nnz, _CHUNK_SHINGLES)))
    for start, end in zip(starts, [*starts[1:], matrix.shape[0]], strict=True):
        yield start, matrix[start:end]


def _row_numbers(matrix: sparse.csr_array) -> np.ndarray:
    return np.repeat(np.arange(matrix.shape[0]), np.diff(matrix.indptr))


def _best_of_each(owners: np.ndarray, costs: np.ndarray, most: int) -> np.ndarray:
    """The places of each owner's `most` entries of lowest cost."""
    order = np.lexsort((costs, owners))
    sorted_owners = owners[order]
    return order[np.arange(len(order)) - sorted_owners.searchsorted(sorted_owners) < most]
