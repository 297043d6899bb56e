"""A run with pandas, in a notebook, and writing tables."""

import datetime
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow
import pyarrow.parquet
import pytest

import tfgcnn
from tests.helpers import assert_same, probabilities, write_csv
from tfgcnn.data import unlabelled

TEXTS = ["great", "", "awful plot"]
TOP_TWO = [f"predicted_{name}{n}" for n in ("", "_1", "_2") for name in ("label", "probability")]


def test_a_dataframe_or_a_column_goes_in_and_a_dataframe_comes_out(run):
    frame = pd.DataFrame({"id": [1, 2, 3], "text": ["great", None, "awful plot"]}, list("xyx"))
    expected = run.predict(TEXTS)
    assert run.predict(frame) == run.predict(frame["text"]) == expected
    assert run.predict(frame.assign(text="dull", q=TEXTS), text_column="q") == expected
    found = run.predict(frame, top_k=2, as_frame=True)
    assert list(found) == ["id", "text", *TOP_TWO] and list(frame) == ["id", "text"]
    pd.testing.assert_frame_equal(found[["id", "text"]], frame)
    ranked = [[x for pair in own["probabilities"].items() for x in pair][:4] for own in expected]
    assert found[TOP_TWO[2:]].to_numpy().tolist() == ranked
    for texts in (TEXTS, frame["text"], frame[:0]):
        assert list(run.predict(texts, as_frame=True))[-3:] == ["text", *TOP_TWO[:2]]
    with pytest.raises(tfgcnn.UserError, match="there is no column 'body'"):
        run.predict(frame, text_column="body")


def test_other_jobs_have_their_own_columns(trained_job):
    frame = pd.DataFrame({"text": ["great", "noun1"], "text_pair": ["noun2", "noun1"]})
    for job, field in ("pairs", "label"), ("multi_label", "labels"), ("number", "value"):
        run = trained_job(job)
        results = run.predict(frame.to_numpy().tolist() if job == "pairs" else list(frame["text"]))
        found = run.predict(frame, as_frame=True)[f"predicted_{field}"]
        assert list(found) == [result[field] for result in results]


def test_predict_proba_is_in_the_order_of_the_labels(run, trained_job):
    found = run.predict_proba(pd.Series(TEXTS))
    assert found.dtype == np.float32 and run.predict_proba([]).shape == (0, 3)
    assert_same(found, probabilities(run, TEXTS))
    with pytest.raises(tfgcnn.UserError, match="no probabilities"):
        trained_job("number").predict_proba(TEXTS)


def test_a_run_shows_its_metrics_and_its_report(run):
    for shown in (repr(run), run._repr_html_()):
        assert f"accuracy {run.metrics['valid']['accuracy']:.4f}" in shown
        assert str(run.run_dir / "report.html") in shown


def test_parquet_keeps_the_inputs_types(cli, run, monkeypatch):
    monkeypatch.setattr(unlabelled, "_BLOCK_RECORDS", 2)
    day = datetime.date(2026, 1, 2)
    given = pyarrow.table({"id": [1, None, 3], "day": [day] * 3, "text": TEXTS, "tags": [[1]] * 3})
    pyarrow.parquet.write_table(given, "in.parquet")
    command = "predict", f"--run_dir={run.run_dir}", "--output=out.parquet", "--top_k=2"
    assert cli(*command, "--input=in.parquet").status == 0
    written = pyarrow.parquet.read_table("out.parquet")
    assert written.select(given.column_names).equals(given)
    assert written.column_names[4:] == TOP_TWO
    assert_same(written["predicted_probability"], probabilities(run, TEXTS).max(axis=1))
    assert cli(*command, "--threshold=1", stdin=b"=great\n").status == 0
    row = pyarrow.parquet.read_table("out.parquet").to_pylist()[0]
    assert (row["text"], row["predicted_label"]) == ("=great", None)
    assert row["predicted_label_1"] == "good"


def test_a_table_takes_top_k(cli, run):
    write_csv(Path("in.csv"), [("great", "x")], ("text", "note"))
    cli("predict", f"--run_dir={run.run_dir}", "--input=in.csv", "--output=out.csv", "--top_k=9")
    row = pd.read_csv("out.csv").iloc[0]
    assert list(row.iloc[4::2]) == list(run.predict(["great"])[0]["probabilities"])


def test_json_keeps_the_columns_that_are_asked_for(cli, run):
    record = {"id": 7, "zip": "007", "text": "great", "label": "old", "tags": ["a"]}
    Path("in.jsonl").write_text(json.dumps(record))
    command = "predict", f"--run_dir={run.run_dir}", "--input=in.jsonl"
    plain = json.loads(cli(*command, "--json").out)
    kept = json.loads(cli(*command, "--keep_columns", "--json").out)
    assert kept == {**record, "input_label": "old", **plain}
    assert json.loads(cli(*command, "--keep_columns=id", "--json").out) == {"id": 7, **plain}
    assert "Choose among 'id'" in cli(*command, "--keep_columns=idd", "--json").err
    assert "only to JSON" in cli(*command, "--keep_columns").err


def test_a_notebook_with_no_widgets_gets_no_warning_about_progress_bars():
    def warnings(first):
        code = (
            f"import sys, types, {first}\n"
            "kernel = types.SimpleNamespace(get_ipython=object)\n"
            "sys.modules['IPython'] = sys.modules['ipykernel.zmqshell'] = kernel\n"
            "sys.modules['ipywidgets'] = None\n"
            "import tqdm.auto"
        )
        command = [sys.executable, "-c", code]
        return subprocess.run(command, capture_output=True, text=True, check=True).stderr

    assert "IProgress" in warnings("os")
    assert warnings("tfgcnn") == ""
