"""All the flags together: a run's resolved settings, and which flags each command takes."""

import dataclasses
import difflib
import functools
import types
from collections.abc import Iterable, Mapping
from typing import Any

from tfgcnn.base.errors import UserError, arg
from tfgcnn.settings import catalog
from tfgcnn.settings.command_flags import COMMAND_FLAGS
from tfgcnn.settings.data_flags import DataConfig
from tfgcnn.settings.model_flags import NO_START, ModelConfig
from tfgcnn.settings.options import AS_DEFAULT, Option, Section
from tfgcnn.settings.own_network import is_own
from tfgcnn.settings.presets import PRESETS
from tfgcnn.settings.task_flags import FEWEST_TEXTS, ChoiceConfig, TargetConfig, TextConfig
from tfgcnn.settings.teacher_flags import TeacherConfig, has_teacher
from tfgcnn.settings.training_flags import DeviceConfig, ReportConfig, TrainConfig

SECTIONS: dict[str, type[Section]] = {
    "choice": ChoiceConfig,
    "data": DataConfig,
    "target": TargetConfig,
    "text": TextConfig,
    "model": ModelConfig,
    "teacher": TeacherConfig,
    "training": TrainConfig,
    "devices": DeviceConfig,
    "report": ReportConfig,
}
# Those that a run records.
OPTIONS: dict[str, Option] = {
    name: declared for section in SECTIONS.values() for name, declared in section.options().items()
}
FLAGS = {**OPTIONS, **COMMAND_FLAGS}


@dataclasses.dataclass(frozen=True)
class Config:
    """The resolved settings of one run."""

    choice: ChoiceConfig
    data: DataConfig
    target: TargetConfig
    text: TextConfig
    model: ModelConfig
    teacher: TeacherConfig
    training: TrainConfig
    devices: DeviceConfig
    report: ReportConfig

    def __post_init__(self) -> None:
        target = self.target.target
        monitors = self.task.monitors or catalog.TARGETS[target].monitors
        owner = "task" if self.task.monitors or target == "label" else "target"
        models = [*self.task.models]
        if is_own(self.model.model) and self.choice.task == "classify":
            models.append(self.model.model)
        for flag, value, fitting, choice in (
            ("model", self.model.model, models, "task"),
            ("monitor", self.training.monitor, monitors, owner),
        ):
            if value not in fitting:
                raise UserError(
                    f"{arg(flag)}={value} does not apply to {arg(choice)}={self.flat()[choice]}.",
                    f"Give one of {', '.join(fitting)}, or another {arg(choice)}.",
                )
        if self.text.tokens == "subword" and self.choice.task in ("classify", "encoder"):
            raise UserError(
                f"{arg('tokens')}=subword is for {arg('task')}=lm and {arg('task')}=seq2seq.",
                "Leave it out: a classifier already reads the parts of words.",
            )
        if self.model.num_layers != 1 and not self._architecture.stacks:
            raise UserError(
                f"{arg('num_layers')} does not apply to {self.model.model}, whose depth is fixed.",
                f"Leave it out, or use {arg('model')}=gate_cnn.",
            )

    @property
    def task(self) -> catalog.Task:
        return catalog.TASKS[self.choice.task]

    @property
    def _architecture(self) -> catalog.Model:
        name = self.model.model
        return self.task.models.get(name, catalog.Model(name, convolutional=False, stacks=False))

    @property
    def target_type(self) -> str:
        """What the data's label cells hold, as `ReadOptions` names it."""
        return self.task.target_type or catalog.TARGETS[self.target.target].type

    @property
    def pairs(self) -> bool:
        return self.data.pair_column is not None

    @property
    def has_teacher(self) -> bool:
        return has_teacher(self.teacher) or self.choice.task == "encoder"

    @property
    def has_labelled_rows(self) -> bool:
        """False for a run that learns from --label_names alone."""
        given = self.data.train_data or self.data.positive_data_file
        return bool(given or not self.teacher.label_names)

    @property
    def least_holders(self) -> int:
        """How many different texts hold whatever is stored. Only a classifier counts them."""
        if self.choice.task != "classify" or not self.text.near_copies:
            return 1
        return self.text.min_count or FEWEST_TEXTS

    def parallel_branches(self, training: bool) -> int:
        """How many of the model's ops are better run side by side than split over the cores."""
        if self.choice.task in ("classify", "encoder"):
            # Any has two: an LSTM its directions, and one convolution the work on text beside it.
            return max(len(self.model.filter_sizes), 2) if self._architecture.convolutional else 2
        if not training:
            return 1
        if self.choice.task == "seq2seq":
            return 2
        # The two halves of a batch, unless its products are large enough to split well.
        positions = self.training.batch_size * self.text.seq_len
        return 2 if positions * self.model.num_filters <= 1 << 19 else 1

    def flat(self) -> dict[str, Any]:
        """Every setting under its flag's name."""
        sections = dataclasses.asdict(self).values()
        return {name: value for section in sections for name, value in section.items()}


@functools.cache
def flags_of(command: str) -> Mapping[str, Option]:
    taken = {name: declared.for_command(command) for name, declared in FLAGS.items()}
    if command == "pretrain":  # It is train with --task=encoder.
        taken = {
            name: taken[name] or declared
            for name, declared in flags_of("train").items()
            if name not in ("task", "preset", "model")
            and "encoder" in (declared.tasks or catalog.TASKS)
        }
    return {name: declared for name, declared in taken.items() if declared}


# What steers a language model's sampling, in the order in which its export takes them.
GENERATION = {
    name: flags_of("generate")[name]
    for name in ("max_new_tokens", "temperature", "sample_top_k", "sample_top_p", "seed")
}


def parse_flag(name: str, value: Any) -> Any:
    if name not in OPTIONS:
        raise unknown_flag(name, list(OPTIONS))
    return OPTIONS[name].parse(name, value)


def from_flat(values: Mapping[str, Any]) -> Config:
    """The inverse of `Config.flat`. Settings left out take their defaults."""
    values = {name: parse_flag(name, value) for name, value in values.items()}
    weighting, target, task, model, optimizer = (
        values.get(choice, OPTIONS[choice].default)
        for choice in ("class_weight", "target", "task", "model", "optimizer")
    )
    tokens = values.get("tokens") or OPTIONS["tokens"].defaults.get(task, OPTIONS["tokens"].default)
    pairs = [] if values.get("pair_column") is None else ["pairs"]
    with_model = "module:Class" if is_own(model) else f"{task} with {model}"
    choices = *pairs, with_model, f"{task} with {optimizer}", task, target, weighting
    for chosen in (*choices, tokens):  # The earlier one wins.
        for name, declared in OPTIONS.items():
            if chosen in declared.defaults:
                values.setdefault(name, declared.defaults[chosen])
    sections: dict[str, Any] = {
        topic: section(**{name: values[name] for name in section.options() if name in values})
        for topic, section in SECTIONS.items()
    }
    return Config(**sections)


def from_stored(values: Mapping[str, Any]) -> Config:
    """For a run's record, which lacks the flags that were added after it was written."""
    missing = {name: declared.if_missing for name, declared in OPTIONS.items()}
    values = {**{name: x for name, x in missing.items() if x is not AS_DEFAULT}, **values}
    values["init_from"] = values.get("init_from") or NO_START
    if values["linear_rate"] is None:  # Formats 1 and 2 took it from the length of training.
        values["linear_rate"] = 0.45 if values["base_epochs"] > 3 else 0.65
    return from_flat(values)


def resolve(
    typed: Mapping[str, Any], implied: Mapping[str, Any] | None = None, checked: bool = True
) -> Config:
    """Lays the user's settings over those that they imply, their preset's, and the defaults."""
    choice = ChoiceConfig(**{name: typed[name] for name in ChoiceConfig.options() if name in typed})
    preset = PRESETS[choice.preset] if choice.preset else {}
    if preset and "task" in typed and choice.task != preset.get("task", "classify"):
        raise UserError(
            f"{arg('preset')}={choice.preset} does not apply to {arg('task')}={choice.task}.",
            "Leave one out.",
        )
    stops_early = "monitor" in typed or bool(parse_flag("patience", typed.get("patience", 0)))
    flags = {"early_stopping": stops_early, **preset, **(implied or {}), **typed}
    if flags.get("task") == "lm":
        flags.setdefault("dropout_is_given", "dropout" in flags)
    config = from_flat(flags)
    if checked:
        refuse_idle_flags(typed, config)
    return config


def refuse_misfits(typed: Iterable[str], config: Config) -> None:
    """Refuses a flag that is for another task, model or target."""
    task, model = config.choice.task, config.model.model
    for name in typed:
        declared = FLAGS[name]
        if not declared.commands:
            raise unknown_flag(name, list(flags_of("train")))
        if declared.tasks and task not in declared.tasks:
            owners = " or ".join(f"{arg('task')}={other}" for other in declared.tasks)
            raise UserError(
                f"{arg(name)} does not apply to {arg('task')}={task}, only to {owners}."
            )
        if declared.models and model not in declared.models:
            raise UserError(
                f"{arg(name)} does not apply to {arg('model')}={model}.", "Leave it out."
            )
        if declared.target_types and config.target_type not in declared.target_types:
            raise UserError(
                f"{arg(name)} does not apply to {arg('target')}={config.target.target}, only to "
                f"{' and '.join(declared.target_types)}.",
                "Leave it out.",
            )


def refuse_idle_flags(typed: Mapping[str, Any], config: Config) -> None:
    """Also refuses a flag that the others leave without effect."""
    refuse_misfits(typed, config)
    flags = types.SimpleNamespace(**config.flat())
    for name in typed:
        if reason := OPTIONS[name].idle(flags):
            raise UserError(f"{arg(name)} does not apply to {reason}.")


def unknown_flag(name: str, known: list[str]) -> UserError:
    close = difflib.get_close_matches(name, known, n=1)
    advice = (
        f"Did you mean {arg(close[0])}?" if close else "`tfgcnn COMMAND --helpfull` lists them."
    )
    return UserError(f"There is no flag {arg(name)}.", advice)
