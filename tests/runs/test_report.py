"""report.html, as Chromium shows it."""

import html
import json
import re
import shlex
import shutil
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import tfgcnn
from flags.parsing import parse
from tests.helpers import (
    assert_identical_arrays,
    best_arrays,
    last_checkpoint,
    make_rows,
    signal_during_step,
    train_tiny,
    train_tiny_lm,
    write_csv,
)
from tfgcnn.api.inherit import new_config
from tfgcnn.engine.training.state import TrainState
from tfgcnn.runs.folder import RunFolder
from tfgcnn.runs.record import read_record
from tfgcnn.runs.report import charts

NAMES = {
    "bad": "<script>document.title='run'</script>",
    "good": '"><img src=x onerror=alert(1)>',
    "so-so": "{{ 7 * 7 }} &amp; \x1b[2J",
}
MISLABELLED = "great </td></table><b>lovely</b> <!-- & zebra"


@pytest.fixture(scope="module")
def opened():
    """Gives a function from a run to its page, which must not ask for anything or run anything."""
    if not (program := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("needs Chromium on the path")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as driver, driver.chromium.launch(executable_path=program) as browser:

        def get(run):
            page, events = browser.new_page(viewport={"width": 1280, "height": 900}), []
            for event in ("request", "dialog", "pageerror", "console"):
                page.on(event, lambda happening: events.append(happening))
            page.goto(address := (run.run_dir / "report.html").absolute().as_uri())
            assert [getattr(event, "url", event) for event in events] == [address]
            assert page.locator("script, img, a, iframe, td b").count() == 0
            assert page.evaluate("document.documentElement.scrollWidth") <= 1280
            return page

        yield get


@pytest.fixture(scope="module")
def marked_up(tmp_path_factory):
    folder = tmp_path_factory.mktemp("it's <i>")
    train, test = (
        write_csv(folder / f"<u>{seed}.csv", [(text, NAMES[label]) for text, label in rows])
        for seed, rows in enumerate([make_rows(), [*make_rows(30, 1), (MISLABELLED, "bad")]])
    )
    return train_tiny(folder / "<b>run", train, test_data=test, epochs=8, patience=0)


def cells(page, selector):
    return page.locator(selector).evaluate_all(
        "rows => rows.map(row => [...row.cells].map(cell => cell.innerText.trim()))"
    )


def source(run):
    return (run.run_dir / "report.html").read_text("utf-8")


def command(run):
    return html.unescape(re.search(r'<pre id="command">(.*?)</pre>', source(run), re.S)[1])


def test_texts_and_labels_that_hold_html_stay_text(opened, marked_up):
    page = opened(marked_up)
    assert page.title() == "<b>run · tfgcnn"
    shown = {name.replace("\x1b", "\\x1b") for name in NAMES.values()}
    assert {row[0] for row in cells(page, "#labels tr")[1:]} == shown
    assert set(cells(page, ".matrix tr")[0][1:]) == shown
    row, label, answer, _, text = cells(page, "#mistakes tr")[1]
    assert (row, label, answer, text) == ("32", NAMES["bad"], NAMES["good"], MISLABELLED)
    assert page.locator("#mistakes td mark.s3").first.inner_text() in ("great", "lovely")


def test_the_figures_are_those_of_the_metrics(opened, marked_up):
    page, test = opened(marked_up), marked_up.metrics["test"]
    assert cells(page, "#metrics tr")[2][:3] == ["test", "31", f"{test['accuracy']:.4f}"]
    matrix = [[int(cell or 0) for cell in row[1:]] for row in cells(page, ".matrix tbody tr")]
    assert list(map(sum, matrix)) == [own["support"] for own in test["per_label"].values()]
    assert sum(matrix[n][n] for n in range(3)) == round(31 * test["accuracy"])
    assert page.locator("#curves figure").first.locator(".held circle").count() == 8
    assert page.locator("#calibration svg").count() == 2


MISDRAWN = """svg => {
  const box = svg.getBoundingClientRect(), faults = [];
  const rects = name => [...svg.querySelectorAll(name)].map(x => [x, x.getBoundingClientRect()]);
  const overlap = (a, b) => Math.min(a.right, b.right) - Math.max(a.left, b.left) > 1
    && Math.min(a.bottom, b.bottom) - Math.max(a.top, b.top) > 1;
  for (const [x, r] of rects("text, circle, polyline")) {
    if (r.left < box.left - 1 || r.right > box.right + 1 || r.top < box.top - 1
      || r.bottom > box.bottom + 1) faults.push(`outside: ${x.outerHTML}`);
  }
  for (const [x, r] of rects("text")) {
    if (rects("text").some(([y, s]) => x !== y && overlap(r, s))) faults.push(x.textContent);
  }
  const isPainted = x => getComputedStyle(x)[x.tagName == "circle" ? "fill" : "stroke"] != "none";
  if (box.width < 280 || ![...svg.querySelectorAll("g > *")].some(isPainted)) faults.push("blank");
  return faults;
}"""


@pytest.mark.parametrize("width", [1280, 400])
def test_every_picture_is_drawn_whole_with_legible_ticks(opened, marked_up, trained_job, width):
    for run in (marked_up, trained_job("number")):
        page = opened(run)
        page.set_viewport_size({"width": width, "height": 900})
        pictures = page.locator("svg").all()
        assert len(pictures) >= 3 and [x for svg in pictures for x in svg.evaluate(MISDRAWN)] == []


HIDDEN = """() => [...document.querySelectorAll("html, td, th, .wide, .text")]
  .filter(x => x.scrollWidth > x.clientWidth + 1 || x.getBoundingClientRect().right > innerWidth)
  .map(x => x.outerHTML.slice(0, 200))"""


def assert_fits_a_phone(page):
    page.set_viewport_size({"width": 390, "height": 800})
    page.get_by_text("Every setting").click()
    assert page.evaluate(HIDDEN) == []


def test_a_phone_shows_every_cell_without_scrolling_sideways(opened, marked_up, trained_job):
    for run in (marked_up, trained_job("number")):
        assert_fits_a_phone(opened(run))


@pytest.mark.slow
def test_suspect_labels_stay_text(opened):
    rows = [(text, NAMES[label]) for text, label in make_rows(300)]
    rows += [(MISLABELLED, NAMES["bad"]), (f"{MISLABELLED}!", NAMES["good"])]
    page = opened(train_tiny("run", rows, folds=2, epochs=6))
    row, label, suggested, _, text = cells(page, "#suspects tr")[1]
    assert (row, label, suggested, text) == ("301", NAMES["bad"], NAMES["good"], MISLABELLED)
    assert ["301", "302"] in [row[::3] for row in cells(page, "#duplicates tr")]
    assert_fits_a_phone(page)


@pytest.mark.slow
def test_77_labels_fit_a_screen_with_every_name_and_count_whole(opened, tmp_path):
    rows = [(f"word{n // 2} cue{n % 5}", f"a_long_label_number_{n % 77}") for n in range(770)]
    page = opened(train_tiny(tmp_path / "run", rows, epochs=1, linear_path=False, subwords=False))
    assert [len(row) for row in cells(page, ".matrix tr")] == [78] * 78
    clipped = "all => all.filter(x => x.scrollWidth > x.clientWidth + 1).length"
    assert page.locator("#confusions .wide, .matrix span, .matrix td").evaluate_all(clipped) == 0
    assert len(cells(page, "#confusions > table tr")) == 16


@pytest.mark.slow
def test_every_other_job_has_its_own_parts(opened, trained_job, trained_lm):
    def parts(run):
        page = opened(run)
        return page, page.locator("section").evaluate_all("all => all.map(x => x.id)")

    page, found = parts(trained_job("number"))
    assert found == ["curves", "mistakes", "calibration", "repeat"]
    assert page.locator(".cloud circle").count() == trained_job("number").metrics["valid"]["count"]
    assert {"confusions", "calibration", "labels"} <= set(parts(trained_job("multi_label"))[1])
    page, found = parts(model := trained_lm("gate_cnn"))
    assert found == ["curves", "samples", "repeat"]
    assert page.locator("blockquote").all_text_contents()[1] == model.generate(seed=1)
    samples = cells(parts(translator := trained_job("gated_translator"))[0], "#samples tr")[1:]
    outputs = translator.predict([row[1] for row in samples])
    assert len(samples) == 20 and [row[3] for row in samples] == [x["output"] for x in outputs]


def test_the_command_gives_the_runs_own_settings(marked_up, trained_lm):
    program, *flags = shlex.split(command(marked_up).replace("python main.py", "tfgcnn"))
    assert program == "tfgcnn"
    assert new_config(parse(flags).typed) == read_record(RunFolder(marked_up.run_dir)).config
    assert command(trained_lm("gate_cnn")).startswith(
        "tfgcnn.train(task='lm', train_data=train_data, "
    )


@pytest.mark.slow
def test_the_command_trains_the_same_weights(cli, marked_up):
    flags = [word for word in shlex.split(command(marked_up)) if word.startswith("--")]
    assert cli(*flags, "--run_dir=again").status == 0
    assert_identical_arrays(best_arrays("again"), best_arrays(marked_up.run_dir))


@pytest.mark.slow
def test_a_resume_can_take_the_texts_out_and_writes_a_lost_report(marked_up):
    shutil.copytree(marked_up.run_dir, "run")
    run = tfgcnn.train(run_dir="run", resume=True, report_texts=False)
    assert "zebra" in source(marked_up) and "Most confident mistakes" in source(run)
    assert not re.search("zebra|lovely|awful", source(run))
    assert command(run).endswith("--noreport_texts") and run.metrics == marked_up.metrics
    record = json.loads(Path("run/run.json").read_text())
    record["config"]["train_data"] = "gone.csv"
    Path("run/run.json").write_text(json.dumps(record))
    Path("run/report.html").unlink()
    page = source(tfgcnn.train(run_dir="run", resume=True))
    assert "could not be read again" in page and "Learning curves" in page


@pytest.mark.slow
def test_the_folds_reports_lose_their_texts_too():
    rows = [(text, str(number % 2)) for number, (text, _) in enumerate(make_rows())]
    for options, shown in (({}, True), ({"resume": True, "report_texts": False}, False)):
        train_tiny("run", rows, folds=2, **options)
        pages = [path.read_text() for path in Path("run").rglob("report.html")]
        assert ['<div class="text"' in page for page in pages] == [shown] * 3


@pytest.mark.slow
def test_a_language_model_without_texts_has_no_samples():
    page = source(train_tiny_lm("run", report_texts=False))
    assert "left out" in page and "<blockquote" not in page


@pytest.mark.slow
def test_curves_outlive_a_stop_and_a_changed_file_costs_only_the_rows(monkeypatch, capsys):
    from tfgcnn.engine.training.trainer import Trainer

    data, fit = write_csv(Path("data.csv"), make_rows()), Trainer.fit
    signal_during_step(monkeypatch, 12)
    with pytest.raises(tfgcnn.Interrupted):
        train_tiny("run", data, epochs=3)
    monkeypatch.setattr(Trainer, "fit", lambda *own: (fit(*own), write_csv(data, make_rows(9))))
    run = tfgcnn.train(run_dir="run", resume=True)
    assert [step for step, _ in last_checkpoint("run").state["curves"]["valid/loss"]] == [9, 18, 27]
    assert "The report will show no rows" in capsys.readouterr().err
    assert "Metrics by label" in source(run) and "Confusion matrix" not in source(run)


def test_a_long_curve_is_thinned_evenly():
    state = TrainState()
    for state.step in range(25, 1_000_001, 25):
        state.plot("train", {"loss": 1.0})
    steps = [step for step, _ in state.curves["train/loss"]]
    assert 300 <= len(steps) <= 600 and steps[-1] == 1_000_000
    assert max(b - a for a, b in zip([0, *steps], steps, strict=False)) < 20_000


@given(st.lists(st.tuples(*[st.floats(width=32)] * 2), min_size=1, max_size=5))
def test_any_points_lie_inside_their_chart_between_distinct_ticks(points):
    found = charts.chart("", "", "", [charts.Series("", "", points)])
    for x, y, _ in (point for series in found.series for point in series.points):
        assert charts.LEFT <= x <= charts.RIGHT and charts.TOP <= y <= charts.BOTTOM
    for ticks in (found.x_ticks, found.y_ticks):
        assert 2 <= len({name for _, name in ticks}) == len(ticks) <= 7
