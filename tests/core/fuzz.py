"""Gives the core broken models and broken texts. It must refuse or answer, and never crash.

    python -m tests.core.fuzz ROUNDS model.onnx ...

It imports no TensorFlow, so that it can run under a sanitizer.
"""

import collections
import random
import sys
import zlib

import numpy as np

from tfgcnn.base.errors import UserError
from tfgcnn.inference.core import CoreModel, extension
from tfgcnn.inference.loading import open_onnx
from tfgcnn.inference.native_model import NativeModel
from tfgcnn.inference.onnx_file import OnnxFile, checksum_entry
from tfgcnn.inference.predictor import Predictor

_PARTS = [
    *"aZ7'. \t\0Σİ\u0301\u0323\u0e31字한™½\xad\u200d\ufdfa👍\U0010ffff",
    "great",
    "ka",
    "好看",
]
_PARTS = [part.encode() for part in _PARTS] + [b"\x80", b"\xc2", b"\xe0\xa0", b"\xf4\x90", b"\xff"]
_NUMBERS = [-1, 0, 1, 2, 3, 255, 2**16, 2**31 - 1, 2**31, 2**64, float("nan"), float("inf")]
_TYPES = ["float32", "int8", "uint8", "uint16", "int32", "int64", "float64", ">i4"]


def some_texts(generator, count):
    def text():
        if generator.random() < 0.2:
            return generator.randbytes(generator.randrange(80))
        parts = b"".join(generator.choices(_PARTS, k=generator.randrange(12)))
        return parts * generator.choice([1, 1, 1, 3, 40, 700]) + generator.choice(_PARTS)[:-1]

    return [text() for _ in range(count)]


def broken_array(generator, array):
    kind, array = generator.randrange(6), array.copy()
    if kind == 0:
        return array[: generator.choice([0, 1, max(len(array) - 1, 0)])].copy()
    if kind == 1:
        return np.concatenate([array, array[:1]])
    if kind == 2:
        return generator.choice([array.T.copy(), array.ravel(), array[None]])
    if kind == 3:
        with np.errstate(all="ignore"):
            return array.astype(generator.choice(_TYPES))
    content = array.reshape(-1).view(np.uint8)
    for _ in range(generator.choice([1, 3, 50]) if content.size else 0):
        content[generator.randrange(content.size)] = generator.choice([0, 1, 0x7F, 0x80, 0xFF])
    return array


def broken_model(generator, model):
    settings, arrays = dict(model.settings), dict(model.arrays)
    for _ in range(generator.choice([1, 1, 2])):
        kind, name = generator.randrange(8), generator.choice(sorted(arrays))
        if kind < 2:
            name = generator.choice(sorted(settings))
            settings[name] = generator.choice([*_NUMBERS, settings[name] - 1, settings[name] + 1])
        elif kind == 2:
            del arrays[name]
        elif kind == 3:
            arrays[name] = generator.choice(list(arrays.values()))
        elif arrays[name].ndim:
            arrays[name] = broken_array(generator, arrays[name])
    return CoreModel(settings, arrays)


def broken_file(generator, content):
    """With a right checksum. What describes the arrays is near the end."""
    content = bytearray(content[: -len(checksum_entry(0))])
    for _ in range(generator.choice([1, 2, 8])):
        place = -1 - generator.randrange(generator.choice([5000, len(content)]))
        content[place] = generator.choice([*b"0123456789-", generator.randrange(256)])
    return bytes(content) + checksum_entry(zlib.crc32(content))


def fuzz(path, rounds):
    generator, file, outcomes = random.Random(0), OnnxFile(path), collections.Counter()
    # As copies, so that a sanitizer knows where each one ends.
    model = file.core_model()
    model = model._replace(arrays={name: own.copy() for name, own in model.arrays.items()})
    for kernels in extension().KERNELS:
        whole = NativeModel(file.metadata, model, kernels, file.roles, threads=2)
        some = some_texts(generator, 5 * rounds)
        assert np.isfinite(whole.scores(some).values).all()
        Predictor(whole).predict([(text.decode(errors="surrogateescape"),) for text in some[:50]])
    for number in range(rounds):
        refusal = ValueError if number % 10 else UserError
        try:
            if number % 10:
                broken, kernels = (
                    broken_model(generator, model),
                    generator.choice(extension().KERNELS),
                )
                loaded = NativeModel(file.metadata, broken, kernels, file.roles, threads=2)
            else:
                loaded = open_onnx(OnnxFile(path, broken_file(generator, file.content())))
        except refusal:
            outcomes["refused"] += 1
            continue
        loaded.scores(some_texts(generator, 12))
        outcomes["answered"] += 1
    return outcomes


if __name__ == "__main__":
    for name in sys.argv[2:]:
        print(extension().__file__, dict(fuzz(name, int(sys.argv[1]))))
