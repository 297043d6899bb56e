"""The flags that let a classifier learn from a transformer."""

import dataclasses
import functools
from pathlib import Path
from typing import Any

from tfgcnn.base.errors import arg
from tfgcnn.settings.options import Section, option

ENGLISH_TEACHER = "hf:sentence-transformers/all-MiniLM-L6-v2"
MULTILINGUAL_TEACHER = "hf:sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
FEW_ROWS = 2000
_TARGET_TYPES = "label", "multi_label", "number"

_teacher_option = functools.partial(
    option,
    tasks=("classify",),
    target_types=_TARGET_TYPES,
    estimator=False,
)


def has_teacher(flags: Any) -> bool:
    return bool(flags.teacher or flags.tune_teacher or flags.unlabelled_data or flags.label_names)


def _with_other_job(flags: Any) -> str | None:
    if not has_teacher(flags):
        return None
    if flags.pair_column:
        return f"pairs: a teacher labels single texts. Leave it or {arg('pair_column')} out"
    if flags.init_from not in ("auto", "none"):
        return (
            f"a run with {arg('init_from')}: a student starts from its teacher's vectors. Leave "
            "one out"
        )
    return None


def _has_labelled_rows(flags: Any) -> bool:
    return bool(flags.train_data or flags.positive_data_file)


def _without_labels(flags: Any) -> str | None:
    if not (_has_labelled_rows(flags) or flags.label_names):
        return f"a run with no labels. Give {arg('train_data')} or {arg('label_names')} too"
    return _with_other_job(flags)


def _without_texts(flags: Any) -> str | None:
    if not (_has_labelled_rows(flags) or flags.unlabelled_data):
        return f"a run with no texts. Give {arg('unlabelled_data')} or {arg('train_data')} too"
    if flags.folds and not _has_labelled_rows(flags):
        return (
            f"{arg('folds')} with no labelled rows. Give {arg('train_data')}, or leave "
            f"{arg('folds')} out"
        )
    return _with_other_job(flags)


def _without_rows_to_tune_on(flags: Any) -> str | None:
    if not has_teacher(flags):
        return "a run without a teacher. Leave it out"
    if flags.tune_teacher and flags.label_names and not _has_labelled_rows(flags):
        return f"a run with no labelled rows. Give {arg('train_data')}, or leave it out"
    return _with_other_job(flags)


@dataclasses.dataclass(frozen=True)
class TeacherConfig(Section):
    teacher: str | None = _teacher_option(
        Path,
        None,
        "A transformer that labels texts for the model to learn from, as hf:NAME, "
        "hf:NAME@REVISION or a folder. Default: MiniLM, if another flag needs a teacher.",
        if_missing=None,
        tasks=("classify", "encoder"),
        target_types=(*_TARGET_TYPES, "vector"),
        variants={
            ("pretrain",): {
                "help": "The sentence transformer whose vectors to learn, as hf:NAME, "
                "hf:NAME@REVISION or a folder. Default: MiniLM."
            },
            ("audit",): {
                "help": "A transformer that helps to judge the rows, as hf:NAME, "
                "hf:NAME@REVISION or a folder."
            },
        },
        idle=_with_other_job,
        on_resume="weights",
    )
    unlabelled_data: str | None = _teacher_option(
        Path,
        None,
        "Texts for the teacher to label: one per line, or a table. "
        "Default: altered copies of the training texts.",
        if_missing=None,
        idle=_without_labels,
        on_resume="rows",
    )
    label_names: str | None = _teacher_option(
        Path,
        None,
        "A file with one label per line, each with an optional description after a colon. With "
        "--unlabelled_data, no labelled rows are needed.",
        target_types=("label",),
        if_missing=None,
        idle=_without_texts,
        on_resume="rows",
    )
    tune_teacher: bool | None = _teacher_option(
        bool,
        None,
        "Fine-tune the teacher on the labelled rows first. "
        f"Default: only for --target=label with at most {FEW_ROWS:,} rows.",
        if_missing=None,
        idle=_without_rows_to_tune_on,
    )
