"""Real workers on loopback. Run as a module, this is one: it trains as each of its orders says."""

import contextlib
import json
import os
import subprocess
import sys
import time

from tests.helpers import ROOT
from tfgcnn.cluster.launch import free_ports


@contextlib.contextmanager
def workers(*commands, size=2, variables=()):
    """Starts the first tasks of a cluster that has a chief, as a TFJob's may."""
    chief, *others = (f"127.0.0.1:{port}" for port in free_ports(size))
    own = {name: value for name, value in os.environ.items() if not name.startswith("TF_")}
    own |= {"PYTHONPATH": str(ROOT), "TF_NUM_INTRAOP_THREADS": "1", **dict(variables)}
    with contextlib.ExitStack() as stack:
        jobs = []
        for rank, command in enumerate(commands):
            task = {"type": "worker" if rank else "chief", "index": max(rank - 1, 0)}
            config = json.dumps({"cluster": {"chief": [chief], "worker": others}, "task": task})
            pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
            jobs.append(subprocess.Popen(command, env={**own, "TF_CONFIG": config}, **pipes))
            stack.enter_context(jobs[-1])
            stack.callback(jobs[-1].kill)
        yield jobs


def obeying(*orders):
    return [sys.executable, "-m", "tests.cluster.processes", json.dumps(orders, default=str)]


def outcomes(jobs):
    """For each worker, what each of its orders led to."""
    outputs = [job.communicate(timeout=900) for job in jobs]
    assert [job.returncode for job in jobs] == [0] * len(jobs), [err for _, err in outputs]
    return [list(map(json.loads, out.splitlines())) for out, _ in outputs]


def _obey(order):
    from unittest import mock

    import tfgcnn
    from tfgcnn.base import tf_setup

    tf_setup.load_tensorflow()
    from tfgcnn.api import pipeline
    from tfgcnn.base import files
    from tfgcnn.engine.training import feed, schedule
    from tfgcnn.tasks import token_store as store
    from tfgcnn.tasks.lm import corpus_store

    seen = {"characters": 0, "tables": 0, "rows": 0, "writes": 0}
    stall, cache = order.pop("stall_at", None), order.pop("cache", os.environ["TFGCNN_CACHE"])

    def counting(owner, name, key, amount):
        original = getattr(owner, name)

        def counted(*arguments):
            seen[key] += amount(*arguments)
            return original(*arguments)

        return mock.patch.object(owner, name, counted)

    def own_rows(share, number, parts):
        own = part(share, number, parts)
        seen["rows"] += own.end - own.first if parts == 1 else 0  # Of the replica's own share.
        return own

    def sleep(_, step):
        time.sleep(999 if step == stall else 0)
        return 0

    part = feed.Share.part
    with (
        counting(corpus_store, "_whole_tokens", "characters", lambda text, _: text.characters),
        counting(store, "_build", "tables", lambda *_: 1),
        counting(files, "staged", "writes", lambda _: 1),
        counting(schedule.Schedule, "learning_rate", "rows", sleep),
        counting(pipeline, "export", "rows", lambda *_: sleep(_, "export")),
        mock.patch.object(feed.Share, "part", own_rows),
        mock.patch.dict(os.environ, TFGCNN_CACHE=cache),
    ):
        try:
            return {"metrics": tfgcnn.train(**order).metrics, **seen}
        except tfgcnn.UserError as error:
            return {"error": str(error)}


if __name__ == "__main__":
    for one in json.loads(sys.argv[1]):
        print(json.dumps(_obey(one)), flush=True)
