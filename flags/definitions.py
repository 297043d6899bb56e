"""Which flags each command takes. Those of training are declared in `tfgcnn.config`."""

import dataclasses
from pathlib import Path

from tfgcnn.settings.config import OPTIONS
from tfgcnn.settings.options import Option
from tfgcnn.settings.use_options import (
    BATCH_SIZE,
    DECODING,
    EXPLAIN,
    GENERATION,
    RUN_DIR,
    SEQ_LEN,
    SERVER,
    THRESHOLD,
    TOP_K,
)


@dataclasses.dataclass(frozen=True)
class Command:
    summary: str
    example: str
    flags: dict[str, Option]
    first_flags: tuple[str, ...]  # What --help shows.


def _shared(*names: str) -> dict[str, Option]:
    return {name: OPTIONS[name] for name in names}


_JSON = Option(bool, False, "Write strict JSON, and nothing else, to standard output.")
_LABELLED = (
    *("positive_data_file", "negative_data_file", "source_file", "target_file"),
    *("text_column", "pair_column", "label_column", "label_separator", "encoding", "data_dir"),
)
_STREAMED = {
    "input": Option(Path, "-", "Texts, one a line or as --train_data takes them; - for stdin."),
    "output": Option(
        Path,
        "-",
        "A file for the results, or - for stdout. A .csv or .tsv file keeps the input's columns; "
        "a .jsonl file gets JSON Lines.",
    ),
}

COMMANDS = {
    "train": Command(
        "Train, evaluate and export a model. This is the default command.",
        "--model=gate_cnn --train_data=reviews.csv",
        {
            **OPTIONS,
            "run_dir": RUN_DIR,
            "resume": Option(bool, False, "Go on from the run's latest checkpoint."),
            "json": _JSON,
        },
        (
            "train_data",
            "text_column",
            "label_column",
            "test_data",
            "task",
            "target",
            "model",
            "epochs",
            "run_dir",
            "resume",
        ),
    ),
    "inspect": Command(
        "Show how data is read, without training.",
        "inspect --train_data=reviews.csv",
        {
            **_shared("train_data", "test_data", *_LABELLED, "task", "target"),
            "rows": Option(bool, False, "Print the usable rows as JSON Lines instead."),
            "json": _JSON,
        },
        ("train_data", "test_data", "text_column", "label_column", "rows", "json"),
    ),
    "evaluate": Command(
        "Measure a run on labelled data, or a language model on a corpus.",
        "evaluate --test_data=test.csv",
        {
            "run_dir": RUN_DIR,
            **_shared("test_data", *_LABELLED, "device", "replicas"),
            "threshold": THRESHOLD,
            **DECODING,
            "seq_len": SEQ_LEN,
            "batch_size": BATCH_SIZE,
            "json": _JSON,
        },
        ("test_data", "run_dir", "text_column", "label_column", "json"),
    ),
    "predict": Command(
        "Label or translate texts, giving one result for each record, in order.",
        "predict --input=texts.txt",
        {
            "run_dir": RUN_DIR,
            **_STREAMED,
            "top_k": TOP_K,
            "explain": EXPLAIN,
            "threshold": THRESHOLD,
            **DECODING,
            **_shared("text_column", "pair_column", "encoding", "data_dir", "device"),
            "batch_size": BATCH_SIZE,
            "json": _JSON,
        },
        ("input", "output", "run_dir", "text_column", "top_k", "threshold", "explain", "json"),
    ),
    "score": Command(
        "Give a language model's log-probability of each line.",
        "score --input=sentences.txt",
        {
            "run_dir": RUN_DIR,
            **_STREAMED,
            **_shared("text_column", "encoding", "data_dir", "device"),
            "batch_size": BATCH_SIZE,
            "json": _JSON,
        },
        ("input", "output", "run_dir", "json"),
    ),
    "generate": Command(
        "Continue a prompt with a language model.",
        "generate --prompt='the film' --max_new_tokens=50",
        {
            "run_dir": RUN_DIR,
            "prompt": Option(str, None, "The text to continue. Default: none.", free_text=True),
            **GENERATION,
            **_shared("device"),
            "json": _JSON,
        },
        ("prompt", *GENERATION, "run_dir"),
    ),
    "export": Command(
        "Add a run's model to a folder as the next numbered SavedModel.",
        "export --output=models/reviews",
        {
            "run_dir": RUN_DIR,
            "output": Option(Path, None, "The folder of versions. Default: the run's own export/."),
            "threshold": THRESHOLD,
            **DECODING,
            "quantize": Option(bool, False, "Store int8 weights, and say what that changes."),
            "valid_data": Option(
                Path, None, "Data to measure --quantize on. Default: the run's validation data."
            ),
            "json": _JSON,
        },
        ("output", "run_dir", "quantize", "threshold"),
    ),
    "serve": Command(
        "Answer TensorFlow Serving's REST requests from a run's newest export.",
        "serve --port=8501",
        {"run_dir": RUN_DIR, **SERVER},
        ("run_dir", *SERVER),
    ),
}
