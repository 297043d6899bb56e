"""The block for datatrove. These need the `benchmark` extra."""

import inspect
import os
import pickle
import subprocess
import sys
from pathlib import Path

import pytest

from tests.corpus.helpers import records_in, write_corpus
from tests.helpers import ROOT, assert_same
from tfgcnn import lite

pytestmark = pytest.mark.slow
LOCALLY = """
import pickle, sys
from datatrove.executor import LocalPipelineExecutor
pipeline = pickle.load(open(sys.argv[1], "rb"))
LocalPipelineExecutor(pipeline, tasks=2, workers=2, logging_dir="logs").run()
"""


@pytest.fixture
def block():
    pytest.importorskip("datatrove")
    return lite.datatrove.ClassifierFilter


def through(block, *texts):
    from datatrove.data import Document

    return list(block.run(Document(text, str(number)) for number, text in enumerate(texts)))


def test_it_takes_the_arguments_of_the_fasttext_filter(block):
    from datatrove.pipeline.filters import FastTextClassifierFilter

    theirs = list(inspect.signature(FastTextClassifierFilter.__init__).parameters)
    assert list(inspect.signature(block.__init__).parameters) == [*theirs, "batch_size"]


def test_what_it_keeps(block, onnx_path, run):
    def kept(**arguments):
        documents = through(block(onnx_path, batch_size=2, **arguments), *texts)
        return [document.text for document in documents]

    texts = "great", "awful", "okay", " "
    assert kept(keep_labels=("good", 0.5)) == ["great"] and kept() == list(texts[:3])
    assert kept(keep_labels=[("__label__good", 0.5), ("bad", 0.5)]) == ["great", "awful"]
    assert kept(remove_labels=("good", 0.5)) == ["awful", "okay"]
    texts = "great\nawful\nlovely", "dull", ""
    assert kept(keep_labels=("good", 0.5), filter_mode="PARAGRAPH") == ["great\nlovely"]
    [document] = through(block(onnx_path), "great\nfilm")
    scores = [document.metadata[f"__label__{label}"] for label in run.labels]
    assert_same(scores, run.predict_proba(["great\nfilm"])[0])
    with pytest.raises(ValueError, match=r"no label 'fine'\. It has bad, good, so-so"):
        kept(keep_labels=("fine", 0.5))
    with pytest.raises(ValueError, match="not both"):
        kept(keep_labels=("good", 0.5), remove_labels=("bad", 0.5))


def test_it_loads_lazily_and_pickles_without_its_model(block, onnx_path):
    assert block("not there yet.onnx").model_url == "not there yet.onnx"
    used = block(onnx_path, ("good", 0.5))
    assert through(used, "great") and len(pickled := pickle.dumps(used)) < 5000
    assert len(through(pickle.loads(pickled), "great", "awful")) == 1


@pytest.mark.parametrize("executor", ["local", "ray"])
def test_an_executor_keeps_what_the_command_does(block, onnx_path, sift, executor):
    from datatrove.pipeline.readers import JsonlReader
    from datatrove.pipeline.writers import JsonlWriter

    program = ["-c", LOCALLY]
    if executor == "ray":
        # Another release may look for hosts and clouds in ways that on_ray.py does not stop.
        if pytest.importorskip("ray").__version__ != "2.60.0":
            pytest.skip("It needs the release of Ray that the benchmark extra names.")
        program = [ROOT / "tests/corpus/on_ray.py"]
    corpus = write_corpus(shards=4)
    pipeline = [
        JsonlReader(str(Path("shards").resolve())),
        block(onnx_path, keep_labels=("good", 0.5)),
        JsonlWriter(str(Path("theirs").resolve())),
    ]
    Path("pipeline").write_bytes(pickle.dumps(pipeline))
    environment = {**os.environ, "PYTHONPATH": str(ROOT)}
    subprocess.run([sys.executable, *program, "pipeline"], env=environment, check=True, timeout=600)
    sift()
    ours = {x["id"]: x["tfgcnn_score"] for name in corpus for x in records_in(f"kept/{name}")}
    theirs = [record for path in Path("theirs").iterdir() for record in records_in(path)]
    assert {x["id"]: x["metadata"]["__label__good"] for x in theirs} == pytest.approx(ours, 1e-5)
    assert len(ours) > 30
