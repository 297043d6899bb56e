"""The teacher's own process, with small jobs in place of a transformer."""

from pathlib import Path
from types import SimpleNamespace

import pytest

from tfgcnn import UserError
from tfgcnn.base.log import logger
from tfgcnn.teacher import process

JOBS = """
import os, sys, threading
from pathlib import Path
from tfgcnn.base.log import logger
from tfgcnn.teacher import stopping

def surroundings(job):
    return {
        "threads_at_import": sys.modules["tfgcnn.teacher.transformer"].THREADS,
        "threads": threading.active_count(),
        "environment": dict(os.environ),
    }

def save_when_stopped(job):
    with stopping.postponed() as asked:
        logger.warning("Working.")
        if job.loses_parent:
            os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
            stopping.end_with_the_parent()
        while not asked.wait(0.01):
            pass
        Path("saved").touch()
    Path("went on").touch()
"""
# The process finds `transformer` in the current folder.
START = """
import sys
sys.path[:] = [".", *sys.argv[1:]]
import tfgcnn.teacher.process
tfgcnn.teacher.__path__.insert(0, ".")
tfgcnn.teacher.process.work()
"""


@pytest.fixture(autouse=True)
def small_jobs(monkeypatch):
    Path("small_jobs.py").write_text(JOBS)
    Path("transformer.py").write_text("import threading\nTHREADS = threading.active_count()")
    monkeypatch.setattr(process, "_START", START)


def run(work, **settings):
    return process.run(SimpleNamespace(work=f"small_jobs:{work}", **settings))


def test_no_thread_spins_or_reads_stdin_during_the_imports(monkeypatch):
    monkeypatch.delenv("OMP_WAIT_POLICY", raising=False)
    monkeypatch.setenv("OPENBLAS_THREAD_TIMEOUT", "9")
    found = run("surroundings")
    assert (found["threads_at_import"], found["threads"]) == (1, 2)
    assert found["environment"]["OMP_WAIT_POLICY"] == "PASSIVE"
    assert found["environment"]["OPENBLAS_THREAD_TIMEOUT"] == "9"  # The user's own setting wins.


def test_ctrl_c_lets_the_work_be_saved(monkeypatch):
    def interrupt(level, message):
        raise KeyboardInterrupt

    monkeypatch.setattr(logger, "log", interrupt)
    with pytest.raises(KeyboardInterrupt):
        run("save_when_stopped", loses_parent=False)
    assert Path("saved").exists() and not Path("went on").exists()


def test_the_end_of_stdin_lets_the_work_be_saved():
    with pytest.raises(UserError, match="killed by SIGTERM"):
        run("save_when_stopped", loses_parent=True)
    assert Path("saved").exists() and not Path("went on").exists()
