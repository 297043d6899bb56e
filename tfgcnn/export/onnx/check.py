"""Holding a new file to the trained model, before anyone can use it."""

import random

import numpy as np
import tensorflow as tf

from tfgcnn.base.errors import UserError, arg
from tfgcnn.base.formatting import utf8
from tfgcnn.engine.text.featurizer import Featurizer
from tfgcnn.inference.runtime import onnxruntime
from tfgcnn.inference.thresholds import Thresholds
from tfgcnn.tasks.classify.cascade import Cascade
from tfgcnn.tasks.classify.models.classifier import NETWORK
from tfgcnn.tasks.classify.task import ClassifierTask

# Far above rounding on any kind of CPU, and far below what one wrong token does.
_TOLERANCE = 1e-4
_MADE_UP = 48
_ODD_TEXTS = [
    *utf8(["", " \t", "Don’t CAFÉ—1½ ΟΔΟΣ Σ.", "x" * 70]),
    *utf8(["e\u0302\u0323 文字ภาพยนตร์ 한글 👍🏽\0\xad"]),
    b"\xff cut \xe2\x82",
]


def check(content: bytes, task: ClassifierTask, cascade: Cascade | None) -> None:
    """Tries odd texts, and texts made of the model's own words, some of them misspelled."""
    texts = _texts(task)
    sides = [texts, texts[1:] + texts[:1]] if task.config.pairs else [texts]
    expected, comparable = _expected(task, cascade, sides)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    session = onnxruntime.InferenceSession(content, options, ["CPUExecutionProvider"])
    inputs, arrays = (one.name for one in session.get_inputs()), []
    for side in sides:
        arrays += [np.frombuffer(b"".join(side), np.uint8), np.array([*map(len, side)], np.int64)]
    found, _ = session.run(None, dict(zip(inputs, arrays, strict=True)))
    unit = 1.0 if task.labels else task.model.scale.values.numpy()[1]
    if not (gap := np.abs(found - expected)[comparable].max(initial=0) / unit) <= _TOLERANCE:
        raise UserError(
            f"Wrote no file: under onnxruntime {onnxruntime.__version__}, its answers differ from "
            f"the trained model's by {gap:.2g}.",
            f"Try another onnxruntime, or leave {arg('format')} out.",
        )


def _texts(task: ClassifierTask) -> list[bytes]:
    generator, words = random.Random(0), task.lexicon.vocabulary.words
    # The commonest words also meet in pairs that have weights.
    pools = [pool for pool in (words[:30], words, task.lexicon.rare_words) if pool] or [["word"]]
    texts = []
    for size in range(1, _MADE_UP):
        chosen = [generator.choice(generator.choice(pools)) for _ in range(size)]
        texts.append(" ".join(word + "q" * (generator.random() < 0.1) for word in chosen))
    return _ODD_TEXTS + utf8(texts)


def _expected(
    task: ClassifierTask, cascade: Cascade | None, sides: list[list[bytes]]
) -> tuple[np.ndarray, np.ndarray]:
    """Also says which rows are too far from a cascade's margin for rounding to cross it."""
    texts = tf.constant([text for row in zip(*sides, strict=True) for text in row])
    tokens, _ = Featurizer(task.lexicon, task.config.text)(texts)
    scores = task.model.scores(task.features.of(tokens, task.config.pairs))
    logits = task.model.path_weights(scores).numpy()
    comparable = np.ones(len(logits), bool)
    if cascade:
        del scores[NETWORK]
        logits, leads = cascade.logits(task.model.path_weights(scores).numpy(), logits)
        comparable = abs(leads - cascade.margin) > _TOLERANCE
    answers = task.answers(tf.constant(logits), Thresholds())
    return answers["probabilities" if task.labels else "value"].numpy(), comparable
