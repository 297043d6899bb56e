"""Where each word stands in a text as it was written. The tokenizer keeps no positions."""

import bisect
import itertools
import re
from collections.abc import Callable, Mapping

from .metadata import Metadata

Span = tuple[int, int]

# Over the roles of the characters: a letter, a mark, an apostrophe, or what stands alone.
_WORD = re.compile(r"[LM]+(?:'L[LM]*)*|[A']M*")


def word_spans(
    text: str,
    roles: Mapping[int, str],
    metadata: Metadata,
    truncates: Callable[[str], bool] | None = None,
) -> list[Span]:
    """Gives "don't" as one word, although it has three tokens.

    Args:
        roles: those of the text's characters.
        truncates: says whether a text has over max_length tokens. With it, the words past that
            are left out.
    """
    words = itertools.islice(_WORD.finditer(text.translate(roles)), metadata.max_length)
    spans = [word.span() for word in words]
    if truncates is None:
        return spans
    # The model reads up to the first word that leaves no room for one more token.
    more = "x" if metadata.tokens == "char" else " x"
    last = bisect.bisect_left(spans, True, key=lambda span: truncates(text[: span[1]] + more))
    return spans[: last + 1]
