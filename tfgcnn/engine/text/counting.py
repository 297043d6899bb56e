"""Exact word counts in bounded memory, however many distinct words there are."""

import collections
import contextlib
import sqlite3
from collections.abc import Iterable, Mapping

import tensorflow as tf

from tfgcnn.base import files

_MOST_HELD = 200_000


def count_chunk(tokens: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """Takes [tokens], as strings or numbers. Gives the distinct ones, and how often each occurs."""
    distinct, _, counts = tf.unique_with_counts(tokens)
    return distinct, counts


def commonest(
    counts: Iterable[Mapping[bytes, int]], limit: int, min_count: int
) -> dict[bytes, int]:
    """Adds up partial counts, and ranks the words by their sums, with ties by their bytes."""
    held: collections.Counter[bytes] = collections.Counter()
    try:
        # A database with no name is a temporary file, and SQLite sorts on disk.
        with contextlib.closing(sqlite3.connect("")) as database:
            database.execute("CREATE TABLE counts (word BLOB, times INTEGER)")
            insert = "INSERT INTO counts VALUES (?, ?)"
            for part in counts:
                held.update(part)
                if len(held) > _MOST_HELD:
                    database.executemany(insert, held.items())
                    held.clear()
            database.executemany(insert, held.items())
            ranked = database.execute(
                "SELECT word, SUM(times) FROM counts GROUP BY word HAVING SUM(times) >= ? "
                "ORDER BY SUM(times) DESC, word LIMIT ?",
                (min_count, limit),
            )
            return dict(ranked)
    except sqlite3.OperationalError as error:
        raise files.WriteError("the temporary folder (TMPDIR)", error) from None
