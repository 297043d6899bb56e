"""Which texts `filter` keeps."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tfgcnn
from tests.corpus.helpers import as_lines, make_records, records_in, write, write_corpus
from tests.helpers import assert_same, make_lines
from tests.jobs import make_pairs
from tfgcnn.corpus.share import Cut

RECORDS = make_records(60)
TEXTS = [record["text"] for record in RECORDS]
SCORES = st.one_of(st.floats(), st.sampled_from([0.0, -0.0, 1.0, 1 - 2**-53, float("nan")]))


@given(st.lists(st.lists(SCORES, max_size=9), max_size=4), st.floats(0.01, 1))
def test_the_cut_keeps_what_sorting_would(blocks, share):
    blocks = [np.array(block, np.float64) for block in blocks]
    cut, found = Cut.of(lambda: blocks, share), []
    for block in blocks:
        kept, cut = cut.applied(block)
        found += kept.tolist()
    scores = np.concatenate([[], *blocks])
    count = np.count_nonzero(~np.isnan(scores))
    expected = np.argsort(-scores, kind="stable")[: min(max(round(share * count), 1), count)]
    assert np.flatnonzero(found).tolist() == sorted(expected)


def test_a_threshold_is_on_the_sum_of_the_labels(run):
    sums = run.predict_proba(TEXTS)[:, [0, 2]].sum(axis=1)
    least = float(np.mean(np.unique(sums)[25:27]))
    expected = [text for text, own in zip(TEXTS, sums, strict=True) if own >= least]
    for labels in (["bad", "so-so"], "so-so,bad", "BAD,__label__so-so,bad"):
        assert run.filter([*TEXTS, " "], keep_labels=labels, threshold=least) == expected
    frame = run.filter(pd.DataFrame(RECORDS), keep_labels="good", workers=1)
    assert set(frame["label"]) == {"good"} and len(frame) > 15


@pytest.mark.parametrize("output", ["kept.jsonl", "kept.jsonl.gz", "kept.jsonl.zst"])
@pytest.mark.parametrize("flag", ["--threshold=0.5", "--keep=0.25"])
def test_one_file_gets_what_a_folder_does(cli, run, sift, monkeypatch, output, flag):
    monkeypatch.setattr("tfgcnn.data.unlabelled._BLOCK_RECORDS", 7)
    path = write("shards/a.jsonl", as_lines(RECORDS))
    sift(flag)
    flags = f"--run_dir={run.run_dir}", f"--input={path}", f"--output={output}", "--workers=2"
    assert cli("filter", "--keep_labels=good", flag, *flags).status == 0
    one, many = records_in(output), records_in("kept/a.jsonl")
    assert_same(*([record.pop("tfgcnn_score") for record in own] for own in (one, many)))
    assert one == many != []


def test_a_share_is_of_the_whole_corpus_and_ties_go_to_the_earlier(run, sift):
    texts = {"a": ["awful"] * 40, "b": ["great"] * 4 + [""] * 9, "c": ["great"] * 56}
    for name, own in texts.items():
        write(f"shards/{name}.jsonl", as_lines({"text": x, "n": n} for n, x in enumerate(own)))
    assert sift("--keep=0.5") == {"shards": 3, "read": 109, "kept": 50, "bad": 0}
    found = {name: [x["n"] for x in records_in(f"kept/{name}.jsonl")] for name in texts}
    assert found == {"a": [], "b": list(range(4)), "c": list(range(46))}


def test_a_number_is_its_own_score(trained_job, sift):
    model = trained_job("number")
    corpus = write_corpus()
    values = [x["value"] for x in model.predict([x["text"] for x in corpus["0.jsonl.zst"]])]
    counts = model.filter("shards", output="kept", threshold=2500)
    assert_same(
        [record["tfgcnn_score"] for record in records_in("kept/0.jsonl.zst")],
        [value for value in values if value >= 2500],
    )
    assert 0 < counts["kept"] < 90 and model.filter("shards", output="kept")["kept"] == 45
    assert "--keep_labels does not apply" in sift(f"--run_dir={model.run_dir}", fails=True)


def test_a_language_model_keeps_the_cheapest_lines(trained_lm):
    model, lines = trained_lm("gate_cnn"), make_lines(20, seed=3)
    write("shards/a.txt", "\n".join([*TEXTS[:20], "", *lines]))
    write("shards/b.jsonl", as_lines([{"text": lines[0]}, {"text": TEXTS[0]}]))
    assert model.filter("shards", output="kept")["kept"] == 21
    assert Path("kept/a.txt").read_text("utf-8").splitlines() == lines
    [record] = records_in("kept/b.jsonl")
    assert_same(record["tfgcnn_score"], model.score(lines[:1])[0]["bits_per_byte"])


@pytest.mark.slow
def test_pairs_and_several_labels(trained_job):
    model, pairs = trained_job("pairs"), [row[:2] for row in make_pairs(40, 1)]
    write("shards/a.jsonl", as_lines({"text": a, "text_pair": b} for a, b in pairs))
    write("shards/b.txt", "".join(f"{a}\t{b}\n" for a, b in pairs))
    expected = model.filter(pairs, keep_labels=model.labels[0])
    model.filter("shards", output="kept", keep_labels=model.labels[0])
    assert [(x["text"], x["text_pair"]) for x in records_in("kept/a.jsonl")] == expected != []
    assert Path("kept/b.txt").read_text("utf-8").splitlines() == list(map("\t".join, expected))
    model = trained_job("multi_label")
    sums = model.predict_proba(TEXTS)[:, :2].sum(axis=1)
    assert len(model.filter(TEXTS, keep_labels=model.labels[:2])) == np.sum(sums >= 0.5)


def test_a_pipe_is_filtered(cli, run):
    flags = f"--run_dir={run.run_dir}", "--keep_labels=good", "--json"
    [line] = cli("filter", *flags, stdin=b"awful\ngreat\n").out.splitlines()
    assert json.loads(line) == {"text": "great", "tfgcnn_score": pytest.approx(1, abs=0.5)}


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({}, "needs keep_labels.*'bad', 'good', 'so-so'"),
        ({"keep_labels": "good,fine"}, "'fine', which is no label"),
        ({"keep_labels": "good", "keep": 0.5, "threshold": 0.5}, "Give one"),
        ({"keep_labels": "good", "threshold": 50}, "threshold=50 is not valid"),
        ({"keep_labels": "good", "workers": 0}, "workers=0 is not valid"),
        ({"keep_labels": "good", "output": "kept"}, "texts to be in files"),
    ],
)
def test_mistakes(run, flags, message):
    with pytest.raises(tfgcnn.UserError, match=message):
        run.filter(["a"], **flags)
