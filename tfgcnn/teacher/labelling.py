"""The work of the teacher's process: fitting a teacher, labelling the texts, and measuring it."""

import itertools
import math
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from tfgcnn.base import files
from tfgcnn.base.formatting import METRIC_NAMES, Metrics, figure
from tfgcnn.base.log import counted, logger, progress
from tfgcnn.teacher.cache import CHUNK, Encode, cached
from tfgcnn.teacher.job import TIMED_TEXTS, Job, Labelled
from tfgcnn.teacher.probe import FEWEST_JUDGED, Choice, Probe
from tfgcnn.teacher.targets import TARGETS, Target
from tfgcnn.teacher.zero_shot import zero_shot_scores

# The pool is labelled in random blocks, so that memory does not grow with it.
_BLOCK_TEXTS, _BLOCK_SCORES = 50_000, 10_000_000
_MOST_PROBED = 30_000  # Labelled rows.
_MOST_CHARACTERS = 4000  # Of a text: more than fit in 512 tokens.
_KEPT_LABELS = {"label": 8, "multi_label": 32, "number": 1}  # For each text.


class _Teacher(NamedTuple):
    """`scores` takes some texts, and what `encode` gave for them. None if it is of no help."""

    encode: Encode
    scores: Callable[[Sequence[str], np.ndarray], np.ndarray] | None
    facts: dict[str, Any]


def label(job: Job) -> dict[str, Any]:
    """Writes the folder's targets. Returns the teacher's part of metrics.json."""
    from tfgcnn.teacher import transformer

    target = TARGETS[job.target_type](max(len(job.labels), 1), job.train)
    size = min(_BLOCK_TEXTS, _BLOCK_SCORES // target.outputs)
    order = np.random.RandomState(job.seed).permutation(len(job.starts))
    blocks = list(map(np.sort, np.array_split(order, math.ceil(len(order) / size))))
    first = _readable(job.folder.read_texts(job.starts[blocks[0]]))
    ready = transformer.as_classifier(job)
    model: Any = ready or transformer.Encoder(job)
    speed = _speed(model, _readable(itertools.islice(job.folder.read_texts(), TIMED_TEXTS)))
    if ready:
        logger.info(f"{job.name} is a classifier with the same labels, so it is used as it is.")
        teacher = _direct(job, model, "classifier")
    else:
        encode = cached(model, job.cache / f"{job.digest}-{model.precision}.sqlite", "float16")
        if job.tune:
            teacher = _tuned(job, model, encode, target)
        elif job.train.texts:
            teacher = _frozen(job, encode, target, first)
        else:
            names = encode(_readable(job.descriptions))
            scores = lambda _, vectors: zero_shot_scores(vectors, names, target)  # noqa: E731
            teacher = _Teacher(encode, scores, {"method": "label names"})
    facts = {"unlabelled_rows": 0, "valid": None, "test": None, **teacher.facts}
    if teacher.scores:
        _label_pool(job, teacher, target, blocks)
        facts["unlabelled_rows"] = len(order)
        # The pool's texts are the held-out texts' neighbours, but never the other way round.
        around = first if teacher.facts.get("spreading", not job.train.texts) else []
        for split, rows in job.held_out.items():
            facts[split] = _measured(teacher, target, rows, around, size)
    return {**facts, "bytes": transformer.size_of(model.model), "texts_per_second": speed}


def _direct(job: Job, model: Encode, method: str) -> _Teacher:
    """For a model that gives the scores itself."""
    encode = cached(model, job.folder.work / "scores.sqlite", "float32")
    return _Teacher(encode, lambda _, scores: scores, {"method": method})


def _tuned(job: Job, encoder: Any, encode: Encode, target: Target) -> _Teacher:
    from tfgcnn.teacher.fine_tuning import Tuned

    some = _with_descriptions(job, _sampled(job))
    tuned = Tuned(job, encoder, target.fit(_encoded(encode, some.texts, "labelled"), some))
    tuned.train(_with_descriptions(job, job.train), target, job.folder.work / "tuned.pt")
    return _direct(job, tuned, "fine-tuned")


def _frozen(job: Job, encode: Encode, target: Target, pool: list[str]) -> _Teacher:
    real = _sampled(job)
    rows = _with_descriptions(job, real)
    probe = Probe(rows, _encoded(encode, rows.texts, "labelled"), target, not job.augmented)
    judges = np.arange(len(rows.texts)) < len(real.texts)
    if job.target_type == "label":  # Nothing could get a label's only row right.
        judges &= np.bincount(rows.targets)[rows.targets] > 1
    vectors = np.zeros(0) if job.augmented else _encoded(encode, pool, "unlabelled")
    choice = probe.cross_validate(vectors, judges, job.seed)
    _announce(choice)
    facts = {
        "method": "frozen",
        "spreading": probe.setting.spreading,
        "word_share": probe.setting.word_share,
        "cross_validation": choice and choice.metrics,
    }
    return _Teacher(encode, probe.scores if probe.setting.word_share < 1 else None, facts)


def _announce(choice: Choice | None) -> None:
    if choice is None:
        logger.warning(
            f"Under {FEWEST_JUDGED} labelled rows can be held out, too few to check that the "
            "teacher helps. It gets its usual settings."
        )
        return
    setting, name = choice.setting, next(iter(choice.metrics))
    rows, alone = counted(choice.metrics["count"], "labelled row"), figure(choice.words_alone[name])
    if setting.word_share == 1:
        logger.warning(
            f"The teacher does not help: in cross-validation on {rows}, the words alone do better "
            f"({METRIC_NAMES[name]} {alone}). Training without it. Try --tune_teacher or another "
            "--teacher."
        )
    else:
        logger.info(
            f"Cross-validation on {rows} chose a spreading of {setting.spreading:g} and a share of "
            f"{setting.word_share:.0%} for the words: {METRIC_NAMES[name]} "
            f"{figure(choice.metrics[name])}, against {alone} for the words alone."
        )


def _sampled(job: Job) -> Labelled:
    """A linear model gains little from more. Rare labels keep their rows."""
    rows = job.train
    if len(rows.texts) <= _MOST_PROBED:
        return rows
    order = np.random.RandomState(job.seed).permutation(len(rows.texts))
    firsts = (
        np.unique(rows.targets[order], return_index=True)[1] if job.target_type == "label" else []
    )
    return rows.take(order[np.union1d(np.arange(_MOST_PROBED), firsts).astype(int)])


def _with_descriptions(job: Job, rows: Labelled) -> Labelled:
    """A description counts as a row, or as a usual label's rows if its label has none."""
    rows = rows._replace(texts=_readable(rows.texts))
    if not job.descriptions:
        return rows
    labels = np.arange(len(job.labels))
    totals = np.bincount(rows.targets, rows.weights, len(labels))
    weights = np.where(totals > 0, 1, np.median(totals[totals > 0]))
    return Labelled(
        rows.texts + _readable(job.descriptions),
        *map(np.concatenate, zip(rows[1:], (labels, weights, labels), strict=True)),
    )


def _label_pool(job: Job, teacher: _Teacher, target: Target, blocks: list[np.ndarray]) -> None:
    assert teacher.scores
    shape = len(job.starts), min(_KEPT_LABELS[job.target_type], target.outputs)
    labels = np.zeros(shape, np.int16)
    amounts = np.zeros(shape, np.float64 if job.target_type == "number" else np.float32)

    def chunks() -> Iterator[int]:
        assert teacher.scores
        for block in blocks:
            texts, parts = _readable(job.folder.read_texts(job.starts[block])), []
            for start in range(0, len(texts), CHUNK):
                parts.append(teacher.encode(texts[start : start + CHUNK]))
                yield len(parts[-1])
            answers = target.answers(teacher.scores(texts, np.concatenate(parts)))
            labels[block] = likeliest = np.argsort(-answers, kind="stable")[:, : shape[1]]
            amounts[block] = np.take_along_axis(answers, likeliest, 1)

    sum(progress(chunks(), "Labelling", "text", len(labels), lambda size: size))
    files.write_arrays(job.folder.targets, {"labels": labels, "amounts": amounts})


def _measured(
    teacher: _Teacher, target: Target, rows: Labelled, around: list[str], size: int
) -> Metrics:
    assert teacher.scores
    parts = []
    for start in range(0, len(rows.texts), size):
        texts = around + _readable(rows.texts[start : start + size])
        parts.append(
            teacher.scores(texts, _encoded(teacher.encode, texts, "held-out"))[len(around) :]
        )
    return {**target.metrics(np.concatenate(parts), rows.targets), "count": len(rows.texts)}


def _encoded(encode: Encode, texts: Sequence[str], kind: str) -> np.ndarray:
    chunks = [texts[start : start + CHUNK] for start in range(0, len(texts), CHUNK)]
    shown = progress(chunks, f"Embedding the {kind} texts", "text", len(texts), len)
    return np.concatenate([encode(chunk) for chunk in shown])


def _readable(texts: Any) -> list[str]:
    """A tokenizer refuses a lone surrogate."""
    return [text[:_MOST_CHARACTERS].encode(errors="replace").decode() for text in texts]


def _speed(model: Encode, texts: list[str]) -> float:
    model(texts[:2])
    started = time.perf_counter()
    model(texts)
    return len(texts) / (time.perf_counter() - started)
