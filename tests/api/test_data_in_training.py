"""What training and evaluation make of the rows that were read."""

from pathlib import Path

import numpy as np
import pytest

import tfgcnn
from tests.helpers import make_rows, tiny_config, train_tiny, write_csv
from tfgcnn import UserError
from tfgcnn.data.loading import scan_splits
from tfgcnn.tasks.rows import prepare


def test_training_keeps_the_copies_of_a_text_together_whatever_their_case():
    rows = [(f"{text} {number}", label) for number, (text, label) in enumerate(make_rows())]
    rows += [(f" {text.upper()}", label) for text, label in rows]
    config = tiny_config()
    parts = prepare(scan_splits(config, {"train_data": rows}), config, None, np.zeros(0)).parts
    train, valid = (set(parts[split].rows % 150) for split in ("train", "valid"))
    assert (len(train), len(valid)) == (135, 15)


@pytest.mark.slow
def test_a_rare_label_stays_in_training_and_the_run_says_so(capsys):
    run = train_tiny("run", [*make_rows(), ("unique", "rare")], max_steps=1)
    assert run.metrics["valid"]["per_label"]["rare"]["support"] == 0
    assert "wholly in training: 'rare'" in capsys.readouterr().err


@pytest.mark.slow
def test_two_rows_train_without_a_split_and_the_run_says_so(capsys):
    run = train_tiny("run", [("great", "good"), ("awful", "bad")], epochs=None, min_count=1)
    assert run.metrics["valid"] is None
    assert "too small for a validation split" in capsys.readouterr().err
    assert [result["label"] for result in run.predict(["great", "awful"])] == ["good", "bad"]


def test_a_model_knows_its_labels_in_any_spelling(run, capsys):
    metrics = run.evaluate([("great", "GOOD"), ("awful", " Bad")])
    assert (metrics["accuracy"], metrics["unseen_labels"]) == (1, [])
    assert "reading 'Bad' as 'bad', 'GOOD' as 'good'" in capsys.readouterr().err


@pytest.mark.slow
def test_the_hint_stops_training_unless_the_target_is_given(cli):
    write_csv(Path("tags.csv"), [("a fine day", "a"), ("what a mess", "b"), ("nothing", "a|b")])
    with pytest.raises(UserError, match=r"such as 'a\|b'. Add target=multi_label"):
        tfgcnn.train("tags.csv")
    assert "--target=multi_label" in cli("inspect", "--train_data=tags.csv").err
    assert train_tiny("run", "tags.csv", target="label", max_steps=1).labels == ["a", "a|b", "b"]


def test_training_names_the_encoding(capsys):
    write_csv(Path("a.csv"), make_rows(), encoding="utf-16")
    scan_splits(tiny_config(train_data="a.csv"), {})
    assert "a.csv: csv, utf-16;" in capsys.readouterr().err
