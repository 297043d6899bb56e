"""--workers: a cluster of processes on this machine."""

import contextlib
import json
import os
import queue
import signal
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from tfgcnn.base import tf_setup
from tfgcnn.base.errors import Interrupted, UserError, arg, called_from, current_caller
from tfgcnn.base.log import keep_notes_on_stderr, logger
from tfgcnn.engine.training.stop_request import StopRequest

_SECONDS_FOR_THE_REST = 5  # To end by themselves, once one has failed.
# Not `-m`, which would put the working folder on the path and import this module twice.
_START = """
import sys
sys.path[:] = sys.argv[1:]
import tfgcnn.cluster.launch
tfgcnn.cluster.launch.work(tfgcnn.train)
"""


def is_in_cluster() -> bool:
    return bool(os.environ.get("TF_CONFIG", "").strip())


def launch(count: int, run_dir: Path, flags: Mapping[str, Any]) -> None:
    """Calls `tfgcnn.train` with those flags in each worker, and raises what ended them."""
    logger.warning(
        f"Starting {count} workers on this machine. Their TensorFlow ports listen on every "
        "interface with no authentication, so use them only on a private network."
    )
    cluster = {"worker": [f"127.0.0.1:{port}" for port in free_ports(count)]}
    order = json.dumps([{**flags, "run_dir": str(run_dir)}, current_caller()]).encode() + b"\n"
    with StopRequest() as stop, contextlib.ExitStack() as stack:
        workers = []
        for index in range(count):
            workers.append(
                worker := _start(
                    {"cluster": cluster, "task": {"type": "worker", "index": index}}, count
                )
            )
            stack.enter_context(worker)
            stack.callback(worker.kill)
            assert worker.stdin is not None
            worker.stdin.write(order)
        ended = _wait(workers, stop)
    failed = [(index, status, said) for index, status, said in ended if status]
    for index, status, _ in failed:
        if status < 0 and not stop.signal_number:
            raise UserError(
                "The job ends.",
                f"Worker {index} was killed by {signal.Signals(-status).name}. Continue with "
                f"{arg('resume', True)} {arg('run_dir')}={run_dir}",
            )
    if said := next((said for _, status, said in failed if status == 1 and said), None):
        raise UserError(said)
    for index, status, _ in failed:
        if status > 128 or stop.signal_number:
            raise Interrupted(stop.signal_number or status - 128)
        raise RuntimeError(f"Worker {index} ended with status {status}; see its output above.")


def free_ports(count: int) -> list[int]:
    with contextlib.ExitStack() as stack:
        servers = [
            stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)
        ]
        return [server.getsockname()[1] for server in servers]


def _start(tf_config: Mapping[str, Any], count: int) -> "subprocess.Popen[bytes]":
    """In a session of its own, so that Ctrl-C reaches it only once, through this process."""
    threads = str(max(tf_setup.cores() // count, 1))
    variables = {"TF_NUM_INTRAOP_THREADS": threads, **os.environ, "CUDA_VISIBLE_DEVICES": "-1"}
    return subprocess.Popen(
        [sys.executable, f"-Xutf8={sys.flags.utf8_mode}", "-c", _START, *sys.path],
        env={**variables, "TF_CONFIG": json.dumps(tf_config)},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        bufsize=0,
        start_new_session=True,
    )


def _wait(
    workers: "list[subprocess.Popen[bytes]]", stop: StopRequest
) -> list[tuple[int, int, str]]:
    """Returns the index, status and message of those that ended by themselves, in that order."""
    ends: queue.SimpleQueue[tuple[int, int, str]] = queue.SimpleQueue()

    def follow(index: int, worker: "subprocess.Popen[bytes]") -> None:
        assert worker.stdout is not None
        said = worker.stdout.read().decode(errors="replace")
        ends.put((index, worker.wait(), said))

    for pair in enumerate(workers):
        threading.Thread(target=follow, args=pair, daemon=True).start()
    ended: list[tuple[int, int, str]] = []
    deadline, passed_on = float("inf"), False
    while len(ended) < len(workers) and time.monotonic() < deadline:
        if stop.signal_number and not passed_on:
            passed_on = True
            for worker in workers:
                worker.send_signal(signal.SIGTERM)
        with contextlib.suppress(queue.Empty):
            ended.append(ends.get(timeout=0.1))
            if ended[-1][1]:
                deadline = min(deadline, time.monotonic() + _SECONDS_FOR_THE_REST)
    return ended


def work(train: Callable[..., object]) -> None:
    """Takes its flags from standard input, and writes what ended it to standard output."""

    def end_with_the_parent() -> None:
        os.read(0, 1)
        os._exit(1)

    def interrupt(number: int, _: object) -> None:
        raise Interrupted(number)

    def say(fault: BaseException) -> None:
        os.write(1, str(fault).encode(errors="replace"))

    flags, caller = json.loads(sys.stdin.readline())
    threading.Thread(target=end_with_the_parent, daemon=True).start()
    signal.signal(signal.SIGTERM, interrupt)
    tf_setup.own_process()
    keep_notes_on_stderr()
    try:
        tf_setup.load_tensorflow()
        from tfgcnn.cluster.watchdog import Watchdog

        Watchdog.last_words = staticmethod(say)
        with called_from(caller):
            train(**flags)
    except Interrupted as stop:
        os._exit(128 + stop.signal_number)
    except UserError as error:
        say(error)
        os._exit(1)
    os._exit(0)
