"""Refusing a flag that the user gave but that the other settings leave without effect."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

from tfgcnn.base.errors import UserError
from tfgcnn.settings.options import Option

if TYPE_CHECKING:
    from tfgcnn.settings.config import Config

# The only targets that these flags of a classifier fit.
_TARGETS = {
    "label_separator": ("multi_label",),
    "class_weight": ("label", "soft"),
    "threshold": ("label", "soft", "multi_label"),
    "top_k": ("label", "soft", "multi_label"),
    "positive_data_file": ("label", "soft"),
    "negative_data_file": ("label", "soft"),
}


def refuse_idle_flags(typed: Mapping[str, Option], config: "Config") -> None:
    refuse_misfits(typed, config)
    for name, reason in _idle(config).items():
        if name in typed:
            raise UserError(f"--{name} does not apply to {reason}.")


def refuse_misfits(typed: Mapping[str, Option], config: "Config") -> None:
    task, model = config.choice.task, config.model.model
    for name, declared in typed.items():
        if declared.tasks and task not in declared.tasks:
            owners = " or ".join(f"--task={other}" for other in declared.tasks)
            raise UserError(f"--{name} does not apply to --task={task}, only to {owners}.")
        if declared.models and model not in declared.models:
            raise UserError(f"--{name} does not apply to --model={model}. Leave it out.")
        if name in _TARGETS and config.target_type not in _TARGETS[name]:
            raise UserError(
                f"--{name} does not apply to --target={config.target_type}, only to "
                f"{' and '.join(_TARGETS[name])}. Leave it out."
            )


def _idle(config: "Config") -> dict[str, str]:
    data, optimizer = config.data, config.training.optimizer
    idle = {}
    if optimizer not in ("sgd", "nesterov"):
        idle["momentum"] = f"--optimizer={optimizer}. Leave it out, or use sgd or nesterov"
    if (
        config.choice.task == "lm"
        and config.model.tie_embeddings
        and config.training.sparse_updates
    ):
        idle["sparse_updates"] = "a tied table, which is updated whole. Add --notie_embeddings"
    model, training = config.model, config.training
    if not model.linear_path:
        idle["max_ngrams"] = "a run with no linear path. Add --linear_path, or leave it out"
    if not model.embeddings:
        reason = "a run without --embeddings. Give that, or leave it out"
        idle.update(extra_words=reason, tune_embeddings=reason)
    elif not model.tune_embeddings:
        idle["embedding_rate"] = "frozen vectors. Leave it or --notune_embeddings out"
        if model.subwords:
            idle["subwords"] = idle["embedding_rate"]
    if data.valid_data:
        idle["valid_fraction"] = "a run with --valid_data. Leave one of them out"
        if training.refit:
            idle["refit"] = "a run with --valid_data, which is never trained on. Leave it out"
    elif data.valid_fraction == 0:
        reason = "a run with --valid_fraction=0. Leave one of them out"
        idle.update(monitor=reason)
        wanted = {
            "patience": training.patience,
            "refit": training.refit,
            "calibrate": config.target.calibrate,
        }
        idle.update({name: reason for name, on in wanted.items() if on})
    paths = data.train_data, data.valid_data, data.test_data
    if not any(path and path.startswith("tfds:") for path in paths):
        idle["data_dir"] = "a run that reads no tfds: data set. Leave it out"
    if not (data.train_data or data.valid_data or data.test_data):
        reason = "a run that reads no table. Give --train_data, or leave it out"
        idle.update(text_column=reason, label_column=reason)
        if not (data.positive_data_file or data.source_file):
            idle["encoding"] = "the sample. Give --train_data, or leave it out"
    return idle
