"""Describes what a program can rely on: commands, flags, presets, output fields and Python names.

    python -m tests.release.surface

writes the description of the checked-out version. Do that once for a release, and never again.
"""

import contextlib
import inspect
import io
import json
import shutil
import tempfile
from pathlib import Path

import tfgcnn
from flags.cli import main
from flags.definitions import COMMANDS
from tests.helpers import TINY, as_flags, make_rows, write_csv, write_vectors
from tfgcnn import lite
from tfgcnn.runs.folder import RunFolder
from tfgcnn.runs.record import read_record
from tfgcnn.sklearn import TextClassifier

FOLDER = Path(__file__).parent
STORED = FOLDER.parent / "stored_runs/format-1"
LIMITS = ("at_least", "above", "below", "at_most")
# Each is run beside a copy of a stored run, and its rows.
OUTPUTS = {
    "classify": [
        "inspect --train_data=rows.jsonl --test_data=rows.jsonl --json",
        "inspect --train_data=rows.jsonl --rows",
        "evaluate --run_dir=run --test_data=rows.jsonl --threshold=0.4 --json",
        "predict --run_dir=run --input=rows.jsonl --explain --json",
        "predict --run_dir=run --input=rows.jsonl --explain --output=out.csv",
        "export --run_dir=run --quantize --valid_data=rows.jsonl --json",
        "export --run_dir=run --format=onnx --cascade --valid_data=train.csv --json",
        "predict --run_dir=run/model.onnx --input=rows.jsonl --keep_columns --explain --json",
        "evaluate --run_dir=run --test_data=train.csv --target_precision=0.5 --per_label --json",
        "filter --run_dir=run --input=train.csv --keep_labels=good --output=kept/ --json",
        "embed --run_dir=run --input=rows.jsonl",
        "audit --train_data=train.csv --json",
        "audit --train_data=train.csv --output=out.csv",
        "suggest --run_dir=run --input=train.csv --json",
        "suggest --run_dir=run --input=train.csv --output=out.csv",
        "compare --run_dir=run --baseline=run/model.onnx --test_data=train.csv --json",
        "compare --run_dir=run --baseline=run/model.onnx --test_data=train.csv --output=out.csv",
    ],
    "soft": [
        "inspect --train_data=rows.jsonl --target=soft --rows",
        "evaluate --run_dir=run --test_data=rows.jsonl --json",
        "export --run_dir=run --json",
        "train --train_data=train.csv --test_data=train.csv --embeddings=vectors.txt --folds=2 "
        f"--max_steps=2 --json {' '.join(as_flags({**TINY, 'refit': True}))}",
        "drift --input=train.csv --json",
    ],
    "multi_label": [
        "evaluate --run_dir=run --test_data=rows.jsonl --json",
        "predict --run_dir=run --input=rows.jsonl --explain --json",
        "predict --run_dir=run --input=rows.jsonl --output=out.csv",
    ],
    "number_pairs": [
        "inspect --train_data=rows.jsonl --target=number --pair_column=text_pair --json",
        "inspect --train_data=rows.jsonl --target=number --pair_column=text_pair --rows",
        "evaluate --run_dir=run --test_data=rows.jsonl --json",
        "predict --run_dir=run --input=rows.jsonl --explain --json",
        "predict --run_dir=run --input=rows.jsonl --output=out.csv",
    ],
    "lm": [
        "inspect --train_data=rows.jsonl --task=lm --json",
        "evaluate --run_dir=run --test_data=rows.jsonl --json",
        "score --run_dir=run --input=rows.jsonl --json",
        "score --run_dir=run --input=rows.jsonl --output=out.csv",
        "generate --run_dir=run --json",
        "generate --run_dir=run --samples=2 --json",
        "filter --run_dir=run --input=rows.jsonl --json",
    ],
    "seq2seq": [
        "evaluate --run_dir=run --test_data=rows.jsonl --json",
        "predict --run_dir=run --input=rows.jsonl --json",
        "predict --run_dir=run --input=rows.jsonl --output=out.csv",
    ],
}


def flags():
    """By command: each flag's type, choices and limits."""
    return {
        name: {
            flag: {
                "kind": option.kind.__name__,
                "choices": [*option.choices, *option.aliases],
                **{limit: getattr(option, limit) for limit in LIMITS},
            }
            for flag, option in command.flags.items()
        }
        for name, command in COMMANDS.items()
    }


def settings_of_a_bare_record():
    """What each flag is taken to have been in a run that does not record it."""
    stored = json.loads((STORED / "classify/run/run.json").read_text())
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "run.json").write_text(json.dumps({**stored, "config": {}}))
        return read_record(RunFolder(Path(folder))).config.flat()


def python_names():
    """Each public name, with the parameters of what can be called."""
    found = {name: getattr(tfgcnn, name) for name in tfgcnn.__all__}
    found |= {"TextClassifier": TextClassifier, "lite.load": lite.load}
    found |= {"lite.fasttext.load_model": lite.fasttext.load_model}
    for module in (tfgcnn.datasets, tfgcnn.layers, tfgcnn.models):
        found |= {f"{module.__name__}.{name}": getattr(module, name) for name in module.__all__}
    for owner in (tfgcnn.Run, TextClassifier, lite.Classifier):
        public = (name for name in vars(owner) if not name.startswith("_"))
        found |= {f"{owner.__name__}.{name}": getattr(owner, name) for name in public}
    return {
        name: [
            [one.name, one.kind.name, repr(one.default) if one.default is not one.empty else None]
            for one in inspect.signature(value).parameters.values()
        ]
        if inspect.isfunction(value) or name in ("Interrupted", "TextClassifier")
        else []
        for name, value in found.items()
    }


def fields_of(value, path=""):
    """The path and type of every value in some JSON that is not null."""
    if isinstance(value, dict):
        return {field for key, part in value.items() for field in fields_of(part, f"{path}.{key}")}
    if isinstance(value, list):
        return {path + "[]"}.union(*(fields_of(part, path + "[]") for part in value))
    kind = "number" if type(value) in (int, float) else type(value).__name__
    return set() if value is None else {f"{path}: {kind}"}


def signatures_of(version):
    """By name, a SavedModel's inputs and outputs, each with its type and rank."""
    from tensorflow.core.protobuf import saved_model_pb2

    model = saved_model_pb2.SavedModel.FromString((version / "saved_model.pb").read_bytes())
    return {
        name: [
            {key: (tensor.dtype, len(tensor.tensor_shape.dim)) for key, tensor in side.items()}
            for side in (signature.inputs, signature.outputs)
        ]
        for name, signature in model.meta_graphs[0].signature_def.items()
        if not name.startswith("__")
    }


def outputs(name):
    """The fields of JSON, or the columns of CSV, that each of `OUTPUTS[name]` writes."""
    shutil.copytree(STORED / name / "run", "run")
    rows = json.loads((STORED / name / "expected.json").read_text())["rows"][::8]
    keys = ("text", "text_pair", "label") if name == "number_pairs" else ("text", "label")
    records = ({"text": row} if name == "lm" else dict(zip(keys, row, strict=True)) for row in rows)
    Path("rows.jsonl").write_text("\n".join(map(json.dumps, records)))
    write_csv(Path("train.csv"), make_rows(300))
    write_vectors("vectors.txt")
    found = {}
    for command in OUTPUTS[name]:
        Path("out.csv").unlink(missing_ok=True)
        with contextlib.redirect_stdout(io.StringIO()) as out:
            assert main(command.split()) == 0
        if "out.csv" in command:
            found[command] = Path("out.csv").read_text("utf-8-sig").splitlines()[0].split(",")
        else:
            text = out.getvalue()
            values = map(json.loads, [text] if text.startswith("{\n") else text.splitlines())
            found[command] = sorted(set().union(*map(fields_of, values)))
    return found


def describe():
    written = {}
    for name in OUTPUTS:
        with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
            written[name] = outputs(name)
    return {
        "flags": flags(),
        "bare_record": settings_of_a_bare_record(),
        "python": python_names(),
        "outputs": written,
    }


if __name__ == "__main__":
    description = json.dumps(describe(), indent=1) + "\n"
    with (FOLDER / f"{tfgcnn.__version__}.json").open("x") as file:
        file.write(description)
