"""Every setting of a training run: its default, its limits and its help text."""

import dataclasses
import difflib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tfgcnn.errors import UserError
from tfgcnn.options import Option, Section, option
from tfgcnn.presets import PRESETS

MODEL_NAMES = ("text_cnn", "gate_cnn", "gate_cnn_nopadding")
LEARNING_RATES = {"adam": 5e-3, "sgd": 0.1, "nesterov": 0.1, "adadelta": 1.0}
DEFAULT_EPOCHS = 6
FEWEST_STEPS = 300


@dataclasses.dataclass(frozen=True)
class ChoiceConfig(Section):
    task: str = option(str, "classify", "The job to learn.", choices=("classify",))
    preset: str | None = option(
        str, None, "A named set of flags. Typed flags beat it.", choices=tuple(PRESETS)
    )


@dataclasses.dataclass(frozen=True)
class DataConfig(Section):
    train_data: str | None = option(
        Path, None, "A CSV file with a header. Default: a sample of film reviews."
    )
    valid_data: str | None = option(
        Path, None, "A CSV file for picking the best weights. Default: cut from the training data."
    )
    test_data: str | None = option(Path, None, "A CSV file to score the trained model on.")
    positive_data_file: str | None = option(
        Path, None, "A file of texts, one a line, to be labelled `positive`."
    )
    negative_data_file: str | None = option(
        Path, None, "A file of texts, one a line, to be labelled `negative`."
    )
    valid_fraction: float = option(
        float, 0.1, "Each label's share to hold out for validation.", at_least=0, below=1
    )
    text_column: str | None = option(
        str, None, "The column of texts. Default: the one that the run trained on, or `text`."
    )
    label_column: str | None = option(
        str, None, "The column of labels. Default: the one that the run trained on, or `label`."
    )
    encoding: str | None = option(
        str, None, "The files' encoding. Default: UTF-8, UTF-16 or Windows-1252, by their bytes."
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if (self.positive_data_file is None) != (self.negative_data_file is None):
            raise UserError("--positive_data_file and --negative_data_file go together. Give both.")
        if self.train_data and self.positive_data_file:
            raise UserError(
                "--train_data and --positive_data_file both name the training data. Give one."
            )
        try:
            "".encode(self.encoding or "utf-8")
        except (LookupError, UnicodeError):
            raise UserError(
                f"--encoding={self.encoding} is not valid. Give a name such as utf-8 or cp1252."
            ) from None


@dataclasses.dataclass(frozen=True)
class TextConfig(Section):
    vocab_size: int = option(int, 200_000, "Keep this many of the commonest words.", at_least=1)
    min_count: int = option(int, 1, "Words seen fewer times count as unknown.", at_least=1)
    max_length: int = option(int, 2048, "Cut each text after this many tokens.", at_least=1)


@dataclasses.dataclass(frozen=True)
class ModelConfig(Section):
    model: str = option(
        str, "gate_cnn", "The architecture.", choices=MODEL_NAMES, aliases={"TextCNN": "text_cnn"}
    )
    embedding_dim: int = option(int, 128, "The size of a word's vector.", at_least=1)
    filter_sizes: tuple[int, ...] = option(
        tuple, (1, 2, 3), "The widths of the parallel convolutions, in tokens.", at_least=1
    )
    num_filters: int = option(int, 128, "Channels for each width.", at_least=1)
    num_layers: int = option(
        int, 1, "Gated layers for each width. Those after the first are residual.", at_least=1
    )
    dropout: float = option(float, 0.5, "Dropout on the pooled features.", at_least=0, below=1)
    l2_reg_lambda: float = option(
        float, 0.0, "Adds this times half the output weights' squared norm to the loss.", at_least=0
    )
    max_norm: float = option(
        float, 0.0, "The largest norm of a label's output weights; 0 for no limit.", at_least=0
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.model == "text_cnn" and self.num_layers != 1:
            raise UserError(
                "--num_layers does not apply to text_cnn, which has one layer. "
                "Leave it out, or use --model=gate_cnn."
            )


@dataclasses.dataclass(frozen=True)
class TrainConfig(Section):
    batch_size: int = option(int, 64, "Texts in a step, over all replicas together.", at_least=1)
    epochs: int | None = option(
        int,
        None,
        f"Passes over the data. Default: as many as --max_steps needs, or else {DEFAULT_EPOCHS}, "
        f"or on small data enough for {FEWEST_STEPS} steps.",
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
    momentum: float = option(float, 0.9, "For sgd and nesterov.", at_least=0, below=1)
    weight_decay: float = option(
        float,
        0.0,
        "Decoupled decay of all weights but biases, per unit of learning rate.",
        at_least=0,
    )
    warmup_steps: int | None = option(
        int, None, "Steps over which the learning rate rises. Default: 5% of all.", at_least=0
    )
    decay: str = option(
        str, "linear", "How the learning rate falls to zero.", choices=("linear", "cosine", "none")
    )
    clip_norm: float = option(
        float, 5.0, "The largest global norm of the gradient; 0 for no limit.", at_least=0
    )
    sparse_updates: bool = option(
        bool, True, "Update only the word vectors that a batch uses, and their optimizer state."
    )
    monitor: str = option(
        str,
        "accuracy",
        "The validation metric that picks the best weights.",
        choices=("accuracy", "macro_f1", "loss"),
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


SECTIONS: dict[str, type[Section]] = {
    "choice": ChoiceConfig,
    "data": DataConfig,
    "text": TextConfig,
    "model": ModelConfig,
    "training": TrainConfig,
    "devices": DeviceConfig,
}
OPTIONS: dict[str, Option] = {
    name: declared for section in SECTIONS.values() for name, declared in section.options().items()
}


@dataclasses.dataclass(frozen=True)
class Config:
    """The resolved settings of one run."""

    choice: ChoiceConfig
    data: DataConfig
    text: TextConfig
    model: ModelConfig
    training: TrainConfig
    devices: DeviceConfig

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
    sections: dict[str, Any] = {
        topic: section(**{name: values[name] for name in section.options() if name in values})
        for topic, section in SECTIONS.items()
    }
    return Config(**sections)


def resolve(typed: Mapping[str, Any]) -> Config:
    """Lays the user's settings over their preset's, and those over the defaults."""
    preset = ChoiceConfig(preset=typed.get("preset")).preset
    config = from_flat({**(PRESETS[preset] if preset else {}), **typed})
    refuse_idle_flags(typed, config)
    return config


def refuse_idle_flags(typed: Mapping[str, Any], config: Config) -> None:
    """Raises for a flag that the user gave but that the other settings leave without effect."""
    data, optimizer = config.data, config.training.optimizer
    idle = {}
    if optimizer not in ("sgd", "nesterov"):
        idle["momentum"] = f"--optimizer={optimizer}. Leave it out, or use sgd or nesterov"
    if data.valid_data:
        idle["valid_fraction"] = "a run with --valid_data. Leave one of them out"
    elif not data.valid_fraction:
        reason = "a run with --valid_fraction=0. Leave one of them out"
        idle.update(monitor=reason)
        if config.training.patience:
            idle.update(patience=reason)
    if not (data.train_data or data.valid_data or data.test_data):
        reason = "a run that reads no table. Give --train_data, or leave it out"
        idle.update(text_column=reason, label_column=reason)
        if not data.positive_data_file:
            idle["encoding"] = "the sample. Give --train_data, or leave it out"
    for name, reason in idle.items():
        if name in typed:
            raise UserError(f"--{name} does not apply to {reason}.")


def unknown_flag(name: str, known: list[str]) -> UserError:
    close = difflib.get_close_matches(name, known, n=1)
    advice = f"Did you mean --{close[0]}?" if close else "--helpfull lists them."
    return UserError(f"There is no flag --{name}. {advice}")
