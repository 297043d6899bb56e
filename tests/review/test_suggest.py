import csv
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import tfgcnn
from tests.helpers import make_rows, read_pairs
from tfgcnn.data.unlabelled import InputRow
from tfgcnn.review.suggest import Shortlist

UNSURE = ["great awful", "=okay or dull", "nothing known here"]


def test_it_picks_unsure_texts_that_are_new_and_its_table_trains_once_filled_in(cli, run):
    sure = [f"{word} {word} film {n}" for n in range(20) for word in ("great", "awful")]
    known = [text.upper() for text, _ in make_rows()[:5]]
    texts = [*sure, "", *known, *UNSURE, UNSURE[0].title()]
    Path("pool.txt").write_text("\n".join(texts), encoding="utf-8")
    command = "suggest", f"--run_dir={run.run_dir}", "--input=pool.txt", "--json"
    done = cli(*command, "--count=6", "--output=next.csv")
    picks = list(map(json.loads, done.out.splitlines()))
    assert list(picks[0]) == ["row", "text", "label", "probability"] and len(picks) == 6
    assert picks[0]["text"] in UNSURE and set(UNSURE) <= {pick["text"] for pick in picks}
    for pick, result in zip(picks, run.predict([x["text"] for x in picks]), strict=True):
        assert texts[pick["row"] - 1] == pick["text"] and pick["label"] == result["label"]
    every = {json.loads(line)["text"] for line in cli(*command).out.splitlines()}
    assert {*sure, *UNSURE} <= every and len(every & {*known}) <= 1  # One may have validated.
    assert not every & {"", UNSURE[0].title()}
    with Path("next.csv").open(encoding="utf-8-sig", newline="") as file:
        header, *rows = csv.reader(file)
    assert header == ["row", "suggested", "suggested_probability", "text", "label"]
    assert not any(row[-1] for row in rows)
    with Path("next.csv").open("w", newline="") as file:
        csv.writer(file).writerows([header, *([*row[:-1], "good"] for row in rows)])
    assert read_pairs("next.csv") == [(pick["text"], "good") for pick in picks]


def test_a_row_left_blank_is_not_taken_for_one_with_none_of_several_labels(cli):
    lines = ["row,suggested,suggested_probability,text,label", "1,a,0.5,one,a|b", "2,a,0.5,two,"]
    Path("next.csv").write_text("\n".join([*lines, "3,b,0.5,three,[]", "4,b,0.5,four,b"]))
    done = cli("inspect", "--train_data=next.csv", "--target=multi_label", "--rows")
    assert [json.loads(line)["text"] for line in done.out.splitlines()] == ["one", "three", "four"]
    assert "skipped 1 row with no label" in done.err


def test_texts_that_are_alike_are_not_picked_together():
    texts = [f"where is my new card {word}" for word in ("", "now", "please")]
    texts += ["the rate was wrong", "close this account", "sure"]
    rows = [InputRow(text, [text], "", n) for n, text in enumerate(texts)]
    chances = np.array([0.5, 0.51, 0.52, 0.55, 0.56, 0.99])
    shortlist = Shortlist(3, ["a", "b"], None, np.zeros(0, int))
    for part in (slice(4, None), slice(4)):
        shortlist.add(rows[part], np.c_[chances, 1 - chances][part])
    assert [pick.row.number for pick in shortlist.picks()] == [0, 3, 4]


@pytest.mark.parametrize(
    "template",
    ["Order {n} was shipped on day {n}", "Dear {a} {b}, your parcel is now on its way to you"],
)
def test_a_template_does_not_crowd_out_other_texts(template):
    random = np.random.RandomState(0)
    words = ["".join(random.choice(list("abcdefgh"), 5)) for _ in range(900)]
    texts = [template.format(n=n, a=words[n], b=words[-n]) for n in range(200)]
    texts += [" ".join(random.choice(words, 6)) for _ in range(1600)]
    chances = np.r_[random.uniform(0.5, 0.51, 200), random.uniform(0.51, 1, 1600)]
    shortlist = Shortlist(20, ["a", "b"], None, np.zeros(0, int))
    for part in np.split(random.permutation(1800), 9):
        rows = [InputRow(texts[n], [texts[n]], "", n) for n in part]
        shortlist.add(rows, np.c_[chances, 1 - chances][part])
    picked = np.array([pick.row.number for pick in shortlist.picks()])
    assert len(picked) == 20 and np.sum(picked < 200) == 1 and chances[picked].max() < 0.55


def test_a_dataframe_and_other_jobs(run, trained_job):
    frame = pd.DataFrame({"id": [7, 8], "body": ["great great great", "great awful"]})
    assert [x["row"] for x in run.suggest(frame, count=1, output="next.csv")] == [2]
    assert pd.read_csv("next.csv")[["id", "body"]].to_numpy().tolist() == [[8, "great awful"]]
    pick = trained_job("pairs").suggest([("noun1", "noun2")])[0]
    assert (pick["text"], pick["text_pair"]) == ("noun1", "noun2")
    several = trained_job("multi_label")
    pick = several.suggest(["great zzz"])[0]
    chances = several.predict(["great zzz"])[0]["probabilities"]
    assert pick["probability"] == pytest.approx(chances[pick["label"]])


def test_what_it_cannot_pick_from_is_refused(run, trained_job, trained_lm):
    for model, texts, message in (
        (run, ["", " "], "no text that is new"),
        (trained_job("number"), ["a"], "number has none"),
        (trained_lm("gate_cnn"), ["a"], "suggest needs a run trained with task=classify"),
    ):
        with pytest.raises(tfgcnn.UserError, match=message):
            model.suggest(texts, output="next.csv")
    assert not Path("next.csv").exists()
