"""The flags that say where the data is, and how to read it."""

import dataclasses
import functools
from pathlib import Path
from typing import Any

from tfgcnn.base.errors import UserError, arg
from tfgcnn.settings.options import Section, option

IN_MEMORY = "<rows in memory>"  # What a run records as the path of such data.
VALID_FRACTION = 0.1
MOST_VALID_TOKENS = 200_000
MOST_VALID_ROWS = 2000
CLASS_TARGETS = ("label", "soft", "multi_label")  # The target types whose labels are names.
# The flags that, two together, take the place of --train_data.
TWO_FILES = (("positive_data_file", "negative_data_file"), ("source_file", "target_file"))

_READ_TRAINING_DATA = ("train", "inspect", "audit")
_READ_LABELS = (*_READ_TRAINING_DATA, "evaluate", "compare")
_READ_TEXTS = (*_READ_LABELS, "predict", "score", "filter", "drift", "suggest", "embed")
_READ_ANY_JOB = ("train", "inspect", "evaluate")
# The estimator is given its rows as X and y.
_rows_option = functools.partial(option, commands=_READ_LABELS, on_resume="rows", estimator=False)


def _splits(flags: Any) -> list[str]:
    paths = flags.train_data, flags.valid_data, flags.test_data, flags.unlabelled_data
    return [path for path in paths if path]


def _without_table(flags: Any) -> str | None:
    if _splits(flags):
        return None
    return f"a run that reads no table. Give {arg('train_data')}, or leave it out"


def _without_training_table(flags: Any) -> str | None:
    return (
        None
        if flags.train_data
        else f"a run without {arg('train_data')}. Give that, or leave it out"
    )


def _without_cut(flags: Any) -> str | None:
    if (flags.valid_data or flags.valid_fraction == 0) and not flags.folds:
        return "a run that holds out no training rows. Leave it out"
    return _without_training_table(flags)


def _without_file(flags: Any) -> str | None:
    if _splits(flags) or flags.positive_data_file or flags.source_file:
        return None
    return f"the sample. Give {arg('train_data')}, or leave it out"


def _without_tfds(flags: Any) -> str | None:
    if any(path.startswith("tfds:") for path in _splits(flags)):
        return None
    return "a run that reads no tfds: data set. Leave it out"


def without_validation(flags: Any) -> str | None:
    if flags.valid_data or flags.valid_fraction != 0:
        return None
    return f"a run with {arg('valid_fraction')}=0. Leave one of them out"


@dataclasses.dataclass(frozen=True)
class DataConfig(Section):
    train_data: str | None = _rows_option(
        Path,
        None,
        "A table or text file, a folder, a glob, or tfds:NAME[/CONFIG][:SPLIT]. "
        "Default: a sample of film reviews.",
        commands=_READ_TRAINING_DATA,
        variants={("pretrain",): {"help": "The corpus: a text per line, a table, or shards."}},
    )
    valid_data: str | None = _rows_option(
        Path,
        None,
        "Data for picking the best weights. Default: part of the training data.",
        commands=("train",),
        variants={
            ("export",): {
                "help": "Data for --quantize, --cascade, --target_precision and --reject_label. "
                "Default: the run's validation data."
            }
        },
    )
    test_data: str | None = _rows_option(
        Path, None, "Data to evaluate the model on.", commands=(*_READ_ANY_JOB, "compare")
    )
    positive_data_file: str | None = _rows_option(
        Path,
        None,
        "Texts to label `positive`, one per line.",
        tasks=("classify",),
        target_types=("label", "soft"),
    )
    negative_data_file: str | None = _rows_option(
        Path,
        None,
        "Texts to label `negative`, one per line.",
        tasks=("classify",),
        target_types=("label", "soft"),
    )
    source_file: str | None = _rows_option(
        Path,
        None,
        "Source texts, one per line.",
        commands=_READ_ANY_JOB,
        tasks=("seq2seq",),
    )
    target_file: str | None = _rows_option(
        Path, None, "Their targets, line for line.", commands=_READ_ANY_JOB, tasks=("seq2seq",)
    )
    valid_fraction: float | None = option(
        float,
        None,
        "The share of the training data to hold out for validation. "
        f"Default: {VALID_FRACTION}, but at most {MOST_VALID_TOKENS:,} tokens of a corpus, or "
        f"{MOST_VALID_ROWS:,} rows for seq2seq or an encoder.",
        at_least=0,
        below=1,
        idle=lambda flags: (
            flags.valid_data and f"a run with {arg('valid_data')}. Leave one of them out"
        ),
    )
    text_column: str | None = _rows_option(
        str,
        None,
        "The column of texts, by name or position from 1; a,b joins several. Default: detected.",
        commands=_READ_TEXTS,
        idle=_without_table,
    )
    pair_column: str | None = _rows_option(
        str,
        None,
        "The column of second texts, if each row is a pair.",
        commands=(*_READ_ANY_JOB, "predict", "filter", "drift", "compare", "suggest", "embed"),
        tasks=("classify",),
    )
    label_column: str | None = _rows_option(
        str,
        None,
        "The column of labels or targets, by name or position. With multi_label or soft, a,b,c "
        "names one column per label. Default: detected.",
        tasks=("classify", "seq2seq"),
        idle=_without_table,
    )
    weight_column: str | None = _rows_option(
        str,
        None,
        "The column of row weights. A row of weight 0 is skipped.",
        commands=("train", "inspect"),
        tasks=("classify",),
        idle=_without_training_table,
        if_missing=None,
    )
    group_column: str | None = _rows_option(
        str,
        None,
        "Rows with the same value in this column, such as a customer id, are never split between "
        "training and validation.",
        commands=_READ_TRAINING_DATA,
        tasks=("classify", "seq2seq"),
        idle=_without_cut,
        if_missing=None,
    )
    label_separator: str | None = _rows_option(
        str,
        None,
        "The separator between labels in a multi_label cell. Default: a pipe, semicolon or comma.",
        tasks=("classify",),
        target_types=("multi_label",),
        on_resume="fixed",
    )
    exact_labels: bool | None = _rows_option(
        bool,
        None,
        "Keep every spelling as a label, such as US, us and NULL. --noexact_labels merges "
        "spellings, and reads NULL as no label. Default: that, but stop if the file cannot tell.",
        tasks=("classify",),
        target_types=CLASS_TARGETS,
        inherited="default",
        if_missing=False,
    )
    label_prefix: str | None = _rows_option(
        str,
        None,
        "The prefix that marks a label, as in fastText files. Default: __label__.",
        commands=_READ_TEXTS,
        idle=_without_table,
        if_missing=None,
    )
    delimiter: str | None = _rows_option(
        str,
        None,
        "The column separator; \\t is a tab, and `space` also ends a label that starts a line. "
        "Default: a comma, tab, semicolon or pipe.",
        aliases={"\\t": "\t", "tab": "\t", "space": " "},
        commands=_READ_TEXTS,
        idle=_without_table,
        if_missing=None,
    )
    quote: str | None = _rows_option(
        str,
        None,
        "The quote character, or none. Default: a double quote, if the file uses it as one.",
        commands=_READ_TEXTS,
        idle=_without_table,
        if_missing=None,
    )
    rows_key: str | None = _rows_option(
        str,
        None,
        "The path to the rows in a JSON object, such as data.items. Default: detected.",
        commands=_READ_TEXTS,
        idle=_without_table,
        if_missing=None,
    )
    encoding: str | None = _rows_option(
        str,
        None,
        "The files' encoding. Default: detected.",
        commands=_READ_TEXTS,
        idle=_without_file,
    )
    data_dir: str | None = _rows_option(
        Path,
        None,
        "Where tfds: data sets are kept. Default: TFDS's own folder.",
        commands=_READ_TEXTS,
        idle=_without_tfds,
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        for first, second in TWO_FILES:
            if (getattr(self, first) is None) != (getattr(self, second) is None):
                raise UserError(f"{arg(first)} and {arg(second)} go together.", "Give both.")
            if self.train_data and getattr(self, first):
                raise UserError(
                    f"{arg('train_data')} and {arg(first)} both name the training data.",
                    "Give one.",
                )
        quote = self.quote or '"'
        if quote != "none" and (len(quote) > 1 or quote.isspace() or quote == "\\"):
            raise UserError(f"{arg('quote')}={quote} is not valid.", "Give one mark, or none.")
        if {quote, "\r", "\n"} & set(self.delimiter or "") or self.delimiter == "\\":
            raise UserError(
                f"{arg('delimiter')}={self.delimiter} is not valid.",
                "Give one with no line end or quote in it, and not a backslash.",
            )
        try:
            "".encode(self.encoding or "utf-8")
        except (LookupError, UnicodeError):
            raise UserError(
                f"{arg('encoding')}={self.encoding} is not valid.",
                "Give a name such as utf-8 or cp1252.",
            ) from None
