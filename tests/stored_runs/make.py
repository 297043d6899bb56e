"""Stores a tiny run of each task, once, for every later release to open and resume.

    python -m tests.stored_runs.make

Never make one again: when the format version rises, this adds a folder for the new one.
"""

import json
import shutil
from pathlib import Path

import tfgcnn
from tests import jobs
from tests.helpers import TINY_LM, make_lines, make_rows, tiny
from tfgcnn.runs.record import FORMAT_VERSION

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
}


def answers(run, inputs):
    if "perplexity" in run.metrics["valid"] and "bleu" not in run.metrics["valid"]:
        return run.score(inputs)
    return run.predict(inputs)


def main():
    for name, (rows, flags) in RUNS.items():
        folder = Path(__file__).parent / f"format-{FORMAT_VERSION}" / name
        if folder.exists():
            continue
        run = tfgcnn.train(rows, run_dir=folder / "run", **{**flags, **SMALL})
        shutil.rmtree(folder / "run/tensorboard")  # Its files are named after the machine.
        (folder / "run/.lock").unlink(missing_ok=True)
        inputs = jobs.inputs_for("pairs" if "pair_column" in flags else name, TEXTS)
        shutil.copytree(folder / "run", folder / "longer")
        longer = tfgcnn.train(rows, run_dir=folder / "longer", resume=True, max_steps=16)
        expected = {"rows": rows, "inputs": inputs, "answers": answers(run, inputs)}
        expected["answers_at_step_16"] = answers(longer, inputs)
        shutil.rmtree(folder / "longer")
        (folder / "expected.json").write_text(json.dumps(expected) + "\n")


if __name__ == "__main__":
    main()
