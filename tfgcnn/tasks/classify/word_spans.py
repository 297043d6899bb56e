"""Where each word stands in a text as it was written. The tokenizer keeps no positions."""

import itertools
import re
from collections.abc import Iterable, Sequence

import numpy as np
import tensorflow as tf

from tfgcnn.base.formatting import utf8
from tfgcnn.engine.text.tokenizer import split
from tfgcnn.settings.task_flags import TextConfig

Span = tuple[int, int]

# Over the roles of the characters: a letter, a mark, an apostrophe, or what stands alone.
_WORD = re.compile(r"[LM]+(?:'L[LM]*)*|[A']M*")


def word_spans(texts: Sequence[str], config: TextConfig) -> list[list[Span]]:
    """Leaves out the words past --max_length. "don't" is one word, although it has three tokens."""
    roles = roles_of({*itertools.chain(*texts)}, config.tokens)
    found = (_WORD.finditer(text.translate(roles)) for text in texts)
    spans = [
        [word.span() for word in itertools.islice(words, config.max_length)] for words in found
    ]
    # Each stretch ends with a word, and has the spaces before it, which may be tokens too.
    stretches = [
        text[before[1] : span[1]]
        for text, words in zip(texts, spans, strict=True)
        for before, span in itertools.pairwise([(0, 0), *words])
    ]
    sizes = np.split(_token_counts(stretches, config.tokens), np.cumsum(list(map(len, spans))))
    return [
        words[: np.count_nonzero(np.cumsum(size) - size < config.max_length)]
        for words, size in zip(spans, sizes, strict=False)
    ]


def roles_of(distinct: Iterable[str], kind: str) -> dict[int, str]:
    """Asks the tokenizer what each character does between two letters, and after a symbol."""
    characters, kind = list(distinct), "word" if kind == "char" else kind
    trials = [f"a{one}a" for one in characters] + [f"!{one}" for one in characters]
    amid, after = _token_counts(trials, kind).reshape(2, -1)
    roles = np.select([(after == 1) & (amid == 2), after == 1, amid == 1], [" ", "M", "L"], "A")
    return {
        ord(one): "'" if role == "A" and one in "'’" else role
        for one, role in zip(characters, roles.tolist(), strict=True)
    }


def _token_counts(texts: Sequence[str], kind: str) -> np.ndarray:
    return split(tf.constant(utf8(texts), tf.string), kind).row_lengths().numpy()
