"""Spellings that may be one label or several, and --exact_labels."""

import json
from pathlib import Path

import pytest

from tests.helpers import scanned
from tfgcnn import UserError
from tfgcnn.data.labels.descriptions import scan_label_names
from tfgcnn.data.labels.known import OUT_OF_SCOPE, UNSEEN_LABEL, match_labels
from tfgcnn.data.labels.names import key_among
from tfgcnn.data.loading import scan_rows
from tfgcnn.review.labels import label_matrix
from tfgcnn.settings.config import from_stored
from tfgcnn.settings.data_flags import DataConfig

CASES = {"UK": 20, "US": 21, "us": 20}
NULLS = {"NULL": 20, "UNIQUE": 20, "KEY": 20}


def rows(counts):
    return [(f"a text, number {n}", label) for label, times in counts.items() for n in range(times)]


def table(counts, name="a.csv"):
    Path(name).write_text(
        "text,label\n" + "".join(f'"{t}",{x}\n' for t, x in rows(counts)), "utf-8"
    )
    return name


@pytest.mark.parametrize("target_type", ["label", "multi_label", "soft"])
@pytest.mark.parametrize(
    ("counts", "merged"),
    [
        (CASES, {"UK": 20, "US": 41}),
        ({"US": 9, "us": 8, "IT": 9, "it": 8, "UK": 9}, {"IT": 17, "UK": 9, "US": 17}),
        ({"1": 9, "1.0": 9, "2": 9}, {"1": 18, "2": 9}),
        (NULLS, {"KEY": 20, "UNIQUE": 20}),
    ],
)
def test_what_the_file_cannot_tell_is_settled_by_the_flag(counts, merged, target_type):
    def read(split, remembered=None, **flags):
        config = DataConfig(**flags)
        return scan_rows(table(counts), split, config, remembered, target_type=target_type)

    with pytest.raises(UserError, match=r"a.csv: it is not clear.* --exact_labels.* --noexact_"):
        read("train")
    exact, plain = read("train", exact_labels=True), read("train", exact_labels=False)
    assert (exact.label_counts, plain.label_counts) == (counts, merged)
    assert exact.fingerprint != plain.fingerprint
    assert len(list(exact.rows())) == sum(counts.values())
    assert read("test", exact.detected.to_remember).label_counts == counts
    assert read("test", plain.detected.to_remember).label_counts == merged
    assert read("test", plain.detected.to_remember, exact_labels=True).label_counts == counts


@pytest.mark.parametrize(
    ("counts", "expected"),
    [
        ({"pos": 50, "Pos": 4, "neg": 50}, {"pos": 54, "neg": 50}),
        ({"pos": 30, "Pos": 20, "neg": 30, "NEG": 20}, {"pos": 50, "neg": 50}),
        ({"pos": 30, " pos": 20, "caf\xe9": 30, "cafe\u0301": 20, "a": 9, "b": 9, "c": 9}, None),
        ({"pos": 99, "neg": 99, "NULL": 6, "\\N": 99}, {"pos": 99, "neg": 99}),
        (codes := dict.fromkeys(["007", "01", "1", "1.1", "1.10"], 10), codes),
    ],
)
def test_slips_and_careless_files_need_no_flag(counts, expected):
    expected = expected or {"pos": 50, "caf\xe9": 50, "a": 9, "b": 9, "c": 9}
    assert scanned(table(counts)).label_counts == expected


def test_rows_in_memory():
    with pytest.raises(UserError, match="--exact_labels"):
        scanned(rows(CASES))
    assert scanned(rows(CASES), exact_labels=True).label_counts == CASES
    assert scanned(rows(NULLS)).label_counts == NULLS


def test_spellings_with_a_column_each_are_separate():
    Path("a.csv").write_text("text,US,us\nin Ohio,1,0\nyou and me,0,1\nwe in Ohio,1,1\n")
    data = scan_rows("a.csv", "train", DataConfig(), target_type="multi_label")
    assert data.label_counts == {"US": 2, "us": 2}


def test_matching_a_models_labels():
    data = scan_rows(table(CASES), "test", DataConfig(exact_labels=True), reject_label="US")
    assert match_labels(data, ["UK", "us"])[0].tolist() == [0, OUT_OF_SCOPE, 1]
    data = scanned("a.csv", exact_labels=True)
    assert match_labels(data, ["UK", "US"])[0].tolist() == [0, 1, UNSEEN_LABEL]
    assert label_matrix(list(data.rows()), list(CASES), False).sum(0).tolist() == [20, 21, 20]
    data = scanned(table({"uk": 1, "us": 1}))
    assert match_labels(data, list(CASES))[0].tolist() == [0, 2]
    key = key_among(["US", "us"], ["UK"])
    assert (key("US") == key("us"), key("UK") == key("uk")) == (False, True)


def test_label_names_may_differ_only_in_case():
    assert list(scan_label_names(["US", "us"], None, exact_labels=True).label_counts) == [
        "US",
        "us",
    ]


def test_an_older_run_merges_as_it_did():
    assert from_stored({}).data.exact_labels is False


def test_the_command_line(cli):
    data = f"--train_data={table(CASES)}"
    found = [
        cli("inspect", data, flag, "--json") for flag in ("--exact_labels", "--noexact_labels")
    ]
    assert [json.loads(one.out)["labels"] for one in found] == [CASES, {"UK": 20, "US": 41}]
