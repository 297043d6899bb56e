import pytest

from tests.helpers import scanned
from tfgcnn import UserError
from tfgcnn.data.input import limits
from tfgcnn.data.loading import scan_rows
from tfgcnn.settings.config import from_flat


def test_rows_without_text_or_label_are_reported():
    data = scanned("a.csv", " Label ,TEXT\na,one\nb, \n\n,two\n" + "b,\n" * 11)
    assert (data.size, data.skipped) == (1, 13)
    assert data.warnings == [
        "a.csv: skipped 12 rows with no text (row 3, 6, 7, 8, 9, 10, 11, 12, 13, 14 and 2 more).",
        "a.csv: skipped 1 row with no label (row 5).",
    ]


def test_spellings_of_a_label_are_merged_and_named():
    labels = ["Good", "good ", "good", "good", "1.0", "1.0", "1", "007", "7", "NA", "None", "2.0"]
    data = scanned([("text", label) for label in labels])
    assert data.label_counts == {"007": 1, "1": 3, "2.0": 1, "7": 1, "NA": 1, "None": 1, "good": 4}
    assert data.warnings == [
        "train_data: merged labels, reading '1.0' as '1', 'Good' as 'good', 'good ' as 'good'."
    ]
    assert [row.label for row in data.rows()][:5] == ["good"] * 4 + ["1"]


def test_a_column_of_distinct_values_is_doubted_and_past_the_limit_refused(monkeypatch):
    rows = [("text", f"id{number}") for number in range(30)]
    assert "probably the wrong column" in scanned(rows).warnings[0]
    assert not scanned(rows * 2).warnings
    assert not scan_rows(rows, "test", from_flat({}).data).warnings
    monkeypatch.setattr(limits, "LABELS", 9)
    with pytest.raises(UserError, match="row 10: there are over 9 different labels"):
        scanned(rows)
