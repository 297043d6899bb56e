"""Running a job again continues it, and never mixes it with another."""

import os
import random
import shutil
import signal
import subprocess
import time
from pathlib import Path

import filelock
import pytest

import tfgcnn
from tests.corpus.helpers import (
    as_lines,
    every_name,
    make_records,
    outputs,
    set_aside,
    write,
    write_corpus,
)
from tests.helpers import MAIN
from tfgcnn.corpus import job


@pytest.fixture
def opened(monkeypatch):
    """Gives the names of the shards that were read since the last call."""
    names, really = [], job.blocks_of

    def blocks_of(shard, *others):
        names.append(shard.name)
        return really(shard, *others)

    def since():
        found, names[:] = [name[0] for name in names], []
        return "".join(found)

    monkeypatch.setattr(job, "blocks_of", blocks_of)
    return since


def test_only_what_has_changed_is_done_again(sift, opened, onnx_path, trained):
    write_corpus(suffix=".jsonl")
    counts = sift()
    assert opened() == "012"
    shutil.copytree("shards", "copy", copy_function=shutil.copy)
    assert sift("--workers=1") == sift("--input=copy") == sift() == counts and opened() == ""
    before = (path := Path("shards/1.jsonl")).stat()
    path.write_bytes(path.read_bytes().replace(b"great", b"awful"))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert sift()["kept"] < counts["kept"] and opened() == "1"
    Path("kept/0.jsonl").unlink()
    Path("kept/2.jsonl").write_text("spoiled")
    assert sift()["read"] == 90 and opened() == "02"
    models = f"--run_dir={onnx_path}", f"--run_dir={trained('text_cnn').run_dir}"
    for flag in ("--threshold=0.6", "--keep_labels=bad", "--text_column=label", *models):
        sift(flag)
        assert opened() == "012", flag
        sift()
        opened()


def test_a_new_share_or_shard_needs_no_other_scoring(sift, opened):
    write_corpus()
    assert (sift("--keep=0.5")["kept"], opened()) == (45, "012012")
    assert (sift("--keep=0.5")["kept"], opened()) == (45, "")
    assert (sift("--keep=0.2")["kept"], opened()) == (18, "012")
    write("shards/3.jsonl.zst", as_lines(make_records(30, 3)))
    assert (sift("--keep=0.2")["kept"], opened()) == (24, "30123")
    sift("--keep=0.2", "--output=fresh")
    assert outputs("kept") == outputs("fresh")


@pytest.mark.parametrize("flag", ["--threshold=0.5", "--keep=0.3"])
def test_a_stop_at_any_rename_leaves_only_whole_shards_of_one_job(cli, run, sift, flag):
    write_corpus(shards=2, count=9)
    write("shards/2.jsonl", as_lines([*make_records(9), {}]))
    counts, really = sift(flag, "--output=fresh"), Path.replace
    command = "filter", f"--run_dir={run.run_dir}", "--input=shards", "--output=kept"
    for stop in range(100):
        sift("--keep_labels=bad")
        renames = iter(range(100))

        def replace(path, target, renames=renames, stop=stop):
            if next(renames) == stop:
                raise tfgcnn.Interrupted(signal.SIGTERM)
            return really(path, target)

        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(Path, "replace", replace)
            patch.setattr("tfgcnn.base.files.remove", lambda path: None)  # As after SIGKILL.
            if not (status := cli(*command, "--keep_labels=good", flag).status):
                break
        assert status == 143 and outputs("kept").items() <= outputs("fresh").items()
        assert sift(flag) == counts and outputs("kept") == outputs("fresh")
        assert every_name("kept") == every_name("fresh")
    assert 9 < stop < 99


def test_a_folder_takes_one_job_at_a_time(sift):
    write_corpus()
    with filelock.FileLock("kept/.tfgcnn/lock"):
        assert "Another job is writing to kept" in sift(fails=True)
    assert not outputs("kept")


def test_nothing_of_another_job_or_program_is_replaced(sift):
    write_corpus(), write_corpus("others", count=9), write_corpus("more", suffix=".jsonl")
    assert "from another job or program (0.jsonl.zst" in sift("--output=others", fails=True)
    assert len(every_name("others")) == 3
    for flags in (["--output=shards/kept"], ["--input=shards/*", "--output=shards"]):
        assert "part of the input" in sift(*flags, fails=True)
    sift()
    before = outputs("kept")
    for input in ("others", "more"):
        assert "3 files from another job" in sift(f"--input={input}", fails=True)
    Path("shards/0.jsonl.zst").unlink()
    assert "1 file from another job" in sift("--threshold=0.9", fails=True)
    assert sift()["shards"] == 2 and outputs("kept") == before


def start(onnx_path, *flags):
    command = [*MAIN, "filter", f"--run_dir={onnx_path}", "--keep_labels=good", "--input=shards"]
    return subprocess.Popen([*command, *flags], stderr=subprocess.PIPE, text=True)


def until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.002)


def write_larger_corpus():
    for seed in range(4):
        lines = as_lines({**x, "text": x["text"] * 9} for x in make_records(2500, seed))
        write(f"shards/{seed}.jsonl{('.zst', '.gz')[seed % 2]}", f"{lines}bad\n")


@pytest.mark.slow
@pytest.mark.parametrize("flag", ["--threshold=0.5", "--keep=0.3"])
def test_fifteen_kills_change_no_byte(onnx_path, flag):
    """Each comes a random time after a job's next step. A job that gets to its end starts anew."""
    write_larger_corpus()
    assert start(onnx_path, flag, "--output=fresh", "--workers=1").wait() == 0
    expected, draw, kills = outputs("fresh"), random.Random(flag), 0

    def check_the_end():
        assert outputs("kept") == expected and every_name("kept") == every_name("fresh")
        assert set_aside("kept") == set_aside("fresh") != []

    def files():
        return {name for _, _, names in os.walk("kept") for name in names}

    while kills < 15:
        before = files()
        with start(onnx_path, flag, "--output=kept", f"--workers={draw.choice([1, 2])}") as process:
            until(lambda: files() - before or process.poll() is not None)  # noqa: B023
            time.sleep(draw.uniform(0, 0.4))
            process.send_signal(draw.choice([signal.SIGKILL, signal.SIGKILL, signal.SIGTERM]))
            _, said = process.communicate(timeout=120)  # Its workers must close the pipe too.
        assert "Traceback" not in said
        assert outputs("kept").items() <= expected.items()
        if outputs("kept") == expected:
            check_the_end()
            shutil.rmtree("kept")
        else:
            kills += 1
    assert start(onnx_path, flag, "--output=kept").wait() == 0
    check_the_end()


@pytest.mark.slow
def test_a_worker_that_dies_ends_the_job_with_a_message(onnx_path):
    write_larger_corpus()
    with start(onnx_path, "--output=kept", "--workers=2") as process:
        children = Path(f"/proc/{process.pid}/task/{process.pid}/children")
        until(lambda: len(children.read_text().split()) == 2)
        os.kill(int(children.read_text().split()[0]), signal.SIGKILL)
        assert "A worker process has died" in process.stderr.read() and process.wait() == 1
