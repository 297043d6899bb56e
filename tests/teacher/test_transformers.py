"""With PyTorch, in the teacher's own process: the real MiniLM, and small models made here."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import tfgcnn
from tests.helpers import FILLER, ROOT
from tests.teacher.helpers import DEGREES, STUDENT, TOPIC, write_data, write_lines

pytestmark = pytest.mark.slow

MAKE = """
import sys, torch, transformers
words = {word: n for n, word in enumerate(sys.argv[1:])}
torch.manual_seed(0)
config = transformers.BertConfig(
    vocab_size=len(words), hidden_size=32, num_hidden_layers=1, num_attention_heads=2,
    intermediate_size=32, id2label=dict(enumerate(["WET", "Cold", "hot"])),
)
model = transformers.BertForSequenceClassification(config)
model.classifier.bias.data[0] = 9
for name, part in (("classifier", model), ("encoder", model.bert)):
    part.save_pretrained(name)
    transformers.BertTokenizer(vocab=words, model_max_length=64).save_pretrained(name)
"""
STOPPED = """
import os, sys, torch, tfgcnn.teacher.process as process
save, saves = torch.save, []
def stop(*arguments):
    if len(saves) == 1:
        os.kill(os.getpid(), 9)
    saves.append(save(*arguments))
torch.save = stop
process.work()
"""


@pytest.fixture(scope="module")
def models(shared):
    def make(folder):
        folder.mkdir()
        words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *FILLER, *TOPIC]
        subprocess.run([sys.executable, "-c", MAKE, *words], cwd=folder, check=True)

    return shared("small transformers", make)


def test_minilm_teaches_from_a_few_rows_with_one_flag(caplog):
    run = tfgcnn.train(**write_data(Path("data")), **STUDENT, run_dir="run")
    assert "in English, so the teacher is hf:sentence-transformers/all-MiniLM-L6-v2" in caplog.text
    assert "92 MB" in caplog.text and "Cross-validation on 30 labelled rows" in caplog.text
    assert run.metrics["teacher"]["test"]["accuracy"] > 0.6 < run.metrics["test"]["accuracy"]
    assert run.metrics["teacher"]["bytes"] > 5 * run.metrics["teacher"]["student"]["bytes"]


def test_a_classifier_with_the_same_labels_is_used_as_it_is(models):
    run = tfgcnn.train(**write_data(Path("data")), **STUDENT, teacher=models / "classifier")
    rows = (run.run_dir / "teacher/model_labelled.csv").read_text("utf-8-sig").splitlines()[1:]
    assert run.metrics["teacher"]["method"] == "classifier"
    assert {row.split(",")[1] for row in rows} == {"wet"}


@pytest.mark.parametrize("target", ["multi_label", "number"])
def test_tuning_for_other_targets(models, target):
    relabel = DEGREES.get if target == "number" else lambda label: f"{label}|weather"
    flags = write_data(Path("data"), 120, relabel) | {"unlabelled_data": None, "test_data": None}
    flags |= {"teacher": models / "encoder", "tune_teacher": True, "valid_fraction": 0.2}
    metrics = tfgcnn.train(**flags, **STUDENT, target=target).metrics
    name = "pearson" if target == "number" else "micro_f1"
    assert metrics["teacher"]["valid"][name] > 0.8 < metrics["valid"][name]


def test_tuning_that_was_killed_goes_on_to_the_same_labels(models, monkeypatch, caplog):
    flags = write_data(Path("data"), 660) | {"teacher": models / "encoder", "tune_teacher": True}
    flags |= {**STUDENT, "max_steps": 2}
    tfgcnn.train(**flags, run_dir="whole")
    with monkeypatch.context() as patch:
        start = f"import sys; sys.path.insert(0, {str(ROOT)!r})" + STOPPED
        patch.setattr(tfgcnn.teacher.process, "_START", start)
        with pytest.raises(tfgcnn.UserError, match="killed by SIGKILL"):
            tfgcnn.train(**flags, run_dir="run")
    tfgcnn.train(**flags, run_dir="run")
    assert "126 steps, of which 100 are done" in caplog.text
    tables = (Path(name, "teacher/model_labelled.csv").read_bytes() for name in ("whole", "run"))
    assert len(set(tables)) == 1


def test_a_model_s_own_code_is_never_run(models):
    folder = Path(shutil.copytree(models / "encoder", "model"))
    write_lines(folder / "own.py", [f"open({str(Path('ran').absolute())!r}, 'w')"])
    module = {"idx": 0, "name": "0", "path": "", "type": "own.Module"}
    (folder / "modules.json").write_text(json.dumps([module]))
    with pytest.raises(tfgcnn.UserError, match="needs code of its own"):
        tfgcnn.train(**write_data(Path("data")), teacher=folder, run_dir="run")
    assert not Path("ran").exists() and not Path("run").exists()


def test_workers_share_one_teacher(models):
    flags = {**write_data(Path("data")), **STUDENT, "teacher": models / "classifier"}
    run = tfgcnn.train(**flags, workers=2, run_dir="run")
    assert run.metrics["teacher"]["unlabelled_rows"] > 250


def test_the_benchmark_measures_each_contender_once(tmp_path):
    flags = write_data(tmp_path / "weather")
    flags["unlabelled_data"].rename(tmp_path / "weather/unlabelled.txt")
    output = tmp_path / "results.jsonl"
    command = [
        sys.executable,
        "-m",
        "benchmarks.teaching",
        "few",
        tmp_path / "weather",
        "--seeds=1",
    ]
    for _ in range(2):
        more = ["--contenders", "taught", "frozen", f"--output={output}"]
        subprocess.run([*command, *more], cwd=ROOT, check=True)
    taught, frozen = map(json.loads, output.read_text().splitlines())
    assert min(taught["accuracy"], frozen["accuracy"]) > 0.6 and taught["speed_ratio"] > 0
