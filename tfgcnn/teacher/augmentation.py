"""Altered copies of the training texts, for a teacher that has no other texts to label.

A copy need not keep its label, or make sense: the teacher says what it has become.
"""

import random
import re
from collections.abc import Iterator, Sequence

# A word with the space before it, or a character of a script that has no spaces.
_TOKEN = re.compile(r"\s*(?:[\u3040-\u9fff]|[^\s\u3040-\u9fff]+)")
_COPIES, _MOST_CHARACTERS = 8, 6_000_000
_SHARE = 0.25  # Of the words, that are dropped or replaced.


def augmented(texts: Sequence[str], seed: int) -> Iterator[str]:
    """Drops words, replaces words, or joins one text's start to another's end."""
    generator = random.Random(seed)
    count = min(_COPIES * len(texts), _MOST_CHARACTERS * len(texts) // sum(map(len, texts)) + 1)
    chosen = generator.sample(texts, min(count, len(texts)))
    rows = [_TOKEN.findall(" " + text) for text in chosen]
    words = [word for row in rows for word in row]
    for number in range(count):
        row, kind = rows[number % len(rows)], generator.randrange(3)
        if kind == 0:
            row = [word for word in row if generator.random() > _SHARE] or row
        elif kind == 1:
            row = [x if generator.random() > _SHARE else generator.choice(words) for x in row]
        else:
            other = generator.choice(rows)
            row = row[: generator.randint(1, len(row))] + other[generator.randrange(len(other)) :]
        yield "".join(row).strip()
