"""The flags that only steer a command, and that no run records."""

from pathlib import Path

from tfgcnn.settings.data_flags import CLASS_TARGETS
from tfgcnn.settings.options import Option

_USE_A_MODEL = ("evaluate", "predict", "score", "filter", "drift", "generate")
_ANSWER = ("predict", "score")
_REVIEW = ("audit", "suggest", "compare")
EVERY_COLUMN = "true"
KEEP = KEEP_THRESHOLD = 0.5

COMMAND_FLAGS = {
    "run_dir": Option(
        Path,
        None,
        "The run's folder. By default, training makes a new one under runs/, --resume takes the "
        "newest unfinished one, and other commands take the newest finished one.",
        commands=("train", "export"),
        variants={
            (*_USE_A_MODEL, "serve", "suggest", "compare", "embed"): {
                "help": "A run's folder, an export's folder or an .onnx file. Default: the newest "
                "finished run under runs/."
            }
        },
        estimator=False,
    ),
    "resume": Option(bool, False, "Continue from the run's latest checkpoint.", estimator=False),
    "rows": Option(
        bool, False, "Print the usable rows as JSON Lines instead.", commands=("inspect",)
    ),
    "input": Option(
        Path,
        "-",
        "The texts: one per line, or any format that --train_data takes; - for stdin.",
        commands=(*_ANSWER, "filter", "drift", "suggest", "embed"),
    ),
    "output": Option(
        Path,
        "-",
        "A file for the results, or - for stdout. A .csv, .tsv, .xlsx or .parquet file keeps the "
        "input's columns; a .jsonl file gets JSON Lines; .gz or .zst compresses it. A folder gets "
        "an output for each file of the input.",
        commands=(*_ANSWER, "filter"),
        variants={
            ("export",): {
                "default": None,
                "help": "The folder of versions, or the .onnx file. Default: export/ or model.onnx "
                "in the run's folder.",
            },
            ("embed",): {
                "help": "A .npy file for an array, a .parquet file that keeps the input's columns, "
                "or a .jsonl file; - for JSON Lines on stdout."
            },
            _REVIEW: {
                "default": None,
                "help": "Save the rows as a .csv, .tsv, .xlsx or .parquet file, which you can edit "
                "and train on.",
            },
        },
    ),
    "overwrite": Option(
        bool,
        False,
        "Replace --output if it exists. An input, a model or a run's data is never replaced.",
        commands=("audit", "suggest"),
    ),
    "keep_columns": Option(
        str,
        None,
        "Add the input's columns to each JSON result: all of them, or with =a,b only those.",
        bare=EVERY_COLUMN,
        commands=_ANSWER,
    ),
    "count": Option(
        int, 100, "How many rows to pick.", at_least=1, at_most=10_000, commands=("suggest",)
    ),
    "baseline": Option(
        Path,
        None,
        "The run or export to compare --run_dir with.",
        commands=("compare",),
        variants={
            ("filter",): {
                "help": "A language model of general text. Lines are then ranked by how much "
                "better --run_dir predicts them than it does."
            }
        },
    ),
    "keep_labels": Option(
        str,
        None,
        "The labels to keep, joined by commas. A text's score is the sum of their probabilities.",
        commands=("filter",),
        tasks=("classify",),
        target_types=CLASS_TARGETS,
    ),
    "keep": Option(
        float,
        None,
        "Keep this share of the whole input: the best scores. Blank texts are dropped first. "
        f"Default: {KEEP}, for a model with no labels.",
        above=0,
        at_most=1,
        commands=("filter",),
    ),
    "escape_formulas": Option(
        bool,
        True,
        "In a .csv or .tsv output, put ' before a cell that a spreadsheet would run as a formula, "
        "and before a label that it would change, such as 007.",
        commands=(*_ANSWER, "filter"),
    ),
    "top_k": Option(
        int,
        None,
        "Give only this many of the likeliest labels.",
        at_least=1,
        commands=("predict",),
        tasks=("classify",),
        target_types=CLASS_TARGETS,
    ),
    "explain": Option(
        bool,
        False,
        "Show which words drove each answer.",
        commands=("predict",),
        tasks=("classify",),
    ),
    "prompt": Option(
        str, None, "The text to continue. Default: none.", free_text=True, commands=("generate",)
    ),
    "temperature": Option(
        float,
        1.0,
        "Below 1 favours likely tokens; 0 always takes the likeliest.",
        at_least=0,
        commands=("generate",),
    ),
    "sample_top_k": Option(
        int,
        0,
        "Sample from only this many of the likeliest tokens; 0 for all.",
        at_least=0,
        commands=("generate",),
    ),
    "sample_top_p": Option(
        float,
        1.0,
        "Sample from only the likeliest tokens, up to this total probability.",
        above=0,
        at_most=1,
        commands=("generate",),
    ),
    "stop_at_line_end": Option(bool, False, "Stop where the line ends.", commands=("generate",)),
    "samples": Option(
        int,
        None,
        "Write this many continuations, with --seed and the seeds after it. Default: one.",
        at_least=1,
        at_most=10_000,
        commands=("generate",),
    ),
    "format": Option(
        str,
        "saved_model",
        "saved_model, or onnx for a classifier in one file that needs no TensorFlow.",
        commands=("export",),
    ),
    "cascade": Option(
        bool,
        False,
        "With --format=onnx, run the network only when the linear model is unsure. It is faster.",
        commands=("export",),
        tasks=("classify",),
        target_types=("label", "soft"),
    ),
    "quantize": Option(
        bool,
        False,
        "Store the weights as int8, and report the change in accuracy.",
        commands=("export",),
        tasks=("classify", "lm", "seq2seq"),
    ),
    "host": Option(
        str,
        "127.0.0.1",
        "The address to listen on. The server has no authentication of its own.",
        commands=("serve",),
    ),
    "port": Option(
        int,
        8501,
        "The port to listen on; 0 for a free one.",
        at_least=0,
        at_most=65535,
        commands=("serve",),
    ),
    "model_name": Option(str, "model", "The model's name in the URLs.", commands=("serve",)),
    "json": Option(
        bool,
        False,
        "Write only JSON to standard output.",
        commands=("train", "inspect", *_USE_A_MODEL, "export", *_REVIEW),
    ),
}
