"""Turning texts into sentence vectors, in the teacher's process."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from tfgcnn.base.log import progress
from tfgcnn.teacher.cache import CHUNK, Encode, cached
from tfgcnn.teacher.job import EmbeddingJob, ModelJob

_MOST_CHARACTERS = 4000  # Of a text: more than fit in 512 tokens.


def embed(job: EmbeddingJob) -> dict[str, Any]:
    from tfgcnn.teacher import transformer

    encode = with_cache(job, transformer.Encoder(job), job.digest)
    np.save(job.output, encoded(encode, readable(job.texts), "labelled"))
    return {}


def with_cache(job: ModelJob, encoder: Any, digest: str) -> Encode:
    return cached(encoder, job.cache / f"{digest}-{encoder.precision}.sqlite", "float16")


def encoded(encode: Encode, texts: Sequence[str], kind: str) -> np.ndarray:
    chunks = [texts[start : start + CHUNK] for start in range(0, len(texts), CHUNK)]
    shown = progress(chunks, f"Embedding the {kind} texts", "text", len(texts), len)
    return np.concatenate([encode(chunk) for chunk in shown])


def readable(texts: Iterable[str]) -> list[str]:
    """A tokenizer refuses a lone surrogate."""
    return [text[:_MOST_CHARACTERS].encode(errors="replace").decode() for text in texts]
