"""Quantized exports, warm-up requests, and the export's grouping by length."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

import tfgcnn
from tests.helpers import ODD_TEXTS, assert_same, make_lines, make_rows, probabilities, train_tiny
from tests.jobs import JOBS
from tfgcnn.engine.grouping import by_length
from tfgcnn.engine.layers.quantized import variable_of
from tfgcnn.engine.text.tokenizer import split, split_distinct
from tfgcnn.inference.quantized import Quantized
from tfgcnn.tasks.classify import freezing

slow = pytest.mark.slow


@pytest.mark.parametrize("shape", [(101, 2), (40, 77), (3, 20, 64), (50, 3, 2), (9, 3, 40)])
def test_a_quantized_value_is_within_half_a_step_of_its_neighbours_largest(shape):
    array = np.random.default_rng(0).normal(size=shape).astype(np.float32)
    array[0], array[-1] = 0, 1000 * array[-1]
    weight = variable_of(Quantized.of(array))
    whole = tf.function(lambda: tf.convert_to_tensor(weight), autograph=False)().numpy()
    assert np.abs(whole - array).max() <= np.abs(array).max() / 253
    assert np.abs(whole - array)[: len(array) // 2].max() < 0.02, "one large row must not blur all"
    assert np.array_equal(tf.gather(weight, tf.constant([2, 0, 2])), whole[[2, 0, 2]])


def test_a_quantized_export_is_small_answers_alike_and_reports_its_change(cli, run):
    outcome = cli("export", f"--run_dir={run.run_dir}", "--output=m", "--quantize", "--json")
    report = json.loads(outcome.out)["quantization"]
    assert "Validation accuracy: " in outcome.err
    assert report["weight_bytes"]["int8"] < 0.55 * report["weight_bytes"]["float32"]
    assert_same(report["valid"]["float32"]["loss"], run.metrics["valid"]["loss"])
    assert report["valid"]["int8"]["loss"] != report["valid"]["float32"]["loss"]
    loaded = tf.saved_model.load("m/1")
    served = loaded.signatures["serving_default"](text=tf.constant(ODD_TEXTS))["probabilities"]
    assert 0 < np.abs(served - probabilities(run, ODD_TEXTS)).max() < 0.03
    stored = tf.train.load_checkpoint("m/1/variables/variables")
    sizes = stored.get_variable_to_shape_map()
    floats = [
        name for name, kind in stored.get_variable_to_dtype_map().items() if kind == tf.float32
    ]
    assert max(np.prod(sizes[name]) for name in floats) < 256


@slow
@pytest.mark.parametrize("name", [*JOBS, "gate_cnn", "lstm", "embeddings", "init_from"])
def test_every_kind_of_run_can_be_quantized(trained_job, trained_lm, trained, name):
    if name in JOBS:
        run, data = trained_job(name), JOBS[name][0](40, seed=1)
    elif name in ("gate_cnn", "lstm"):
        run, data = trained_lm(name), make_lines(20, seed=1)
    else:
        run, data = trained(name), make_rows(40, seed=1)
    version = run.export("m", quantize=True, valid_data=data)
    valid = json.loads((version / "assets.extra/quantization.json").read_text())["valid"]
    assert_same(valid["float32"]["loss"], run.evaluate(data)["loss"])
    assert valid["int8"]["loss"] == pytest.approx(valid["float32"]["loss"], abs=0.02)
    texts = {key: tf.constant(["a b"]) for key in ("text", "text_pair")[: 1 + (name == "pairs")]}
    small, whole = (tf.saved_model.load(str(path)) for path in (version, run.run_dir / "export/1"))
    ours, expected = (one.signatures["serving_default"](**texts) for one in (small, whole))
    for key in ("probabilities", "log_probability", "value") & expected.keys():
        np.testing.assert_allclose(ours[key], expected[key], rtol=0.05, atol=0.05)


@slow
def test_after_a_second_fit_the_first_is_judged_and_missing_data_is_no_error(train_csv, capsys):
    run = train_tiny("run", shutil.copy(train_csv, "data.csv"), refit=True)

    def report():
        return json.loads(
            (run.export(quantize=True) / "assets.extra/quantization.json").read_text()
        )

    assert report()["valid"]["int8"]["count"] == run.metrics["valid"]["count"]
    Path("data.csv").unlink()
    assert report()["valid"] is None
    assert "--valid_data names other data" in capsys.readouterr().err
    with pytest.raises(tfgcnn.UserError, match="only with quantize=True"):
        run.export(valid_data=train_csv)


def test_words_past_the_precomputed_ones_give_the_same_answers(run, monkeypatch):
    monkeypatch.setattr(freezing, "_MOST_WORDS", 5)
    assert_same(probabilities(tfgcnn.load(run.run_dir), ODD_TEXTS), probabilities(run, ODD_TEXTS))


def fields(message):
    """Those of a protocol buffer that has only length-delimited ones, by number."""
    found = {}
    while message:
        size, place = 0, 1
        while True:
            size |= (message[place] & 0x7F) << 7 * (place - 1)
            place += 1
            if message[place - 1] < 0x80:
                break
        found[message[0] >> 3], message = message[place : place + size], message[place + size :]
    return found


def test_the_warm_up_requests_fit_the_signature(run):
    version = run.run_dir / "export/1"
    loaded = tf.saved_model.load(str(version))
    records = list(
        tf.data.TFRecordDataset(str(version / "assets.extra/tf_serving_warmup_requests"))
    )
    assert len(records) == 2
    for record in records:
        request = fields(fields(fields(record.numpy())[6])[1])
        name, tensor = fields(request[2]).values()
        texts = tf.io.parse_tensor(tensor, tf.string)
        answer = loaded.signatures[fields(request[1])[3].decode()](**{name.decode(): texts})
        assert len(answer["label"]) == len(texts)


def test_a_long_text_is_scored_apart_from_short_ones_and_all_keep_their_order():
    texts, groups = ["bb"] * 300 + ["a" * 20_000, "", "c" * 900] + ["ddd"] * 50_000, []

    def measure(rows):
        groups.append((len(rows), max(map(len, rows.numpy()[:, 0]))))
        return {"size": tf.strings.length(rows[:, 0])}

    found = by_length(measure, tf.constant(texts)[:, None], {"size": tf.zeros([0], tf.int32)})
    assert found["size"].numpy().tolist() == list(map(len, texts))
    assert sum(rows * longest for rows, longest in groups) < 1.5 * sum(map(len, texts))
    assert len(groups) < 8


PIECES = [*" \t\n\x0b\x1c\0aΣσ.'\u0301\u0323\u00a0\u200dé文İ½", "\ud800"]


@given(st.lists(st.lists(st.sampled_from(PIECES), max_size=12).map("".join), max_size=4))
def test_splitting_each_distinct_run_once_gives_the_same_tokens(texts):
    texts = tf.constant([text.encode("utf-8", "surrogatepass") for text in texts], tf.string)
    distinct, places = split_distinct(texts, "word")
    assert tf.gather(distinct, places).to_list() == split(texts, "word").to_list()
