"""The core gives the answers of onnxruntime and of the SavedModel's graph."""

import dataclasses
import functools
import json
import random

import numpy as np
import onnx
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from tests.core.models import SHAPES, classifier, content, texts, words, written
from tests.export.test_onnx_tokens import BYTES, HASHES_TO_ZERO, TEXTS, TRICKY
from tests.helpers import ROOT, assert_same, slow_but
from tests.jobs import assert_same_results
from tfgcnn import lite
from tfgcnn.base.formatting import utf8
from tfgcnn.export.onnx import check
from tfgcnn.export.onnx.classifier import classifier_graph
from tfgcnn.inference import results
from tfgcnn.inference.core import extension
from tfgcnn.inference.keys import hashes_of
from tfgcnn.inference.loading import open_onnx
from tfgcnn.inference.native_model import NativeModel
from tfgcnn.inference.onnx_file import MOST_TEXT_BYTES, OnnxFile
from tfgcnn.inference.onnx_model import OnnxModel
from tfgcnn.tasks.classify.core_model import core_model, native_model
from tfgcnn.tasks.classify.serving import Serving

# One of these for each kind of --tokens reads every token's spelling or key.
BY_TOKENS = "deep", "unpadded", "sparse"


def native(name, kernels=None, threads=1, **settings):
    """A new one, with nothing in its caches."""
    file = OnnxFile(str(name), content(name))
    model = file.core_model()
    model = model._replace(settings={**model.settings, **settings})
    return NativeModel(file.metadata, model, kernels or extension().KERNELS[0], file.roles, threads)


@functools.cache
def both(name):
    return native(name), OnnxModel(OnnxFile(str(name), content(name)), 1)


def assert_same_scores(found, expected):
    assert_same(found.values, expected.values)
    assert found.truncated.tolist() == expected.truncated.tolist()


@pytest.mark.parametrize("name", slow_but(SHAPES, [*SHAPES, *range(40)]))
def test_every_shape_gets_the_same_answers_from_all_three(name):
    expected, comparable = check._expected(*classifier(name), [texts()])
    other = both(name)[1].scores(texts())
    assert comparable.mean() > 0.9 and np.ptp(expected, axis=0).max() > 0.001
    assert_same(other.values[comparable], expected[comparable])
    for kernels in extension().KERNELS:
        exact = native(name, kernels, int8_products=False).scores(texts())
        assert_same(exact.values[comparable], expected[comparable])
        assert exact.truncated.tolist() == other.truncated.tolist()
        gap = abs(native(name, kernels).scores(texts()).values - exact.values)[comparable].max()
        assert (
            0 < gap < 0.03
            if core_model(classifier(name)[0]).settings["int8_products"]
            else gap == 0
        )


@pytest.mark.parametrize("name", SHAPES)
def test_an_answer_has_the_same_bits_alone_in_a_batch_cached_or_not(name):
    model, many = native(name, threads=3), texts() * 12
    first = model.scores(many).values
    assert first.tobytes() == np.concatenate([first[: len(texts())]] * 12).tobytes()
    for one in (model, native(name)):
        alone = np.concatenate([one.scores([text]).values for text in texts()[::-1]])[::-1]
        assert alone.tobytes() == first[: len(texts())].tobytes()
    assert model.scores([]).values.shape == (0, *first.shape[1:])


def test_words_keep_their_answers_once_the_caches_are_full():
    generator, (_, other) = random.Random(0), both("usual")
    model = native("usual", **{"cascade.margin": 99})
    strangers = ["".join(generator.choices(words()[11:], k=4)) for _ in range(40_000)]
    many = utf8(" ".join(strangers[start : start + 50]) for start in range(0, 40_000, 50))
    first = model.scores(many).values
    for _ in range(2):
        assert model.scores(many[::-1]).values[::-1].tobytes() == first.tobytes()
    fresh = native("usual", **{"cascade.margin": 99}).scores(many[-20:]).values
    assert fresh.tobytes() == first[-20:].tobytes()
    assert_same(native("usual").scores(many[-20:]).values, other.scores(many[-20:]).values)


@pytest.mark.parametrize("name", BY_TOKENS)
@given(st.lists(TEXTS.filter(lambda text: HASHES_TO_ZERO.encode() not in text), max_size=8))
@example([b"\xe2\x82", b"\xac", "\u0301a".encode(), "aΣ".encode(), "aΣ'a aΣ' Σ".encode()])
@example([b"x" * 3000 + b"y", b"a,b,c" * 40, "\ufdfa".encode() * 9, "!\u0323\u0302a".encode()])
def test_any_bytes_get_onnxruntimes_answers(name, some):
    assert_same_scores(*(model.scores(some) for model in both(name)))


@pytest.mark.slow
@pytest.mark.parametrize("name", BY_TOKENS)
def test_so_do_random_bytes_and_every_code_point(name):
    """A stranger's spelling changes few answers, so here every character's run has a weight."""
    frozen = classifier("usual")[0]
    codes, generator = np.arange(0x110000), np.random.default_rng(0)
    pieces = {"pieces": codes + 1}  # The key of one character.
    vectors = generator.normal(0, 1, (len(codes), 4)).astype(np.float32)
    weights = {**frozen.weights, "embedding.pieces": vectors}
    weights["embedding.table"] = frozen.weights["embedding.table"][:, :4]
    weights["branch0.layer0.kernel"] = frozen.weights["branch0.layer0.kernel"][:, :4] * 3
    weights["output.kernel"] = frozen.weights["output.kernel"][:44] * 3
    tokens = classifier(name)[0].metadata.tokens
    frozen = dataclasses.replace(
        frozen,
        metadata=dataclasses.replace(frozen.metadata, tokens=tokens, max_length=999),
        network={**frozen.network, "embedding_dim": 4},
        weights=weights,
        lookups={**frozen.lookups, **pieces},
    )
    chooser = random.Random(0)
    some = [chooser.randbytes(chooser.randrange(60)) for _ in range(3000)]
    some += [b"".join(chooser.choices(BYTES, k=9)) for _ in range(3000)]
    some += utf8("".join(chooser.choices(TRICKY, k=9)) for _ in range(10_000))
    for start in range(0, len(codes), 16):
        is_used = tokens == "word" and (start < 0x1F000 or 0x2F800 <= start < 0x2FB00)
        pattern = "a{0}a !{0}\u0323 aΣ{0} aΣ{0}a {0}Σ " if is_used else "{0}"
        some += utf8(["".join(map(pattern.format, map(chr, range(start, start + 16))))])
    ours, theirs = native_model(frozen), Serving(frozen)
    for start in range(0, len(some), 4096):
        assert_same_scores(*(model.scores(some[start : start + 4096]) for model in (ours, theirs)))


@pytest.mark.parametrize("piece", ["great film, ", "好é", " " * 150 + "dull"])
def test_a_long_text_is_answered_from_its_start(piece):
    model, other = both("usual")
    found = model.scores([b"ka", (piece * (3_000_000 // len(piece))).encode(), b""])
    assert_same_scores(found, other.scores([b"ka", (piece * 100).encode(), b""]))


def test_a_sigma_is_not_settled_by_the_start_of_a_long_text():
    model, other = both("deep")
    some = utf8(f"kaοΣ{'.' * 20_000}{end}" for end in ("a", "!"))
    assert_same_scores(found := model.scores(some), other.scores(some))
    assert abs(found.values[0] - found.values[1]).max() > 1e-3


def test_a_files_text_of_few_tokens_is_cut_at_the_hard_limit_but_a_runs_is_not():
    some = [b"great" + b" " * size + b"dull" for size in (MOST_TEXT_BYTES - 9, MOST_TEXT_BYTES)]
    found = native("deep").scores(some)
    assert found.truncated.tolist() == [False, True]
    assert_same(found.values, native("deep").scores([b"great dull", b"great"]).values)
    assert_same(native_model(classifier("deep")[0]).scores(some).values, found.values[[0, 0]])


def test_a_word_made_to_share_a_hash_changes_no_other_texts_answer():
    zero, word = np.array([*map(ord, HASHES_TO_ZERO)]) + 1, "kalomirenkalomirenka"
    twin = "".join(map(chr, np.array([*map(ord, word)]) + zero))
    assert hashes_of([twin]) == hashes_of([word])
    (model := native("sparse")).scores(utf8([twin] * 3))  # Now its products are kept.
    found = model.scores(utf8([twin, word, HASHES_TO_ZERO])).values
    expected = check._expected(*classifier("sparse"), [utf8([twin, word, HASHES_TO_ZERO])])[0]
    assert_same(found, expected)
    assert abs(found[0] - found[1]).max() > 1e-4
    assert core_model(dataclasses.replace(classifier("sparse")[0], rare_words=[twin, word])) is None


@pytest.mark.parametrize("name", SHAPES)
def test_a_file_stores_no_weight_or_key_twice(name):
    own = {one.name for one in onnx.load_from_string(content(name)).graph.initializer}
    nodes = onnx.load_from_string(content(name)).graph.node
    added = {node.input[0] for node in nodes if node.output[0].endswith(".size")}
    assert {"words.hashes", "branch0.layer0.kernel", "embedding.table"} <= own - added
    small = "unicode.", "ngrams.rarit", "length_factors"
    assert [name for name in added if not name.startswith(small)] == []
    assert len(content(name)) < classifier_graph(*classifier(name)).ByteSize() + 120_000


def test_onnxruntime_has_nothing_to_warn_of(capfd):
    check.onnxruntime.InferenceSession(content("usual"))
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("top_k", [None, 1, 2, 500])
@pytest.mark.parametrize("name", ["usual", "deep", "sparse", "unpadded"])
def test_results_are_those_that_python_makes(monkeypatch, name, top_k):
    model = lite.load(written(name))
    some, top_k = (
        [text.decode(errors="replace") for text in texts()],
        top_k if model.labels else None,
    )
    found = model.predict(some, top_k=top_k)
    assert json.dumps(model.predict(iter(some), top_k=top_k)) == json.dumps(found)
    monkeypatch.setattr(results, "extension", lambda: None)
    assert json.dumps(model.predict(iter(some), top_k=top_k)) == json.dumps(found)


@pytest.mark.parametrize("size", [1, 5, 40, 200])
@pytest.mark.parametrize("top_k", [None, 1, 3])
def test_labels_that_tie_keep_their_order(size, top_k):
    chances = np.random.default_rng(0).integers(1, 9, (30, size)).astype(np.float32)
    found = results.ranked(chances, list(map(str, range(size))), top_k)
    expected = [sorted(range(size), key=lambda n: (-row[n], n))[:top_k] for row in chances]
    assert [list(map(int, row)) for row in found] == expected


def test_stored_files_run_in_the_core_from_format_2_on():
    for path in sorted(ROOT.glob("tests/stored_runs/onnx-*/default_quantized.onnx")):
        model, stored = lite.load(path), json.loads(path.with_suffix(".json").read_text())
        assert model.backend == ("onnxruntime" if path.parent.name == "onnx-1" else "native")
        expected = [answer["probabilities"] for answer in stored["answers"]]
        found = [answer["probabilities"] for answer in model.predict(stored["inputs"])]
        assert_same_results(found, expected, scale=500)  # Its products are int8.
    assert path.parent.name != "onnx-1"
    assert open_onnx(path.with_name("from_lm.onnx")).name == "onnxruntime"
