"""audit, and the table that it writes for a spreadsheet."""

import csv
import json
import random
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import tfgcnn
from tests.helpers import CUES, make_rows, read_pairs, scanned, train_tiny, write_csv
from tests.jobs import make_numbers, make_pairs, make_tagged, train_job
from tfgcnn.data.writing.formulas import is_formula
from tfgcnn.review import label_noise, linear_models

FIELDS = ["row", "text", "label", "suggested", "label_probability", "suggested_probability"]
FLIPPED = {7: "good", 130: "so-so", 222: "bad", 290: "good"}


def noisy_rows():
    return [(x, FLIPPED.get(n, label)) for n, (x, label) in enumerate(make_rows(300))]


def table(path):
    with Path(path).open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def test_the_wrong_labels_come_first_by_their_rows_in_the_file(cli):
    done = cli("audit", f"--train_data={write_csv(Path('a.csv'), noisy_rows())}", "--json")
    results, true = list(map(json.loads, done.out.splitlines())), make_rows(300)
    assert len(results) == 300 and list(results[0]) == [*FIELDS, "flagged"]
    assert [result["flagged"] for result in results] == [True] * 4 + [False] * 296
    for result in results[:4]:
        number = result["row"] - 2
        assert (result["text"], result["suggested"]) == true[number]
        assert result["label"] == FLIPPED[number]
        assert result["label_probability"] < 0.2 < 0.7 < result["suggested_probability"]
    assert "Flagged 4 of 300 rows" in done.err
    assert len(cli("audit", "--train_data=a.csv").out.splitlines()) == 5


def test_labels_that_are_right_or_cannot_be_told_are_not_flagged():
    assert not any(result["flagged"] for result in tfgcnn.audit(make_rows(200)))
    generator = random.Random(0)
    unrelated = [(text, generator.choice("ab")) for text, _ in make_rows(200)]
    assert sum(result["flagged"] for result in tfgcnn.audit(unrelated)) < 5


def test_a_common_mix_up_counts_as_likelier_than_a_rare_one():
    """Two rows are as unlike their labels. A tenth of class 0 is labelled 1, and none of 2 is 3."""
    true = np.arange(2000) % 4
    scores = 3 * np.eye(4)[true] + np.random.RandomState(0).randn(2000, 4) / 2
    given = np.where((true == 0) & (np.arange(2000) < 200), 1, true)
    scores[-2:], given[-2:] = [[1, 0.5, 0, 0], [0, 0, 1, 0.5]], [1, 3]
    truth = sparse.csr_array(np.eye(4, dtype=bool)[given])
    block = label_noise.shortened(np.arange(2000), scores[None], truth)
    common, rare = label_noise.judge([block], 4, several=False).wrong[-2:]
    assert common > 3 * rare


def test_near_duplicates_and_labels_that_look_alike_are_named(capsys):
    rows = [(x, "fine" if y == "good" and n % 2 else y) for n, (x, y) in enumerate(make_rows(300))]
    text = "my parcel came on tuesday with a torn box and no receipt inside"
    rows += [(text, "bad"), (f"{text.title()}!", "so-so"), (f"{text} at all", "bad")]
    tfgcnn.audit(rows, output="a.csv")
    notes = capsys.readouterr().err
    assert notes.count("Hard to tell apart") == 1 and "'fine' and 'good'" in notes
    nearest = {row["row"]: row["near_duplicate"] for row in table("a.csv")}
    assert (nearest["301"], nearest["302"]) == ("302", "301") and "Near-duplicates" in notes


def test_a_wrong_label_is_not_vouched_for_by_its_near_copies():
    text = "great lovely film, though my parcel came on tuesday with a torn box and no receipt"
    copies = [text, f"Re: {text}", f"Fwd: {text}", f"{text}!", f"{text} Thanks"]
    results = tfgcnn.audit([*make_rows(300), *((copy, "bad") for copy in copies)])
    assert [x["suggested"] for x in results if x["text"] in copies] == ["good"] * 5


def test_a_missing_and_an_extra_one_of_several_labels_are_found():
    rows = make_tagged(400)
    rows[10], rows[20] = ("the great lovely film", []), ("awful dull plot", ["bad", "so-so"])
    first = sorted(tfgcnn.audit(rows, target="multi_label")[:2], key=lambda result: result["row"])
    assert [(x["row"], x["label"], x["suggested"], x["flagged"]) for x in first] == [
        (11, [], ["good"], True),
        (21, ["bad", "so-so"], ["bad"], True),
    ]


def test_an_edited_table_reads_back_with_every_row_and_column():
    names = {"good": "+good", "bad": "-", "so-so": "@so"}
    odd = [("=1+1 great", "+good"), ("'=A1 great", "+good"), ("two\nlines, dull", "-"), ("x", "")]
    rows = [(text, names[label]) for text, label in noisy_rows()] + odd
    header = "row", "utterance text", "kind", "flagged"
    write_csv(Path("a.csv"), [(f"r{n}", *row, f"=B{n}") for n, row in enumerate(rows)], header)
    flags = {"text_column": "2", "label_column": "kind"}
    tfgcnn.audit("a.csv", output="out.csv", **flags)
    written = table("out.csv")
    assert list(written[0])[:2] == ["row_2", "flagged_2"] and tuple(written[0])[-4:] == header
    assert all(row["row"] == f"r{int(row['row_2']) - 2}" for row in written)
    assert not any(is_formula(cell) for row in written for cell in row.values())
    assert len(written) == 304 and written[-1]["utterance text"] == "x"
    assert sorted(read_pairs("out.csv", **flags)) == sorted(rows[:-1])
    for row in written[:4]:
        row["kind"] = row["suggested_2"]
    with Path("saved.csv").open("w", encoding="utf-16", newline="") as file:
        csv.writer(file, delimiter=";").writerows([written[0], *(x.values() for x in written)])
    mended = [(text, names[label]) for text, label in make_rows(300)] + odd[:-1]
    assert sorted(read_pairs("saved.csv", **flags)) == sorted(mended)
    assert scanned("out.csv", text_column="utterance text", label_column="suggested_2").size == 303


@pytest.mark.parametrize("output", ["out.csv", "out.tsv", "out.xlsx", "out.parquet"])
@pytest.mark.parametrize("line", ["__label__{1} {0}", "{1}\t{0}", '{{"q": "{0}", "k": "{1}"}}'])
def test_the_table_of_any_format_needs_no_flags(line, output):
    rows = [(f"{text} row {n}", label) for n, (text, label) in enumerate(make_rows(60))]
    Path("data").write_text("".join(line.format(*row) + "\n" for row in rows), encoding="utf-8")
    tfgcnn.audit("data", output=output, folds=2)
    assert sorted(read_pairs(output)) == sorted(rows)


def test_files_with_other_column_names_are_joined_by_role():
    Path("d").mkdir()
    rows = make_rows(40)
    pd.DataFrame(rows[:20], columns=["body", "intent"]).to_csv("d/1.csv", index=False)
    pd.DataFrame(rows[20:], columns=["Text", "Label"]).to_csv("d/2.csv", index=False)
    tfgcnn.audit("d", output="audit.csv")
    assert sorted(read_pairs("audit.csv")) == sorted(rows)


@pytest.mark.parametrize("name", ["change", "source_file", "row"])
@pytest.mark.parametrize("output", ["audit.csv", "audit.parquet"])
def test_a_users_first_column_may_have_one_of_our_names(name, output):
    rows = [(f"'={text}", label) for text, label in make_rows(20)]
    pd.DataFrame(rows, columns=["text", name])[[name, "text"]].to_csv("own.csv", index=False)
    tfgcnn.audit("own.csv", output=output)
    assert sorted(read_pairs(output)) == sorted(rows)


def test_the_answers_of_a_prodigy_export_stay_its_labels():
    rows = [(text, ("accept", "reject")[n % 2]) for n, (text, _) in enumerate(make_rows(20))]
    records = ({"text": text, "label": "PRAISE", "answer": answer} for text, answer in rows)
    Path("own.jsonl").write_text("\n".join(map(json.dumps, records)))
    tfgcnn.audit("own.jsonl", output="audit.csv")
    assert sorted(read_pairs("audit.csv")) == sorted(rows)


def test_no_empty_list_is_suggested_where_every_row_has_a_label():
    generator = random.Random(0)
    rows = [(text, [generator.choice("abcdef")]) for text, _ in make_rows(60)]
    assert all(result["suggested"] for result in tfgcnn.audit(rows, target="multi_label"))


def test_rows_of_several_files_say_which():
    Path("data").mkdir()
    write_csv(Path("data/a.csv"), noisy_rows()[:200])
    write_csv(
        Path("data/b.csv"), [(y, x, "n") for x, y in noisy_rows()[200:]], ("label", "text", "n")
    )
    results = tfgcnn.audit("data", output="out.csv")
    assert ("data/b.csv", 24) in [(x["source_file"], x["row"]) for x in results[:4]]
    assert sorted(read_pairs("out.csv")) == sorted(noisy_rows())


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--output=a.csv"], "is the training data itself"),
        (["--output=a.xls"], "ends in .csv"),
        (["--output=a.csv/b.csv"], "Cannot write"),
        (["--target=number"], "--folds=5"),
        (["--train_data=few.csv"], "too few to judge"),
        (["--epochs=2"], "does not apply to audit"),
    ],
)
def test_what_cannot_be_audited_is_refused(cli, flags, message):
    before = write_csv(Path("a.csv"), noisy_rows()).read_bytes()
    write_csv(Path("few.csv"), make_rows(6))
    done = cli("audit", "--train_data=a.csv", *flags)
    assert done.status == 1 and message in done.err and Path("a.csv").read_bytes() == before


def test_too_many_labels_are_refused(monkeypatch):
    monkeypatch.setattr(linear_models, "MOST_LABELS", 2)
    with pytest.raises(tfgcnn.UserError, match="has 3 labels, and audit takes at most 2"):
        tfgcnn.audit(make_rows())


def test_a_dataframe_keeps_its_columns_and_a_lone_label_gets_a_suggestion():
    frame = pd.DataFrame([*make_rows(90), ("great lovely", "godo")], columns=["text", "label"])
    first = tfgcnn.audit(frame.assign(id=range(91)), output="out.csv")[0]
    assert (first["row"], first["label"], first["suggested"]) == (91, "godo", "good")
    assert table("out.csv")[0]["id"] == "90"


@pytest.mark.slow
def test_folds_save_their_predictions_and_the_report_shows_the_suspects():
    run = train_tiny("run", noisy_rows(), folds=2, epochs=6, linear_path=True)
    saved, page = table("run/out_of_fold.csv"), (run.run_dir / "report.html").read_text("utf-8")
    assert {int(row["row"]) - 1 for row in saved[:4]} == FLIPPED.keys()
    right = np.mean([row["suggested"] == row["label"] for row in saved])
    assert right == pytest.approx(run.metrics["folds"]["mean"]["accuracy"], abs=0.01)
    assert {row["suggested"] for row in saved} == CUES.keys() and "Suspect labels" in page


@pytest.mark.slow
@pytest.mark.parametrize("job", ["number", "multi_label", "pairs", "soft"])
def test_folds_audit_every_job(job):
    rows = {"number": make_numbers, "pairs": make_pairs}.get(job, lambda: None)()
    if job == "number":
        rows[5] = rows[5][0], 30_000
    train_job(job, "run", rows, folds=2, epochs=6)
    saved = table("run/out_of_fold.csv")
    assert len(saved) == 300 and "Suspect labels" in Path("run/report.html").read_text("utf-8")
    if job == "number":
        assert (saved[0]["row"], saved[0]["flagged"]) == ("6", "true")
        assert float(saved[0]["suggested"]) < 5000
