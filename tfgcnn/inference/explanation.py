"""Which words drove an answer: each is deleted in turn, and the model is asked again.

All copies of a word go together. A maximum over time would not miss one of two.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from ..base.formatting import EXPLANATIONS
from .metadata import Metadata
from .results import Results
from .texts import Texts
from .word_spans import Span

_CHARACTERS_AT_ONCE = 1 << 22


def add_explanations(
    metadata: Metadata,
    evidence_of: Callable[[Sequence[Texts]], np.ndarray],
    rows: Sequence[Texts],
    spans: Sequence[Sequence[Sequence[Span]]],
    results: Results,
    most: int,
) -> None:
    """Adds the `EXPLANATIONS` to each result.

    `evidence_of` takes up to `most` rows. `spans` has the words of each row's texts.
    """
    kind = metadata.tokens
    trials = (
        one for row_spans in zip(rows, spans, strict=True) for one in _trials(*row_spans, kind)
    )
    evidence = (one for block in _blocks(trials, most) for one in evidence_of(block))
    places = {label: number for number, label in enumerate(metadata.labels)}
    for texts, row_spans, result in zip(rows, spans, results, strict=True):
        whole = next(evidence)
        chosen = places[next(iter(result["probabilities"]))] if places else 0
        for field, text, words in zip(EXPLANATIONS, texts, row_spans, strict=False):
            weights: dict[Span, dict[str, Any]] = {}
            for copies in _copies(text, words, kind):
                lost = whole - next(evidence)
                weight: dict[str, Any] = {"weight": float(lost[chosen])}
                if "labels" in result:
                    weight["weights"] = {
                        name: float(lost[places[name]]) for name in result["labels"]
                    }
                weights.update(dict.fromkeys(copies, weight))
            result[field] = [
                {"word": text[start:end], "start": start, "end": end, **weights[start, end]}
                for start, end in words
            ]


def _copies(text: str, spans: Sequence[Span], kind: str) -> Iterable[list[Span]]:
    copies: dict[str, list[Span]] = {}
    for start, end in spans:
        word = text[start:end]
        copies.setdefault(word.lower() if kind == "word" else word, []).append((start, end))
    return copies.values()


def _trials(texts: Texts, spans: Sequence[Sequence[Span]], kind: str) -> Iterator[Texts]:
    """The row itself, and then without each word. What lay past --max_length must not move up."""
    read = [
        text[: words[-1][1]] if words else text for text, words in zip(texts, spans, strict=True)
    ]
    gap = "" if kind == "char" else " "
    yield tuple(read)
    for side, (text, words) in enumerate(zip(read, spans, strict=True)):
        for copies in _copies(text, words, kind):
            bounds = [0, *(bound for span in copies for bound in span), len(text)]
            rest = gap.join(text[a:b] for a, b in zip(bounds[::2], bounds[1::2], strict=True))
            yield *read[:side], rest, *read[side + 1 :]


def _blocks(trials: Iterator[Texts], most: int) -> Iterator[list[Texts]]:
    block, size = [], 0
    for trial in trials:
        block.append(trial)
        size += sum(map(len, trial))
        if len(block) == most or size > _CHARACTERS_AT_ONCE:
            yield block
            block, size = [], 0
    if block:
        yield block
