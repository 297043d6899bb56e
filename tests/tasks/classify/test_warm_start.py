import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

import tfgcnn
from tests.helpers import (
    assert_same,
    best_arrays,
    fit_tiny,
    make_rows,
    probabilities,
    slow_but,
    train_tiny,
    untrained,
)
from tests.jobs import make_tagged, train_job
from tfgcnn.api.inherit import new_config
from tfgcnn.data.loading import scan_splits
from tfgcnn.engine.layers import weights
from tfgcnn.engine.text.featurizer import Featurizer
from tfgcnn.runs.encoder_file import piece_keys
from tfgcnn.tasks.classify.models.linear_path import counts_of
from tfgcnn.tasks.classify.subword_start import as_word_pieces
from tfgcnn.tasks.rows import prepare

NEW = [(f"the new{number % 3} plot {number}", "angry") for number in range(60)]


def test_a_classifier_inherits_a_language_models_tokens_words_and_blocks(trained_lm):
    source = trained_lm("gate_cnn").run_dir
    setup, config, _ = untrained(init_from=source)
    old_words = json.loads((source / "vocabulary.json").read_text())
    assert config.text.tokens == "whitespace"
    assert list(setup.lexicon.vocabulary.words[: len(old_words)]) == old_words
    old, new = best_arrays(source), weights.snapshot(weights.variables_of(setup.task.model))
    blocks = [name for name in old if name.startswith(("layer", "last_norm"))]
    assert len(blocks) == 10
    for name in blocks:
        assert_same(new[name], old[name])
    table = old["embedding.table"]
    assert_same(new["embedding.table"][: len(table)], table)
    assert_same(new["embedding.table"][-1], table[1])


def test_subwords_become_the_pieces_of_words():
    subwords = [" the", "ing", " The", ",", "<0xE4>", " Film", "the", " 1234567", "'s", " "]
    table = np.arange(2 + len(subwords))[:, None]
    keys, vectors = as_word_pieces(subwords, table)
    starts, endings = {"ing": 3, ",": 5, "the": 2, "film": 7}, {"ing": 3, ",": 5, "the": 8}
    assert keys.tolist() == piece_keys([*starts], [*endings]).tolist()
    assert vectors[:, 0].tolist() == [*starts.values(), *endings.values()]


@pytest.mark.slow
def test_a_classifier_starts_from_a_default_language_model(trained_lm):
    source = trained_lm("gate_cnn", "subword").run_dir
    setup, config, _ = untrained([("the Cat", "a"), ("the cat purrs", "b")] * 9, init_from=source)
    old, new = best_arrays(source), weights.snapshot(weights.variables_of(setup.task.model))
    assert config.text.tokens == "word" and not new["embedding.table"].any()
    assert_same(new["layer0.kernel"], old["layer0.kernel"])
    subwords = json.loads((source / "vocabulary.json").read_text())
    [row] = np.flatnonzero(setup.lexicon.pieces == piece_keys(["cat"], [])[0])
    assert_same(new["embedding.pieces"][row], old["embedding.table"][2 + subwords.index(" cat")])

    run, texts = train_tiny("run", init_from=source, epochs=8), ["a great film", "dull cats", ""]
    assert run.metrics["valid"]["accuracy"] > 0.9
    for path in (run.run_dir, run.export("model.onnx", format="onnx"), run.run_dir / "export"):
        assert_same(tfgcnn.load(path).predict_proba(texts), run.predict_proba(texts))


@pytest.mark.slow
def test_a_run_works_and_can_be_built_on_without_the_run_it_started_from(trained_lm):
    shutil.copytree(trained_lm("gate_cnn").run_dir, "lm")
    answers = train_tiny("first", init_from="lm").predict(["great"])
    shutil.rmtree("lm")
    assert train_tiny("first", resume=True).predict(["great"]) == answers
    second, _, _ = untrained(init_from="first")
    assert second.task.model.encoder


@pytest.mark.parametrize("name", slow_but(["text_cnn"], ["text_cnn", "embeddings"]))
def test_old_labels_keep_their_scores_while_labels_and_words_come_and_go(trained, name, capsys):
    earlier = trained(name)
    rows = [row for row in make_rows() if row[1] != "bad"] + NEW
    setup, config, _ = untrained(rows, init_from=earlier.run_dir, drop_labels=True)
    assert setup.labels == ["angry", "good", "so-so"]
    assert "New labels: 'angry'. Retired labels: 'bad'." in capsys.readouterr().err
    assert "new0" in setup.lexicon.vocabulary.words

    def convolutions(task):
        tokens, _ = Featurizer(task.lexicon, config.text)(tf.constant(["a great , okay film"]))
        return task.model.scores(task.features.of(tokens))["convolutions"][:, 1:]

    assert_same(convolutions(setup.task), convolutions(earlier._model.task))
    old_keys, old = earlier._model.lexicon.ngrams, best_arrays(earlier.run_dir)["linear.table"]
    rows = [setup.lexicon.ngrams.tolist().index(key) for key in old_keys]
    assert_same(setup.task.model.linear.table.numpy()[rows, 1:], old[:, 1:])


@pytest.mark.slow
def test_rows_that_trained_the_earlier_run_do_not_validate(run, capsys):
    rows = make_rows() + make_rows(seed=1) + NEW
    seen = set(untrained()[0].batches["train"].examples.rows)
    setup, _, _ = untrained(rows, init_from=run.run_dir, valid_fraction=0.2)
    held_out = setup.batches["valid"].examples.rows
    assert len(held_out) > 12
    assert not {rows[n][0] for n in held_out} & {rows[n][0] for n in seen}

    given = [rows[min(seen)], *((f"never seen {n}", "good") for n in range(10))]
    again = train_tiny("run", init_from=run.run_dir, valid_data=given, max_steps=1)
    assert again.metrics["valid"]["count"] == 10
    assert "leaves out 1 of 11 rows" in capsys.readouterr().err
    given[1] = "never seen", "no such label"
    config = new_config({"init_from": run.run_dir})
    splits = scan_splits(config, {"train_data": rows, "valid_data": given})
    assert list(prepare(splits, config, None, run._model.lexicon.texts).parts) == ["train"]


def test_new_rows_of_one_label_cannot_judge_so_the_earlier_mix_stands(run, capsys):
    old = [make_rows()[number] for number in untrained()[0].batches["train"].examples.rows]
    setup, _, _ = untrained(old + NEW, init_from=run.run_dir, valid_fraction=0.2)
    assert "labels are too unlike the whole data's" in capsys.readouterr().err
    assert "valid" not in setup.batches
    assert len(setup.batches["train"].examples.rows) == len(old + NEW)
    assert_same(setup.task.model.path_weights.factors.numpy(), list(run._model.record.mix.values()))


def test_a_classifiers_flags_are_inherited_unless_others_are_given(run):
    record = Path(shutil.copytree(run.run_dir, "earlier"), "run.json")
    stored = json.loads(record.read_text())
    stored["config"].update(class_weight="balanced", threshold=0.7)
    record.write_text(json.dumps(stored))
    flat = new_config({"init_from": "earlier", "threshold": 0.5}).flat()
    names = "class_weight", "monitor", "dropout", "threshold"
    assert [flat[name] for name in names] == ["balanced", "macro_f1", 0.2, 0.5]


@pytest.mark.slow
def test_the_same_rows_are_not_counted_twice_and_others_are_remembered():
    rows = make_rows()
    first = train_tiny("first", rows, valid_fraction=0, epochs=6)
    before = best_arrays("first")["linear.log_counts"]
    same, _, _ = untrained(rows, init_from="first")
    assert_same(counts_of(same.task.model.linear.log_counts.numpy()), counts_of(before))

    few = [(f"other{n}", label) for n, label in enumerate(first.labels)]
    second = train_tiny("second", few, init_from="first", max_steps=2)
    assert np.argmax(probabilities(second, ["dull", "lovely", "okay"]), 1).tolist() == [0, 1, 2]


@pytest.mark.slow
def test_a_start_that_cannot_work_is_refused(run, trained_lm):
    Path("empty").mkdir()
    Path(shutil.copytree(run.run_dir, "unfinished"), "metrics.json").unlink()
    for flags, message in [
        ({"init_from": "empty"}, "empty holds no run"),
        ({"init_from": "unfinished"}, "unfinished is unfinished"),
        ({"init_from": trained_lm("lstm").run_dir}, "lstm language model"),
        ({"init_from": run.run_dir, "model": "text_cnn"}, "which has --model=gate_cnn"),
        ({"init_from": run.run_dir, "subwords": False}, "which has --subwords=true"),
        ({"init_from": run.run_dir, "preset": "plain"}, "of --preset=plain, does not fit"),
        ({"init_from": run.run_dir, "embeddings": "a.vec"}, "Give one"),
        ({"init_from": run.run_dir, "task": "lm"}, "does not apply to --task=lm"),
    ]:
        with pytest.raises(tfgcnn.UserError, match=message):
            new_config(flags)


@pytest.mark.slow
def test_labels_that_the_new_data_lacks_are_kept_and_still_given(run, capsys):
    rows = [row for row in make_rows(seed=1) if row[1] == "good"]
    fitted = fit_tiny("run", rows + NEW, init_from=run.run_dir, epochs=6, valid_fraction=0)
    assert "kept without new rows: 'bad', 'so-so'" in capsys.readouterr().err
    old, new = best_arrays(run.run_dir), best_arrays("run")
    assert fitted.record.labels == ["angry", "bad", "good", "so-so"]
    for name in ("output.kernel", "output.bias", "linear.bias"):
        np.testing.assert_array_equal(new[name][..., [1, 3]], old[name][..., [0, 2]])
    answers = tfgcnn.load("run").predict(["awful", "great", "okay", "the new1 plot"])
    assert [answer["label"] for answer in answers] == ["bad", "good", "so-so", "angry"]


@pytest.mark.slow
def test_a_kept_label_of_several_keeps_its_threshold_and_one_label_is_enough(trained_job, run):
    earlier = trained_job("multi_label")
    rows = [row for row in make_tagged(seed=1) if "bad" not in row[1]]
    later = train_job("multi_label", "tags", rows, init_from=earlier.run_dir)
    assert later._model.record.thresholds[0] == earlier._model.record.thresholds[0]
    assert later.predict(["the awful film"])[0]["labels"] == ["bad"]
    one = train_tiny("one", [(f"superb {n}", "good") for n in range(20)], init_from=run.run_dir)
    with pytest.raises(tfgcnn.UserError, match="only one label, 'angry'"):
        train_tiny("new", NEW, init_from=run.run_dir)
    assert [answer["label"] for answer in one.predict(["superb", "awful"])] == ["good", "bad"]
