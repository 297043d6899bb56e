"""A model is never lost, and a damaged file is named and rebuilt."""

import json
import os
import shutil
import stat
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import tfgcnn
from tests.helpers import (
    MAIN,
    ROOT,
    TINY,
    as_flags,
    make_rows,
    signal_during_step,
    train_tiny,
    write_csv,
)
from tfgcnn.api import pipeline
from tfgcnn.api.request import Request
from tfgcnn.export import saved_model
from tfgcnn.export.loading import LoadedExport

slow = pytest.mark.slow
TEXTS = ["great", "the plot", ""]


@pytest.fixture
def copy(run):
    return Path(shutil.copytree(run.run_dir, "runs/copy"))


def cut(path):
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])


@slow
def test_a_finished_model_stays_in_use_while_its_run_trains_on(cli, run, copy, monkeypatch):
    signal_during_step(monkeypatch, 84)
    assert cli("--resume", f"--run_dir={copy}", "--epochs=10", "--learning_rate=0.5").status == 130
    for loaded in (tfgcnn.load(copy), tfgcnn.load()):
        assert (loaded.metrics, loaded.run_dir) == (run.metrics, copy)
    assert loaded.predict(TEXTS) == run.predict(TEXTS)
    assert (copy / "report.html").exists()
    assert Request.of(resume=True).plan().config.training.epochs == 10
    assert Request.of(init_from=copy).plan().config.text.max_length == 500


@slow
@pytest.mark.parametrize("step", [20, 30])  # Only a second fit from scratch reaches the later.
def test_a_refitted_model_is_replaced_only_by_a_whole_one(monkeypatch, train_csv, step):
    first = train_tiny("run", train_csv, refit=True, refit_from_scratch=step == 30)
    shutil.copytree("run", "undisturbed")
    expected = tfgcnn.train(run_dir="undisturbed", resume=True, epochs=3).predict(TEXTS)
    signal_during_step(monkeypatch, step)
    with pytest.raises(tfgcnn.Interrupted):
        tfgcnn.train(run_dir="run", resume=True, epochs=3)
    meanwhile = tfgcnn.load("run")
    assert meanwhile.predict(TEXTS) == first.predict(TEXTS) != expected
    assert meanwhile.export(quantize=True) == Path("run/export/2").absolute()
    assert tfgcnn.train(resume=True, run_dir="run").predict(TEXTS) == expected
    assert tfgcnn.load("run").predict(TEXTS) == expected
    assert Path("run/export/3").exists() and not Path("run/previous").exists()


def test_the_flags_are_recorded_before_the_data_is_read(cli, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    write_csv(Path("mine.csv"), make_rows())
    monkeypatch.setattr(pipeline, "read", interrupt)
    assert cli("--train_data=mine.csv", "--epochs=7", "--run_dir=runs/r").err.endswith("=runs/r\n")
    assert "stopped before training began" in cli("predict", "--run_dir=runs/r").err
    assert cli("--resume", "--run_dir=runs/r", "--model=lstm", "--filter_sizes=2").status == 1
    config = Request.of(resume=True, seed=3).plan().config
    assert config.data.train_data == str(Path("mine.csv").absolute())
    assert (config.training.epochs, config.training.seed, config.model.model) == (7, 3, "gate_cnn")


@pytest.mark.parametrize("folder", ["absent/run", "empty"])
def test_resume_never_falls_back_to_the_sample(cli, folder):
    Path("empty").mkdir()
    status, _, err = cli("--resume", f"--run_dir={folder}", "--epochs=1")
    assert status == 1 and f"There is no run in {folder} to resume" in err
    assert list(Path().rglob("*")) == [Path("empty")]


@pytest.mark.parametrize("content", ['{"train": {', "[]"])
def test_damaged_metrics_are_named_and_do_not_block_the_model(capsys, copy, content):
    (copy / "metrics.json").write_text(content)
    assert tfgcnn.load(copy).metrics is None
    assert f"Cannot read {copy / 'metrics.json'}" in capsys.readouterr().err


@pytest.mark.parametrize("stored", [False, True], ids=["with checksums", "format 1"])
def test_a_wrong_vocabulary_is_named(run, stored):
    source = ROOT / "tests/stored_runs/format-1/classify/run" if stored else run.run_dir
    shutil.copytree(source, "run")
    for path in Path("run").rglob("vocabulary.json"):
        words = json.loads(path.read_text())
        path.write_text(json.dumps(words[1:] if stored else words[::-1]))
    with pytest.raises(tfgcnn.UserError, match=r"Cannot read \S*vocabulary.json: .* resume=True"):
        tfgcnn.load("run")


@pytest.mark.parametrize(
    "names",
    [
        ["metrics.json", "vocabulary.json", "features.npz", "export/1/saved_model.pb"],
        pytest.param(["report.html", "export/1/variables/variables.data*"], marks=slow),
        pytest.param(["export/1/assets.extra/*"], marks=slow),
        pytest.param(["checkpoints/*"], marks=slow),
    ],
    ids=str,
)
def test_resume_rebuilds_what_is_damaged(run, copy, names):
    for name in names:
        for path in copy.glob(name):
            cut(path)
    resumed = tfgcnn.train(run_dir=copy, resume=True)
    assert resumed.metrics["valid"] == run.metrics["valid"]
    assert resumed.predict(TEXTS) == run.predict(TEXTS)
    assert [path.name for path in (copy / "export").iterdir()] == ["1"]
    assert LoadedExport(copy / "export/1")("serving_default", {"text": ["great"]})["label"] == [
        b"good"
    ]
    assert (copy / "report.html").read_text().endswith("</html>")


@slow
def test_another_models_export_is_not_taken_for_the_runs_own(trained, copy):
    shutil.rmtree(copy / "export")
    shutil.copytree(trained("text_cnn").run_dir / "export", copy / "export")
    tfgcnn.train(run_dir=copy, resume=True)
    assert json.loads((copy / "run.json").read_text())["exported"]["version"] == 2


def test_an_export_whose_number_is_taken_meanwhile_takes_the_next(run, monkeypatch):
    Path("models/1").mkdir(parents=True)
    Path("models/1/saved_model.pb").write_text("theirs")
    monkeypatch.setattr(saved_model, "next_version", lambda parent: 1)
    assert run.export("models") == Path("models/2")
    assert Path("models/1/saved_model.pb").read_text() == "theirs"


@slow
def test_two_exports_at_once_take_two_versions(run):
    command = [*MAIN, "export", f"--run_dir={run.run_dir}", "--output=m"]
    with ThreadPoolExecutor() as pool:
        assert sorted(pool.map(subprocess.check_output, [command] * 2)) == [b"m/1\n", b"m/2\n"]


def test_an_output_keeps_its_permissions(cli, run):
    Path("out.txt").touch(0o600)
    assert cli("predict", f"--run_dir={run.run_dir}", "--output=out.txt", stdin=b"a").status == 0
    assert stat.S_IMODE(Path("out.txt").stat().st_mode) == 0o600


ODD_NAMES = ["try[1]", "a*b?", os.fsdecode(b"caf\xe9")]


@pytest.mark.parametrize("name", ODD_NAMES, ids=ascii)
def test_an_export_is_served_from_a_folder_of_any_name(run, name):
    version = Path(shutil.copytree(run.run_dir / "export/1", Path(name, "1")))
    assert LoadedExport(version)("serving_default", {"text": ["great"]})["label"] == [b"good"]


@slow
@pytest.mark.parametrize("name", [ODD_NAMES[0], ODD_NAMES[2], "电影"], ids=ascii)
def test_every_command_takes_any_path_under_an_ascii_locale(name, train_csv):
    Path(name).mkdir()
    shutil.copy(train_csv, data := f"{name}/{name}.csv")
    variables = {**os.environ, "LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0"}
    variables["TFGCNN_CACHE"] = f"{name}/cache"
    for command in (
        ["train", f"--train_data={data}", "--max_steps=2", *as_flags(TINY)],
        ["predict", f"--input={data}", f"--output={name}/out.csv"],
        ["export", f"--output={name}/models", "--quantize"],
    ):
        done = subprocess.run(
            [*MAIN, *command, f"--run_dir={name}/run"], env=variables, capture_output=True
        )
        assert done.returncode == 0, done.stderr
    assert list(Path(name, "run/tensorboard").glob("events*"))
    assert LoadedExport(Path(name, "models/1")).signatures
