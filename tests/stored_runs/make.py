"""Stores a small run of each task, once, for every later release to open and resume.

    python -m tests.stored_runs.make [NAME ...]

Never make one again: when the format version rises, this adds a folder for the new one.
"""

import json
import pickle
import shutil
import sys
import tempfile
from pathlib import Path

import tfgcnn
from tests import jobs
from tests.helpers import TINY_LM, make_lines, make_rows, tiny, write_vectors
from tests.stored_runs.texts import HARD_TEXTS, chinese_rows, varied_rows
from tests.teacher.helpers import standing_in, write_model
from tfgcnn.inference import metadata
from tfgcnn.runs.record import FORMAT_VERSION
from tfgcnn.sklearn import TextClassifier

FOLDER = Path(__file__).parent / f"format-{FORMAT_VERSION}"
TEXTS = ["", "a great film", "The plot was DULL, zzz", "the cat purrs .", "b a é", "糟 café 👍"]
SMALL = {"embedding_dim": 4, "num_filters": 4, "max_steps": 12, "patience": 0, "decay": "none"}
MORE_STEPS = 4  # That a run is resumed for.
RUNS = {
    "classify": (make_rows(120), tiny(refit=True, refit_from_scratch=True)),
    "multi_label": (jobs.make_tagged(120), tiny(target="multi_label", model="lstm")),
    "number_pairs": (
        [(*texts, len(label)) for *texts, label in jobs.make_pairs(120)],
        tiny(target="number", pair_column="text_pair", model="text_cnn"),
    ),
    "lm": (make_lines(), TINY_LM),
    "lm_lstm": (make_lines(), {**TINY_LM, "model": "lstm"}),
    "seq2seq": (jobs.make_translations(120), jobs.TINY_TRANSLATOR),
    "lm_subword": (make_lines(), {**TINY_LM, "tokens": "subword"}),
    "lm_cached": (make_lines(), {**TINY_LM, "tokens": "subword", "context": "line"}),
    "seq2seq_subword": (
        [(text, text.upper()) for text, _ in make_rows(120)],
        {**jobs.TINY_TRANSLATOR, "tokens": "subword", "copy_rate": 0.3},
    ),
    "soft": (jobs.make_soft(120), tiny(target="soft", model="gate_cnn_nopadding")),
    "embeddings": (make_rows(120), tiny()),
    "from_lm": (make_rows(120), tiny()),
    "from_subwords": (make_rows(120), tiny()),
    "sparse_bigrams": (
        [(f"{text} 很好看的电影", label) for text, label in make_rows(120)],
        tiny(labels_per_ngram=2, refit=True, refit_from_scratch=False),
    ),
    "from_classifier": ([*make_rows(120, seed=1), *[("a new word", "new")] * 4], tiny()),
    "encoder": ([text for text, _ in make_rows(120)], {"task": "encoder", "precision": "float32"}),
    "from_encoder": (make_rows(120), tiny(filter_sizes="3")),
}
# These have no flag that makes them small or short: they are what a user's first command trains.
DEFAULT_RECIPE = {
    "default": varied_rows(),
    "default_chinese": chinese_rows(),
    "default_embeddings": varied_rows(),
}
# What a run starts from, as a path in its format's folder.
STARTS = {
    "embeddings": {"embeddings": "embeddings/vectors.txt"},
    "default_embeddings": {"embeddings": "default_embeddings/vectors.txt"},
    "from_lm": {"init_from": "lm/run"},
    "from_subwords": {"init_from": "lm_cached/run"},
    "from_classifier": {"init_from": "classify/run"},
    "from_encoder": {"init_from": "encoder/run"},
}


# An ONNX file has a format version of its own.
ONNX_FOLDER = Path(__file__).parent / f"onnx-{metadata.FORMAT_VERSION}"
# Each one's run, and the arguments of its export.
ONNX_FILES = {
    "from_lm": ("from_lm", {"quantize": True, "threshold": 0.4}),
    "multi_label": ("multi_label", {}),
    "from_encoder": ("from_encoder", {}),
    "default": ("default", {}),
    "default_cascade": ("default", {"cascade": True}),
    "default_quantized": ("default", {"quantize": True}),
    "default_chinese": ("default_chinese", {"cascade": True}),
    "default_embeddings": ("default_embeddings", {}),
}


def answers(run, inputs):
    if "cosine" in run.metrics["valid"]:
        return [{"vector": vector} for vector in run.embed(inputs).tolist()]
    if "perplexity" in run.metrics["valid"] and "bleu" not in run.metrics["valid"]:
        return run.score(inputs)
    return run.predict(inputs)


def store_run(name, folder):
    if name in DEFAULT_RECIPE:
        rows, flags, inputs = DEFAULT_RECIPE[name], {"precision": "float32"}, HARD_TEXTS
    else:
        rows, flags = RUNS[name][0], {**RUNS[name][1], **SMALL}
        inputs = jobs.inputs_for("pairs" if "pair_column" in flags else name, TEXTS)
    (folder / name).mkdir()
    start = {flag: folder / path for flag, path in STARTS.get(name, {}).items()}
    if "embeddings" in start:
        write_vectors(start["embeddings"])
    if name == "encoder":
        start = {"teacher": write_model(folder / "teacher")}
    with standing_in():
        run = tfgcnn.train(rows, run_dir=folder / name / "run", **flags, **start)
    shutil.rmtree(run.run_dir / "tensorboard")  # Its files are named after the machine.
    (run.run_dir / ".lock").unlink(missing_ok=True)
    shutil.copytree(run.run_dir, folder / f"{name}-longer")
    steps = run.metrics["train"]["steps"] + MORE_STEPS
    longer = tfgcnn.train(rows, run_dir=folder / f"{name}-longer", resume=True, max_steps=steps)
    expected = {"rows": rows, "inputs": inputs, "answers": answers(run, inputs)}
    expected[f"answers_at_step_{steps}"] = answers(longer, inputs)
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
    path, (run, arguments) = ONNX_FOLDER / f"{name}.onnx", ONNX_FILES[name]
    tfgcnn.load(FOLDER / run / "run").export(path, format="onnx", **arguments)
    inputs = HARD_TEXTS if run in DEFAULT_RECIPE else TEXTS
    expected = {"inputs": inputs, "answers": tfgcnn.load(path).predict(inputs, explain=True)}
    path.with_suffix(".json").write_text(json.dumps(expected) + "\n")


def main():
    # A run records the absolute path of its start, which should not be that of a checkout.
    with tempfile.TemporaryDirectory() as scratch:
        FOLDER.mkdir(exist_ok=True)
        folder = Path(shutil.copytree(FOLDER, Path(scratch, FOLDER.name)))
        for name in sys.argv[1:] or (*RUNS, *DEFAULT_RECIPE, "estimator"):
            if (FOLDER / name).exists():
                continue
            if name == "estimator":
                store_estimator(folder)
            else:
                store_run(name, folder)
            shutil.copytree(folder / name, FOLDER / name)
    for name in ONNX_FILES:
        if not (ONNX_FOLDER / f"{name}.onnx").exists():
            store_onnx(name)


if __name__ == "__main__":
    main()
