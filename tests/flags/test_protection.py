"""No command writes over its input, its model or its run's data, or leaves them more open."""

import json
import os
import shutil
import stat
import sys
from pathlib import Path

import pytest

import tfgcnn
from tests.helpers import make_rows, train_tiny, write_csv
from tfgcnn.base import files
from tfgcnn.base.permissions import Access
from tfgcnn.data.writing.protection import Protected, refuse_harm


def contents():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def mode(path):
    return stat.S_IMODE(Path(path).stat().st_mode)


@pytest.fixture(autouse=True)
def usual_umask():
    before = os.umask(0o022)
    yield
    os.umask(before)


def copy_with_data(run, name, **flags):
    """A copy of a shared run, whose record names other data."""
    shutil.copytree(run.run_dir, name)
    record = json.loads(Path(name, "run.json").read_text())
    record["config"] |= {flag: str(Path(path).absolute()) for flag, path in flags.items()}
    Path(name, "run.json").write_text(json.dumps(record))


@pytest.fixture
def project(run):
    for name in ("data/a.csv", "parts/1.csv", "test.csv", "in.csv", "old.csv"):
        Path(name).parent.mkdir(exist_ok=True)
        write_csv(Path(name), make_rows(30))
    copy_with_data(run, "run", train_data="data", valid_data="parts/*.csv", test_data="test.csv")
    copy_with_data(run, "old", train_data="old.csv")
    Path("run/model.onnx").write_text("a model")
    Path("soft.csv").symlink_to("test.csv")
    Path("hard.csv").hardlink_to("data/a.csv")
    Path("model.csv").hardlink_to("run/model.onnx")
    Path("linked").symlink_to("data")


HARMFUL = [
    *("in.csv", "test.csv", "soft.csv", "hard.csv", "model.csv", "data/../test.csv"),
    *("data/a.csv", "data/new.csv", "data/sub/new.csv", "linked/new.csv", "parts/2.csv"),
    *("run/run.json", "run/features.npz", "run/checkpoints/best.npz", "run/model.onnx"),
    "run/export/1/saved_model.pb",
]


@pytest.mark.parametrize(
    "command", [["predict"], ["suggest", "--overwrite"], ["predict", "--run_dir=run/export"]]
)
def test_nothing_that_a_run_needs_is_written_over(cli, project, command):
    before = contents()
    for output in HARMFUL:
        done = cli(command[0], "--run_dir=run", *command[1:], "--input=in.csv", "--output", output)
        assert done.status == 1 and (" itself." in done.err or " part of " in done.err), output
    assert contents() == before


def test_the_same_holds_in_python(project):
    run, before = tfgcnn.load("run"), contents()
    calls = [
        lambda: run.suggest(["a"], output="hard.csv", overwrite=True),
        lambda: run.compare(run, "in.csv", output="in.csv"),
        lambda: run.compare("old", "in.csv", output="old.csv"),
        lambda: run.export("data/model.onnx", format="onnx"),
        lambda: run.export("data"),
        lambda: run.export("run/checkpoints"),
        lambda: tfgcnn.audit("data", output="linked/audit.csv", overwrite=True),
        lambda: tfgcnn.audit("parts/*", output="parts/audit.csv"),
        lambda: tfgcnn.audit(
            positive_data_file="in.csv", negative_data_file="old.csv", output="old.csv",
            overwrite=True,
        ),
    ]  # fmt: skip
    for call in calls:
        with pytest.raises(tfgcnn.UserError, match=r" itself\.| part of "):
            call()
    assert contents() == before
    run.suggest(["a new text"], output="run/next.csv")
    run.suggest(["a new text"], output="parts/next.tsv")
    assert contents().keys() - before.keys() == {Path("run/next.csv"), Path("parts/next.tsv")}


@pytest.mark.parametrize(
    ("command", "target"),
    [
        (["predict", "--input=in.csv"], "in.csv"),
        (["predict"], "data/a.csv"),
        (["evaluate", "--test_data=in.csv"], "in.csv"),
        (["compare", "--test_data=in.csv", "--baseline=old"], "old/vocabulary.json"),
        (["export"], "test.csv"),
    ],
)
def test_standard_output_is_not_added_to_them(cli, project, monkeypatch, command, target):
    before = contents()
    with Path(target).open("a") as file, monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", file)
        done = cli(*command, "--run_dir=run", stdin=b"great\n")
    assert done.status == 1 and "Standard output is" in done.err and contents() == before


def test_a_language_models_corpus_and_baseline_are_kept(cli, trained_lm):
    for name in ("wanted", "general"):
        Path(f"{name}.txt").write_text("the cat\n")
        copy_with_data(trained_lm("gate_cnn"), name, train_data=f"{name}.txt")
    assert "run's training data" in cli("score", "--run_dir=wanted", "--output=wanted.txt").err
    done = cli("filter", "--run_dir=wanted", "--baseline=general", "--output=general.txt")
    assert "baseline's training data" in done.err


@pytest.mark.parametrize(
    ("pattern", "output", "matches"),
    [
        ("*.csv", "new.csv", True),
        ("*.csv", "d/new.csv", False),
        ("*/part-?.csv", "new/part-1.csv", True),
        ("*/part-?.csv", "d/part-10.csv", False),
        ("**/*.csv", "d/new/er/x.csv", True),
        ("d/**/*.csv", "d/x.csv", True),
        ("d/**/*.csv", "e/x.csv", False),
        ("d", "d2/x.csv", False),
    ],
)
def test_a_new_file_is_refused_just_if_the_glob_would_find_it(pattern, output, matches):
    Path("d").mkdir()
    if matches:
        with pytest.raises(tfgcnn.UserError, match="would become part of the data"):
            refuse_harm(output, [Protected(pattern, "the data")])
    else:
        assert refuse_harm(output, [Protected(pattern, "the data")]) is None


def test_typed_labels_are_replaced_only_with_overwrite(cli, run):
    write_csv(Path("in.csv"), [(f"{text} anew", label) for text, label in make_rows(30)])
    for command in (
        ["audit", "--train_data=in.csv"],
        ["suggest", "--input=in.csv", f"--run_dir={run.run_dir}"],
    ):
        Path("out.csv").write_text("typed")
        assert "add --overwrite" in cli(*command, "--output=out.csv").err
        assert Path("out.csv").read_text() == "typed"
        assert cli(*command, "--output=out.csv", "--overwrite").status == 0
        assert "suggested" in Path("out.csv").read_text("utf-8")
    with pytest.raises(tfgcnn.UserError, match="add overwrite=True"):
        tfgcnn.audit("not read.csv", output="out.csv")


@pytest.mark.parametrize("own", [0o600, 0o640, 0o644])
def test_a_table_is_no_more_open_than_any_file_of_its_data(cli, run, own):
    Path("d").mkdir()
    write_csv(Path("d/a.csv"), make_rows(30))
    write_csv(Path("d/b.csv"), [("a new text", "good"), ("another", "bad")]).chmod(own)
    Path("audit.csv").touch()
    tfgcnn.audit("d", output="audit.csv", overwrite=True)
    run.suggest("d/*.csv", output="next.xlsx")
    run.compare(run, "d", output="changed.parquet")
    cli("predict", f"--run_dir={run.run_dir}", "--input=d", "--output=out.csv")
    assert set(map(mode, ["audit.csv", "next.xlsx", "changed.parquet", "out.csv"])) == {own}


def test_another_group_gets_only_what_everyone_may_read():
    Path("run").mkdir()
    Access(frozenset({(0o640, Path("run").stat().st_gid + 1)})).restrict(Path("run"))
    assert mode("run") == 0o700


@pytest.mark.slow
def test_a_run_is_as_open_as_its_data_and_the_cache_is_its_owners(monkeypatch):
    monkeypatch.setenv("TFGCNN_CACHE", "cache")
    data = write_csv(Path("a.csv"), make_rows())
    train_tiny("run", data, max_steps=1)
    assert mode("run") == 0o755 and mode("run/export/1/saved_model.pb") == 0o644
    data.chmod(0o600)
    tfgcnn.train(run_dir="run", resume=True)
    for folder in map(Path, ("run", "cache")):
        assert set(map(mode, [folder, *folder.rglob("*")])) == {0o700, 0o600}


@pytest.mark.parametrize(("other", "expected"), [(None, 0o700), ("notes.txt", 0o755)])
def test_an_old_cache_is_closed_but_not_a_folder_with_other_uses(monkeypatch, other, expected):
    monkeypatch.setenv("TFGCNN_CACHE", "cache")
    entries = [Path("cache", name) for name in ("a" * 32, "sentence-vectors")]
    for entry in entries:
        entry.mkdir(parents=True)
    if other:
        Path("cache", other).touch()
    assert mode(files.cache_folder()) == expected and set(map(mode, entries)) == {0o700}
