"""`export --format=onnx`: the file gives the trained model's answers, or is refused."""

import json
import random
import shutil

import numpy as np
import onnx
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

import tfgcnn
from tests import jobs
from tests.export.test_onnx_tokens import HASHES_TO_ZERO, TEXTS
from tests.helpers import (
    CUES,
    ODD_TEXTS,
    ROOT,
    assert_same,
    make_rows,
    probabilities,
    slow_but,
    train_tiny,
    train_tiny_lm,
    untrained,
    write_csv,
    write_vectors,
)
from tfgcnn.base import files
from tfgcnn.base.formatting import utf8
from tfgcnn.engine.layers import weights
from tfgcnn.engine.text.featurizer import Featurizer
from tfgcnn.export.onnx import check, writer
from tfgcnn.export.onnx.classifier import classifier_graph
from tfgcnn.inference.keys import hashes_of
from tfgcnn.inference.runtime import onnxruntime
from tfgcnn.runs.record import RunRecord
from tfgcnn.tasks.classify.answers import values_of
from tfgcnn.tasks.classify.cascade import Cascade, can_cascade, fit_cascade
from tfgcnn.tasks.classify.freezing import freeze
from tfgcnn.tasks.classify.models.classifier import NETWORK

STORED = sorted(
    f"{path.parts[-4]}/{path.parts[-3]}"
    for path in ROOT.glob("tests/stored_runs/*/*/run/run.json")
    if json.loads(path.read_text())["config"]["task"] == "classify"
)
SEEN = [text for text, _ in make_rows(60, seed=3)]


def session_of(model, threads=1):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    return onnxruntime.InferenceSession(model, options)


def frozen_of(setup):
    record = RunRecord(setup.task.config, setup.labels, {}, {}, {}, encoder=setup.encoder)
    return freeze(record, setup.lexicon, weights.snapshot(weights.variables_of(setup.task.model)))


def ask(session, *sides):
    inputs = {}
    for name, side in zip(("text", "text_pair"), sides, strict=False):
        inputs[name] = np.frombuffer(b"".join(side), np.uint8)
        inputs[f"{name}_lengths"] = np.array([*map(len, side)], np.int64)
    return session.run(None, inputs)


@pytest.fixture(scope="module")
def gated(trained, tmp_path_factory):
    run = trained("gate_cnn")
    path = run.export(tmp_path_factory.mktemp("onnx") / "model.onnx", format="onnx")
    saved = tf.saved_model.load(str(run.run_dir / "export/1"))
    return path, [session_of(path, threads) for threads in (1, 2)], saved


def test_the_file_has_standard_operators_and_the_promised_names(gated):
    model = onnx.load(gated[0])
    onnx.checker.check_model(model, full_check=True)
    assert [(opset.domain, opset.version) for opset in model.opset_import] == [("", 18)]
    session = gated[1][0]
    assert [(one.name, one.type) for one in (*session.get_inputs(), *session.get_outputs())] == [
        ("text", "tensor(uint8)"),
        ("text_lengths", "tensor(int64)"),
        ("probabilities", "tensor(float)"),
        ("truncated", "tensor(bool)"),
    ]
    metadata = json.loads(session.get_modelmeta().custom_metadata_map["tfgcnn"])
    assert (metadata["format_version"], metadata["labels"]) == (2, sorted(CUES))


@given(st.lists(st.one_of(TEXTS, st.sampled_from(utf8([*SEEN, *ODD_TEXTS]))), max_size=8))
def test_any_bytes_get_the_saved_models_answers(gated, texts):
    expected = gated[2].signatures["serving_default"](text=tf.constant(texts, tf.string))
    for session in gated[1]:
        chances, cut = ask(session, texts)
        assert_same(chances, expected["probabilities"].numpy())
        assert cut.tolist() == expected["truncated"].numpy().tolist()


def test_every_trained_classifier_keeps_its_answers(any_classifier):
    path = any_classifier.export("model.onnx", format="onnx")
    texts = [*ODD_TEXTS, *SEEN]
    jobs.assert_same_results(tfgcnn.load(path).predict(texts), any_classifier.predict(texts))


@pytest.mark.parametrize("name", slow_but(["format-1/number_pairs", "format-1/from_lm"], STORED))
def test_a_stored_run_becomes_a_file_with_its_stored_answers(name):
    folder = ROOT / "tests/stored_runs" / name
    path = tfgcnn.load(folder / "run").export("model.onnx", format="onnx")
    expected = json.loads((folder / "expected.json").read_text())
    jobs.assert_same_results(tfgcnn.load(path).predict(expected["inputs"]), expected["answers"])


MANY = [(f"{text} w{n % 20} 很好看的电影", f"l{n % 20}") for n, (text, _) in enumerate(make_rows())]
PAIRS = {"rows": jobs.make_pairs(60), "pair_column": "text_pair"}
PLAIN = {"linear_path": False, "subwords": False, "character_bigrams": False}
SHAPES = {
    "deep": {"num_layers": 3, "filter_sizes": "1,4"},
    "deep_unpadded": {"model": "gate_cnn_nopadding", "num_layers": 2, "filter_sizes": "2,5"},
    "deep_lstm": {"model": "lstm", "num_layers": 2},
    "plain": {"model": "text_cnn", **PLAIN},
    "char": {"tokens": "char", "max_length": 9},
    "whitespace": {"tokens": "whitespace", "vocab_size": 5},
    "wide": {"rows": MANY, "vocab_size": 20},
    "sparse": {"rows": MANY, "labels_per_ngram": 3, "num_filters": 40},
    "sparse_multi_label": {"rows": jobs.make_tagged(), "target": "multi_label"}
    | {"labels_per_ngram": 2},
    "pairs": {**PAIRS, "min_count": 3},
    "wide_vectors": {"embedding_dim": 64, "num_layers": 2, "filter_sizes": "1,4"},
    "wide_pairs": {**PAIRS, "embedding_dim": 64, "model": "text_cnn"},
    "plain_pairs": {**PAIRS, **PLAIN, "model": "lstm", "min_count": 3},
    "fixed_vectors": {"embeddings": "vectors.txt", "tune_embeddings": False},
    "sparse_fixed_vectors": {"embeddings": "vectors.txt", "tune_embeddings": False}
    | {"labels_per_ngram": 2},
    "weight_norm": {"lm": {"normalisation": "weight", "bottleneck": 6, "gate": "silu"}},
    "dilated": {"lm": {"num_layers": 3, "dilations": "1,2", "residual_every": 2, "num_filters": 8}},
    "pairs_from_lm": {**PAIRS, "lm": {}},
}


@pytest.mark.parametrize(
    "name", slow_but(["deep_unpadded", "wide", "sparse", "wide_pairs"], SHAPES)
)
def test_every_shape_of_model_agrees_with_random_weights(name):
    """Training leaves many weights near zero, where they would hide a fault."""
    flags = dict(SHAPES[name])
    write_vectors("vectors.txt", {**CUES, "good": ["great", "gre", "lov", "ly", "q"]})
    if "lm" in flags:
        train_tiny_lm("lm", **flags.pop("lm"))
        flags["init_from"] = "lm"
    setup, generator = untrained(**flags)[0], np.random.default_rng(0)
    task = setup.task
    for weight in (*task.model.trainable_weights, task.model.path_weights.factors):
        weight.assign(weight.numpy() + generator.normal(0, 0.1, weight.shape))
    frozen = frozen_of(setup)
    rows = flags.get("rows") or make_rows()
    texts = [
        *check._texts(frozen),
        *utf8([*ODD_TEXTS, "greatly lovq", *(row[0] for row in rows[:30])]),
    ]
    sides = [texts, random.Random(0).sample(texts, len(texts))][: 1 + task.config.pairs]
    tokens, _ = Featurizer(task.lexicon, task.config.text)(tf.reshape(tf.stack(sides, 1), [-1]))
    logits = task.model(task.features.of(tokens, task.config.pairs))
    assert_same(check._expected(frozen, None, sides)[0], values_of(task.target, logits))
    for small in (False, True):
        cascade = Cascade(0.5, 1.5, 0.8, {}) if small and can_cascade(task) else None
        frozen = frozen.quantized() if small else frozen
        session = session_of(classifier_graph(frozen, cascade).SerializeToString(), 2)
        expected, comparable = check._expected(frozen, cascade, sides)
        assert comparable.mean() > 0.9 and np.ptp(expected, axis=0).max() > 0.01
        assert_same(ask(session, *sides)[0][comparable], expected[comparable])
        alone = [ask(session, *([text] for text in row))[0][0] for row in zip(*sides, strict=True)]
        assert_same(np.array(alone)[comparable], expected[comparable])
        assert ask(session, *[[]] * len(sides))[0].shape == (0, expected.shape[1])


@pytest.mark.parametrize("name", ["wide_vectors", "wide_pairs"])
def test_words_made_to_share_a_hash_change_no_other_texts_answer(name):
    # The hash is a sum, so adding the difference of two words with one hash keeps a word's.
    zero = np.array([*map(ord, HASHES_TO_ZERO)]) + 1
    word = "greatlovelydullawful"
    twin = "".join(map(chr, np.array([*map(ord, word)]) + zero))
    assert hashes_of([HASHES_TO_ZERO, twin]).tolist() == [0, *hashes_of([word])]
    setup = untrained(**SHAPES[name], tokens="whitespace")[0]
    task = setup.task
    for weight in task.model.trainable_weights:
        weight.assign(np.random.default_rng(0).normal(0, 0.2, weight.shape))
    session = session_of(classifier_graph(frozen_of(setup)).SerializeToString())
    texts = utf8([f"dull {HASHES_TO_ZERO} {twin} plot", f"a {word} noun1 film", "very great"])
    sides = [texts] * (1 + task.config.pairs)
    assert_same(ask(session, *sides)[0][1:], ask(session, *(side[1:] for side in sides))[0])


def test_a_cascade_is_fitted_in_training_and_reported(run, cli):
    stored = json.loads((run.run_dir / "run.json").read_text())["cascade"]
    flags = f"--run_dir={run.run_dir}", "--format=onnx", "--cascade", "--output=fast.onnx", "--json"
    status, out, err = cli("export", *flags)
    assert status == 0 and "to the network" in err
    assert json.loads(out) == {
        "path": "fast.onnx",
        "cascade": {"margin": stored["margin"], **stored["valid"]},
    }
    assert stored["valid"]["accuracy"]["full"] == pytest.approx(run.metrics["valid"]["accuracy"])
    texts, session = [*SEEN, *ODD_TEXTS], session_of("fast.onnx")
    together, whole = ask(session, utf8(texts))[0], probabilities(run, texts)
    assert_same([ask(session, utf8([text]))[0][0] for text in texts], together)
    assert (together.argmax(axis=1) == whole.argmax(axis=1))[: len(SEEN)].all()
    assert abs(together - whole).max() > 1e-3


def test_a_cascade_sends_on_the_texts_where_the_network_matters_and_calibrates_both(run):
    generator, task = np.random.default_rng(0), run._model.task
    mix = task.model.path_weights.as_dict()
    linear, network = generator.normal(0, 2, (6000, 3)), generator.normal(0, 0.3, (6000, 3))
    # The truth is twice as sharp as the model's logits.
    labels = (2 * (linear + network) + generator.gumbel(size=linear.shape)).argmax(axis=1)
    scores = {NETWORK: network / mix[NETWORK], "margins": linear / mix["margins"]}
    cascade = fit_cascade(
        task, {**scores, "naive_bayes": 0 * linear}, np.eye(3)[labels], np.ones(6000)
    )
    accuracy = cascade.valid["accuracy"]
    assert 0.1 < cascade.valid["share_sent"] < 0.4
    assert accuracy["full"] - accuracy["cascade"] < 0.003
    assert accuracy["cascade"] - np.mean(linear.argmax(axis=1) == labels) > 0.005
    assert cascade.unsure_scale == pytest.approx(2, abs=0.3)
    assert cascade.sure_scale == pytest.approx(1.8, abs=0.3)


def test_a_run_with_no_stored_cascade_gets_one_from_validation_rows():
    run = tfgcnn.load(ROOT / "tests/stored_runs/format-1/classify/run")
    with pytest.raises(tfgcnn.UserError, match=r"they were rows in memory\. Give valid_data"):
        run.export("fast.onnx", format="onnx", cascade=True)
    path = run.export("fast.onnx", format="onnx", cascade=True, valid_data=make_rows(30, seed=5))
    assert abs(probabilities(tfgcnn.load(path), SEEN) - probabilities(run, SEEN)).max() > 1e-3


@pytest.mark.slow
def test_quantize_and_threshold_give_what_they_give_a_saved_model(run):
    small, whole = (run.export(f"{on}.onnx", format="onnx", quantize=on) for on in (True, False))
    assert small.stat().st_size < whole.stat().st_size
    settings = {"quantize": True, "threshold": 0.9}
    paths = run.export("one.onnx", format="onnx", **settings), run.export("saved", **settings)
    ours, theirs = (tfgcnn.load(path).predict([*SEEN, "the"]) for path in paths)
    jobs.assert_same_results(ours, theirs)
    assert ours[-1]["label"] is None and ours[0]["label"]


@pytest.mark.slow
def test_words_outside_the_vocabulary_keep_their_ngrams(tmp_path):
    rows = [(f"{text} only{n}", label) for n, (text, label) in enumerate(make_rows())]
    data, texts = write_csv(tmp_path / "rows.csv", rows), [text for text, _ in rows]
    first = train_tiny("first", data, min_count=2, refit=True)
    later = train_tiny("later", make_rows(seed=1), init_from="first", min_count=1)
    for run in (first, later):
        exported = tfgcnn.load(run.export("model.onnx", format="onnx"))
        assert_same(probabilities(exported, texts), probabilities(run, texts))
    # As a release that did not store them left its runs.
    for path in tmp_path.glob("*/**/features.npz"):
        arrays = files.read_arrays(path)
        del arrays["rare_words"], arrays["word_keys"]
        files.write_arrays(path, arrays)
    for name in ("first", "later"):
        with pytest.raises(tfgcnn.UserError, match="min_count or vocab_size kept out"):
            tfgcnn.load(name).export(format="onnx")
    resumed = tfgcnn.train(run_dir="first", resume=True)
    exported = tfgcnn.load(resumed.export(format="onnx"))
    assert_same(probabilities(exported, texts), probabilities(first, texts))


def test_a_file_that_fails_its_check_does_not_appear(run, monkeypatch, tmp_path):
    def without_the_last_weight(*arguments, **options):
        model = classifier_graph(*arguments, **options)
        bias = run._model.frozen().weights["output.bias"].tobytes()
        [tensor] = [one for one in model.graph.initializer if one.raw_data == bias]
        tensor.raw_data = bytes(len(bias))
        return model

    monkeypatch.setattr(writer, "classifier_graph", without_the_last_weight)
    (tmp_path / "model.onnx").write_text("the one in use")
    with pytest.raises(tfgcnn.UserError, match="differ from the trained model's"):
        run.export("model.onnx", format="onnx")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["the one in use"]


@pytest.mark.parametrize(
    ("name", "flags", "message"),
    [
        ("lm", "--format=onnx", "--format=onnx needs a run trained with --task=classify"),
        ("seq2seq", "--format=onnx", "this one has --task=seq2seq"),
        ("classify", "--cascade", "--cascade applies only to --format=onnx"),
        ("number_pairs", "--format=onnx --cascade", "--cascade does not apply to --target=number"),
        ("classify", "--format=onnx --output=data.csv", "a name that ends in .onnx"),
        ("classify", "--output=model.onnx", "Add --format=onnx"),
    ],
)
def test_what_it_cannot_do_is_refused_by_name(cli, tmp_path, name, flags, message):
    shutil.copytree(ROOT / "tests/stored_runs/format-2" / name / "run", "run")
    before = sorted(tmp_path.rglob("*"))
    status, _, err = cli("export", "--run_dir=run", *flags.split())
    assert status == 1 and message in err
    assert sorted(tmp_path.rglob("*")) == before
