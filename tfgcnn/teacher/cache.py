"""Keeping what a model gave for each text, so that no text goes through it twice."""

import contextlib
import hashlib
import sqlite3
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from tfgcnn.base.errors import UserError
from tfgcnn.base.formatting import utf8

Encode = Callable[[Sequence[str]], np.ndarray]  # To float [texts, channels].

CHUNK = 1024  # Texts that are encoded, and saved, together.
_SECONDS_TO_WAIT = 60  # For another run that is writing.


def digest_of(model: Path) -> str:
    """Changes with any file that could change a model's vectors."""
    digest = hashlib.sha256()
    for path in sorted(model.rglob("*")):
        if path.suffix in (".json", ".safetensors", ".txt", ".model") and path.is_file():
            with path.open("rb") as file:
                digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()[:32]


def cached(encode: Encode, path: Path, dtype: str) -> Encode:
    """Vectors are rounded to `dtype` whether they are new or found, so both give one answer."""

    def lookup(texts: Sequence[str]) -> np.ndarray:
        keys = [hashlib.blake2b(text, digest_size=16).digest() for text in utf8(texts)]
        with contextlib.closing(sqlite3.connect(path, _SECONDS_TO_WAIT)) as database, database:
            database.execute("CREATE TABLE IF NOT EXISTS vectors (key PRIMARY KEY, vector)")
            query = f"SELECT * FROM vectors WHERE key IN ({','.join('?' * len(keys))})"
            found = dict(database.execute(query, keys))
            if new := {key: x for key, x in zip(keys, texts, strict=True) if key not in found}:
                vectors = encode(list(new.values())).astype(dtype)
                rows = list(zip(new, map(np.ndarray.tobytes, vectors), strict=True))
                database.executemany("INSERT OR IGNORE INTO vectors VALUES (?, ?)", rows)
                found.update(rows)
        return np.frombuffer(b"".join(map(found.__getitem__, keys)), dtype).reshape(len(keys), -1)

    def in_chunks(texts: Sequence[str]) -> np.ndarray:
        try:
            path.parent.mkdir(0o700, parents=True, exist_ok=True)
            parts = [lookup(texts[n : n + CHUNK]) for n in range(0, len(texts), CHUNK)]
        except (OSError, sqlite3.Error) as error:
            raise UserError(
                f"Cannot use the cache {path}: {error}.",
                "Delete that file, or set TFGCNN_CACHE to a folder that is writable and has room.",
            ) from None
        return np.concatenate(parts, dtype=np.float32)

    return in_chunks
