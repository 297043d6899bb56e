"""Installing the project, and running its main job and benchmark at full size."""

import functools
import gc
import json
import logging
import re
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from packaging.requirements import Requirement

import tfgcnn
from tests.helpers import (
    CLASSIFIERS,
    ROOT,
    make_lines,
    make_rows,
    train_tiny,
    train_tiny_lm,
    write_csv,
)
from tests.jobs import train_job

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())


def run_benchmark(folder, name, *arguments):
    output = folder / f"{name}.jsonl"
    command = [sys.executable, "-m", f"benchmarks.{name}", *arguments, f"--output={output}"]
    subprocess.run(command, cwd=ROOT, check=True)
    return [json.loads(line) for line in output.read_text().splitlines()]


def test_the_wheel_lists_every_package():
    found = {".".join(p.parent.relative_to(ROOT).parts) for p in ROOT.glob("tfgcnn/**/__init__.py")}
    assert set(PROJECT["tool"]["setuptools"]["packages"]) == found | {"tfgcnn_flags"}


def test_requirements_pin_every_dependency_and_the_usual_extras():
    lines = (ROOT / "requirements.txt").read_text().splitlines()
    pins = dict(line.partition(";")[0].split("==") for line in lines if not line.startswith("#"))
    project = PROJECT["project"]
    extras = project["optional-dependencies"]
    usual = [own for extra in ("sample", "hf", "serve") for own in extras[extra]]
    for wanted in map(Requirement, project["dependencies"] + usual):
        assert pins[wanted.name] in wanted.specifier


@pytest.mark.slow
def test_the_sample_reaches_its_accuracy_with_every_model():
    scores = {name: tfgcnn.train(model=name).metrics["valid"]["accuracy"] for name in CLASSIFIERS}
    assert scores["gate_cnn"] >= 0.75, scores
    assert min(scores.values()) >= scores["gate_cnn"] - 0.02, scores


@pytest.mark.slow
@pytest.mark.parametrize("route", ["wheel", "git"])
def test_an_install_runs_the_main_job_outside_the_checkout(route):
    """Installs the last commit into a new environment, with all its dependencies."""

    def call(*command, **options):
        done = subprocess.run(command, capture_output=True, text=True, **options)
        assert done.returncode == 0, done.stderr
        return done.stdout

    source = f"git+file://localhost{ROOT}"  # Older pips refuse an empty host here.
    if route == "wheel":
        call("git", "clone", ROOT, "clone")
        call(sys.executable, "-m", "build", "--wheel", "--outdir=dist", "clone")
        source = next(Path("dist").absolute().iterdir()).as_uri()
    call(sys.executable, "-m", "venv", "env")
    call("env/bin/pip", "install", "--no-compile", f"tfgcnn[sample] @ {source}")
    assert json.loads(call("env/bin/tfgcnn", "--json"))["valid"]["accuracy"] > 0.7
    answer = call("env/bin/tfgcnn", "predict", input="a wonderful , moving film\n")
    assert answer.startswith("positive\t")
    call("env/bin/python", ROOT / "core/check_install.py")
    assert "Most confident mistakes" in next(Path("runs").glob("*/report.html")).read_text()


@pytest.mark.slow
def test_the_benchmark_trains_one_model_in_every_framework(train_csv, tmp_path):
    output = tmp_path / "speed.jsonl"
    command = [sys.executable, "-m", "benchmarks.training_speed", train_csv.parent]
    subprocess.run([*command, "--rounds=1", f"--output={output}"], cwd=ROOT, check=True)
    results = [json.loads(line) for line in output.read_text().splitlines()]
    assert len(results) == 7
    assert len({result["parameters"] for result in results}) == 1


@pytest.mark.slow
def test_the_language_model_benchmarks_run_and_compare_like_with_like(tmp_path):
    text = tmp_path / "text.txt"
    text.write_text("\n".join([*make_lines(200), " ".join(map(str, range(2100)))]))
    results = functools.partial(run_benchmark, tmp_path)
    ours, *peers = results("lm_training_speed", text, "--rounds=1", "--steps=3", "--nocompile")
    assert [peer["parameters"] for peer in peers] == [ours["parameters"]] * 2
    gated, lstm = results("lm_scoring_speed", text, text, "--rounds=1", "--lines=20")
    assert lstm["parameters"] == pytest.approx(gated["parameters"], rel=0.05)
    small, large, _ = results("corpus_scale", "--words=2000")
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
def test_the_accuracy_benchmark_scores_each_contender_once(tmp_path):
    for seed, split in enumerate(("train", "test")):
        write_csv(tmp_path / f"{split}.csv", make_rows(300, seed))
    output = tmp_path / "accuracy.jsonl"
    command = [sys.executable, "-m", "benchmarks.accuracy", tmp_path, f"--output={output}"]
    command.append(f"--picture={tmp_path / 'picture.svg'}")
    names = ["fasttext 0", "svm", "nb_svm", "minilm", "tfgcnn"]
    for _ in range(2):
        subprocess.run([*command, "--seeds=1", "--contenders", *names], cwd=ROOT, check=True)
    results = [json.loads(line) for line in output.read_text().splitlines()]
    assert [result["name"] for result in results] == names
    assert all(result["commit"] for result in results)
    assert min(result["accuracy"] for result in results) > 0.8
    drawn = (tmp_path / "picture.svg").read_text()
    assert all(name in drawn for name in ("fastText", "frozen MiniLM", "ONNX, cascade"))


@pytest.mark.slow
def test_the_core_benchmark_times_each_contender(run, tmp_path):
    shutil.copytree(run.run_dir, tmp_path / "runs/reviews")
    (data := tmp_path / "reviews").mkdir()
    for seed, split in enumerate(("train", "test")):
        write_csv(data / f"{split}.csv", make_rows(300, seed))
    flags = f"--runs={tmp_path / 'runs'}", f"--output={tmp_path}", "--rounds=1"
    command = [sys.executable, "-m", "benchmarks.core_speed", data, *flags]
    shown = subprocess.check_output(command, cwd=ROOT, text=True)
    assert float(re.search(r"within (\S+) of", shown)[1]) < 1e-5
    results = list(map(json.loads, (tmp_path / "core_reviews.jsonl").read_text().splitlines()))
    assert len(results) >= 8 and min(result["accuracy"] for result in results) > 0.8


@pytest.mark.slow
def test_the_corpus_and_drift_benchmarks_run(run, tmp_path):
    folders = [tmp_path / run.run_dir.name, tmp_path / "others"]
    for folder, rows in zip(folders, (make_rows(), [("le chat", "a")] * 99), strict=True):
        folder.mkdir()
        write_csv(folder / "train.csv", make_rows()), write_csv(folder / "test.csv", rows)
        shutil.copytree(run.run_dir, tmp_path / "runs" / folder.name)
    flags = "--megabytes=0.1", f"--work={tmp_path}", "--kinds", "two cores", "predict_proba"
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


@pytest.mark.slow
def test_the_sample_trains_a_language_model():
    run = tfgcnn.train(task="lm")
    assert run.metrics["valid"]["perplexity"] < 200
    right, shuffled = run.score(["this is a very good film .", "film very . a this good is"])
    assert right["log_probability"] > shuffled["log_probability"] + 10


@pytest.mark.slow
@pytest.mark.parametrize("task", ["classify", "lm"])
def test_training_again_and_again_keeps_no_model_alive(task):
    """benchmarks/repeated_training.py measures the memory. This counts what could hold it."""
    import tensorflow as tf

    def graphs():
        for _ in range(3):
            gc.collect()
        return sum(issubclass(type(own), tf.Graph) for own in gc.get_objects())

    train = train_tiny if task == "classify" else train_tiny_lm
    train("first")
    before = graphs()
    table = train("second")._model._serving
    handle = (
        table.module.forward._featurizer if task == "classify" else table.text
    )._table.resource_handle
    del table
    assert graphs() <= before
    train("third")
    with pytest.raises(tf.errors.NotFoundError):
        tf.raw_ops.LookupTableSizeV2(table_handle=handle)


@pytest.mark.slow
@pytest.mark.parametrize("task", ["lm", "seq2seq"])
def test_training_again_and_again_gets_no_warning_from_tensorflow(task, monkeypatch):
    warnings = []
    monkeypatch.setattr(logging.getLogger("tensorflow"), "handle", warnings.append)
    for number in range(6):
        if task == "lm":
            train_tiny_lm(f"run{number}")
        else:
            train_job("gated_translator", f"run{number}", max_steps=2)
    assert not [record.getMessage() for record in warnings]
