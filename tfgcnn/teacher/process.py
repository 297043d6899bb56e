"""Running the teacher in a process of its own, since PyTorch and TensorFlow share one badly."""

import contextlib
import importlib
import json
import logging
import os
import pickle
import pkgutil
import signal
import subprocess
import sys
import time
from typing import Any

from tqdm import tqdm

from tfgcnn.base import tf_setup
from tfgcnn.base.errors import UserError, arg, called_from, current_caller
from tfgcnn.base.liveness import on_progress, report_progress
from tfgcnn.base.log import logger
from tfgcnn.teacher import stopping
from tfgcnn.teacher.job import ModelJob

_START = """
import sys
sys.path[:] = sys.argv[1:]
import tfgcnn.teacher.process
tfgcnn.teacher.process.work()
"""
_QUIET = {"TRANSFORMERS_VERBOSITY": "error", "HF_HUB_DISABLE_PROGRESS_BARS": "1"}
# Waiting threads sleep. If they spun, they would take a busy machine's cores from the working ones.
_NO_SPINNING = {"OMP_WAIT_POLICY": "PASSIVE", "OPENBLAS_THREAD_TIMEOUT": "4"}
_SECONDS_TO_SAVE = 25  # Less than the 30 that schedulers usually give after SIGTERM.


def run(job: ModelJob) -> dict[str, Any]:
    """Returns what the job's `work` does, and passes its notes and its error on."""
    process = subprocess.Popen(
        [sys.executable, f"-Xutf8={sys.flags.utf8_mode}", "-c", _START, *sys.path],
        env={**_QUIET, **_NO_SPINNING, **os.environ},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        start_new_session=True,  # Ctrl-C reaches only this process, which then ends that one.
    )
    assert process.stdin is not None and process.stdout is not None
    with process:
        try:
            with contextlib.suppress(BrokenPipeError):  # It has ended, and its status says why.
                pickle.dump((job, logger.getEffectiveLevel(), current_caller()), process.stdin)
                process.stdin.flush()
            for kind, content in map(json.loads, process.stdout):
                report_progress()
                if kind == "note":
                    logger.log(*content)
                elif kind == "error":
                    raise UserError(*content)
                elif kind == "result":
                    return content
            status = process.wait()
        finally:
            _end(process)
    if status < 0:
        raise UserError(
            f"The teacher's process was killed by {signal.Signals(-status).name}, perhaps for "
            "lack of memory.",
            f"Free some, or give {arg('teacher')} a smaller model.",
        )
    raise RuntimeError(f"The teacher's process ended with status {status}; see its output above.")


def _end(process: subprocess.Popen) -> None:
    """Lets fine-tuning finish its step and save. A second Ctrl-C cuts that short."""
    assert process.stdin is not None
    try:
        process.terminate()
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(_SECONDS_TO_SAVE)
    finally:
        process.kill()
        with contextlib.suppress(BrokenPipeError):
            process.stdin.close()


def work() -> None:
    """Takes its job from standard input, and writes a JSON message a line to standard output."""
    signal.signal(signal.SIGTERM, signal.SIG_DFL)  # The parent may have been ignoring it.
    job, level, caller = pickle.load(sys.stdin.buffer)
    channel, last_sent = os.fdopen(os.dup(1), "w"), 0.0
    os.dup2(2, 1)  # What a library prints must not be taken for a message.

    def send(kind: str, content: Any = None) -> None:
        nonlocal last_sent
        last_sent = time.monotonic()
        with contextlib.suppress(BrokenPipeError):  # The parent has died, and SIGTERM will follow.
            print(json.dumps([kind, content]), file=channel, flush=True)

    class Relay(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            with tqdm.external_write_mode(sys.stderr):
                send("note", [record.levelno, record.getMessage()])

    tf_setup.own_process()
    logger.handlers, logger.propagate = [Relay()], False
    logger.setLevel(level)
    on_progress(lambda: send("progress") if time.monotonic() - last_sent > 1 else None)
    try:
        do = pkgutil.resolve_name(job.work)
        importlib.import_module("tfgcnn.teacher.transformer")  # It brings SciPy and PyTorch.
        stopping.end_with_the_parent()
        with called_from(caller):
            send("result", do(job))
    except UserError as error:
        send("error", [error.problem, error.advice])
    except (MemoryError, RuntimeError) as error:  # PyTorch raises the second.
        if not (isinstance(error, MemoryError) or "memory" in str(error)):
            raise
        with called_from(caller):
            advice = f"Use {arg('device')}=cpu, or a smaller {arg('teacher')}."
        send("error", ["The teacher ran out of memory.", advice])
