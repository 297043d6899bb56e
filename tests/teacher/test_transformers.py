"""With PyTorch, in the teacher's own process: the real MiniLM, and small models made here."""

import json
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import tfgcnn
from tests.helpers import FILLER, ROOT
from tests.teacher.helpers import (
    DEGREES,
    STUDENT,
    TOPIC,
    write_data,
    write_lines,
    write_static_model,
)
from tfgcnn.settings.config import resolve
from tfgcnn.teacher.run import sentence_vectors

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
# It sends itself a signal during its seventh step.
STOPPED = """
import os, torch, tfgcnn.teacher.process as process
clip, steps = torch.nn.utils.clip_grad_norm_, []
def count(*arguments):
    steps.append(clip(*arguments))
    if len(steps) == 7:
        os.kill(os.getpid(), {signal})
torch.nn.utils.clip_grad_norm_ = count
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


def test_a_classifier_with_the_same_labels_is_used_as_it_is(models, caplog):
    flags = write_data(Path("data"))
    with flags["unlabelled_data"].open("a") as pool:
        pool.write(f"{'icy ' * 62}\n{'icy ' * 63}\n")
    run = tfgcnn.train(**flags, **STUDENT, teacher=models / "classifier")
    assert re.search(r"cut 1 of \d+ texts to the first 64 tokens", caplog.text)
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


def test_tuning_that_was_stopped_early_goes_on_to_the_same_labels(models, monkeypatch, caplog):
    flags = write_data(Path("data"), 120) | {"teacher": models / "encoder", "tune_teacher": True}
    flags |= {**STUDENT, "max_steps": 2}
    tfgcnn.train(**flags, run_dir="whole")
    for stop in (signal.SIGTERM, signal.SIGKILL):
        with monkeypatch.context() as patch:
            start = f"import sys; sys.path.insert(0, {str(ROOT)!r})"
            patch.setattr(
                tfgcnn.teacher.process, "_START", start + STOPPED.format(signal=int(stop))
            )
            with pytest.raises(tfgcnn.UserError, match=f"killed by {stop.name}"):
                tfgcnn.train(**flags, run_dir="run")
    tfgcnn.train(**flags, run_dir="run")
    after_sigterm, after_sigkill = map(int, re.findall(r"of which (\d+) are done", caplog.text))
    assert after_sigterm == 7 < after_sigkill
    tables = (Path(name, "teacher/model_labelled.csv").read_bytes() for name in ("whole", "run"))
    assert len(set(tables)) == 1


def test_an_encoder_says_which_texts_it_cuts(models, caplog):
    config = resolve({"teacher": str(models / "encoder")}, checked=False)
    texts = ["icy " * 61 + "hot", "icy " * 61 + "wet", "icy " * 62 + "hot", "icy " * 62 + "wet"]
    vectors = sentence_vectors(texts, config)
    assert "cut 2 of 4 texts to the first 64 tokens" in caplog.text
    assert (vectors[0] != vectors[1]).any() and (vectors[2] == vectors[3]).all()


def test_a_quantized_static_model_in_a_subfolder_is_a_teacher(caplog):
    words = write_static_model(Path("model"), "0_StaticEmbedding")
    config = resolve({"teacher": "model"}, checked=False)
    found = sentence_vectors(["icy warm", "icy " * 1001], config)[0]
    wanted = words["icy"] + words["warm"]
    assert np.allclose(found, wanted / np.linalg.norm(wanted), atol=1e-2)
    assert "cut 1 of 2 texts to the first 4,000 characters" in caplog.text
    flags = write_data(Path("data")) | {"teacher": "model", "tune_teacher": True}
    assert tfgcnn.train(**flags, **STUDENT).metrics["teacher"]["method"] == "fine-tuned"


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
