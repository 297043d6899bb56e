"""Every setting of a training run: its default, its limits and its help text."""

import dataclasses
import difflib
import functools
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tfgcnn.base.errors import UserError
from tfgcnn.settings.idle_flags import refuse_idle_flags
from tfgcnn.settings.options import Option, Section, as_typed, option
from tfgcnn.settings.presets import PRESETS

CONVOLUTIONAL = ("text_cnn", "gate_cnn", "gate_cnn_nopadding")
MODEL_NAMES = {
    "classify": (*CONVOLUTIONAL, "lstm"),
    "lm": ("gate_cnn", "lstm"),
    "seq2seq": ("gate_cnn", "lstm"),
}
LEARNING_RATES = {"adam": 5e-3, "sgd": 0.1, "nesterov": 0.1, "adadelta": 1.0}
# By task: the epochs, and the fewest steps on small data.
USUAL_LENGTHS = {"classify": (4, 100), "lm": (6, 300), "seq2seq": (10, 1000)}
MOST_BEAMS = 256
IN_MEMORY = "<rows in memory>"  # What a run records as the path of such data.
VALID_FRACTION = 0.1
MOST_VALID_TOKENS = 200_000
MOST_VALID_TRANSLATIONS = 2000
SMALL_CORPUS_TOKENS = 10_000
WIDEST_PRETRAINED = 256
# The flags that, two together, take the place of --train_data.
TWO_FILES = (("positive_data_file", "negative_data_file"), ("source_file", "target_file"))

# By a classifier's target, or else by task.
_MONITORS = {
    "label": ("accuracy", "macro_f1", "loss"),
    "soft": ("accuracy", "macro_f1", "loss"),
    "multi_label": ("loss", "micro_f1", "macro_f1"),
    "number": ("loss", "rmse", "pearson"),
    "lm": ("loss", "perplexity"),
    "seq2seq": ("token_error_rate", "exact_match", "bleu", "loss", "perplexity"),
}

_classify_option = functools.partial(option, tasks=("classify",))
_lm_option = functools.partial(option, tasks=("lm",))
_seq2seq_option = functools.partial(option, tasks=("seq2seq",))
_rows_option = functools.partial(option, tasks=("classify", "seq2seq"))
_writer_option = functools.partial(option, tasks=("lm", "seq2seq"))
_gated_option = functools.partial(_writer_option, models=("gate_cnn",))


@dataclasses.dataclass(frozen=True)
class ChoiceConfig(Section):
    task: str = option(
        str,
        "classify",
        "The job to learn; lm is a language model, and seq2seq a translator.",
        choices=tuple(MODEL_NAMES),
    )
    preset: str | None = option(
        str, None, "A named set of flags. Typed flags beat it.", choices=tuple(PRESETS)
    )


@dataclasses.dataclass(frozen=True)
class DataConfig(Section):
    train_data: str | None = option(
        Path,
        None,
        "A table or text file, a folder, a glob, or tfds:NAME[/CONFIG][:SPLIT]. "
        "Default: a sample of film reviews.",
    )
    valid_data: str | None = option(
        Path, None, "Data for picking the best weights. Default: cut from the training data."
    )
    test_data: str | None = option(Path, None, "Data to score the trained model on.")
    positive_data_file: str | None = _classify_option(
        Path, None, "A file of texts, one a line, to be labelled `positive`."
    )
    negative_data_file: str | None = _classify_option(
        Path, None, "A file of texts, one a line, to be labelled `negative`."
    )
    source_file: str | None = _seq2seq_option(Path, None, "A file of source texts, one a line.")
    target_file: str | None = _seq2seq_option(Path, None, "Their targets, line for line.")
    valid_fraction: float | None = option(
        float,
        None,
        "The share to hold out for validation: of each label, or the tail of a corpus. "
        f"Default: {VALID_FRACTION}, but at most {MOST_VALID_TOKENS:,} tokens of a corpus, or "
        f"{MOST_VALID_TRANSLATIONS:,} rows for seq2seq.",
        at_least=0,
        below=1,
    )
    text_column: str | None = option(
        str,
        None,
        "The column of texts, by name or position from 1; a,b joins several. "
        "Default: the run's own, or the one that its name or content points to.",
    )
    pair_column: str | None = _classify_option(
        str, None, "The column of second texts, if each row is a pair."
    )
    label_column: str | None = _rows_option(
        str,
        None,
        "The column of labels or targets, given and found as the texts' is. With multi_label or "
        "soft, a,b,c is a column for each label.",
    )
    label_separator: str | None = _classify_option(
        str,
        None,
        "What joins the labels of a multi_label cell. Default: the run's own, or the first of "
        "pipe, semicolon and comma that occurs.",
    )
    encoding: str | None = option(
        str, None, "The files' encoding. Default: found from their bytes."
    )
    data_dir: str | None = option(
        Path, None, "Where tfds: data sets are kept. Default: the run's own, or that of TFDS."
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        for first, second in TWO_FILES:
            if (getattr(self, first) is None) != (getattr(self, second) is None):
                raise UserError(f"--{first} and --{second} go together. Give both.")
            if self.train_data and getattr(self, first):
                raise UserError(
                    f"--train_data and --{first} both name the training data. Give one."
                )
        try:
            "".encode(self.encoding or "utf-8")
        except (LookupError, UnicodeError):
            raise UserError(
                f"--encoding={self.encoding} is not valid. Give a name such as utf-8 or cp1252."
            ) from None


@dataclasses.dataclass(frozen=True)
class TargetConfig(Section):
    target: str = _classify_option(
        str,
        "label",
        "What to predict: one label, any number of them, a probability for each, or a number.",
        choices=("label", "multi_label", "soft", "number"),
    )
    class_weight: str = _classify_option(
        str,
        "none",
        "With balanced, a rare label counts as much as a common one.",
        choices=("none", "balanced"),
    )
    calibrate: bool = _classify_option(
        bool, True, "Fit the temperature, and the linear path's weight, on the validation data."
    )
    threshold: float = _classify_option(
        float,
        0.0,
        "Give no label whose probability is below this. For multi_label, 0 takes the tuned ones.",
        at_least=0,
        at_most=1,
    )
    beam_size: int = _seq2seq_option(
        int, 4, "How many outputs the search keeps; 1 is greedy.", at_least=1, at_most=MOST_BEAMS
    )
    max_new_tokens: int | None = _seq2seq_option(
        int,
        None,
        "Stop an output after this many tokens. Default: twice the longest training target.",
        at_least=1,
    )


@dataclasses.dataclass(frozen=True)
class TextConfig(Section):
    tokens: str = option(
        str,
        "word",
        "What a token is: a lower-case word or symbol, a character, or a run between spaces.",
        choices=("word", "char", "whitespace"),
    )
    vocab_size: int = option(int, 200_000, "Keep this many of the commonest words.", at_least=1)
    min_count: int | None = option(
        int,
        None,
        "Words seen fewer times count as unknown. Default: 1; for lm with --tokens=word and "
        f"over {SMALL_CORPUS_TOKENS:,} tokens, 2.",
        at_least=1,
    )
    max_length: int = _rows_option(
        int, 2048, "Cut each text after this many tokens.", at_least=1, defaults={"seq2seq": 256}
    )
    seq_len: int = _lm_option(int, 64, "Tokens in a training window.", at_least=1)
    context: str = _lm_option(
        str,
        "stream",
        "Whether a token is predicted from the lines before it too, or from its own line alone.",
        choices=("stream", "line"),
    )


@dataclasses.dataclass(frozen=True)
class ModelConfig(Section):
    model: str = option(
        str,
        "gate_cnn",
        "The architecture; lm and seq2seq take gate_cnn or lstm.",
        choices=tuple(dict.fromkeys(name for names in MODEL_NAMES.values() for name in names)),
        aliases={"TextCNN": "text_cnn"},
    )
    embedding_dim: int = option(
        int,
        128,
        f"The size of a token's vector. --embeddings brings its own, up to {WIDEST_PRETRAINED}.",
        at_least=1,
    )
    subwords: bool = _classify_option(
        bool, True, "Add vectors of a word's runs of 3 to 5 characters to its own."
    )
    linear_path: bool = _classify_option(
        bool, True, "Add the scores of a linear model on word and character n-grams."
    )
    max_ngrams: int | None = _classify_option(
        int,
        None,
        "The most n-grams in the linear path. Default: a million, or fewer with many labels.",
        at_least=1,
    )
    embeddings: str | None = _classify_option(
        Path,
        None,
        "Pretrained vectors: a word2vec, GloVe or fastText .vec file, or a Hugging Face model as "
        "hf:NAME or a folder.",
    )
    tune_embeddings: bool = _classify_option(
        bool, True, "Learn a correction to add to the pretrained vectors."
    )
    extra_words: int = _classify_option(
        int, 50_000, "The most pretrained vectors to keep that no training word uses.", at_least=0
    )
    init_from: str | None = _classify_option(
        Path, None, "A run to start from: a gate_cnn language model, or an earlier classifier."
    )
    filter_sizes: tuple[int, ...] = option(
        tuple,
        (1, 2, 3),
        "The widths of the parallel convolutions; for lm and seq2seq, of the layers in turn.",
        at_least=1,
        defaults={"lm": (3,), "seq2seq": (3,)},
        models=CONVOLUTIONAL,
    )
    num_filters: int = option(
        int, 128, "Channels for each width or layer, or LSTM units in each direction.", at_least=1
    )
    num_layers: int = option(
        int,
        1,
        "Gated or LSTM layers, one on top of the other.",
        at_least=1,
        defaults={"lm": 4, "seq2seq": 4, "lm with lstm": 2, "seq2seq with lstm": 2},
    )
    dropout: float = option(
        float,
        0.5,
        "Dropout on the pooled features; for lm and seq2seq, on token vectors and layers' outputs.",
        at_least=0,
        below=1,
        defaults={"lm": 0.15, "seq2seq": 0.1},
    )
    l2_reg_lambda: float = _classify_option(
        float, 0.0, "Adds this times half the output weights' squared norm to the loss.", at_least=0
    )
    max_norm: float = _classify_option(
        float, 0.0, "The largest norm of a label's output weights; 0 for no limit.", at_least=0
    )
    token_dropout: float = _writer_option(
        float, 0.0, "The share of input tokens that training hides.", at_least=0, below=1
    )
    tie_embeddings: bool = _writer_option(
        bool, True, "Use one table of vectors to read tokens and to predict them."
    )
    adaptive_cutoffs: tuple[int, ...] = _writer_option(
        tuple,
        (2000, 10_000, 50_000),
        "The frequency ranks at which the adaptive softmax starts a cluster; 0 for a full softmax.",
        at_least=0,
    )
    dilations: tuple[int, ...] = _gated_option(
        tuple,
        (1,),
        "The distance between a convolution's taps, for each layer in turn.",
        at_least=1,
    )
    bottleneck: int = _gated_option(
        int, 0, "Narrow to this many channels round each convolution; 0 for not.", at_least=0
    )
    residual_every: int = _lm_option(
        int, 1, "Layers in a residual block.", at_least=1, models=("gate_cnn",)
    )
    gate: str = _gated_option(str, "sigmoid", "The gate's function.", choices=("sigmoid", "silu"))
    normalisation: str = _gated_option(
        str,
        "layer",
        "Normalise each layer's input, or its weights.",
        choices=("layer", "weight", "none"),
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.embeddings and self.init_from:
            raise UserError("--embeddings and --init_from both bring word vectors. Give one.")
        cutoffs = self.adaptive_cutoffs
        if list(cutoffs) != sorted(set(cutoffs)):
            raise UserError(
                f"--adaptive_cutoffs={as_typed(cutoffs)} is not valid. Give rising numbers."
            )


@dataclasses.dataclass(frozen=True)
class TrainConfig(Section):
    batch_size: int = option(
        int,
        64,
        "Texts or windows in a step, over all replicas together.",
        at_least=1,
        defaults={"lm": 16, "seq2seq": 128},
    )
    epochs: int | None = option(
        int,
        None,
        "Passes over the data. Default: as many as --max_steps needs, or else "
        + "; ".join(
            f"for {task} {epochs}, or on small data enough for {steps} steps"
            for task, (epochs, steps) in USUAL_LENGTHS.items()
        )
        + ".",
        at_least=1,
    )
    max_steps: int | None = option(int, None, "Train for at most this many steps.", at_least=1)
    optimizer: str = option(str, "adam", "The update rule.", choices=tuple(LEARNING_RATES))
    learning_rate: float | None = option(
        float,
        None,
        "The peak learning rate. Default: "
        + ", ".join(f"{rate:g} for {name}" for name, rate in LEARNING_RATES.items())
        + ".",
        above=0,
    )
    scale_learning_rate: str = option(
        str,
        "none",
        "Multiply the rate by the number of replicas, or its root, for a batch that grows with it.",
        choices=("none", "linear", "sqrt"),
    )
    embedding_rate: float = _classify_option(
        float,
        3.0,
        "The word vectors' learning rate, as a multiple of the other weights'. "
        "--embeddings and --init_from lower it.",
        above=0,
        defaults={"multi_label": 1.0},
    )
    momentum: float = option(float, 0.9, "For sgd and nesterov.", at_least=0, below=1)
    weight_decay: float = option(
        float,
        0.0,
        "Decoupled decay of all weights but biases, per unit of learning rate.",
        at_least=0,
        defaults={"lm": 0.1, "seq2seq": 0.1},
    )
    warmup_steps: int | None = option(
        int, None, "Steps over which the learning rate rises. Default: 5% of all.", at_least=0
    )
    decay: str = option(
        str, "linear", "How the learning rate falls to zero.", choices=("linear", "cosine", "none")
    )
    clip_norm: float = option(
        float,
        5.0,
        "The largest global norm of the gradient; 0 for no limit.",
        at_least=0,
        defaults={"lm": 1.0, "seq2seq": 1.0},
    )
    sparse_updates: bool = option(
        bool, True, "Update only the word vectors that a batch uses, and their optimizer state."
    )
    monitor: str = option(
        str,
        "accuracy",
        "The validation metric that picks the best weights.",
        choices=tuple(dict.fromkeys(name for names in _MONITORS.values() for name in names)),
        defaults={
            **{
                target_type: names[0]
                for target_type, names in _MONITORS.items()
                if names[0] != "accuracy"
            },
            "balanced": "macro_f1",
        },
    )
    patience: int = option(
        int, 3, "Stop after this many validations in a row with no gain; 0 for never.", at_least=0
    )
    eval_every: int | None = option(
        int,
        None,
        "Steps between validations. Default: one epoch, or several when --epochs is not given "
        "and the data is small.",
        at_least=1,
    )
    checkpoint_every: int = option(
        int, 1000, "Steps between checkpoints. Each validation saves one too.", at_least=1
    )
    refit: bool = _classify_option(
        bool,
        True,
        "When validation rows were cut from the training data, end by training anew on all rows.",
    )
    folds: int | None = _classify_option(
        int, None, "Also cross-validate, on this many parts of the training data.", at_least=2
    )
    seed: int = option(
        int, 0, "Decides the split, first weights, batch order and dropout.", at_least=0
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "learning_rate", self.peak_learning_rate)

    @property
    def peak_learning_rate(self) -> float:
        return self.learning_rate or LEARNING_RATES[self.optimizer]


@dataclasses.dataclass(frozen=True)
class DeviceConfig(Section):
    device: str = option(
        str, "auto", "Where to compute; auto takes GPUs if any.", choices=("auto", "cpu", "gpu")
    )
    precision: str = option(
        str,
        "auto",
        "The arithmetic of training; auto takes 16 bits where the hardware has them.",
        choices=("auto", "float32", "bfloat16", "float16"),
    )
    replicas: int | None = option(
        int, None, "Devices that share each batch. Default: every GPU, or one CPU.", at_least=1
    )
    workers: int | None = option(
        int,
        None,
        "Start this many worker processes on this machine's CPU, to try out a cluster. Their ports "
        "listen on every interface with no authentication, so use a private network.",
        at_least=1,
        at_most=64,
    )
    worker_timeout: float = option(
        float,
        300.0,
        "End the job when a worker is missing, or none gets on, for this many seconds.",
        at_least=1,
    )
    accumulate_steps: int = option(
        int, 1, "Take each replica's rows in this many parts, to use less memory.", at_least=1
    )
    compress_gradients: bool = option(bool, False, "Exchange gradients in float16.")

    def __post_init__(self) -> None:
        super().__post_init__()
        if (self.workers or 1) > 1 and ((self.replicas or 1) > 1 or self.device == "gpu"):
            other = "--device=gpu" if self.device == "gpu" else "--replicas"
            raise UserError(
                f"--workers has one CPU replica in each worker. Leave it or {other} out."
            )


@dataclasses.dataclass(frozen=True)
class ReportConfig(Section):
    report_texts: bool = option(
        bool, True, "Show texts in report.html: the surest mistakes, or samples."
    )


SECTIONS: dict[str, type[Section]] = {
    "choice": ChoiceConfig,
    "data": DataConfig,
    "target": TargetConfig,
    "text": TextConfig,
    "model": ModelConfig,
    "training": TrainConfig,
    "devices": DeviceConfig,
    "report": ReportConfig,
}
OPTIONS: dict[str, Option] = {
    name: declared for section in SECTIONS.values() for name, declared in section.options().items()
}


@dataclasses.dataclass(frozen=True)
class Config:
    """The resolved settings of one run."""

    choice: ChoiceConfig
    data: DataConfig
    target: TargetConfig
    text: TextConfig
    model: ModelConfig
    training: TrainConfig
    devices: DeviceConfig
    report: ReportConfig

    def __post_init__(self) -> None:
        task = self.choice.task
        kind = self.target.target if task == "classify" else task
        owner = "task" if kind in (task, "label") else "target"
        for flag, value, fitting, choice in (
            ("model", self.model.model, MODEL_NAMES[task], "task"),
            ("monitor", self.training.monitor, _MONITORS[kind], owner),
        ):
            if value not in fitting:
                raise UserError(
                    f"--{flag}={value} does not apply to --{choice}={self.flat()[choice]}. "
                    f"Give one of {', '.join(fitting)}, or another --{choice}."
                )
        if self.model.model == "text_cnn" and self.model.num_layers != 1:
            raise UserError(
                "--num_layers does not apply to text_cnn, which has one layer. "
                "Leave it out, or use --model=gate_cnn."
            )

    @property
    def target_type(self) -> str:
        """What the data's label cells hold, as `ReadOptions` names it."""
        return {"lm": "none", "seq2seq": "sequence"}.get(self.choice.task, self.target.target)

    @property
    def pairs(self) -> bool:
        return self.data.pair_column is not None

    def flat(self) -> dict[str, Any]:
        """Every setting under its flag's name."""
        sections = dataclasses.asdict(self).values()
        return {name: value for section in sections for name, value in section.items()}


def parse_flag(name: str, value: Any) -> Any:
    if name not in OPTIONS:
        raise unknown_flag(name, list(OPTIONS))
    return OPTIONS[name].parse(name, value)


def from_flat(values: Mapping[str, Any]) -> Config:
    """The inverse of `Config.flat`. Settings left out take their defaults."""
    values = {name: parse_flag(name, value) for name, value in values.items()}
    weighting, target, task, model = (
        values.get(choice, OPTIONS[choice].default)
        for choice in ("class_weight", "target", "task", "model")
    )
    for chosen in (f"{task} with {model}", task, target, weighting):  # The earlier one wins.
        for name, declared in OPTIONS.items():
            if chosen in declared.defaults:
                values.setdefault(name, declared.defaults[chosen])
    sections: dict[str, Any] = {
        topic: section(**{name: values[name] for name in section.options() if name in values})
        for topic, section in SECTIONS.items()
    }
    return Config(**sections)


def resolve(
    typed: Mapping[str, Any], implied: Mapping[str, Any] | None = None, checked: bool = True
) -> Config:
    """Lays the user's settings over those that they imply, their preset's, and the defaults."""
    choice = ChoiceConfig(**{name: typed[name] for name in ChoiceConfig.options() if name in typed})
    preset = PRESETS[choice.preset] if choice.preset else {}
    if preset and "task" in typed and choice.task != preset.get("task", "classify"):
        raise UserError(
            f"--preset={choice.preset} does not apply to --task={choice.task}. Leave one out."
        )
    config = from_flat({**preset, **(implied or {}), **typed})
    if checked:
        refuse_idle_flags({name: OPTIONS[name] for name in typed}, config)
    return config


def unknown_flag(name: str, known: list[str]) -> UserError:
    close = difflib.get_close_matches(name, known, n=1)
    advice = f"Did you mean --{close[0]}?" if close else "--helpfull lists them."
    return UserError(f"There is no flag --{name}. {advice}")
