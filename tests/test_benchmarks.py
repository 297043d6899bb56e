"""The benchmarks, on tiny data."""

import functools
import http.server
import json
import shutil
import subprocess
import sys
import threading

import pytest

from benchmarks import classifiers, sets, tables, turns
from benchmarks.contenders import HEADLINE
from tests.helpers import ROOT, make_lines, make_rows, write_csv


def call(name, *arguments):
    command = [sys.executable, "-m", f"benchmarks.{name}", *arguments]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done


def run_benchmark(folder, name, *arguments):
    output = folder / f"{name}.jsonl"
    call(name, *arguments, f"--output={output}")
    return [json.loads(line) for line in output.read_text().splitlines()]


@pytest.fixture
def published(tmp_path, monkeypatch):
    """A server on loopback, with small files in the forms that the sets' owners use."""
    numbered = b"".join(b"%d text %d \n" % (n // 5, n) for n in range(10))
    files = {
        f"{sets._KIM}/rt-polarity.pos": b"caf\xe9 \x85 good \n" * 5,
        f"{sets._KIM}/rt-polarity.neg": b"bad \n" * 5,
        f"{sets._HARVARD}/TREC.train.all": numbered,
        f"{sets._HARVARD}/TREC.test.all": b"5 How far ?\n",
        f"{sets._POLYAI}/train.csv": b'text,category\r\n"\nwhere, then",atm\r\n',
        f"{sets._POLYAI}/test.csv": b"text,category\r\nmy pin,pin\r\n",
    }
    for name, content in files.items():
        (path := tmp_path / "site" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path / "site")
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        monkeypatch.setattr(sets, "GITHUB", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield tmp_path / "site"
        server.shutdown()


def test_the_usual_sets_are_downloaded_once(published, tmp_path):
    folders = classifiers.find_sets([], tmp_path / "data")
    mr, trec, banking = (
        [sets.read_pairs(folder / f"{split}.csv") for split in ("train", "test")]
        for folder in folders
    )
    assert [len(rows) for rows in mr] == [8, 2]
    assert {*mr[0], *mr[1]} == {("café … good", "positive"), ("bad", "negative")}
    assert (len(trec[0]), trec[1]) == (10, [("How far ?", "NUM")])
    assert banking == [[("where, then", "atm")], [("my pin", "pin")]]
    shutil.rmtree(published)
    assert classifiers.find_sets([], tmp_path / "data") == folders
    with pytest.raises(SystemExit, match=r"(?s)Cannot download mr: 404.*Put train.csv"):
        classifiers.find_sets([], tmp_path / "elsewhere")


def test_a_folder_is_a_set_or_holds_some(published, tmp_path):
    sets.write_set(own := tmp_path / "mine/trec", make_rows(5), make_rows(5))
    assert classifiers.find_sets([own], tmp_path / "data") == [own]
    assert classifiers.find_sets([own.parent], tmp_path / "data")[1] == own
    assert {path.name for path in (tmp_path / "data").iterdir()} == {"banking77", "mr"}
    with pytest.raises(SystemExit, match=r"site needs train\.csv and test\.csv"):
        classifiers.find_sets([published], tmp_path / "data")


def test_the_timing_loop_meets_each_text_once_and_counts_only_those_that_it_met(monkeypatch):
    met = []
    for clock in ("perf_counter", "process_time"):  # A call takes a second.
        monkeypatch.setattr(turns.time, clock, lambda: len(met))
    assert turns.per_second(met.append, list("abcde"), 2, seconds=9) == 5 / 3
    assert met == [["a", "b"], ["c", "d"], ["e"]]
    assert turns.per_second(met.append, list("abcde"), 2, seconds=1.5) == 4 / 2


@pytest.mark.parametrize("page", ["README.md", "docs/benchmarks.md"])
def test_the_tables_replace_only_their_own_part_of_a_page(page, tmp_path):
    costs = {"training_seconds": 30, "training_mb": 999, "megabytes": 1.26, "single": 5}
    results = [
        {"name": name, "set": own, "accuracy": accuracy, "batch": speed, **costs}
        for own, accuracy, speed in (("a", 0.8, 1234), ("b", 0.9, 123_400))
        for name in HEADLINE
    ]
    before = (path := shutil.copy(ROOT / page, tmp_path / "page.md")).read_text()
    tables.write_into(path, tables.headline(results))
    after = path.read_text()
    assert "| fastText | 85.0 | 30 | 1.3 | 12,000 | 5 |" in after
    assert after.split(tables.START)[0] == before.split(tables.START)[0]
    assert after.split(tables.END)[1] == before.split(tables.END)[1]


@pytest.mark.slow
def test_every_classifier_learns_and_is_trained_only_once(tmp_path):
    sets.write_set(data := tmp_path / "reviews", make_rows(200), make_rows(50, seed=1))
    flags = data, f"--output={tmp_path}", "--rounds=1"
    shown = call("classifiers", *flags).stdout
    results = map(json.loads, (tmp_path / "models/reviews/figures.jsonl").read_text().splitlines())
    accuracies = {result["name"]: result["accuracy"] for result in results}
    assert list(accuracies) == list(HEADLINE) and min(accuracies.values()) > 0.8, accuracies
    assert all(contender.title in shown for contender in HEADLINE.values())
    assert (tmp_path / "accuracy.png").stat().st_size > 10_000
    assert "Training" not in call("classifiers", *flags, "--contenders", "svm").stderr
    sets.write_set(data, make_rows(100), make_rows(50, seed=1))
    assert "Training svm" in call("classifiers", *flags, "--contenders", "svm").stderr


@pytest.mark.slow
def test_setfit_learns_from_a_few_rows(tmp_path):
    sets.write_set(data := tmp_path / "reviews", make_rows(200), make_rows(50, seed=1))
    call("derived_sets", "few", tmp_path / "few", f"--source={data}", "--rows=3")
    assert len((tmp_path / "few/unlabelled.txt").read_text().splitlines()) == 200 - 9
    flags = f"--output={tmp_path}", "--rounds=1", "--contenders=setfit"
    call("classifiers", tmp_path / "few", *flags)
    assert json.loads((tmp_path / "models/few/figures.jsonl").read_text())["accuracy"] > 0.4


@pytest.mark.slow
def test_the_corpus_benchmark_has_a_vocabulary_that_keeps_growing(tmp_path):
    small, large, _ = run_benchmark(tmp_path, "corpus_scale", "--words=2000")
    assert large["vocabulary"] > 3 * small["vocabulary"]


@pytest.mark.slow
def test_the_filtering_benchmark_tells_only_other_text_apart(tmp_path):
    for split, lines in (("train", make_lines(1000)), ("test", make_lines(100, seed=1))):
        test = write_csv(tmp_path / f"{split}.csv", [(line, "any") for line in lines])
    results = run_benchmark(tmp_path, "lm_filtering", tmp_path, test)
    assert [result["tokens"] for result in results] == ["subword", "word"]
    for result in results:
        assert result[str(test)] == pytest.approx(0.5, abs=0.02)
        assert min(result["random letters"], result["shuffled words"]) > 0.9


@pytest.mark.slow
def test_the_corpus_and_drift_benchmarks_run(run, tmp_path):
    folders = [tmp_path / run.run_dir.name, tmp_path / "others"]
    for folder, rows in zip(folders, (make_rows(), [("le chat", "a")] * 99), strict=True):
        folder.mkdir()
        write_csv(folder / "train.csv", make_rows()), write_csv(folder / "test.csv", rows)
        shutil.copytree(run.run_dir, tmp_path / "runs" / folder.name)
    flags = "--megabytes=0.1", f"--work={tmp_path}", "--kinds", "two cores", "tenth"
    results = run_benchmark(tmp_path, "corpus_filtering", folders[0], run.run_dir, *flags)
    assert len(results) == 2 and len(list(tmp_path.glob("*-0.1/*.jsonl.zst"))) == 20
    flags = "--size=90", "--samples=5", f"--runs={tmp_path / 'runs'}"
    alarms = [result["alarms"] for result in run_benchmark(tmp_path, "drift", *folders, *flags)]
    assert alarms[:2] == [0, 1]


@pytest.mark.slow
def test_the_review_benchmark_finds_honest_intervals(tmp_path):
    results = run_benchmark(tmp_path, "reviewing", "compare", "--seeds=1")
    assert min(result["value"] for result in results) >= 0.93


@pytest.mark.slow
def test_the_table_benchmark_finds_the_classes_mixed(tmp_path):
    large = run_benchmark(tmp_path, "table_scale", "--rows=4000")[-1]
    assert 50 <= large["least_share_percent"] < large["most_share_percent"] <= 200
