import numpy as np
import pytest

from tfgcnn.tasks.classify import confusion

ROWS = [("great", "good"), ("great", "good"), ("great", "bad"), ("awful", "bad"), ("awful", "new")]


def test_figures_by_label_and_an_unseen_label_counts_as_wrong(run, capsys):
    metrics = run.evaluate(ROWS)
    assert (metrics["count"], metrics["accuracy"]) == (5, 0.6)
    assert metrics["per_label"] == {
        "bad": {"precision": 0.5, "recall": 0.5, "f1": 0.5, "support": 2},
        "good": {"precision": 2 / 3, "recall": 1, "f1": 0.8, "support": 2},
        "so-so": {"precision": 0, "recall": 0, "f1": 0, "support": 0},
        "new": {"precision": 0, "recall": 0, "f1": 0, "support": 1},
    }
    assert metrics["macro_f1"] == pytest.approx((0.5 + 0.8 + 0) / 3)
    assert metrics["unseen_labels"] == ["new"]
    assert metrics["loss"] == pytest.approx(run.evaluate(ROWS[:4])["loss"], abs=1e-5)
    assert "never saw: 'new'" in capsys.readouterr().err


def test_data_with_only_unseen_labels_has_no_loss(run):
    metrics = run.evaluate(ROWS[4:])
    assert (metrics["loss"], metrics["accuracy"], metrics["macro_f1"]) == (None, 0, 0)


def test_a_wide_confusion_matrix_becomes_its_commonest_mistakes():
    matrix = np.eye(30, dtype=int) * 9
    matrix[2, 5], matrix[7, 1] = 1, 4
    assert confusion.table(matrix, [f"l{number}" for number in range(30)]).tolist() == [
        ["true", "predicted", "texts"],
        ["l7", "l1", "4"],
        ["l2", "l5", "1"],
    ]
