"""Comparing a translator's outputs with their targets."""

from collections.abc import Sequence

import numpy as np
import sacrebleu

from tfgcnn.base import intervals
from tfgcnn.base.formatting import Metrics

Tokens = Sequence[str]


def compared(outputs: Sequence[Tokens], targets: Sequence[Tokens], joiner: str) -> Metrics:
    """BLEU is sacrebleu's default, from 0 to 100, on the tokens with `joiner` between them."""
    edits = [edit_distance(*pair) for pair in zip(outputs, targets, strict=True)]
    written, wanted = ([joiner.join(tokens) for tokens in side] for side in (outputs, targets))
    return {
        "exact_match": edits.count(0) / len(edits),
        "interval": intervals.of_share(edits.count(0), len(edits)),
        "token_error_rate": sum(edits) / max(sum(map(len, targets)), 1),
        # Without `force`, it warns of a space before a full stop.
        "bleu": float(sacrebleu.BLEU(force=True).corpus_score(written, [wanted]).score),
    }


def edit_distance(first: Tokens, second: Tokens) -> int:
    """The fewest tokens to insert, delete or replace."""
    if list(first) == list(second):
        return 0
    others, steps = np.array(second, object), np.arange(len(second) + 1)
    costs = steps
    for token in first:
        replaced = np.minimum(costs[1:] + 1, costs[:-1] + (others != np.array([token], object)))
        # A running minimum does the insertions.
        costs = np.minimum.accumulate(np.append(costs[0] + 1, replaced) - steps) + steps
    return int(costs[-1])
