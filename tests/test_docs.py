"""The commands and programs that the README and the docs give, run on tiny data."""

import contextlib
import importlib.util
import json
import os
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
from tests.corpus.helpers import records_in, write_corpus
from tests.helpers import (
    CUES,
    MAIN,
    ROOT,
    make_lines,
    make_rows,
    slow_but,
    write_csv,
    write_vectors,
)
from tfgcnn import lite
from tfgcnn.settings.catalog import TASKS
from tfgcnn.settings.config import OPTIONS, resolve

PAGES = ["README.md", *sorted(f"docs/{path.name}" for path in ROOT.glob("docs/*.md"))]
# tests/test_project.py installs the project, and tests/test_benchmarks.py runs the benchmarks.
NOT_RUN = re.compile(r"(make|source|pip|tensorboard|docker|export|python -m benchmarks)\b")
# These need a download, a cluster or a preset's name, so only their flags are checked.
ONLY_PARSED = re.compile(
    r"tfds:|hf:|runs/encoder|--unlabelled_data|--tune_teacher|/shared/|--preset=NAME"
)
WALK_THROUGHS = ("docs/ticket-router.md", "docs/few-labels.md", "docs/filtering.md")
RUN_ELSEWHERE = (*WALK_THROUGHS, "docs/keras.md")
# The run that a page's reader already has.
BEFORE = {
    "docs/using.md": ["--train_data=reviews.csv", "export --output=models/reviews"],
    "docs/review.md": ["--train_data=reviews.csv --run_dir=runs/first"],
    "docs/encoder.md": ["--train_data=reviews.csv"],
    "docs/onnx.md": ["--train_data=reviews.csv"],
    "docs/serving.md": ["--train_data=reviews.csv --run_dir=runs/NAME"],
    "docs/accuracy.md": ["--train_data=reviews.csv --run_dir=runs/november"],
    "docs/training.md": ["--train_data=reviews.csv --run_dir=runs/NAME"],
    "docs/language-models.md": ["--task=lm --train_data=corpus.txt", "export --output=models/lm"],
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
        "labels.txt": [f"{label}: {' '.join(cues)}" for label, cues in CUES.items()],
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


def write_benchmark_folders():
    for folder, source in (("imdb", "reviews.csv"), ("multi30k", "words.csv")):
        Path(folder).mkdir()
        for split in ("train", "valid", "test"):
            shutil.copy(source, f"{folder}/{split}.csv")


class Reader:
    """Types a page's commands. Ours run in this process, but for `serve`, and train briefly.

    In a walk-through they run in full, as they are written.
    """

    def __init__(self, cli, stack, in_full=False):
        self._cli, self._stack, self._in_full, self._port = cli, stack, in_full, None

    def type(self, line):
        found = re.fullmatch(r"(?:(.*)\| )?python main\.py(.*?)(?: ([|>] .*))?", line)
        if not found:
            return None if NOT_RUN.match(line) else self._shell(line)
        before, arguments, after = found[1], shlex.split(found[2]), found[3]
        request = parse([word.replace("preset=NAME", "preset=ptb") for word in arguments])
        if request.command == "serve":
            return self._serve(arguments)
        if ONLY_PARSED.search(line) and not self._in_full:
            return None
        if request.command == "train" and "resume" not in request.typed and not self._in_full:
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


@pytest.mark.parametrize(
    "page", slow_but(["README.md"], [x for x in PAGES if blocks(x) and x not in RUN_ELSEWHERE])
)
def test_a_pages_commands_and_programs_run_in_order(cli, page, monkeypatch):
    import tensorflow as tf

    monkeypatch.setitem(sys.modules, "tfgcnn_lite", lite)  # tests/examples installs the real one.
    write_data()
    if page == "docs/translation.md":
        shutil.copy("words.csv", "held_out.csv")
    if page == "docs/review.md":  # A precision of 0.95 takes 90 validation rows.
        write_csv(Path("tickets.csv"), make_rows(1500))
    if page == "docs/benchmarks.md":
        write_benchmark_folders()
    names = {"tfgcnn": tfgcnn, "tf": tf, "subject": "Lost card", "body": ""}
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
                exec(block, names)


def follow(cli, page, after_each=lambda line: None):
    with contextlib.ExitStack() as stack:
        reader = Reader(cli, stack, in_full=True)
        commands = (block for language, block in blocks(page) if language == "sh")
        for line in (line for block in commands for line in lines_of(block)):
            printed = reader.type(line)
            after_each(line)
    return printed


def write_tickets():
    write_csv(Path("tickets.csv"), make_rows(900))
    write_csv(Path("held_out.csv"), make_rows(seed=1))


@pytest.mark.slow
def test_the_ticket_router_ends_in_a_server_that_answers(cli):
    write_tickets()
    [answer] = json.loads(follow(cli, "docs/ticket-router.md"))["predictions"]
    assert set(answer["classes"]) == set(CUES)
    assert tfgcnn.load("router.onnx").evaluate("held_out.csv")["accuracy"] > 0.9


@pytest.mark.slow
def test_the_notebook_ends_in_a_router():
    write_tickets()
    names = {}
    for cell in json.loads((ROOT / "examples/ticket_router.ipynb").read_text())["cells"]:
        if cell["cell_type"] == "code":
            exec("".join(cell["source"]), names)
    assert names["router"].evaluate("held_out.csv")["accuracy"] > 0.9


@pytest.mark.slow
def test_starting_with_no_labels_ends_in_a_model_that_knows_them(cli):
    write_data()
    truth = dict(make_rows(300, seed=1))
    Path("unlabelled.txt").write_text("\n".join(truth), encoding="utf-8")

    def label_the_picks(line):
        if " suggest " in line:
            picks = pd.read_csv("next.csv")
            picks.assign(label=picks["text"].map(truth)).to_csv("next.csv", index=False)

    follow(cli, "docs/few-labels.md", label_the_picks)
    assert tfgcnn.load("model.onnx").evaluate("held_out.csv")["accuracy"] > 0.9


@pytest.mark.slow
def test_filtering_keeps_the_wanted_documents_and_lines(cli):
    wanted, others = make_lines(100, seed=1), [text for text, _ in make_rows(400)]
    Path("wanted.txt").write_text("\n".join(make_lines(500)), encoding="utf-8")
    Path("corpus.txt").write_text("\n".join(others[:200] + wanted + others[200:]), encoding="utf-8")
    languages = {"good": "da", "so-so": "sv", "bad": "en"}
    write_csv(Path("languages.csv"), [(x, languages[y]) for x, y in make_rows(600, seed=9)])
    corpus = write_corpus()
    follow(cli, "docs/filtering.md")
    assert Path("kept.txt").read_text(encoding="utf-8").splitlines() == wanted
    expected = {x["id"] for records in corpus.values() for x in records if x["label"] != "bad"}
    assert {x["id"] for name in corpus for x in records_in(f"kept/{name}")} == expected
    if importlib.util.find_spec("datatrove"):
        [program] = [block for language, block in blocks("docs/filtering.md") if language != "sh"]
        Path("sift.py").write_text(program.replace("tfgcnn_lite", "tfgcnn"))
        environment = {**os.environ, "PYTHONPATH": str(ROOT)}
        subprocess.run([sys.executable, "sift.py"], env=environment, check=True)
        assert {x["id"] for path in Path("sifted").iterdir() for x in records_in(path)} == expected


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
        if task != "encoder"  # tests/teacher runs it, with a stand-in for its teacher.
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
