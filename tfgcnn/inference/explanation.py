"""Which words drove an answer: each is deleted in turn, and the model is asked again.

All copies of a word go together. A maximum over time would not miss one of two.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from ..base.formatting import EXPLANATIONS
from .metadata import Metadata
from .results import Results
from .texts import Texts
from .word_spans import Span

_CHARACTERS_AT_ONCE = 1 << 22

Answer = Callable[[Sequence[Texts]], Mapping[str, np.ndarray]]


def add_explanations(
    metadata: Metadata,
    answer: Answer,
    rows: Sequence[Texts],
    spans: Sequence[Sequence[Sequence[Span]]],
    results: Results,
    most: int,
) -> None:
    """Adds the `EXPLANATIONS` to each result.

    `answer` gives the outputs of up to `most` rows. `spans` has the words of each row's texts.
    """
    kind = metadata.tokens
    trials = (
        one for row_spans in zip(rows, spans, strict=True) for one in _trials(*row_spans, kind)
    )
    evidence = (
        one for block in _blocks(trials, most) for one in _evidence(answer(block), metadata.target)
    )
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


def _evidence(outputs: Mapping[str, np.ndarray], target: str) -> np.ndarray:
    """The outputs on the scale of a weight, float64 [batch, outputs]: the value, or log-odds."""
    if target == "number":
        return outputs["value"][:, None]
    chances = np.maximum(outputs["probabilities"].astype(np.float64), 1e-37)
    if target == "multi_label":
        chances = np.minimum(chances, 1 - 1e-7)  # As far as float32 tells a probability from 1.
        return np.log(chances / (1 - chances))
    # The likeliest label's rivals are added up, since 1 - p may round to 0.
    best = np.arange(chances.shape[1]) == chances.argmax(axis=1, keepdims=True)
    rivals = np.where(best, chances.sum(axis=1, keepdims=True, where=~best), 1 - chances)
    return np.log(chances / rivals)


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
