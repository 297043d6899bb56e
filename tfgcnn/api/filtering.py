"""Ranking lines by how like a language model's training text they are."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tfgcnn.api.arguments import wrong_command
from tfgcnn.base.errors import UserError


def costs(run: Any, baseline: Any, texts: Sequence[str]) -> np.ndarray:
    """Each text's bits per byte under a `Run`, less those under another (Moore and Lewis 2010)."""
    own = _bits_per_byte(run, texts)
    return own - _bits_per_byte(baseline, texts) if baseline else own


def lowest(values: np.ndarray, share: float) -> np.ndarray:
    """Marks that share of the values, and at least one. Of two that tie, the earlier is kept."""
    kept = np.zeros(len(values), bool)
    kept[np.argsort(values, kind="stable")[: max(round(share * len(values)), 1)]] = True
    return kept


def _bits_per_byte(run: Any, texts: Sequence[str]) -> np.ndarray:
    record = run._model.record
    if "filter" not in record.config.task.commands:
        raise wrong_command(record, "filter")
    # What the tokenizer drops costs nothing, so padding with it would make any line look likely.
    if record.config.text.tokens == "word":
        from tfgcnn.engine.text.normalise import INVISIBLE

        dropped = dict.fromkeys([*range(32), *range(127, 160), 0x200B], " ")
        dropped |= dict.fromkeys(INVISIBLE, "")
        texts = [text.translate(dropped) for text in texts]
    if record.config.text.tokens in ("word", "whitespace"):
        texts = [" ".join(text.split()) for text in texts]
    results = run.score(texts)
    if results and "bits_per_byte" not in results[0]:
        raise UserError(f"{run.run_dir} is too old an export to filter. Export its run again.")
    return np.array([result["bits_per_byte"] for result in results], np.float32)
