"""Training in real processes on loopback, and their faults."""

import json
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

import tfgcnn
from tests.cluster.processes import obeying, outcomes, workers
from tests.helpers import (
    MAIN,
    ROOT,
    TINY,
    TINY_LM,
    as_flags,
    assert_identical_arrays,
    assert_same,
    last_checkpoint,
    make_lines,
    make_rows,
    write_csv,
)
from tests.jobs import JOBS, assert_same_results

slow = pytest.mark.slow
# Clipping is active in every step.
RULE_2 = {"max_steps": 10, "eval_every": 5, "clip_norm": 0.01, "learning_rate": 0.003}
ENDLESS = {**TINY, "max_steps": 10**6, "eval_every": 50, "patience": 0, "run_dir": "r"}


def classifier():
    """33 rows in batches of 8 leave a batch of one, so a worker gets nothing."""
    data = {"train_data": write_csv(Path("train.csv"), make_rows(33))}
    data["valid_data"] = write_csv(Path("valid.csv"), make_rows(257, seed=1))
    return {**TINY, **RULE_2, **data, "batch_size": 8}


def language_model(model):
    Path("shards").mkdir(exist_ok=True)
    for number, lines in enumerate([11, 2, 0, 7]):
        Path(f"shards/{number}.txt").write_text("\n".join(make_lines(lines, number)), "utf-8")
    Path("valid.txt").write_text("\n".join(make_lines(30, seed=9)), "utf-8")
    return {**TINY_LM, **RULE_2, "model": model, "train_data": "shards", "valid_data": "valid.txt"}


def other_job(name):
    make, flags = JOBS[name]
    keys = ("text", "text_pair", "label") if name == "pairs" else ("text", "label")
    rows = (json.dumps(dict(zip(keys, row, strict=True))) for row in make(150))
    Path(f"{name}.jsonl").write_text("\n".join(rows))
    return {**flags, **RULE_2, "train_data": f"{name}.jsonl"}


def together_and_alone(orders):
    """Holds two workers to one process, and returns what each worker did."""
    orders = {name: {**flags, "run_dir": name} for name, flags in orders.items()}
    with workers(*[obeying(*orders.values())] * 2) as jobs:
        both = dict(zip(orders, zip(*outcomes(jobs), strict=True), strict=True))
    for name, (chief, other) in both.items():
        alone = tfgcnn.train(**{**orders[name], "run_dir": f"{name}-alone"})
        one, two = last_checkpoint(alone.run_dir).arrays, last_checkpoint(name).arrays
        for weight in one:
            assert_same(two[weight], one[weight])
        assert chief["metrics"] == other["metrics"]
        for part in (chief["metrics"], alone.metrics):
            part.pop("train")
            part["valid"].pop("coverage_curve", None)  # Near ties may fall either side of an edge.
        assert_same_results(chief["metrics"], alone.metrics, 1000 if name == "number" else 1)
        assert chief["writes"] and not other["writes"]
        assert not list(Path(name).glob(".worker*"))
    return both


def test_two_workers_match_one_process_and_share_the_work(monkeypatch, tmp_path):
    monkeypatch.setenv("TFGCNN_CACHE", str(tmp_path / "cache"))
    chief, other = together_and_alone({"classifier": classifier()})["classifier"]
    assert (chief["tables"], other["tables"]) == (2, 0)
    # Two epochs of 33 rows and two validations of 257.
    assert (chief["rows"], other["rows"]) == (2 * 16 + 2 * 128, 2 * 17 + 2 * 129)


@slow
def test_two_workers_share_the_reading_of_a_corpus(monkeypatch, tmp_path):
    monkeypatch.setenv("TFGCNN_CACHE", str(tmp_path / "cache"))
    both = together_and_alone({"lstm": language_model("lstm")})
    texts = [path.read_text("utf-8") for path in (*Path("shards").iterdir(), Path("valid.txt"))]
    characters = [worker["characters"] for worker in both["lstm"]]
    assert min(characters) > 0 and sum(characters) == sum(map(len, texts))


@slow
def test_every_other_task_matches_one_process():
    sgd = {"optimizer": "sgd", "learning_rate": 1.0}
    orders = {name: other_job(name) for name in JOBS}
    orders["multi_label"] |= {"refit": True, "folds": 2}
    orders["gated"] = language_model("gate_cnn")
    orders["gated-sgd"] = {**orders["gated"], **sgd, "tie_embeddings": False, "accumulate_steps": 2}
    together_and_alone({**orders, "sgd": {**classifier(), **sgd}})


@slow
def test_workers_that_differ_are_refused_by_name(tmp_path):
    flags = {**classifier(), "run_dir": "r"}
    changes = {
        "seed is 0 on the chief": {"seed": 1},
        "the train data is 33 rows": {"train_data": write_csv(Path("other.csv"), make_rows(34))},
        "run_dir is ": {"run_dir": "elsewhere"},
        "the cache is ": {"cache": tmp_path / "own"},
    }
    ours, theirs = [flags] * len(changes), [{**flags, **change} for change in changes.values()]
    with workers(obeying(*ours), obeying(*theirs)) as jobs:
        for errors in outcomes(jobs):
            for named, outcome in zip(changes, errors, strict=True):
                assert outcome["error"].startswith(f"The workers differ: {named}")
    assert not Path("r").exists() and not Path("elsewhere").exists()


def once_training(job):
    assert any(line.startswith("Step") for line in job.stderr), "it ended before training"


def endless(train_csv, **flags):
    return [*MAIN, f"--train_data={train_csv}", *as_flags({**ENDLESS, **flags})]


@slow
@pytest.mark.parametrize("victim", [0, 1])
def test_sigterm_on_any_worker_saves_first_and_fewer_workers_can_go_on(train_csv, victim):
    with workers(*[endless(train_csv, eval_every=10**6, checkpoint_every=10**6)] * 2) as jobs:
        once_training(jobs[0])
        jobs[victim].terminate()
        results = [job.communicate(timeout=60) for job in jobs]
    assert [job.returncode for job in jobs] == [143, 143]
    assert all(err.endswith("--resume --run_dir=r\n") for _, err in results)
    step = last_checkpoint("r").state["step"]
    assert f"Saved a checkpoint at step {step}." in results[0][1]
    resumed = tfgcnn.train(run_dir="r", resume=True, max_steps=step + 5)
    assert resumed.metrics["train"]["steps"] == step + 5


@slow
@pytest.mark.parametrize(
    ("victim", "number", "cause"),
    [
        (0, signal.SIGKILL, "The chief (127.0.0.1:"),
        (1, signal.SIGKILL, ") died"),
        (1, signal.SIGSTOP, ") died or froze"),
    ],
)
def test_a_worker_that_dies_or_freezes_ends_the_job_by_name(train_csv, victim, number, cause):
    with workers(*[endless(train_csv, worker_timeout=20)] * 2) as jobs:
        once_training(jobs[0])
        jobs[victim].send_signal(number)
        last = jobs[1 - victim].communicate(timeout=90)[1].splitlines()[-1]
    assert jobs[1 - victim].returncode == 1
    assert last.startswith(f"Error: The job ends. {('The chief', 'Worker 0')[victim]}")
    assert cause in last


@slow
def test_a_worker_that_stalls_ends_the_job_on_both(train_csv):
    order = {**ENDLESS, "train_data": train_csv, "worker_timeout": 20}
    with workers(obeying(order), obeying({**order, "stall_at": 3})) as jobs:
        errors = ["".join(job.communicate(timeout=180)) for job in jobs]
    assert all(
        "ends. Worker 0 (" in said and "stalled: the others waited" in said for said in errors
    )


@slow
def test_a_chief_that_stalls_after_measuring_alone_is_the_one_named(train_csv):
    order = {**ENDLESS, "train_data": train_csv, "worker_timeout": 20, "max_steps": 2}
    with workers(obeying({**order, "stall_at": "export"}), obeying(order)) as jobs:
        said = "".join(jobs[1].communicate(timeout=180))
    assert "The job ends. The chief (" in said and ") stalled" in said


@slow
def test_a_signal_reaches_a_worker_that_waits_inside_tensorflow(train_csv):
    with workers(endless(train_csv)) as (job,):
        assert "Waiting for the others" in job.stderr.readline()
        time.sleep(1)
        job.terminate()
        assert job.wait(timeout=30) == 143


@slow
def test_a_worker_that_never_arrives_is_named(train_csv):
    with workers(endless(train_csv, worker_timeout=2), size=3) as (job,):
        last = job.communicate(timeout=90)[1].splitlines()[-1]
    assert job.returncode == 1
    assert "Worker 0 (" in last and "worker 1 (" in last and "did not arrive within 2 s" in last


@slow
def test_one_workers_own_mistake_reaches_the_other(train_csv):
    with workers(endless(train_csv), endless("absent.csv")) as jobs:
        errors = [job.communicate(timeout=90)[1].splitlines()[-1] for job in jobs]
    assert all("absent.csv: no such file" in last for last in errors)
    assert "Worker 0 (" in errors[0]


@slow
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_local_workers_end_with_the_process_that_started_them(train_csv, number):
    command = endless(train_csv, workers=2)
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as job:
        assert "no authentication" in job.stderr.readline()
        once_training(job)
        with pytest.raises(tfgcnn.UserError, match="Another process is training"):
            tfgcnn.train(run_dir="r", resume=True)
        children = Path(f"/proc/{job.pid}/task/{job.pid}/children").read_text().split()
        job.send_signal(number)
        notes = job.communicate(timeout=60)[1]  # The workers hold that pipe open too.
    time.sleep(1)
    states = (Path(f"/proc/{pid}/cmdline") for pid in children)
    assert len(children) == 2 and not any(path.exists() and path.read_bytes() for path in states)
    if number == signal.SIGINT:
        assert job.returncode == 130 and "Saved a checkpoint" in notes


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ("{", "cannot be read"),
        ('{"cluster": {"ps": ["127.0.0.1:1"], "worker": ["127.0.0.1:2"]}}', "a 'ps' job"),
        ('{"cluster": {"worker": ["127.0.0.1:1", "127.0.0.1:2"]}}', "is not in its cluster"),
    ],
)
def test_a_bad_tf_config_is_explained(monkeypatch, train_csv, config, message):
    monkeypatch.setenv("TF_CONFIG", config)
    with pytest.raises(tfgcnn.UserError, match=f"TF_CONFIG is not valid: .*{message}"):
        tfgcnn.train(train_csv)


@slow
def test_runs_that_are_killed_resume_to_the_same_bits(train_csv):
    output = Path("faults.jsonl").absolute()
    command = [sys.executable, "-m", "benchmarks.faults", train_csv, f"--output={output}"]
    subprocess.run(
        [*command, "--kills=1", "--longer_kills=1", "--worker_kills=1"], cwd=ROOT, check=True
    )
    alone, longer, worker = map(json.loads, output.read_text().splitlines())
    assert all(one["same"] and one["model_kept"] for one in (alone, longer, worker))
    assert "was killed by SIGKILL" in worker["message"]


FILL_THE_DISK = """
import os, pathlib, shutil, sys, json, tfgcnn
flags, ballast = json.loads(sys.argv[1]), pathlib.Path("disk/ballast")
def size(): return shutil.disk_usage("disk").used
tfgcnn.train(run_dir="disk/whole", **flags)
needed = size()
shutil.move("disk/whole", "whole")
for number, share in enumerate((0.01, 0.1, 0.18, 0.22, 0.5, 0.97)):
    ballast.write_bytes(bytes(shutil.disk_usage("disk").free - int(needed * share)))
    try:
        tfgcnn.train(run_dir="disk/run", **flags)
    except tfgcnn.UserError as error:
        print(error)
    ballast.unlink()
    if list(pathlib.Path("disk/run").glob("checkpoints/*.npz")):
        tfgcnn.load("disk/run").predict(["great"])
    tfgcnn.train(run_dir="disk/run", resume=True, **flags)
    shutil.move("disk/run", f"run{number}")
"""


@slow
def test_a_full_disk_leaves_a_run_that_opens_and_resumes(train_csv):
    Path("disk").mkdir()
    mounted = [
        "unshare",
        "-rm",
        "sh",
        "-c",
        'mount -t tmpfs -o size=8m none disk && exec "$@"',
        "-",
    ]
    if not shutil.which("unshare") or subprocess.run([*mounted, "true"]).returncode:
        pytest.skip("needs to mount a small disk in a user namespace")
    flags = json.dumps({**TINY, "train_data": str(train_csv), "epochs": 3})
    done = subprocess.run(
        [*mounted, sys.executable, "-c", FILL_THE_DISK, flags],
        env={**os.environ, "PYTHONPATH": str(ROOT)},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    errors = done.stdout.splitlines()
    assert len(errors) == 6 and all("No space left on device" in error for error in errors), errors
    assert all(any(part in error for error in errors) for part in ("checkpoints", "export")), errors
    for number in range(6):
        assert_identical_arrays(*(last_checkpoint(run).arrays for run in (f"run{number}", "whole")))
        assert tfgcnn.load(f"run{number}").run_dir.joinpath("export/1/saved_model.pb").exists()
