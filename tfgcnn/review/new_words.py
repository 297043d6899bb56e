"""Finding the words that a classifier's vocabulary lacks, with no TensorFlow."""

import itertools
import re
import unicodedata
from collections.abc import Iterator, Sequence

import numpy as np

from tfgcnn.inference.backend import Backend
from tfgcnn.inference.keys import hashes_of

# Over the roles of the characters, as `RoleTable` gives them.
_TOKEN = re.compile(r"[LM]+|[A']M*")
_UNICODE = unicodedata.ucd_3_2_0
_INVISIBLE = re.compile("[\xad\u200c-\u200f\u202a-\u202e\u2060-\u2069\ufe00-\ufe0f\ufeff]")
_CHARACTERS_A_TOKEN = 16  # A text is not read past this many for each of --max_length.


def unknown_words(
    backend: Backend, known: np.ndarray, texts: Sequence[str]
) -> list[tuple[int, list[str]]]:
    """For each text, its number of words, and those whose hash is not `known`.

    A word is a token with a letter, so no number or punctuation is one.
    """
    words = [[x for x in own if any(map(str.isalpha, x))] for own in _tokens(backend, texts)]
    distinct = list({*itertools.chain.from_iterable(words)})
    unknown = set(itertools.compress(distinct, np.isin(hashes_of(distinct), known, invert=True)))
    return [(len(own), [word for word in own if word in unknown]) for own in words]


def _tokens(backend: Backend, texts: Sequence[str]) -> Iterator[Sequence[str]]:
    kind, most = backend.metadata.tokens, backend.metadata.max_length
    texts = [text[: _CHARACTERS_A_TOKEN * most] for text in texts]
    if kind == "char":
        yield from (text[:most] for text in texts)
        return
    if kind == "word":
        forms = {ord(character): _plain(character) for character in {*"".join(texts)}}
        texts = [_UNICODE.normalize("NFKD", text.translate(forms)).lower() for text in texts]
    roles = backend.roles.look_up({*"".join(texts)})
    for text in texts:
        tokens = itertools.islice(_TOKEN.finditer(text.translate(roles)), most)
        yield [text[token.start() : token.end()] for token in tokens]


def _plain(character: str) -> str:
    """With NFKD after it, this is `engine/text/normalise.py`."""
    if _INVISIBLE.match(character):
        return ""
    is_spelled_out = _UNICODE.decomposition(character) != ""
    is_symbol = _UNICODE.category(character) in ("So", "No")
    return f" {character} " if is_spelled_out and is_symbol else character.replace("ʼ", "'")
