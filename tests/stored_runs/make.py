"""Stores a tiny run of each task, once, for every later release to open and resume.

    python -m tests.stored_runs.make

Never make one again: when the format version rises, this adds a folder for the new one.
"""

import json
import pickle
import shutil
import tempfile
from pathlib import Path

import tfgcnn
from tests import jobs
from tests.helpers import TINY_LM, make_lines, make_rows, tiny, write_vectors
from tfgcnn.inference import metadata
from tfgcnn.runs.record import FORMAT_VERSION
from tfgcnn.sklearn import TextClassifier

FOLDER = Path(__file__).parent / f"format-{FORMAT_VERSION}"
TEXTS = ["", "a great film", "The plot was DULL, zzz", "the cat purrs .", "b a é", "糟 café 👍"]
SMALL = {"embedding_dim": 4, "num_filters": 4, "max_steps": 12, "patience": 0, "decay": "none"}
RUNS = {
    "classify": (make_rows(120), tiny(refit=True)),
    "multi_label": (jobs.make_tagged(120), tiny(target="multi_label", model="lstm")),
    "number_pairs": (
        [(*texts, len(label)) for *texts, label in jobs.make_pairs(120)],
        tiny(target="number", pair_column="text_pair", model="text_cnn"),
    ),
    "lm": (make_lines(), TINY_LM),
    "lm_lstm": (make_lines(), {**TINY_LM, "model": "lstm"}),
    "seq2seq": (jobs.make_translations(120), jobs.TINY_TRANSLATOR),
    "lm_subword": (make_lines(), {**TINY_LM, "tokens": "subword"}),
    "seq2seq_subword": (
        [(text, text.upper()) for text, _ in make_rows(120)],
        {**jobs.TINY_TRANSLATOR, "tokens": "subword", "copy_rate": 0.3},
    ),
    "soft": (jobs.make_soft(120), tiny(target="soft", model="gate_cnn_nopadding")),
    "embeddings": (make_rows(120), tiny()),
    "from_lm": (make_rows(120), tiny()),
    "sparse_bigrams": (
        [(f"{text} 很好看的电影", label) for text, label in make_rows(120)],
        tiny(labels_per_ngram=2, refit=True, refit_from_scratch=False),
    ),
    "from_classifier": ([*make_rows(120, seed=1), *[("a new word", "new")] * 4], tiny()),
}
# What a run starts from, as a path in its format's folder.
STARTS = {
    "embeddings": {"embeddings": "embeddings/vectors.txt"},
    "from_lm": {"init_from": "lm/run"},
    "from_classifier": {"init_from": "classify/run"},
}


# An ONNX file has a format version of its own.
ONNX_FOLDER = Path(__file__).parent / f"onnx-{metadata.FORMAT_VERSION}"
ONNX_FILES = {"from_lm": {"quantize": True, "threshold": 0.4}, "multi_label": {}}


def answers(run, inputs):
    if "perplexity" in run.metrics["valid"] and "bleu" not in run.metrics["valid"]:
        return run.score(inputs)
    return run.predict(inputs)


def store_run(name, folder):
    rows, flags = RUNS[name]
    (folder / name).mkdir()
    if name == "embeddings":
        write_vectors(folder / STARTS[name]["embeddings"])
    start = {flag: folder / path for flag, path in STARTS.get(name, {}).items()}
    run = tfgcnn.train(rows, run_dir=folder / name / "run", **{**flags, **SMALL, **start})
    shutil.rmtree(run.run_dir / "tensorboard")  # Its files are named after the machine.
    (run.run_dir / ".lock").unlink(missing_ok=True)
    inputs = jobs.inputs_for("pairs" if "pair_column" in flags else name, TEXTS)
    shutil.copytree(run.run_dir, folder / f"{name}-longer")
    longer = tfgcnn.train(rows, run_dir=folder / f"{name}-longer", resume=True, max_steps=16)
    expected = {"rows": rows, "inputs": inputs, "answers": answers(run, inputs)}
    expected["answers_at_step_16"] = answers(longer, inputs)
    (folder / name / "expected.json").write_text(json.dumps(expected) + "\n")


def store_estimator(folder):
    texts, labels = zip(*make_rows(120), strict=True)
    model = TextClassifier(**tiny(refit=True, **SMALL)).fit(texts, labels)
    expected = {"inputs": TEXTS, "labels": model.predict(TEXTS).tolist()}
    expected["probabilities"] = model.predict_proba(TEXTS).tolist()
    (folder / "estimator").mkdir()
    (folder / "estimator/estimator.pickle").write_bytes(pickle.dumps(model))
    (folder / "estimator/expected.json").write_text(json.dumps(expected) + "\n")


def store_onnx(name):
    path = ONNX_FOLDER / f"{name}.onnx"
    tfgcnn.load(FOLDER / name / "run").export(path, format="onnx", **ONNX_FILES[name])
    expected = {"inputs": TEXTS, "answers": tfgcnn.load(path).predict(TEXTS, explain=True)}
    path.with_suffix(".json").write_text(json.dumps(expected) + "\n")


def main():
    # A run records the absolute path of its start, which should not be that of a checkout.
    with tempfile.TemporaryDirectory() as scratch:
        FOLDER.mkdir(exist_ok=True)
        folder = Path(shutil.copytree(FOLDER, Path(scratch, FOLDER.name)))
        for name in [name for name in (*RUNS, "estimator") if not (FOLDER / name).exists()]:
            store_run(name, folder) if name in RUNS else store_estimator(folder)
            shutil.copytree(folder / name, FOLDER / name)
    for name in ONNX_FILES:
        if not (ONNX_FOLDER / f"{name}.onnx").exists():
            store_onnx(name)


if __name__ == "__main__":
    main()
