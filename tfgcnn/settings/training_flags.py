"""The flags that say how to train, on which devices, and what to report."""

import dataclasses
import functools
from typing import Any

from tfgcnn.base.errors import UserError, arg
from tfgcnn.settings.catalog import TARGETS, TASKS, Target, Task
from tfgcnn.settings.data_flags import without_validation
from tfgcnn.settings.model_flags import with_frozen_vectors
from tfgcnn.settings.options import Section, option, recorded
from tfgcnn.settings.own_network import is_own

LEARNING_RATES = {"adam": 5e-3, "sgd": 0.1, "nesterov": 0.1, "adadelta": 1.0}

_ROWS: dict[str, Target | Task] = {**TARGETS, **TASKS}
_MONITORS = {name: row.monitors for name, row in _ROWS.items() if row.monitors}
_adjustable = functools.partial(option, on_resume="adjustable")


def _without_momentum(flags: Any) -> str | None:
    if flags.optimizer in ("sgd", "nesterov"):
        return None
    return f"{arg('optimizer')}={flags.optimizer}. Leave it out, or use sgd or nesterov"


def _with_tied_table(flags: Any) -> str | None:
    if flags.task == "lm" and flags.tie_embeddings and not flags.ngram_embeddings:
        return f"a tied table, which is updated whole. Add {arg('tie_embeddings', False)}"
    return None


def _without_cut_rows(flags: Any) -> str | None:
    if flags.valid_data:
        return f"a run with {arg('valid_data')}, which is never trained on. Leave it out"
    return without_validation(flags)


def _without_refit(flags: Any) -> str | None:
    if not flags.refit_from_scratch:
        return None
    return (
        _without_cut_rows(flags)
        if flags.refit
        else f"a run with {arg('refit', False)}. Leave one out"
    )


def _cannot_tune(flags: Any) -> str | None:
    if (flags.workers or 1) > 1:
        return f"a run with {arg('workers')}. Tune without them first"
    return without_validation(flags)


@dataclasses.dataclass(frozen=True)
class TrainConfig(Section):
    batch_size: int = option(
        int,
        64,
        "The global batch size, in texts or windows.",
        at_least=1,
        defaults={"lm": 16, "seq2seq": 128, "encoder": 128},
        variants={
            ("evaluate", "predict", "score"): {
                "default": None,
                "help": "The most texts or windows to score at once. No answer depends on it.",
            }
        },
    )
    epochs: int | None = _adjustable(
        int,
        None,
        "Passes over the data. Default: "
        + ", ".join(f"{task.epochs} for {name}" for name, task in TASKS.items())
        + ". Small data gets more. With --max_steps alone, training takes that many steps.",
        at_least=1,
    )
    base_epochs: int = option(
        int,
        TASKS["classify"].epochs,
        "The default for --epochs. Small data gets a multiple of it.",
        at_least=1,
        defaults={"pairs": 4},
        defaults_after={"vectors": 4, "lm": 4},
        if_missing=4,
        tasks=("classify",),
    )
    max_steps: int | None = _adjustable(int, None, "Train for at most this many steps.", at_least=1)
    optimizer: str = option(str, "adam", "The update rule.", choices=tuple(LEARNING_RATES))
    learning_rate: float | None = _adjustable(
        float,
        None,
        "The peak learning rate. Default: "
        + ", ".join(f"{rate:g} for {name}" for name, rate in LEARNING_RATES.items())
        + ". A classifier of single texts that starts from nothing has 0.01 for adam.",
        above=0,
        defaults={"classify with adam": 0.01, "pairs": None},
        if_missing=None,
    )
    scale_learning_rate: str = _adjustable(
        str,
        "none",
        "Multiply the learning rate by the number of replicas, or by its square root.",
        choices=("none", "linear", "sqrt"),
    )
    embedding_rate: float = option(
        float,
        3.0,
        "The word vectors' learning rate, as a multiple of the other weights'. "
        "A pretrained start lowers it.",
        above=0,
        defaults={"multi_label": 1.0, "encoder": 1.0},
        # Vectors that already know something must move slowly.
        defaults_after={"vectors": 0.1, "lm": 0.5, "encoder": 1.0},
        if_missing=1.0,
        tasks=("classify", "encoder"),
        idle=with_frozen_vectors,
        inherited="default",
    )
    linear_rate: float = recorded(
        0.65,
        "The linear model's peak learning rate. Where it trains for longer, it is lower.",
        above=0,
        defaults={"pairs": 0.45},
        defaults_after={"vectors": 0.45, "lm": 0.45},
        if_missing=None,
    )
    linear_damping: float = recorded(
        8.0, "How much the linear model's commonest n-grams are slowed.", at_least=0, if_missing=0.0
    )
    momentum: float = option(
        float, 0.9, "For sgd and nesterov.", at_least=0, below=1, idle=_without_momentum
    )
    weight_decay: float = option(
        float,
        0.0,
        "Decoupled weight decay, as in AdamW. Biases are left out.",
        at_least=0,
        defaults={"lm": 0.1, "seq2seq": 0.1},
    )
    warmup_steps: int | None = _adjustable(
        int, None, "Steps over which the learning rate rises. Default: 5% of all.", at_least=0
    )
    decay: str = _adjustable(
        str, "linear", "How the learning rate falls to zero.", choices=("linear", "cosine", "none")
    )
    clip_norm: float = _adjustable(
        float,
        5.0,
        "The largest global norm of the gradient; 0 for no limit.",
        at_least=0,
        defaults={"lm": 1.0, "seq2seq": 1.0},
    )
    sparse_updates: bool = option(
        bool,
        True,
        "Update only the word vectors that a batch uses, and their optimizer state.",
        idle=lambda flags: flags.sparse_updates and _with_tied_table(flags),
    )
    monitor: str = option(
        str,
        "accuracy",
        "The validation metric that picks the best weights.",
        choices=tuple(dict.fromkeys(name for names in _MONITORS.values() for name in names)),
        defaults={
            **{choice: names[0] for choice, names in _MONITORS.items() if names[0] != "accuracy"},
            "balanced": "macro_f1",
        },
        idle=without_validation,
    )
    patience: int = _adjustable(
        int,
        3,
        "Stop after this many validations with no improvement; 0 for never.",
        at_least=0,
        idle=lambda flags: flags.patience and without_validation(flags),
    )
    early_stopping: bool = option(
        bool,
        False,
        "Let validation decide how long to train. --monitor and --patience turn this on.",
        if_missing=False,
        idle=lambda flags: flags.early_stopping and without_validation(flags),
    )
    eval_every: int | None = _adjustable(
        int,
        None,
        "Steps between validations. Default: one epoch, or several when --epochs is not given "
        "and the data is small.",
        at_least=1,
    )
    checkpoint_every: int = _adjustable(
        int, 1000, "Steps between checkpoints. Each validation saves one too.", at_least=1
    )
    refit: bool = option(
        bool,
        True,
        "Finish by also training on the rows that were held out for validation.",
        if_missing=False,
        tasks=("classify",),
        idle=lambda flags: flags.refit and _without_cut_rows(flags),
        inherited="default",
    )
    refit_from_scratch: bool = option(
        bool,
        False,
        "Refit by training again from the start, which takes twice as long.",
        if_missing=True,
        tasks=("classify",),
        idle=_without_refit,
        inherited="default",
    )
    folds: int | None = option(
        int,
        None,
        "Also cross-validate with this many folds, and audit the labels.",
        at_least=2,
        variants={("audit",): {"default": 10, "help": "The number of cross-validation folds."}},
        tasks=("classify",),
        estimator=False,
    )
    tune_seconds: int | None = option(
        int,
        None,
        "First spend this many seconds on a hyperparameter search.",
        at_least=1,
        if_missing=None,
        tasks=("classify",),
        idle=_cannot_tune,
        estimator=False,
    )
    seed: int = option(
        int,
        0,
        "Decides the split, first weights, batch order and dropout.",
        at_least=0,
        variants={
            ("generate",): {"help": "The same seed gives the same text."},
            ("audit",): {"help": "Decides the folds."},
        },
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "learning_rate", self.peak_learning_rate)

    @property
    def peak_learning_rate(self) -> float:
        return self.learning_rate or LEARNING_RATES[self.optimizer]


def _with_own_precision(flags: Any) -> str | None:
    if flags.precision == "float32" or not is_own(flags.model):
        return None
    return f"{arg('model')}={flags.model}, whose layers choose their own. Leave it out"


@dataclasses.dataclass(frozen=True)
class DeviceConfig(Section):
    device: str = _adjustable(
        str,
        "auto",
        "Where to compute; auto takes GPUs if any.",
        choices=("auto", "cpu", "gpu"),
        commands=(
            *("train", "evaluate", "predict", "score", "generate", "serve"),
            *("audit", "suggest", "compare", "filter", "drift", "embed"),
        ),
    )
    precision: str = _adjustable(
        str,
        "auto",
        "The arithmetic of training; auto takes 16 bits where the hardware has them.",
        choices=("auto", "float32", "bfloat16", "float16"),
        defaults={"module:Class": "float32"},
        idle=_with_own_precision,
    )
    replicas: int | None = _adjustable(
        int,
        None,
        "Devices that share each batch. Default: every GPU, or one CPU.",
        at_least=1,
        commands=("train", "evaluate"),
    )
    workers: int | None = _adjustable(
        int,
        None,
        "Try out a cluster with this many local CPU processes. Their ports listen on every "
        "interface with no authentication, so use a private network.",
        at_least=1,
        at_most=64,
        variants={
            ("predict", "score", "filter"): {
                "help": "How many cores to use. Default: all.",
                "at_most": 4096,
            }
        },
        estimator=False,
    )
    worker_timeout: float = _adjustable(
        float,
        300.0,
        "Stop if a worker is unreachable, or training makes no progress, for this many seconds.",
        at_least=1,
    )
    accumulate_steps: int = _adjustable(
        int,
        1,
        "Accumulate gradients over this many parts of a batch, to use less memory.",
        at_least=1,
    )
    compress_gradients: bool = _adjustable(bool, False, "Exchange gradients in float16.")

    def __post_init__(self) -> None:
        super().__post_init__()
        if (self.workers or 1) > 1 and ((self.replicas or 1) > 1 or self.device == "gpu"):
            other = f"{arg('device')}=gpu" if self.device == "gpu" else f"{arg('replicas')}"
            raise UserError(
                f"{arg('workers')} has one CPU replica in each worker.", f"Leave it or {other} out."
            )


@dataclasses.dataclass(frozen=True)
class ReportConfig(Section):
    report_texts: bool = _adjustable(
        bool, True, "Show example texts in report.html.", estimator=False
    )
