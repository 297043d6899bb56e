"""--copy_rate: teaching a translator to copy names that it has never seen.

Real training text has too few of them. So in some batches, one word of each source and its
translation in the target are both replaced by the same made-up name.
"""

import unicodedata

import numpy as np
import scipy.sparse

from tfgcnn.base.formatting import utf8
from tfgcnn.engine.text.ragged import Ragged
from tfgcnn.engine.text.vocabulary import FIRST_WORD_ID, Vocabulary
from tfgcnn.tasks.lm.subwords import Subwords
from tfgcnn.tasks.token_store import TokenStore

_NAMES = 20_000
_MOST_PAIRS = 1 << 25  # Of a source's and a target's tokens, counted to align the words.
_LEAST_DICE = 0.3
_SURNAME_RATE = 0.3


class MadeUpNames:
    """Takes a store in subwords, whose `words` are the vocabulary's pieces."""

    def __init__(self, store: TokenStore, rows: np.ndarray, rate: float, seed: int) -> None:
        self._rate, self._seed = rate, seed
        random = np.random.RandomState(seed)
        self._spaced = np.array([piece.startswith(" ") for piece in store.words])
        self._continues = np.array([_is_letters(x[0]) or x.startswith("<0x") for x in store.words])
        self._translations = _translations(store, random.permutation(rows))
        is_word = np.array([_is_letters(piece.strip()) for piece in store.words])
        self._translations[~is_word | ~is_word[self._translations]] = -1
        words = [store.words[piece].strip().lower() for piece in np.flatnonzero(is_word)]
        names = [_made_up(words, random) for _ in range(_NAMES)]
        pieces = Subwords(Vocabulary(store.words))
        # As the first word of a text, and after a space.
        self._names = [pieces.of_words(utf8([gap + x for x in names])) for gap in ("", " ")]

    def put_in(self, sides: tuple[Ragged, ...], rows: np.ndarray) -> tuple[Ragged, ...] | None:
        """A batch's own sources and targets, with names; or None to leave it as it is.

        Names lengthen the padding, so they go in all rows of a few batches. The rows, which differ
        in each epoch, seed the draws: no replica count or restart changes them.
        """
        random = np.random.RandomState([self._seed, *rows.tolist()])
        if random.rand() >= self._rate:
            return None
        pairs = [self._renamed([x.take(row) for x in sides], random) for row in rows[:, None]]
        return tuple(
            Ragged(np.concatenate(texts), np.cumsum([0, *map(len, texts)]))
            for texts in zip(*pairs, strict=True)
        )

    def _renamed(self, pair: list[np.ndarray], random: np.random.RandomState) -> list[np.ndarray]:
        source, target = pair
        in_source, in_target = map(self._lone_words, pair)
        matches = np.argwhere(self._translations[source[in_source], None] == target[in_target])
        places = np.stack([in_source[matches[:, 0]], in_target[matches[:, 1]]], axis=1)
        if not len(places):
            return pair
        # Pieces are in order of frequency. A name seldom stands where a word like "in" does.
        weights = np.sqrt(target[places[:, 1]] + 1)
        chosen = places[random.choice(len(places), p=weights / weights.sum())]
        first, last = random.randint(_NAMES, size=(2, 1))
        has_surname = random.rand() < _SURNAME_RATE
        renamed = []
        for text, place in zip(pair, chosen, strict=True):
            name = self._names[int(self._spaced[text[place]])].take(first)
            if has_surname:
                name = np.r_[name, self._names[1].take(last)]
            renamed.append(np.r_[text[:place], name - FIRST_WORD_ID, text[place + 1 :]])
        return renamed

    def _lone_words(self, text: np.ndarray) -> np.ndarray:
        """The places of the pieces that are a whole word, and that the text has only once."""
        starts = self._spaced[text] | (np.arange(len(text)) == 0)
        ends = ~np.append(self._continues[text], False)[1:]
        return np.flatnonzero(starts & ends & (np.bincount(text)[text] == 1))


def _is_letters(text: str) -> bool:
    """Unlike `isalpha`, this allows accents and vowel signs."""
    return bool(text) and all(unicodedata.category(character)[0] in "LM" for character in text)


def _translations(store: TokenStore, rows: np.ndarray) -> np.ndarray:
    """For each source piece, the target piece with the highest Dice coefficient, or -1."""
    pairs = np.cumsum(np.prod([side.lengths(rows) for side in store.sides], axis=0))
    rows = rows[: np.searchsorted(pairs, _MOST_PAIRS) + 1]

    def occurrences(side: Ragged) -> scipy.sparse.csr_array:
        pieces, owners = side.take(rows), np.repeat(np.arange(len(rows)), side.lengths(rows))
        shape = len(rows), len(store.words)
        return scipy.sparse.csr_array((np.ones(len(pieces)), (owners, pieces)), shape).sign()

    sources, targets = map(occurrences, store.sides)
    dice = (sources.T @ targets).tocoo()
    dice.data *= 2 / (sources.sum(axis=0)[dice.row] + targets.sum(axis=0)[dice.col])
    return np.where(dice.max(axis=1).toarray() >= _LEAST_DICE, dice.argmax(axis=1), -1)


def _made_up(words: list[str], random: np.random.RandomState) -> str:
    """Joins the start of one word with scraps of others."""
    name = ""
    for number in random.randint(len(words), size=random.randint(2, 5)):
        start = random.randint(len(words[number])) if name else 0
        name += words[number][start : start + random.randint(1, 4)]
    return name.capitalize()
