"""The flags that say what to learn: the task, the target, and how texts become tokens."""

import dataclasses
from typing import Any

from tfgcnn.base.errors import arg
from tfgcnn.settings.catalog import TARGETS, TASKS
from tfgcnn.settings.command_flags import KEEP_THRESHOLD
from tfgcnn.settings.data_flags import CLASS_TARGETS, without_validation
from tfgcnn.settings.options import Section, option, recorded
from tfgcnn.settings.presets import PRESETS
from tfgcnn.settings.teacher_flags import has_teacher

MOST_BEAMS = 256
SMALL_CORPUS_TOKENS = 10_000
FEWEST_PIECE_USES = 3
FEWEST_TEXTS = 2

_USE_A_RUN = ("evaluate", "predict", "export")
_THRESHOLD = (
    "Give no label whose probability is below this. For multi_label, 0 uses tuned thresholds."
)
_BEAM_SIZE = "The width of the beam search; 1 is greedy."
_MAX_NEW_TOKENS = "Stop an output after this many tokens."
_AS_TRAINED = "Default: the run's own."
_CHOOSE_THRESHOLDS = ("train", "evaluate", "export")


def with_threshold() -> str:
    return f"{arg('threshold')}, whose value it chooses. Leave one out"


def without_precision() -> str:
    return f"a command without {arg('target_precision')}. Add that, or leave it out"


def _cannot_reject(flags: Any) -> str | None:
    return "a run with a teacher. Leave one out" if has_teacher(flags) else None


@dataclasses.dataclass(frozen=True)
class ChoiceConfig(Section):
    task: str = option(
        str,
        "classify",
        "What to train: a classifier, a language model or a translator. encoder is pretrain.",
        choices=tuple(TASKS),
        variants={("inspect",): {"choices": tuple(name for name in TASKS if name != "encoder")}},
        estimator=False,
    )
    preset: str | None = option(
        str, None, "A named set of flags. Your own flags override it.", choices=tuple(PRESETS)
    )


@dataclasses.dataclass(frozen=True)
class TargetConfig(Section):
    target: str = option(
        str,
        "label",
        "What to predict: one label, any number of them, a probability for each, or a number.",
        choices=tuple(TARGETS),
        commands=("train", "inspect", "audit"),
        tasks=("classify",),
        estimator=False,
        inherited="exact",
    )
    class_weight: str = option(
        str,
        "none",
        "With balanced, a rare label counts as much as a common one.",
        choices=("none", "balanced"),
        tasks=("classify",),
        target_types=("label", "soft"),
        inherited="default",
    )
    label_smoothing: float = option(
        float,
        0.15,
        "Label smoothing: the share of each target that is spread over all labels.",
        at_least=0,
        below=1,
        defaults=dict.fromkeys(("soft", "multi_label", "number"), 0.0),
        defaults_after={"vectors": 0.0, "lm": 0.0, "encoder": 0.0},
        if_missing=0.0,
        tasks=("classify",),
        target_types=("label", "soft"),
        inherited="default",
    )
    calibrate: bool = option(
        bool,
        True,
        "Calibrate the probabilities, and weigh the linear model, on the validation data.",
        if_missing=False,
        tasks=("classify",),
        idle=lambda flags: flags.calibrate and without_validation(flags),
        inherited="default",
    )
    threshold: float = option(
        float,
        0.0,
        _THRESHOLD,
        at_least=0,
        at_most=1,
        variants={
            _USE_A_RUN: {"default": None, "help": f"{_THRESHOLD} {_AS_TRAINED}"},
            ("filter",): {
                "default": None,
                "help": "Keep the texts with at least this score. Default: "
                f"{KEEP_THRESHOLD}, for a model with labels.",
                "at_least": None,  # A model may give any number.
                "at_most": None,
            },
        },
        tasks=("classify",),
        target_types=CLASS_TARGETS,
        estimator=False,
        inherited="default",
    )
    target_precision: float | None = option(
        float,
        None,
        "Choose the lowest threshold at which this share of the answers is right.",
        above=0,
        below=1,
        if_missing=None,
        commands=_CHOOSE_THRESHOLDS,
        tasks=("classify",),
        target_types=CLASS_TARGETS,
        idle=lambda flags: with_threshold() if flags.threshold else without_validation(flags),
        estimator=False,
    )
    per_label: bool = option(
        bool,
        False,
        "Reach --target_precision for each label, with a threshold for each.",
        if_missing=False,
        commands=_CHOOSE_THRESHOLDS,
        tasks=("classify",),
        target_types=CLASS_TARGETS,
        idle=lambda flags: flags.per_label and not flags.target_precision and without_precision(),
        estimator=False,
    )
    reject_label: str | None = option(
        str,
        None,
        "The label of out-of-scope rows, which should get no answer. Default: the run's own.",
        if_missing=None,
        commands=_CHOOSE_THRESHOLDS,
        tasks=("classify",),
        target_types=("label",),
        idle=_cannot_reject,
        estimator=False,
        inherited="default",
    )
    beam_size: int = option(
        int,
        4,
        _BEAM_SIZE,
        at_least=1,
        at_most=MOST_BEAMS,
        variants={_USE_A_RUN: {"default": None, "help": f"{_BEAM_SIZE} {_AS_TRAINED}"}},
        tasks=("seq2seq",),
    )
    max_new_tokens: int | None = option(
        int,
        None,
        f"{_MAX_NEW_TOKENS} Default: twice the longest training target.",
        at_least=1,
        variants={
            _USE_A_RUN: {"help": f"{_MAX_NEW_TOKENS} {_AS_TRAINED}"},
            ("generate",): {
                "default": 100,
                "help": "How many tokens to generate.",
                "at_least": 0,
                "tasks": (),
            },
        },
        tasks=("seq2seq",),
    )


def _without_subwords(flags: Any) -> str | None:
    if flags.tokens == "subword" or not flags.copy_rate:
        return None
    return f"{arg('tokens')}={flags.tokens}. Leave it out, or use {arg('tokens')}=subword"


@dataclasses.dataclass(frozen=True)
class TextConfig(Section):
    tokens: str = option(
        str,
        "word",
        "How to split text: into lower-case words and symbols, characters, at spaces, or for lm "
        "and seq2seq into learned subwords.",
        choices=("word", "char", "whitespace", "subword"),
        defaults={"lm": "subword", "seq2seq": "subword"},
        inherited="exact",
        inherited_from_lm=True,
    )
    vocab_size: int = option(
        int,
        200_000,
        "Keep this many of the commonest words or subwords.",
        at_least=1,
        defaults={"subword": 8000, "encoder": 50_000},
        inherited="default",
    )
    min_count: int | None = option(
        int,
        None,
        f"Leave out rarer words. Default: {FEWEST_TEXTS} texts for a classifier or encoder, and "
        f"{FEWEST_PIECE_USES} uses for a subword. Other tokens need 1 use, but an lm's words need "
        f"2 if its corpus has over {SMALL_CORPUS_TOKENS:,} tokens.",
        at_least=1,
        inherited="default",
    )
    near_copies: bool = recorded(
        True,
        "Near copies stay on one side of a split, a classifier's --min_count counts texts, and no "
        "rare long number is stored.",
        if_missing=False,
    )
    max_length: int = option(
        int,
        2048,
        "Cut each text after this many tokens.",
        at_least=1,
        defaults={"seq2seq": 256},
        tasks=("classify", "seq2seq", "encoder"),
        inherited="default",
    )
    copy_rate: float = option(
        float,
        0.0,
        "The share of batches that get made-up names, so that the model learns to copy names. "
        "Both languages need the same alphabet.",
        at_least=0,
        below=1,
        if_missing=0.0,
        tasks=("seq2seq",),
        idle=_without_subwords,
    )
    seq_len: int = option(
        int,
        64,
        "Tokens in a training window.",
        at_least=1,
        variants={
            ("evaluate",): {
                "default": None,
                "help": "Tokens in a window. No answer depends on it.",
            }
        },
        tasks=("lm",),
    )
    context: str = option(
        str,
        "stream",
        "Whether the model sees earlier lines, or only the current one.",
        choices=("stream", "line"),
        tasks=("lm",),
    )
