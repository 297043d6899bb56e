"""Turning texts into sentence vectors, in the teacher's process."""

import itertools
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from tfgcnn.base.log import counted, logger, progress
from tfgcnn.teacher.cache import CHUNK, Encode, cached
from tfgcnn.teacher.job import EmbeddingJob, ModelJob

_MOST_CHARACTERS = 4000  # Of a text: more than fit in 512 tokens.


def embed(job: EmbeddingJob) -> dict[str, Any]:
    from tfgcnn.teacher import transformer

    encoder = transformer.Encoder(job)
    warn_of_cuts(job, encoder, job.texts)
    encode = with_cache(job, encoder, job.digest)
    np.save(job.output, encoded(encode, readable(job.texts), "labelled"))
    return {}


def with_cache(job: ModelJob, encoder: Any, digest: str) -> Encode:
    """Another version of the library may read the same files differently."""
    name = f"{digest}-{encoder.precision}-{encoder.library_version}.sqlite"
    return cached(encoder, job.cache / name, "float16")


def encoded(encode: Encode, texts: Sequence[str], kind: str) -> np.ndarray:
    chunks = [texts[start : start + CHUNK] for start in range(0, len(texts), CHUNK)]
    shown = progress(chunks, f"Embedding the {kind} texts", "text", len(texts), len)
    return np.concatenate([encode(chunk) for chunk in shown])


def warn_of_cuts(job: ModelJob, model: Any, texts: Iterable[str]) -> None:
    """Counts the texts that the model reads only in part, under the limit that each meets first."""
    remaining = progress(texts, "Counting tokens", "text")
    total = at_tokens = at_characters = 0
    while chunk := list(itertools.islice(remaining, CHUNK)):
        total += len(chunk)
        for text, overflows in zip(chunk, model.overflows(readable(chunk)), strict=True):
            if overflows:
                at_tokens += 1
            elif len(text) > _MOST_CHARACTERS:
                at_characters += 1
    for cut, limit, unit in (
        (at_tokens, model.most_tokens, "token"),
        (at_characters, _MOST_CHARACTERS, "character"),
    ):
        if cut:
            logger.warning(
                f"{job.name}: cut {cut:,} of {counted(total, 'text')} to the first "
                f"{counted(limit, unit)}, which is all that this teacher reads."
            )


def readable(texts: Iterable[str]) -> list[str]:
    """A tokenizer refuses a lone surrogate."""
    return [text[:_MOST_CHARACTERS].encode(errors="replace").decode() for text in texts]
