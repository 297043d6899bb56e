import json
import os
import random
import shutil
import signal
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import keras
import numpy as np
import pytest

import tfgcnn
from tests.helpers import make_rows, train_tiny, write_csv
from tests.jobs import assert_same_metrics
from tfgcnn.settings.presets import PRESETS


@pytest.mark.slow
def test_a_loaded_run_answers_like_the_one_that_training_returned():
    run = train_tiny("run")
    loaded = tfgcnn.load(run.run_dir)
    assert loaded.labels == ["bad", "good", "so-so"]
    assert loaded.metrics == run.metrics
    assert loaded.predict(iter(["great", "\ud800"])) == run.predict(["great", "\ud800"])
    assert loaded.predict([]) == []


def test_results_rank_the_labels(run):
    (result,) = run.predict(["great"])
    chances = list(result["probabilities"].values())
    assert chances == sorted(chances, reverse=True)
    assert (result["label"], result["probability"]) == ("good", chances[0])
    assert list(run.predict(["great"], top_k=2)[0]["probabilities"].values()) == chances[:2]


@pytest.mark.parametrize("texts", ["one text", None, ["a", None], [1], {"text": "a"}])
def test_predict_refuses_what_is_not_a_list_of_strings(run, texts):
    with pytest.raises(tfgcnn.UserError, match="string"):
        run.predict(texts)


def test_max_length_applies_to_predictions(run):
    start = "the " * 500
    kept, cut = run.predict([start, start + "awful " * 9])
    assert (kept["truncated"], cut["truncated"]) == (False, True)
    assert cut["probabilities"] == pytest.approx(kept["probabilities"], abs=1e-6)


@pytest.mark.slow
def test_a_run_remembers_its_columns_and_scores_its_test_data():
    data = write_csv(Path("a.csv"), make_rows(), header=("review", "stars"))
    run = train_tiny("run", data, test_data=data, text_column="review", label_column="stars")
    assert run.metrics["test"]["count"] == 150
    assert run.evaluate(data) == run.evaluate(make_rows())
    assert_same_metrics(run.evaluate(data), run.metrics["test"])


def test_export_adds_the_next_version(run):
    Path("models/7").mkdir(parents=True)
    assert run.export("models") == Path("models/8")
    with pytest.raises(tfgcnn.UserError, match="itself a SavedModel"):
        run.export("models/8")


@pytest.mark.slow
def test_training_leaves_the_process_as_it_found_it():
    def process():
        handlers = [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)]
        seeds = (random.getstate(), np.random.get_state()[1].tolist())
        return handlers, seeds, dict(os.environ), keras.config.dtype_policy().name

    before = process()
    train_tiny("run", precision="bfloat16")
    assert process() == before


@pytest.mark.slow
def test_training_works_off_the_main_thread():
    with ThreadPoolExecutor() as pool:
        assert pool.submit(train_tiny, "run").result().metrics["train"]["steps"] == 18


@pytest.mark.slow
@pytest.mark.parametrize("preset", [name for name in PRESETS if "task" not in PRESETS[name]])
def test_every_preset_trains(preset):
    run = tfgcnn.train(make_rows(), preset=preset, max_steps=2)
    assert run.metrics["train"]["steps"] == 2
    config = json.loads((run.run_dir / "run.json").read_text())["config"]
    assert config["filter_sizes"] == list(PRESETS[preset]["filter_sizes"])


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("run.json", '{"format_version": 99}', "Upgrade tfgcnn"),
        ("run.json", "[]", "run.json"),
        ("run.json", "{", "run.json"),
        ("vocabulary.json", "{}", "vocabulary.json"),
        ("vocabulary.json", '["one"]', "vocabulary.json: it is not the one"),
        ("checkpoints/best.npz", "junk", "best.npz"),
    ],
)
def test_a_damaged_or_newer_run_is_explained(run, name, content, message):
    (Path(shutil.copytree(run.run_dir, "copy")) / name).write_text(content)
    with pytest.raises(tfgcnn.UserError, match=message):
        tfgcnn.load("copy")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"dropout": 2}, "dropout=2 is not valid"),
        ({"task": "lm", "sparse_updates": True}, "Add tie_embeddings=False."),
        ({"normalisation": "none"}, "normalisation does not apply to task=classify, only to task="),
        ({"run_dir": "."}, "Choose a new or empty run_dir."),
    ],
)
def test_an_error_names_arguments_and_not_flags(flags, message):
    Path("mine.txt").touch()
    with pytest.raises(tfgcnn.UserError) as raised:
        tfgcnn.train(**flags)
    assert message in str(raised.value) and "--" not in str(raised.value)


def test_an_error_has_fields_and_leaves_a_users_own_words_alone():
    with pytest.raises(tfgcnn.UserError) as raised:
        tfgcnn.load("Dr. No --resume")
    assert raised.value.problem == "Dr. No --resume is not a folder."
    assert raised.value.advice.startswith("Give run_dir the folder")
