"""What only a real process shows: imports, start-up noise, signals and pipes."""

import os
import select
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.helpers import MAIN, TINY, as_flags, assert_identical_arrays, last_checkpoint

PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}


@pytest.fixture(autouse=True)
def users_environment(monkeypatch):
    """Importing TensorFlow has added to this process's."""
    for name in [name for name in os.environ if name.startswith("TF_")]:
        monkeypatch.delenv(name)


@pytest.mark.parametrize("argument", ["--help", "--dropout=2", "--train_data=absent.csv"])
def test_help_and_mistakes_do_not_import_tensorflow(argument):
    command = [sys.executable, "-X", "importtime", MAIN[1], argument]
    done = subprocess.run(command, capture_output=True, text=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert done.returncode == (argument != "--help")
    assert "tfgcnn" in imported
    assert not imported & {"tensorflow", "keras"}


@pytest.mark.slow
def test_signals_save_and_the_resumed_run_ends_with_the_same_bits(train_csv):
    flags = [f"--train_data={train_csv}", "--max_steps=1200", "--patience=0", "--eval_every=400"]
    flags += ["--replicas=2", "--device=cpu", *as_flags({**TINY, "precision": "auto"})]
    whole = subprocess.run([*MAIN, *flags, "--run_dir=whole"], capture_output=True, text=True)
    assert whole.returncode == 0, whole.stderr
    ours = (f"{train_csv}: csv", "The 2 replicas", "Texts:", "Words:", "Model:", "Training")
    ours += ("Starting from nothing", "Step", "Weights")
    assert [line for line in whole.stderr.splitlines() if not line.startswith(ours)] == []

    for number in (signal.SIGINT, signal.SIGTERM):
        with subprocess.Popen(
            [*MAIN, *flags, "--run_dir=r", "--resume"], text=True, **PIPES
        ) as job:
            next(line for line in job.stderr if line.startswith("Step"))
            job.send_signal(number)
            _, err = job.communicate(timeout=60)
        assert job.returncode == 128 + number
        assert err.endswith("main.py --resume --run_dir=r\n")
        assert 0 < last_checkpoint("r").state["step"] < 1200
    subprocess.run([*MAIN, "--resume", "--run_dir=r"], capture_output=True, check=True)
    assert_identical_arrays(last_checkpoint("r").arrays, last_checkpoint("whole").arrays)


@pytest.mark.slow
def test_predict_answers_a_slow_pipe_line_by_line_and_ends_quietly_on_a_closed_one(run):
    command = [*MAIN, "predict", f"--run_dir={run.run_dir}", "--device=cpu"]
    with subprocess.Popen(command, bufsize=0, **PIPES) as job:
        for text, label in ((b"great\n", b"good"), (b"awful\n", b"bad")):
            job.stdin.write(text)
            assert select.select([job.stdout], [], [], 120)[0], "no answer while the pipe is open"
            assert job.stdout.readline().startswith(label)
        job.stdout.close()
        job.stdin.write(b"great\n")
        assert job.wait(timeout=60) == 0
        assert job.stderr.read() == b""


@pytest.mark.slow
def test_predict_sees_its_input_behind_a_redirection(run):
    path = Path("in.txt")
    path.write_text("great\n")
    with path.open("rb") as stdin, path.open("ab") as stdout:
        for flags in (["--output=in.txt"], []):
            command = [*MAIN, "predict", f"--run_dir={run.run_dir}", *flags]
            done = subprocess.run(command, stdin=stdin, stdout=stdout, stderr=subprocess.PIPE)
            assert b"is the input file itself" in done.stderr
    assert path.read_text() == "great\n"


@pytest.mark.slow
def test_training_outlives_the_reader_of_its_notes(train_csv):
    command = [*MAIN, f"--train_data={train_csv}", "--max_steps=3", "--run_dir=r", *as_flags(TINY)]
    with subprocess.Popen(command, **PIPES) as job:
        job.stderr.close()
        assert b"r/export/1" in job.stdout.read()
    assert job.returncode == 0


@pytest.mark.parametrize("unbuffered", ["", "1"])
def test_a_result_that_cannot_be_written_is_an_error(monkeypatch, unbuffered):
    monkeypatch.setenv("PYTHONUNBUFFERED", unbuffered)
    with Path("/dev/full").open("w") as full:
        done = subprocess.run([*MAIN, "--version"], stdout=full, stderr=subprocess.PIPE, text=True)
    assert done.returncode == 1
    assert done.stderr.startswith("Error: Cannot write standard output: No space left")
    assert done.stderr.count("\n") == 1
