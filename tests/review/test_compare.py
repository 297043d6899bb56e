"""compare, and the intervals of metrics."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import tfgcnn
from tests.helpers import make_rows, read_pairs, write_csv
from tests.jobs import make_numbers, make_tagged
from tfgcnn.base import intervals
from tfgcnn.data.sources import Row
from tfgcnn.inference.label_metrics import by_label
from tfgcnn.review.compare import Comparison, mcnemar


def test_two_runs_are_compared_row_by_row(cli, trained):
    ours, theirs = trained("gate_cnn"), trained("lstm")
    rows = [
        (f"{a} {b}", y)
        for (a, y), (b, _) in zip(make_rows(90, 1), make_rows(90, 2)[::-1], strict=True)
    ]
    write_csv(Path("test.csv"), rows)
    command = "compare", f"--run_dir={ours.run_dir}", f"--baseline={theirs.run_dir}"
    found = json.loads(cli(*command, "--test_data=test.csv", "--json", "--output=out.csv").out)
    assert list(found) == [
        *("count", "metric", "run", "baseline", "difference", "interval", "p_value"),
        *("macro_f1", "fixed", "broken", "per_label"),
    ]
    for name, run in (("run", ours), ("baseline", theirs)):
        metrics = run.evaluate(rows)
        assert found[name] == pytest.approx(metrics["accuracy"])
        assert found["macro_f1"][name] == pytest.approx(metrics["macro_f1"])
        for label, own in metrics["per_label"].items():
            assert found["per_label"][label][name] == pytest.approx(own["f1"])
    assert found["difference"] == pytest.approx((found["fixed"] - found["broken"]) / 90)
    changed = pd.read_csv("out.csv")
    assert (changed["change"] == "fixed").sum() == found["fixed"] and len(changed)
    assert ((changed["run_answer"] == changed["label"]) == (changed["change"] == "fixed")).all()
    assert read_pairs("out.csv") == [rows[number - 2] for number in changed["row"]]
    sentence = cli(*command, "--test_data=test.csv").out.splitlines()[0]
    assert ("no more than noise" in sentence) == (found["p_value"] > 0.05)


def test_a_model_against_itself_and_against_another_job(run, trained_job, capsys):
    same = run.compare(run, make_rows(30))
    assert (same["difference"], same["p_value"], same["fixed"]) == (0, 1, 0)
    unseen = 1 - 0.025 ** (1 / 30)  # The largest share of changes that 30 rows could well miss.
    assert same["interval"] == pytest.approx([-unseen, unseen], abs=0.006)
    assert "the baseline trained on" in capsys.readouterr().err
    with pytest.raises(tfgcnn.UserError, match="a number for a text"):
        run.compare(trained_job("number"), make_rows(30))


@pytest.mark.parametrize("stranger", ["run", "baseline"])
def test_a_model_that_knows_none_of_the_test_labels_is_refused(run, stranger):
    other = object.__new__(tfgcnn.Run)
    vars(other).update(vars(run), labels=["0", "1", "2"])
    ours, theirs = (other, run) if stranger == "run" else (run, other)
    with pytest.raises(tfgcnn.UserError, match=f"but the {stranger} knows none of them"):
        ours.compare(theirs, make_rows(30), output="changed.csv")
    assert not Path("changed.csv").exists()


def test_exact_labels_are_told_apart_as_evaluate_does(run):
    rows = [(text, y.upper() if n % 2 else y) for n, (text, y) in enumerate(make_rows(30))]
    exact, merged = (run.compare(run, rows, exact_labels=x)["run"] for x in (True, False))
    assert exact == pytest.approx(run.evaluate(rows, exact_labels=True)["accuracy"])
    assert exact <= 0.5 < merged


@settings(max_examples=25)
@given(st.integers(0, 60), st.integers(0, 60), st.integers(0, 500))
def test_the_interval_holds_zero_just_when_the_exact_test_finds_no_difference(fixed, broken, rest):
    count = max(fixed + broken + rest, 1)
    (low, high), p_value = mcnemar(fixed, broken, count)
    assert -1 <= low <= (fixed - broken) / count <= high <= 1
    assert p_value == pytest.approx(
        stats.binomtest(fixed, fixed + broken).pvalue if fixed + broken else 1
    )
    assert (low <= 0 <= high) == (p_value > 0.05) or abs(p_value - 0.05) < 0.001
    # An exact interval is a little wider than the normal approximation's, by a few rows at most.
    spread = np.sqrt(fixed + broken - (fixed - broken) ** 2 / count)
    assert 0.9 * 3.92 * spread <= (high - low) * count <= 3.92 * spread + 10


@pytest.mark.parametrize("target", ["multi_label", "number"])
def test_the_other_intervals_match_a_bootstrap(target):
    random, comparison = np.random.RandomState(0), Comparison(target)
    true = random.rand(400, 3) < 0.4 if target == "multi_label" else random.randn(400)
    if target == "multi_label":
        given = np.array([true ^ (random.rand(400, 3) < share) for share in (0.1, 0.2)])
        names = np.array(list("abc"))
        for own, *answers in zip(true, *given, strict=True):
            row = Row("", 0, "", dict.fromkeys(names[own].tolist(), 1.0))
            comparison.add(row, [names[marks].tolist() for marks in answers])
    else:
        given = np.array([true + random.randn(400) * spread for spread in (1, 1.3)])
        for own, *answers in zip(true.tolist(), *given.tolist(), strict=True):
            comparison.add(Row("", 0, "", own), answers)

    def metrics(rows):
        if target == "number":
            return np.sqrt(np.square(given[:, rows] - true[rows]).mean(axis=1))
        hits = (given[:, rows] & true[rows]).sum(axis=(1, 2))
        return 2 * hits / (given[:, rows].sum(axis=(1, 2)) + true[rows].sum())

    samples = np.array([metrics(random.randint(400, size=400)) for _ in range(1000)])
    found = comparison.result()
    assert [found["run"], found["baseline"]] == pytest.approx(metrics(np.arange(400)))
    if target == "number":
        alone = intervals.of_root_mean(np.square(given[0] - true))
    else:
        terms = np.array(
            [2 * (given[0] & true).sum(axis=1), given[0].sum(axis=1) + true.sum(axis=1)]
        )
        alone = intervals.of_ratio(found["run"], terms[1].sum(), terms @ terms.T)
    for interval, values in (found["interval"], samples @ [1, -1]), (alone, samples[:, 0]):
        assert interval == pytest.approx(np.quantile(values, [0.025, 0.975]), abs=values.std() / 3)
    assert found["p_value"] < 0.001 and found["fixed"] > found["broken"]


def test_evaluate_and_the_summary_give_an_interval(cli, run, trained_job):
    rows = [(text, "good") for text, _ in make_rows(40, 3)]
    metrics = run.evaluate(rows)
    wilson = stats.binomtest(round(40 * metrics["accuracy"]), 40).proportion_ci(method="wilson")
    assert metrics["interval"] == pytest.approx(list(wilson)) and run.metrics["valid"]["interval"]
    shown = cli(
        "evaluate", f"--run_dir={run.run_dir}", f"--test_data={write_csv(Path('t.csv'), rows)}"
    )
    assert f"95% interval of the accuracy: {wilson.low:.4f} to {wilson.high:.4f}" in shown.out
    shuffled = [
        (a, b) for (a, _), (_, b) in zip(make_tagged(60, 1), make_tagged(60, 2), strict=True)
    ]
    for job, name, data in (
        ("multi_label", "micro_f1", shuffled),
        ("number", "rmse", make_numbers(60)),
    ):
        metrics = trained_job(job).evaluate(data)
        low, high = metrics["interval"]
        assert metrics[name] / 2 < low < metrics[name] < high < 2 * metrics[name]


def noisy_answers(random, true, labels, accuracy=0.8):
    return np.where(random.rand(len(true)) < accuracy, true, random.randint(labels, size=len(true)))


@pytest.mark.parametrize(("labels", "count"), [(2, 200), (8, 500), (40, 3000)])
def test_the_interval_of_macro_f1_holds_the_true_figure_95_times_in_100(labels, count):
    random, shares = np.random.RandomState(0), 1 / np.arange(1, labels + 1)

    def measured(count):
        true = random.choice(labels, count, p=shares / shares.sum())
        given = noisy_answers(random, true, labels)
        rows = {"hits": true[given == true], "predicted": given, "support": true}
        totals = {name: np.bincount(own, minlength=labels) for name, own in rows.items()}
        return by_label(totals, list(map(str, range(labels))), {}, labels_per_error=2)

    truth = measured(2_000_000)["macro_f1"]
    low, high = np.array([measured(count)["macro_f1_interval"] for _ in range(400)]).T
    assert 0.92 <= np.mean((low <= truth) & (truth <= high)) <= 0.99


def test_a_difference_in_macro_f1_is_told_from_noise():
    random = np.random.RandomState(0)

    def interval(true, *answers):
        comparison = Comparison("label")
        for number, (label, *own) in enumerate(zip(true, *answers, strict=True)):
            comparison.add(Row("rows", number, "text", str(label)), list(map(str, own)))
        return comparison.result()["macro_f1"]["interval"]

    true = random.choice(4, 200, p=[0.6, 0.3, 0.08, 0.02])
    equals = [interval(true, *(noisy_answers(random, true, 4) for _ in "ab")) for _ in range(20)]
    assert sum(low <= 0 <= high for low, high in equals) >= 18
    assert (
        interval(true, noisy_answers(random, true, 4), noisy_answers(random, true, 4, 0.4))[0] > 0
    )
    # One row decides a third of this figure.
    low, high = interval([0, 1] * 50 + [2], [0, 1] * 50 + [2], [0, 1] * 50 + [0])
    assert low < 0 < 0.3 < high
