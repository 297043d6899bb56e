"""A new run's settings, with those that follow from --init_from, --embeddings and --teacher."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from tfgcnn.base.errors import UserError, arg
from tfgcnn.data.sources import exact_labels_in
from tfgcnn.data.vectors import open_vectors
from tfgcnn.runs.encoder_file import LAYER_FLAGS, VECTOR_FLAGS, EncoderFile, encoder_at
from tfgcnn.runs.exports import refuse_export
from tfgcnn.runs.folder import RunFolder
from tfgcnn.runs.record import RunRecord, read_record
from tfgcnn.settings.catalog import TARGETS
from tfgcnn.settings.config import OPTIONS, Config, parse_flag, resolve
from tfgcnn.settings.model_flags import WIDEST_PRETRAINED
from tfgcnn.settings.options import as_typed
from tfgcnn.settings.presets import PRESETS
from tfgcnn.settings.training_flags import LEARNING_RATES

_RATE_AFTER_LANGUAGE_MODEL = 0.4  # Of the optimizer's usual learning rate.


def new_config(typed: Mapping[str, Any]) -> Config:
    # What a flag fits may depend on what is inherited, so that is checked last.
    config = resolve(typed, checked=False)
    if config.model.earlier_run and config.choice.task == "classify":
        return resolve(typed, _inherited(config.model.earlier_run, typed, config))
    config = resolve(typed)
    if config.model.embeddings:
        channels = open_vectors(config.model.embeddings).channels
        if not config.choice.preset:
            size = min(channels, WIDEST_PRETRAINED)
            implied = {"embedding_dim": size, "learning_rate": None}  # The optimizer's usual rate.
            return resolve(typed, {**_defaults_after("vectors"), **implied})
    return config


def student_config(config: Config, typed: Iterable[str]) -> Config:
    """A student starts from its teacher's token vectors, unless --embeddings names others."""
    flags, implied = config.flat(), {}
    if not config.choice.preset:
        implied = {
            **_defaults_after("vectors"),
            "learning_rate": None,
            **_defaults_after("teacher"),
        }
        if config.model.embeddings:  # Those may be narrower.
            implied["embedding_dim"] = min(implied["embedding_dim"], config.model.embedding_dim)
    implied["embeddings"] = config.teacher.teacher
    kept = (*typed, "teacher", *(["valid_fraction"] if config.data.valid_fraction == 0 else []))
    return resolve({name: flags[name] for name in kept}, implied, checked=False)


def kept_labels(config: Config) -> list[str]:
    """Those of the run that --init_from names."""
    if not config.model.earlier_run or config.model.drop_labels:
        return []
    return read_record(RunFolder(Path(config.model.earlier_run)).in_use).labels


def _defaults_after(start: str) -> dict[str, Any]:
    return {
        name: declared.defaults_after[start]
        for name, declared in OPTIONS.items()
        if start in declared.defaults_after
    }


def _inherited(path: str, typed: Mapping[str, Any], config: Config) -> dict[str, Any]:
    record = _earlier_run(path, config)
    earlier = record.config.flat()
    asked = {**PRESETS.get(config.choice.preset or "", {}), **typed}
    if record.config.choice.task == "encoder":
        encoder = encoder_at(path)
        inherited = {name: encoder.flags[name] for name in VECTOR_FLAGS}
        implied = after_encoder(encoder, config, asked)
    elif record.config.choice.task == "lm":
        inherited = {n: x for n, x in earlier.items() if OPTIONS[n].inherited_from_lm}
        if inherited["tokens"] == "subword":  # They become the pieces of a classifier's words.
            inherited["tokens"] = "word"
        implied = _after_language_model(config)
    else:
        inherited = {n: x for n, x in earlier.items() if OPTIONS[n].inherited}
        # As it read its labels. A run from before that flag made no choice.
        inherited["exact_labels"] = exact_labels_in(record.columns)
        implied = _after_language_model(config) if record.encoder else {}
        if record.config.model.pretrained:
            implied = _fine_tuning(config)
    for name, value in inherited.items():
        if name in asked and not _fits(name, parse_flag(name, asked[name]), value):
            source = "" if name in typed else f", of {arg('preset')}={config.choice.preset},"
            raise UserError(
                f"{arg(name)}={as_typed(asked[name])}{source} does not fit {path}, which has "
                f"{arg(name)}={as_typed(value)}.",
                "Leave it out, and it is inherited.",
            )
    return {name: value for name, value in {**implied, **inherited}.items() if name not in asked}


def after_encoder(encoder: EncoderFile, config: Config, asked: Iterable[str]) -> dict[str, Any]:
    """The flags that follow from that start. Another --model keeps the sizes of its own layers."""
    names = (*VECTOR_FLAGS, *(LAYER_FLAGS if config.model.model == encoder.flags["model"] else ()))
    implied = {**_fine_tuning(config), **{name: encoder.flags[name] for name in names}}
    return {name: value for name, value in implied.items() if name not in asked}


def _fine_tuning(config: Config) -> dict[str, Any]:
    rate = LEARNING_RATES[config.training.optimizer]
    return {**_defaults_after("encoder"), "pretrained": True, "learning_rate": rate}


def _after_language_model(config: Config) -> dict[str, Any]:
    rate = LEARNING_RATES[config.training.optimizer] * _RATE_AFTER_LANGUAGE_MODEL
    return {**_defaults_after("lm"), "learning_rate": rate}


def _fits(name: str, asked: Any, earlier: Any) -> bool:
    if name == "target":  # Two targets may train the same model.
        return TARGETS[asked].code == TARGETS[earlier].code
    rule = OPTIONS[name].inherited
    return asked == earlier or rule == "default" or (rule == "part" and not earlier)


def _earlier_run(path: str, config: Config) -> RunRecord:
    folder = RunFolder(Path(path)).in_use
    if not folder.started:
        refuse_export(Path(path), "init_from", "start a new run")
        raise UserError(
            f"{path} holds no run.", f"Give {arg('init_from')} a folder that training made."
        )
    if not folder.finished:
        raise UserError(
            f"{path} is unfinished.",
            f"First finish it: {arg('resume', True)} {arg('run_dir')}={path}",
        )
    record = read_record(folder)
    earlier, task = record.config, record.config.choice.task
    if task == "seq2seq":
        raise UserError(
            f"{path} is a translator.",
            f"Give {arg('init_from')} an encoder, a language model or a classifier.",
        )
    if task == "classify" and earlier.pairs != config.pairs:
        kind, fix = ("pairs", "Give") if earlier.pairs else ("single texts", "Leave out")
        raise UserError(
            f"{path} was trained on {kind}.", f"{fix} {arg('pair_column')}, or give another run."
        )
    if task == "lm" and earlier.model.model != "gate_cnn":
        raise UserError(
            f"{path} is an {earlier.model.model} language model, which has no convolutions to "
            "hand on.",
            f"Give {arg('init_from')} one that was trained with {arg('model')}=gate_cnn.",
        )
    return record
