"""`drift`: texts with no labels, against the figures that a run stored of its validation rows."""

import collections
import json
import random
import shutil
from pathlib import Path

import numpy as np
import pytest

import tfgcnn
from tests.helpers import FILLER, ROOT, make_rows, train_tiny, write_csv
from tests.jobs import make_numbers, make_pairs, make_tagged
from tfgcnn.inference.keys import hashes_of
from tfgcnn.review.new_words import unknown_words


def with_rare_words(count, seed):
    """Each text has one of very many made-up words, so a vocabulary knows some and lacks some."""
    draw = random.Random(seed)
    words = ("".join(draw.choices("klmnprstuv", k=3)) for _ in range(count))
    return [(f"{text} {word}", y) for (text, y), word in zip(make_rows(count, seed), words)]  # noqa: B905


ROWS = with_rare_words(600, seed=1)
TEXTS = [text for text, _ in ROWS]


@pytest.fixture
def model(shared_run):
    flags = {"refit": True, "valid_fraction": 0.3, "batch_size": 32, "epochs": 3}
    return shared_run("drift", lambda path: train_tiny(path, with_rare_words(1000, 0), **flags))


def test_more_of_the_same_is_no_drift(model):
    found = model.drift([*TEXTS, " "])
    assert (found["count"], found["drifted"], found["reasons"]) == (600, False, [])
    assert found["estimated_accuracy"] == pytest.approx(model.evaluate(ROWS)["accuracy"], abs=0.03)
    assert found["validation"]["accuracy"] == pytest.approx(model.metrics["valid"]["accuracy"])
    given = collections.Counter(result["label"] for result in model.predict(TEXTS))
    assert found["labels"] == pytest.approx({x: n / 600 for x, n in given.items()}, abs=1e-6)


def test_the_validation_rows_get_no_credit_for_the_words_that_they_added(model):
    found = model.drift(TEXTS)
    assert 0.9 * found["unknown_rate"] < found["validation"]["unknown_rate"] < 0.2


@pytest.mark.parametrize(
    ("others", "reason"),
    [
        (["le chat dort sur la table"] * 150, "unknown words rose"),
        ([" ".join(FILLER[n % 9 :]) for n in range(150)], "confidence fell"),
        (["a great film"] * 300, "the label 'good' went from"),
        (
            [f"{text} {' '.join(FILLER)} Tesla" for text in TEXTS[::10]],
            "9% of the texts have a new",
        ),
    ],
    ids=["words", "confidence", "labels", "one word"],
)
def test_each_kind_of_change_is_found_and_named(model, others, reason):
    found = model.drift([*TEXTS, *others])
    assert found["drifted"] and reason in " ".join(found["reasons"])
    if reason == "confidence fell":
        assert found["estimated_accuracy"] < found["validation"]["accuracy"] - 0.03
    if "Tesla" in others[0]:
        assert next(iter(found["new_words"].items())) == ("tesla", 60)


def test_texts_in_another_language_count_as_wrong_and_typos_do_not(model):
    usual = model.drift(TEXTS)["estimated_accuracy"]
    foreign = model.drift([*TEXTS, *["le chat dort sur la table"] * 600])
    assert foreign["estimated_accuracy"] < usual / 2 + 0.01
    with_typos = model.drift([f"{text} teh" for text in TEXTS])
    assert with_typos["estimated_accuracy"] == pytest.approx(usual, abs=0.08)


def test_a_long_input_is_sampled_to_its_end(model, monkeypatch):
    monkeypatch.setattr("tfgcnn.data.unlabelled._BLOCK_RECORDS", 33)
    monkeypatch.setattr("tfgcnn.review.drift._MOST_SAMPLED", 200)
    monkeypatch.setattr("tfgcnn.review.drift._MOST_WORDS_COUNTED", 100)
    late = [f"{text} {' '.join(FILLER * 9)} Tesla" for text in TEXTS[::3]]
    assert "25% of the texts have a new" in " ".join(model.drift([*TEXTS, *late])["reasons"])


def test_the_command_says_it_in_a_sentence(cli, model):
    def said(texts, *flags):
        write_csv(Path("new.csv"), [[text] for text in texts], ["text"])
        return cli("drift", f"--run_dir={model.run_dir}", "--input=new.csv", *flags)

    assert said(TEXTS).out.startswith("These 600 texts do not differ from the ")
    changed = said(["Crème brûlée\x1b[2J"] * 50).out
    assert "enough to matter: " in changed and "brûlée 50" in changed and "\x1b" not in changed
    assert said(["xx"]).out.startswith("No drift can be told from 1 text")
    assert json.loads(said(TEXTS, "--json").out) == model.drift(TEXTS)
    assert "new.csv has no text" in said([]).err


def test_words_are_spelled_as_the_tokenizer_spells_them(model):
    from tfgcnn.engine.text.tokenizer import tokenize

    texts = ["Don’t CAFE\u0301, ﬁne™ 12 b4!", "糟糕的ok电影 ภาพยนตร์ mi\u200cxed", ""]
    tokens = [[token.decode() for token in own] for own in tokenize(texts).to_list()]
    words = [[token for token in own if any(map(str.isalpha, token))] for own in tokens]
    found = unknown_words(model._model.predictor.backend, hashes_of(["don"]), texts)
    assert found == [(len(own), [word for word in own if word != "don"]) for own in words]


@pytest.mark.parametrize("format", ["onnx", "saved_model"])
def test_an_export_gives_the_runs_answer_and_holds_only_figures(model, format):
    path = model.run_dir / "export"
    if format == "onnx":
        path = model.export("model.onnx", format=format)
    export, texts = tfgcnn.load(path), [*TEXTS, *["le chat dort"] * 9]
    found, expected = export.drift(texts), model.drift(texts)
    for field in ("unknown_rate", "new_words", "labels", "validation", "drifted"):
        assert found[field] == expected[field]
    figures = np.hstack(list(export._model.source.metadata.drift.values()))
    assert figures.dtype == float and len(figures) < 20


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "make"),
    [("number", make_numbers), ("multi_label", make_tagged), ("pairs", make_pairs)],
)
def test_other_kinds_of_classifier(cli, trained_job, name, make):
    model, rows = trained_job(name), make(200, seed=1)
    texts = [row[:2] if name == "pairs" else row[0] for row in rows]
    found = model.drift(texts)
    assert not found["drifted"] and (found["estimated_accuracy"] is None) == (name == "number")
    path = model.export("model.onnx", format="onnx")
    said = cli("drift", f"--run_dir={path}", stdin=b"le chat\tdort bien\n" * 50).out
    assert "unknown words rose" in said


def test_a_run_without_figures_says_how_to_get_them():
    with pytest.raises(tfgcnn.UserError, match=r"no figures.*resume=True adds them"):
        tfgcnn.load(ROOT / "tests/stored_runs/format-1/classify/run").drift(TEXTS)


@pytest.mark.slow
def test_resuming_adds_them(run):
    path = shutil.copytree(run.run_dir, Path("run")) / "run.json"
    path.write_text(json.dumps({**json.loads(path.read_text()), "drift": None}))
    assert tfgcnn.train(run_dir="run", resume=True).drift(TEXTS) == run.drift(TEXTS)
