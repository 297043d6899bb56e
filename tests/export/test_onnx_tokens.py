"""The ONNX graph's tokenizer and key tables, held to TensorFlow's."""

import functools
import random

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import example, given
from hypothesis import strategies as st

from tfgcnn.engine.text.tokenizer import split
from tfgcnn.engine.text.unicode_tables import released_tables
from tfgcnn.export.onnx.graph import BOOL, INT64, UINT8, traced
from tfgcnn.export.onnx.tables import KeyTable
from tfgcnn.export.onnx.tokenizer import tokenize
from tfgcnn.inference.keys import hashes_of
from tfgcnn.inference.runtime import onnxruntime

KINDS = ("word", "char", "whitespace")
# Each takes a path of its own: cased, ignorable, marks, unspaced, replaced, invisible, spaces.
TRICKY = (
    "aZ9'.: \t\0ΣΟσİẞ\u0301\u0323\u0345\u0e31ภ字ー한é™½’\xad\u200b\u200d\ufeff\u3000👍\U0001d400"
)
BYTES = [
    bytes([byte]) for byte in b"a \x80\x8f\x90\x9f\xa0\xbf\xc0\xc2\xe0\xed\xef\xf0\xf4\xf5\xff"
]
HASHES_TO_ZERO = "tllmjlmjjppnnmiomonm"  # As the separator does.
TEXTS = st.one_of(
    st.text(TRICKY, max_size=12).map(str.encode),
    st.text("ab ,", max_size=12).map(str.encode),
    st.text(max_size=12).map(str.encode),
    st.lists(st.sampled_from(BYTES), max_size=8).map(b"".join),
)


@functools.cache
def tokenizer(kind, max_length, threads):
    def tokens(text, lengths):
        found, cut = tokenize(text, lengths, kind, max_length, released_tables())
        return [*found, cut]

    inputs = {"text": (UINT8, ["bytes"]), "lengths": (INT64, ["batch"])}
    outputs = {name: (INT64, [name]) for name in ("symbols", "hashes", "starts", "sizes", "bounds")}
    model = traced(tokens, inputs, {**outputs, "cut": (BOOL, ["batch"])})
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    return onnxruntime.InferenceSession(model.SerializeToString(), options)


def assert_same_tokens(texts, kind, max_length=10**6, threads=1):
    text, lengths = np.frombuffer(b"".join(texts), np.uint8), np.array([*map(len, texts)], np.int64)
    session = tokenizer(kind, max_length, threads)
    symbols, hashes, starts, sizes, bounds, cut = session.run(
        None, {"text": text, "lengths": lengths}
    )
    stream = "".join(map(chr, np.maximum(symbols - 1, 0).tolist()))
    words = [stream[start : start + size] for start, size in zip(starts, sizes, strict=True)]
    expected = split(tf.constant(texts, tf.string), kind).to_list()
    for number, row in enumerate(expected):
        ours = words[bounds[number] : bounds[number + 1]]
        assert ours == ["", *(word.decode() for word in row[:max_length])], texts[number]
    assert len(bounds) == len(texts) + 1
    assert cut.tolist() == [len(row) > max_length for row in expected]
    assert hashes.tolist() == hashes_of(words).tolist()


@pytest.mark.parametrize("kind", KINDS)
@given(st.lists(TEXTS, max_size=8))
@example([b"\xe2\x82", b"\xac", "\u0301a".encode(), "aΣ".encode(), b"a", "Σ".encode()])
@example([b"a,b,c"])
@example([b"a %b b" % HASHES_TO_ZERO.encode(), b"c"])
@example([b"a,b,c,"])
@example([b"x" * 3000 + b"y", b"a,b,c"])
def test_the_tokens_are_tensorflows(kind, texts):
    for batch in (texts, texts[:1]):  # One text has a path of its own.
        assert_same_tokens(batch, kind, max_length=5)


@pytest.mark.slow
@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize("kind", KINDS)
def test_the_tokens_are_tensorflows_on_random_bytes_and_every_code_point(kind, threads):
    generator = random.Random(0)
    texts = [generator.randbytes(generator.randrange(60)) for _ in range(5000)]
    texts += [b"".join(generator.choices(BYTES, k=9)) for _ in range(5000)]
    texts += ["".join(generator.choices(TRICKY, k=9)).encode() for _ in range(20_000)]
    assert_same_tokens(texts, kind, threads=threads)
    pattern = "a{0}a !{0}\u0323 aΣ{0} aΣ{0}a {0}Σ " if (kind, threads) == ("word", 1) else "a{0}"
    for plane in range(17):
        codes = [chr(code) for code in range(plane << 16, plane + 1 << 16)]
        own = pattern if plane in (0, 1, 2, 3, 14) else "a{0}"
        parts = ("".join(map(own.format, codes[n : n + 64])) for n in range(0, len(codes), 64))
        texts = [part.encode(errors="surrogatepass") for part in parts]
        assert_same_tokens(texts, kind, threads=threads)


@pytest.mark.parametrize("size", [0, 1, 3000])
def test_a_key_table_finds_its_own_keys_and_no_others(size):
    generator = np.random.default_rng(size)
    keys, strangers = generator.integers(-(2**63), 2**63, (2, size))
    keys[: size // 2] = np.arange(size // 2)
    findable, asked = np.arange(size) % 5 != 4, np.r_[keys, strangers, -(2**63), 2**63 - 1]
    spec = (INT64, ["keys"])
    model = traced(lambda some: [KeyTable(keys, findable)(some)], {"x": spec}, {"y": spec})
    [rows] = onnxruntime.InferenceSession(model.SerializeToString()).run(None, {"x": asked})
    assert rows.tolist() == [*((np.arange(size) + 1) * findable), *[0] * (size + 2)]
