"""Holding a new file to the trained model, before anyone can use it."""

import random

import numpy as np
import tensorflow as tf

from tfgcnn.base.errors import UserError, arg
from tfgcnn.base.formatting import utf8
from tfgcnn.inference.core import chosen_kernels
from tfgcnn.inference.frozen import FrozenClassifier
from tfgcnn.inference.native_model import NativeModel
from tfgcnn.inference.onnx_file import CORE_KEY, OnnxFile
from tfgcnn.inference.runtime import onnxruntime
from tfgcnn.inference.targets import target_of
from tfgcnn.tasks.classify.answers import values_of
from tfgcnn.tasks.classify.cascade import Cascade
from tfgcnn.tasks.classify.forward import Forward

# Far above rounding on any kind of CPU, and far below what one wrong token does.
_TOLERANCE = 1e-4
_MADE_UP = 48
_ODD_TEXTS = [
    *utf8(["", " \t", "Don’t CAFÉ—1½ ΟΔΟΣ Σ.", "x" * 70]),
    *utf8(["e\u0302\u0323 文字ภาพยนตร์ 한글 👍🏽\0\xad"]),
    b"\xff cut \xe2\x82",
]


def check(content: bytes, frozen: FrozenClassifier, cascade: Cascade | None) -> None:
    """Tries odd texts, and texts made of the model's own words, some of them misspelled."""
    texts = _texts(frozen)
    sides = [texts, texts[1:] + texts[:1]] if frozen.metadata.pairs else [texts]
    expected, comparable = _expected(frozen, cascade, sides)

    def gap_to(values: np.ndarray) -> float:
        return np.abs(values - expected)[comparable].max(initial=0) / (
            frozen.metadata.spread or 1.0
        )

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    session = onnxruntime.InferenceSession(content, options, ["CPUExecutionProvider"])
    inputs, arrays = (one.name for one in session.get_inputs()), []
    for side in sides:
        arrays += [np.frombuffer(b"".join(side), np.uint8), np.array([*map(len, side)], np.int64)]
    found, _ = session.run(None, dict(zip(inputs, arrays, strict=True)))
    if not (gap := gap_to(found)) <= _TOLERANCE:
        raise UserError(
            f"Wrote no file: under onnxruntime {onnxruntime.__version__}, its answers differ from "
            f"the trained model's by {gap:.2g}.",
            f"Try another onnxruntime, or leave {arg('format')} out.",
        )
    if (native := _in_core(content)) and not (gap := gap_to(native.scores(texts)[0])) <= _TOLERANCE:
        raise UserError(
            f"Wrote no file: in the native core, its answers differ from the trained model's by "
            f"{gap:.2g}.",
            f"Leave {arg('format')} out.",
        )


def _in_core(content: bytes) -> NativeModel | None:
    """With float32 products, since int8 ones change the answers a little."""
    file = OnnxFile("the new file", content)
    if not (CORE_KEY in file.entries and (kernels := chosen_kernels())):
        return None
    model = file.core_model()
    exact = model._replace(settings={**model.settings, "int8_products": False})
    return NativeModel(file.metadata, exact, kernels, file.roles)


def _texts(frozen: FrozenClassifier) -> list[bytes]:
    generator, words = random.Random(0), frozen.words
    # The commonest words also meet in pairs that have weights.
    pools = [pool for pool in (words[:30], words, frozen.rare_words) if pool] or [["word"]]
    texts = []
    for size in range(1, _MADE_UP):
        chosen = [generator.choice(generator.choice(pools)) for _ in range(size)]
        texts.append(" ".join(word + "q" if generator.random() < 0.1 else word for word in chosen))
    return _ODD_TEXTS + utf8(texts)


def _expected(
    frozen: FrozenClassifier, cascade: Cascade | None, sides: list[list[bytes]]
) -> tuple[np.ndarray, np.ndarray]:
    """Also says which rows are too far from a cascade's margin for rounding to cross it."""
    paths = Forward(frozen)(tf.stack(sides, axis=1)).paths
    logits = tf.add_n(paths).numpy()
    comparable = np.ones(len(logits), bool)
    if cascade:
        logits, leads = cascade.logits(paths[1].numpy(), logits)
        comparable = abs(leads - cascade.margin) > _TOLERANCE
    scale = frozen.weights.get("scale.values")
    return values_of(target_of(frozen.metadata), tf.constant(logits), scale).numpy(), comparable
