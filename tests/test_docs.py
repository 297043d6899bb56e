"""The commands that the docs give."""

import json
import re
import shlex
from pathlib import Path

import pytest

from tests import jobs
from tests.helpers import ROOT, make_lines, make_rows, write_csv
from tfgcnn.config import MODEL_NAMES, OPTIONS, resolve

TABLE = re.findall(r"\| `python main.py (.*?)` \| (.*) \|", (ROOT / "docs/jobs.md").read_text())
COMMANDS = [
    command.replace("MODEL", model)
    for command, models in TABLE
    for model in re.findall(r"\w+", models)
]


def test_the_table_of_jobs_has_every_task_target_and_model():
    configs = [resolve(dict(re.findall(r"--(\w+)=(\S+)", command))) for command in COMMANDS]
    assert {(config.job, config.model.model) for config in configs} == {
        (job, model)
        for task, models in MODEL_NAMES.items()
        for job in (OPTIONS["target"].choices if task == "classify" else [task])
        for model in models
    }


@pytest.mark.slow
@pytest.mark.parametrize("command", COMMANDS)
def test_each_command_in_the_table_of_jobs_trains_a_run_that_can_be_used(cli, command):
    write_csv(Path("reviews.csv"), make_rows())
    write_csv(Path("pairs.csv"), jobs.make_pairs(), ("text", "text_pair", "label"))
    write_csv(Path("tags.csv"), [(text, "|".join(own)) for text, own in jobs.make_tagged()])
    write_csv(Path("scores.csv"), jobs.make_numbers(), ("text", "score"))
    write_csv(Path("words.csv"), jobs.make_translations(), ("source", "target"))
    taught = (json.dumps({"text": text, "probabilities": own}) for text, own in jobs.make_soft())
    Path("taught.jsonl").write_text("\n".join(taught))
    Path("corpus.txt").write_text("\n".join(make_lines()), encoding="utf-8")
    data = re.search(r"--train_data=(\S+)", command)[1]
    short = ["--max_steps=3", *([] if "--task" in command else ["--norefit"])]
    trained = cli(*shlex.split(command), *short)
    assert trained.status == 0, trained.err
    used = cli("score" if "--task=lm" in command else "predict", f"--input={data}")
    assert used.status == 0, used.err
    assert len(used.out.splitlines()) >= 120
