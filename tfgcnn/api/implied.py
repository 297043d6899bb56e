"""The settings that follow from --init_from and --embeddings, found before TensorFlow loads."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tfgcnn.base.errors import UserError
from tfgcnn.data.vectors import open_vectors
from tfgcnn.runs.folder import RunFolder
from tfgcnn.runs.record import read_record
from tfgcnn.settings.config import LEARNING_RATES, WIDEST_PRETRAINED, Config, parse_flag, resolve
from tfgcnn.settings.options import as_typed
from tfgcnn.settings.presets import PRESETS

# By the earlier run's task: the flags that its weights depend on, and those that are only defaults.
_FIXED: dict[str, tuple[str, ...]] = {"lm": ("tokens", "embedding_dim")}
_FIXED["classify"] = (*_FIXED["lm"], "target", "model", "filter_sizes", "num_filters", "num_layers")
_ALIKE = ("label", "soft")  # These targets train the same model.
_PARTS = ("subwords", "linear_path", "tune_embeddings")  # They may be added, but not taken away.
_SUGGESTED = {
    "lm": (),
    "classify": (
        *_PARTS, "max_ngrams", "max_length", "vocab_size", "min_count", "embedding_rate",
        "dropout", "l2_reg_lambda", "max_norm", "class_weight", "calibrate", "refit", "threshold",
    ),
}  # fmt: skip
# Weights that already know something must move slowly, and fresh subwords would drown them out.
_AFTER_VECTORS = {"subwords": False, "embedding_rate": 0.1}
_AFTER_LANGUAGE_MODEL = {"subwords": False, "embedding_rate": 0.5}
_RATE_AFTER_LANGUAGE_MODEL = 0.4  # Of the optimizer's usual learning rate.


def new_config(typed: Mapping[str, Any]) -> Config:
    # What a flag fits may depend on what is inherited, so that is checked last.
    config = resolve(typed, checked=False)
    if config.model.init_from and config.choice.task == "classify":
        return resolve(typed, _inherited(config.model.init_from, typed, config))
    config = resolve(typed)
    if config.model.embeddings:
        channels = open_vectors(config.model.embeddings).channels
        if not config.choice.preset:
            size = min(channels, WIDEST_PRETRAINED)
            return resolve(typed, {**_AFTER_VECTORS, "embedding_dim": size})
    return config


def _inherited(path: str, typed: Mapping[str, Any], config: Config) -> dict[str, Any]:
    folder = RunFolder(Path(path))
    if not folder.started:
        raise UserError(f"{path} holds no run. Give --init_from a folder that training made.")
    if not folder.finished:
        raise UserError(f"{path} is unfinished. First finish it: --resume --run_dir={path}")
    record = read_record(folder)
    earlier = record.config
    task, flat = earlier.choice.task, earlier.flat()
    if task == "seq2seq":
        raise UserError(f"{path} is a translator. Give --init_from a language model or classifier.")
    if task == "classify" and earlier.pairs != config.pairs:
        kind, fix = ("pairs", "Give") if earlier.pairs else ("single texts", "Leave out")
        raise UserError(f"{path} was trained on {kind}. {fix} --pair_column, or give another run.")
    if task == "lm" and earlier.model.model != "gate_cnn":
        raise UserError(
            f"{path} is an {earlier.model.model} language model, which has no convolutions to hand "
            "on. Give --init_from one that was trained with --model=gate_cnn."
        )
    asked = {**PRESETS.get(config.choice.preset or "", {}), **typed}
    parts = [name for name in _PARTS if flat[name]] if task == "classify" else []
    for name in (*_FIXED[task], *parts):
        fitting = {flat[name], *(_ALIKE if name == "target" and flat[name] in _ALIKE else ())}
        if name in asked and parse_flag(name, asked[name]) not in fitting:
            source = "" if name in typed else f", of --preset={config.choice.preset},"
            raise UserError(
                f"--{name}={as_typed(asked[name])}{source} does not fit {path}, which has "
                f"--{name}={as_typed(flat[name])}. Leave it out, and it is inherited."
            )
    implied = {name: flat[name] for name in (*_FIXED[task], *_SUGGESTED[task])}
    if task == "lm" or record.encoder:
        rate = LEARNING_RATES[config.training.optimizer] * _RATE_AFTER_LANGUAGE_MODEL
        implied = {**_AFTER_LANGUAGE_MODEL, "learning_rate": rate, **implied}
    return {name: value for name, value in implied.items() if name not in asked}
