"""Which words drove an answer: each is deleted in turn, and the model is asked again.

All copies of a word go together. A maximum over time would not miss one of two.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from tfgcnn.data.sources import Texts
from tfgcnn.figures import EXPLANATIONS
from tfgcnn.tasks.supervised import Results, Supervised
from tfgcnn.text.word_spans import Span, word_spans

_TRIALS_AT_ONCE, _CHARACTERS_AT_ONCE = 2048, 1 << 22

Answer = Callable[[Sequence[Texts]], Mapping[str, np.ndarray]]


def add_explanations(
    task: Supervised, answer: Answer, rows: Sequence[Texts], results: Results
) -> None:
    """Adds the `EXPLANATIONS` to each row's result. `answer` gives the export's outputs."""
    sides = (word_spans(texts, task.config.text) for texts in zip(*rows, strict=True))
    spans = list(zip(*sides, strict=True))
    gap = "" if task.config.text.tokens == "char" else " "
    trials = (one for own in zip(rows, spans, strict=True) for one in _trials(*own, gap))
    evidence = (one for block in _blocks(trials) for one in task.evidence(answer(block)))
    places = {label: number for number, label in enumerate(task.labels)}
    for texts, own, result in zip(rows, spans, results, strict=True):
        whole = next(evidence)
        chosen = places[next(iter(result["probabilities"]))] if places else 0
        for field, text, words in zip(EXPLANATIONS, texts, own, strict=False):
            weights: dict[str, dict[str, Any]] = {}
            for word in _copies(text, words):
                lost = whole - next(evidence)
                weights[word] = {"weight": float(lost[chosen])}
                if "labels" in result:
                    weights[word]["weights"] = {n: float(lost[places[n]]) for n in result["labels"]}
            result[field] = [
                {"word": text[start:end], "start": start, "end": end}
                | weights[text[start:end].lower()]
                for start, end in words
            ]


def _copies(text: str, spans: Sequence[Span]) -> dict[str, list[Span]]:
    copies: dict[str, list[Span]] = {}
    for start, end in spans:
        copies.setdefault(text[start:end].lower(), []).append((start, end))
    return copies


def _trials(texts: Texts, spans: Sequence[Sequence[Span]], gap: str) -> Iterator[Texts]:
    """The row itself, and then without each word. What lay past --max_length must not move up."""
    read = [text[: own[-1][1]] if own else text for text, own in zip(texts, spans, strict=True)]
    yield tuple(read)
    for side, (text, own) in enumerate(zip(read, spans, strict=True)):
        for copies in _copies(text, own).values():
            bounds = [0, *(bound for span in copies for bound in span), len(text)]
            rest = gap.join(text[a:b] for a, b in zip(bounds[::2], bounds[1::2], strict=True))
            yield *read[:side], rest, *read[side + 1 :]


def _blocks(trials: Iterator[Texts]) -> Iterator[list[Texts]]:
    block, size = [], 0
    for trial in trials:
        block.append(trial)
        size += sum(map(len, trial))
        if len(block) == _TRIALS_AT_ONCE or size > _CHARACTERS_AT_ONCE:
            yield block
            block, size = [], 0
    if block:
        yield block
