"""The commands and programs that the README and the docs give, run on tiny data."""

import contextlib
import json
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path
from subprocess import PIPE

import pandas as pd
import pytest

import tfgcnn
from flags.definitions import COMMANDS as PROGRAM
from flags.parsing import parse
from tests import jobs
from tests.helpers import MAIN, ROOT, make_lines, make_rows, write_csv, write_vectors
from tfgcnn import lite
from tfgcnn.settings.catalog import TASKS
from tfgcnn.settings.config import OPTIONS, resolve

PAGES = ["README.md", *sorted(f"docs/{path.name}" for path in ROOT.glob("docs/*.md"))]
# tests/test_project.py installs the project, and runs the benchmarks.
NOT_RUN = re.compile(r"(make|source|tensorboard|docker|export|python -m benchmarks)\b")
# These need a download, a cluster or a preset's name, so only their flags are checked.
ONLY_PARSED = re.compile(r"tfds:|hf:|--unlabelled_data|--tune_teacher|/shared/|--preset=NAME")
# The run that a page's reader already has.
BEFORE = {
    "docs/using.md": ["--train_data=reviews.csv", "export --output=models/reviews"],
    "docs/review.md": ["--train_data=reviews.csv --run_dir=runs/first"],
    "docs/onnx.md": ["--train_data=reviews.csv"],
    "docs/serving.md": ["--train_data=reviews.csv --run_dir=runs/NAME"],
    "docs/jobs.md": ["--train_data=reviews.csv --run_dir=runs/teacher"],
    "docs/accuracy.md": ["--train_data=reviews.csv --run_dir=runs/november"],
    "docs/training.md": ["--train_data=reviews.csv --run_dir=runs/NAME"],
    "docs/language-models.md": ["--task=lm --train_data=corpus.txt", "export --output=models/lm"],
    "docs/translation.md": ["--task=seq2seq --train_data=words.csv --run_dir=runs/NAME"],
}
TABLE = re.findall(r"\| `python main.py (.*?)` \| (.*) \|", (ROOT / "docs/jobs.md").read_text())
COMMANDS = [
    command.replace("MODEL", model)
    for command, models in TABLE
    for model in re.findall(r"\w+", models)
]


def write_data():
    rows, lines, words = make_rows(), make_lines(), jobs.make_translations()
    for name in ("reviews", "train", "test", "tickets", "held_out", "december"):
        write_csv(Path(f"{name}.csv"), make_rows(seed=len(name)))
    for name in ("queries", "test_queries"):
        write_csv(Path(f"{name}.csv"), jobs.mixed_rows(150, len(name)))
    write_csv(Path("pairs.csv"), jobs.make_pairs(), ("text", "text_pair", "label"))
    write_csv(Path("tags.csv"), [(text, "|".join(own)) for text, own in jobs.make_tagged()])
    extended = [(*row, f"customer {n % 30}", 1 + n % 3) for n, row in enumerate(rows)]
    write_csv(Path("customers.csv"), extended, ("text", "label", "customer", "weight"))
    write_csv(Path("scores.csv"), jobs.make_numbers(), ("text", "score"))
    write_csv(Path("words.csv"), words, ("source", "target"))
    pd.DataFrame(rows, columns=["text", "label"]).to_excel("tickets.xlsx", index=False)
    write_vectors("glove.6B.100d.txt")
    files = {
        "taught.jsonl": [json.dumps({"text": x, "probabilities": y}) for x, y in jobs.make_soft()],
        "texts.jsonl": [json.dumps({"text": text}) for text, _ in rows],
        "answer.json": [json.dumps({"result": {"items": [{"text": "fine", "label": "good"}]}})],
        "train.de": [source for source, _ in words],
        "train.en": [target for _, target in words],
        "rt-polarity.pos": [text for text, label in rows if label == "good"],
        "rt-polarity.neg": [text for text, label in rows if label == "bad"],
        "train.ft": [f"__label__{label} {text}" for text, label in rows],
    }
    files["test.ft"] = files["train.ft"]
    for name in ("corpus", "unlabelled", "reviews", "sentences", "messages", "held_out"):
        files[f"{name}.txt"] = lines
    for name, own in files.items():
        Path(name).write_text("\n".join(own) + "\n", encoding="utf-8")


class Reader:
    """Types a page's commands. Ours run in this process, but for `serve`, and train briefly."""

    def __init__(self, cli, stack):
        self._cli, self._stack, self._port = cli, stack, None

    def type(self, line):
        found = re.fullmatch(r"(?:(.*)\| )?python main\.py(.*?)(?: ([|>] .*))?", line)
        if not found:
            return None if NOT_RUN.match(line) else self._shell(line)
        before, arguments, after = found[1], shlex.split(found[2]), found[3]
        request = parse([word.replace("preset=NAME", "preset=ptb") for word in arguments])
        if request.command == "serve":
            return self._serve(arguments)
        if ONLY_PARSED.search(line):
            return None
        if request.command == "train" and "resume" not in request.typed:
            arguments.append(f"--max_steps={40 if 'target_precision' in request.typed else 3}")
        if "tune_seconds" in request.typed:
            arguments.append("--tune_seconds=1")
        stdin = self._shell(before.replace("tail -f", "tail")) if before else b""
        done = self._cli(*arguments, stdin=stdin)
        assert done.status == 0 and (done.out or "--output" in line), f"{line}\n{done.err}"
        return self._shell(f"cat {after}", done.out.encode()) if after else None

    def _shell(self, line, stdin=b""):
        line = line.replace(":8501/", f":{self._port}/").replace("curl", "curl -f --noproxy '*'")
        return subprocess.run(["bash", "-c", line], input=stdin, stdout=PIPE, check=True).stdout

    def _serve(self, arguments):
        server = subprocess.Popen([*MAIN, *arguments, "--port=0"], stderr=PIPE, text=True)
        self._stack.enter_context(server)
        self._stack.callback(server.kill)
        said = next(line for line in server.stderr if line.startswith("Serving"))
        self._port = re.search(r":(\d+)/v1", said)[1]


def blocks(page):
    return re.findall(r"^```(sh|python)\n(.*?)^```", (ROOT / page).read_text(), re.S | re.M)


def lines_of(block):
    lines = block.replace("\\\n", " ").splitlines()
    return [re.sub(r"\s+# .*", "", line) for line in lines]


@pytest.mark.slow
@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page)])
def test_a_pages_commands_and_programs_run_in_order(cli, page, monkeypatch):
    import tensorflow as tf

    monkeypatch.setitem(sys.modules, "tfgcnn_lite", lite)  # tests/examples installs the real one.
    write_data()
    if page == "docs/translation.md":
        shutil.copy("words.csv", "held_out.csv")
    names = {"tfgcnn": tfgcnn, "tf": tf}
    with contextlib.ExitStack() as stack:
        reader = Reader(cli, stack)
        for arguments in BEFORE.get(page, ()):
            reader.type(f"python main.py {arguments}")
        if page == "docs/training.md":
            Path("runs/NAME/metrics.json").unlink()
        for language, block in blocks(page):
            for line in lines_of(block) if language == "sh" else ():
                reader.type(line)
            if language == "python":
                exec(block, {**names, "subject": "Lost card", "body": ""})


@pytest.mark.parametrize("page", [*PAGES, "BUILD.md", "examples/README.md"])
def test_every_link_leads_somewhere(page):
    prose = re.sub(r"```.*?```|`.*?`", "", (ROOT / page).read_text(), flags=re.S)
    for path, anchor in re.findall(r"\]\(([^)#:]*)#?([^):]*)\)", prose):
        target = (ROOT / page).parent / (path or Path(page).name)
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.M)
            assert anchor in {re.sub(r"[^\w -]", "", x).lower().replace(" ", "-") for x in headings}


def test_the_flags_that_others_are_mapped_to_exist():
    rows = re.findall(r"^\|.*?\|(.*)\|$", (ROOT / "docs/migrating.md").read_text(), re.M)
    named = set(re.findall(r"`--(?:no)?(\w+)", " ".join(rows)))
    assert len(named) > 15 and named <= {name for own in PROGRAM.values() for name in own.flags}


def test_the_table_of_jobs_has_every_task_target_and_model():
    configs = [resolve(dict(re.findall(r"--(\w+)=(\S+)", command))) for command in COMMANDS]
    assert {(config.target_type, config.model.model) for config in configs} == {
        (job, model)
        for task, row in TASKS.items()
        for job in (
            OPTIONS["target"].choices
            if task == "classify"
            else [resolve({"task": task}).target_type]
        )
        for model in row.models
    }


@pytest.mark.slow
@pytest.mark.parametrize("command", COMMANDS)
def test_each_command_in_the_table_of_jobs_trains_a_run_that_can_be_used(cli, command):
    write_data()
    data = re.search(r"--train_data=(\S+)", command)[1]
    short = ["--max_steps=3", *([] if "--task" in command else ["--norefit"])]
    trained = cli(*shlex.split(command), *short)
    assert trained.status == 0, trained.err
    used = cli("score" if "--task=lm" in command else "predict", f"--input={data}")
    assert used.status == 0, used.err
    assert len(used.out.splitlines()) >= 120
