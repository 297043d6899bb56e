"""Asking the tokenizer what part each character plays in a word."""

from collections.abc import Iterable

import numpy as np
import tensorflow as tf

from tfgcnn.base.formatting import utf8
from tfgcnn.engine.text.tokenizer import split


def roles_of(distinct: Iterable[str], kind: str) -> dict[int, str]:
    """Tries each between two letters, and after a symbol. `RoleTable` names the roles."""
    characters, kind = list(distinct), "word" if kind == "char" else kind
    trials = [f"a{one}a" for one in characters] + [f"!{one}" for one in characters]
    counts = split(tf.constant(utf8(trials), tf.string), kind).row_lengths().numpy()
    amid, after = counts.reshape(2, -1)
    roles = np.select([(after == 1) & (amid == 2), after == 1, amid == 1], [" ", "M", "L"], "A")
    return {
        ord(one): "'" if role == "A" and one in "'’" else role
        for one, role in zip(characters, roles.tolist(), strict=True)
    }
