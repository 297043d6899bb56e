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
from tfgcnn.settings.teacher_flags import FEW_ROWS
from tfgcnn.teacher.cache import CHUNK, Encode, cached
from tfgcnn.teacher.embedding import encoded, readable, warn_of_cuts, with_cache
from tfgcnn.teacher.job import TIMED_TEXTS, Job, Labelled
from tfgcnn.teacher.probe import FEWEST_JUDGED, Choice, Probe, Setting
from tfgcnn.teacher.targets import TARGETS, Target
from tfgcnn.teacher.zero_shot import zero_shot_scores

# The pool is labelled in random blocks, so that memory does not grow with it.
_BLOCK_TEXTS, _BLOCK_SCORES = 50_000, 10_000_000
_MOST_PROBED = 30_000  # Labelled rows.
_POOL_BEFORE_TUNING = 10_000  # Texts to cross-validate with, whose vectors are of no later use.
_NAMES_SHARE, _NAMES_FADE = 0.2, 25  # The share falls once a label has more rows than this.

Scores = Callable[[Sequence[str], np.ndarray], np.ndarray]


class _Teacher(NamedTuple):
    """`scores` takes some texts, and what `encode` gave for them. None if it is of no help."""

    encode: Encode
    scores: Scores | None
    facts: dict[str, Any]


def label(job: Job) -> dict[str, Any]:
    """Writes the folder's targets. Returns the teacher's part of metrics.json."""
    from tfgcnn.teacher import transformer

    target = TARGETS[job.target_type](max(len(job.labels), 1), job.train)
    size = min(_BLOCK_TEXTS, _BLOCK_SCORES // target.outputs)
    order = np.random.RandomState(job.seed).permutation(len(job.starts))
    blocks = list(map(np.sort, np.array_split(order, math.ceil(len(order) / size))))
    first = readable(job.folder.read_texts(job.starts[blocks[0]]))
    ready = transformer.as_classifier(job)
    model: Any = ready or transformer.Encoder(job)
    warn_of_cuts(job, model, _all_texts(job))
    speed = _speed(model, readable(itertools.islice(job.folder.read_texts(), TIMED_TEXTS)))
    if ready:
        logger.info(f"{job.name} is a classifier with the same labels, so it is used as it is.")
        encode = cached(ready, job.folder.work / "scores.sqlite", "float32")
        teacher = _Teacher(encode, lambda _, scores: scores, {"method": "classifier"})
    elif job.train.texts:
        teacher = _from_rows(job, model, target, first)
    else:
        teacher = _from_names(job, with_cache(job, model, job.digest), target)
    facts = {"unlabelled_rows": 0, "valid": None, "test": None, **teacher.facts}
    if teacher.scores:
        _label_pool(job, teacher, target, blocks)
        facts["unlabelled_rows"] = len(order)
        # The pool's texts are the held-out texts' neighbours, but never the other way round.
        around = first if teacher.facts.get("spreading") or job.descriptions else []
        for split, rows in job.held_out.items():
            facts[split] = _measured(teacher, target, rows, around, size)
    return {**facts, "bytes": transformer.size_of(model.model), "texts_per_second": speed}


def _all_texts(job: Job) -> Iterator[str]:
    for rows in (job.train, *job.held_out.values()):
        yield from rows.texts
    yield from job.descriptions
    yield from job.folder.read_texts()


def _from_names(job: Job, encode: Encode, target: Target) -> _Teacher:
    names = encode(readable(job.descriptions))
    return _Teacher(
        encode,
        lambda _, vectors: zero_shot_scores(vectors, names, target),
        {"method": "label names"},
    )


def _from_rows(job: Job, encoder: Any, target: Target, pool: list[str]) -> _Teacher:
    """Cross-validation comes before fine-tuning, after which no labelled row would be new."""
    few = job.target_type == "label" and len(job.train.texts) <= FEW_ROWS
    tunes, real = few if job.tune is None else job.tune, _sampled(job)
    rows, encode = _with_descriptions(job, real), with_cache(job, encoder, job.digest)
    vectors, setting, choice = encoded(encode, rows.texts, "labelled"), Setting(0.0, 0.0), None
    if few or not tunes:
        probe = Probe(rows, vectors, target, not job.augmented)
        judges = np.arange(len(rows.texts)) < len(real.texts)
        if job.target_type == "label":  # Nothing could get a label's only row right.
            judges &= np.bincount(rows.targets)[rows.targets] > 1
        pool = pool[:: len(pool) // _POOL_BEFORE_TUNING + 1] if tunes else pool
        around = vectors[:0] if job.augmented else encoded(encode, pool, "unlabelled")
        # Cross-validation knows nothing of what tuning will add, or of a label that has no rows.
        is_needed = bool(
            job.tune or (job.descriptions and len(set(real.targets)) < len(job.labels))
        )
        _announce(choice := probe.cross_validate(around, judges, job.seed, is_needed))
        setting = probe.setting
    helps = setting.word_share < 1
    if tunes and helps:
        head, whole = target.fit(vectors, rows), _with_descriptions(job, job.train)
        encode = with_cache(job, encoder, encoder.fine_tune(job, whole, target, head))
        probe = Probe(rows, encoded(encode, rows.texts, "labelled"), target, False)
        # The calibration was for the frozen vectors. A few rows' student gains from surer labels.
        probe.setting = setting._replace(scale=(1 + few) / (1 - setting.word_share), bias=0.0)
    facts = {
        "method": "fine-tuned" if tunes and helps else "frozen",
        "spreading": setting.spreading,
        "word_share": setting.word_share,
        "cross_validation": choice and choice.metrics,
    }
    if helps and job.descriptions:
        return _Teacher(encode, _with_names(job, probe, encode, target), facts)
    return _Teacher(encode, probe.scores if helps else None, facts)


def _with_names(job: Job, probe: Probe, encode: Encode, target: Target) -> Scores:
    """Adds some of the names' own scores, or the first few labels would make the teacher worse."""
    names = encode(readable(job.descriptions))
    share = _NAMES_SHARE * min(_NAMES_FADE * len(job.labels) / len(job.train.texts), 1)

    def scores(texts: Sequence[str], vectors: np.ndarray) -> np.ndarray:
        by_names = probe.setting.scale * zero_shot_scores(vectors, names, target)
        return probe.scores(texts, vectors) + share * by_names

    return scores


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
            f"The frozen teacher does not help: in cross-validation on {rows}, the words alone do "
            f"better ({METRIC_NAMES[name]} {alone}). Training without it; "
            "--tune_teacher may make it useful."
        )
    else:
        logger.info(
            f"Cross-validation on {rows} chose a spreading of {setting.spreading:g} and a share of "
            f"{setting.word_share:.0%} for the words: {METRIC_NAMES[name]} "
            f"{figure(choice.metrics[name])} with the frozen teacher, and {alone} with words alone."
        )


def _sampled(job: Job) -> Labelled:
    """A linear model gains little from more. Rare labels keep their rows."""
    rows = job.train
    if len(rows.texts) <= _MOST_PROBED:
        return rows
    order = np.random.RandomState(job.seed).permutation(len(rows.texts))
    chosen = np.arange(_MOST_PROBED)
    if job.target_type == "label":
        chosen = np.union1d(chosen, np.unique(rows.targets[order], return_index=True)[1])
    return rows.take(order[chosen])


def _with_descriptions(job: Job, rows: Labelled) -> Labelled:
    """A description counts as a row, or as a usual label's rows if its label has none.

    Among few rows, every label gets the same weight. `suggest` picks hardly any texts of a label
    whose name works well, so their numbers say nothing of how common a label is.
    """
    rows = rows._replace(texts=readable(rows.texts))
    if not job.descriptions:
        return rows
    labels = np.arange(len(job.labels))
    totals = np.bincount(rows.targets, rows.weights, len(labels))
    usual = np.median(totals[totals > 0])
    if len(rows.texts) <= FEW_ROWS:
        weights = usual / (totals + 1)
        rows = rows._replace(weights=rows.weights * weights[rows.targets])
    else:
        weights = np.where(totals > 0, 1, usual)
    return Labelled(
        rows.texts + readable(job.descriptions),
        *map(np.concatenate, zip(rows[1:], (labels, weights, labels), strict=True)),
    )


def _label_pool(job: Job, teacher: _Teacher, target: Target, blocks: list[np.ndarray]) -> None:
    assert teacher.scores
    shape = len(job.starts), min(target.kept_labels, target.outputs)
    labels = np.zeros(shape, np.int16)
    amounts: np.ndarray = np.zeros(shape, target.dtype)

    def chunks() -> Iterator[int]:
        assert teacher.scores
        for block in blocks:
            texts, parts = readable(job.folder.read_texts(job.starts[block])), []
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
        texts = around + readable(rows.texts[start : start + size])
        parts.append(
            teacher.scores(texts, encoded(teacher.encode, texts, "held-out"))[len(around) :]
        )
    return {**target.metrics(np.concatenate(parts), rows.targets), "count": len(rows.texts)}


def _speed(model: Encode, texts: list[str]) -> float:
    model(texts[:2])
    started = time.perf_counter()
    model(texts)
    return len(texts) / (time.perf_counter() - started)
