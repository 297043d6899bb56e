"""Reading --weight_column and --group_column, and the splits that keep groups whole."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.helpers import scanned
from tfgcnn import UserError
from tfgcnn.data.loading import scan_rows
from tfgcnn.data.scanning import group_key
from tfgcnn.data.splits.grouped import grouped_folds, grouped_split
from tfgcnn.settings.config import resolve
from tfgcnn.settings.data_flags import DataConfig

HEADER = "text;label;w\n"


def weights(*cells):
    content = HEADER + "".join(f"a fine film;good;{cell}\n" for cell in cells)
    return scanned("a.csv", content, weight_column="w")


@pytest.mark.parametrize(
    ("cells", "expected"),
    [(("1", "2.5", " 1e-3 "), [1, 2.5, 0.001]), (("0,5", "1.200,5", "1,250"), [0.5, 1200.5, 1.25])],
)
def test_weights_are_read_as_people_write_numbers(cells, expected):
    assert [row.weight for row in weights(*cells).rows()] == expected


@pytest.mark.parametrize("cell", ["", "-1", "heavy", "nan", "inf", "1e31"])
def test_a_bad_weight_is_refused_by_its_row(cell):
    with pytest.raises(UserError, match=f"a.csv, row 3: the weight is '{cell}'. Give a number"):
        weights("1", cell)


def test_a_row_of_weight_0_is_skipped_aloud_and_a_skipped_row_needs_no_weight():
    data = scanned("a.csv", f"{HEADER}one;a;1\ntwo;b;0\nthree;;\n", weight_column="w")
    assert (data.size, data.label_counts) == (1, {"a": 1})
    assert "skipped 1 row with a weight of 0 (row 3)" in data.warnings[0]
    with pytest.raises(UserError, match="A row with a weight of 0 does not count"):
        weights("0", "0")


def test_other_weights_or_groups_are_other_data():
    prints = [weights("1", cell).fingerprint for cell in ("1", "1.0", "2")]
    prints += [scanned("a.csv", **flags).fingerprint for flags in ({}, {"group_column": "w"})]
    assert prints[0] == prints[1] and len(set(prints)) == 4


def test_a_column_of_groups_is_not_taken_for_the_labels():
    rows = "".join(f"this is text number {n},{'ab'[n % 2]},{'xyz'[n % 3]}\n" for n in range(30))
    data = scanned("a.csv", f"text,verdict,shop\n{rows}", group_column="shop")
    assert data.detected.columns == {"text": "text", "label": "verdict", "group": "shop"}


def test_groups_ignore_case_and_an_empty_one_follows_its_text():
    content = f"{HEADER}one;a;Shop 1\ntwo;a;shop  1\none;a;\ntwo;a;\nONE;a; \n"
    keys = [group_key(row) for row in scanned("a.csv", content, group_column="w").rows()]
    assert [keys.index(key) for key in keys] == [0, 0, 2, 3, 2]


def test_only_the_training_data_needs_the_columns():
    config, rows = DataConfig(weight_column="w", group_column="g"), [("a fine film", "good")]
    assert scan_rows(rows, "test", config).size == scan_rows(rows, "valid", config).size == 1
    with pytest.raises(UserError, match="row 1 has no column names for --weight_column"):
        scan_rows(rows, "train", config)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"group_column": "who"}, "no column 'who'.*Give --group_column a name[^T]*$"),
        ({"weight_column": "label"}, "both the label and the weight"),
        ({"weight_column": "w,label"}, "--weight_column names several columns"),
    ],
)
def test_a_wrong_column_is_named(flags, message):
    with pytest.raises(UserError, match=message):
        scanned("a.csv", f"{HEADER}one;a;1\n", **flags)


def test_the_flags_are_refused_where_they_would_do_nothing():
    grouped = {"train_data": "a.csv", "valid_data": "b.csv", "group_column": "g"}
    assert resolve({**grouped, "folds": 2}).data.group_column == "g"
    for flags in (grouped, {"weight_column": "w", "test_data": "a.csv"}):
        with pytest.raises(UserError, match="_column does not apply"):
            resolve(flags)


@given(st.integers(0, 999), st.integers(1, 200), st.floats(0, 0.9))
def test_a_group_is_never_cut_and_a_barred_one_is_never_held_out(seed, count, fraction):
    random = np.random.default_rng(seed)
    groups, labels = random.zipf(1.3, 300) % count, random.zipf(2, 300) % 9
    barred = random.random(300) < 0.01
    train, valid = grouped_split(labels, groups, fraction, seed, barred)
    assert sorted([*train, *valid]) == list(range(300))
    assert set(groups[valid]).isdisjoint([*groups[train], *groups[barred]])
    assert set(labels[train]) == set(labels)
    numbers = grouped_folds(labels, groups, 3, seed, barred)
    assert len(set(zip(groups, numbers, strict=True))) == len(set(groups))
    assert np.array_equal(numbers == 0, np.isin(groups, groups[barred]))
    assert numbers.max() == min(3, len(set(groups) - set(groups[barred])))


@pytest.mark.parametrize("seed", range(3))
def test_small_groups_of_mixed_labels_give_each_label_its_share(seed):
    random = np.random.default_rng(seed)
    groups, labels = random.integers(0, 500, 3000), random.choice(3, 3000, p=[0.7, 0.25, 0.05])
    totals, nobody = np.bincount(labels), np.zeros(3000, bool)
    _, valid = grouped_split(labels, groups, 0.1, seed, nobody)
    np.testing.assert_allclose(np.bincount(labels[valid]) / totals, 0.1, atol=0.02)
    numbers = grouped_folds(labels, groups, 4, seed, nobody)
    for fold in range(1, 5):
        np.testing.assert_allclose(np.bincount(labels[numbers == fold]) / totals, 0.25, atol=0.02)


def test_of_a_few_large_groups_the_smallest_is_held_out():
    groups, labels = np.repeat([0, 1, 2], [120, 80, 100]), np.arange(300) % 2
    for fraction, held in ((0.1, {1}), (0, set())):
        _, valid = grouped_split(labels, groups, fraction, 0, np.zeros(300, bool))
        assert set(groups[valid]) == held
