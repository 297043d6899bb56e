"""From a run's data settings to its surveyed training, validation and test data."""

import dataclasses
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tfgcnn.config import Config, DataConfig
from tfgcnn.data import corpus, sources
from tfgcnn.data.corpus import Corpus
from tfgcnn.data.survey import Survey, survey
from tfgcnn.errors import UserError
from tfgcnn.notes import listed, logger

SPLIT_FLAGS = {"train": "train_data", "valid": "valid_data", "test": "test_data"}
PATH_FLAGS = (*SPLIT_FLAGS.values(), "positive_data_file", "negative_data_file")
Splits = Mapping[str, Survey] | Mapping[str, Corpus]


def is_path(value: Any) -> bool:
    return isinstance(value, str | os.PathLike)


def survey_splits(config: Config, in_memory: Mapping[str, Any]) -> Splits:
    """Reads every split that is given. `in_memory` has rows under the names of their flags."""
    given = {}
    for split, flag in SPLIT_FLAGS.items():
        data = in_memory.get(flag, getattr(config.data, flag))
        if is_path(data) and data == sources.IN_MEMORY:
            raise UserError(f"This run's {flag} was rows in memory. Pass the same {flag} again.")
        if data is not None or split == "train":
            given[split] = data, flag, config.data
    if config.choice.task == "lm":
        return {split: corpus_of(*arguments) for split, arguments in given.items()}
    splits = {split: survey_of(*arguments) for split, arguments in given.items()}
    _check_labels(splits)
    return splits


def survey_of(
    data: Any, name: str, config: DataConfig, remembered: DataConfig | None = None
) -> Survey:
    """Reads a path or rows in memory; or, for None, the polarity files or else the sample."""
    if is_path(data):
        return survey(sources.from_csv(data, config, remembered))
    if data is not None:
        return survey(sources.from_memory(data, name, config, remembered))
    positive, negative = config.positive_data_file, config.negative_data_file
    if positive and negative:
        return survey(sources.from_polarity_files(positive, negative, config.encoding))
    return survey(sources.sample())


def corpus_of(
    data: Any, name: str, config: DataConfig, remembered: DataConfig | None = None
) -> Corpus:
    """Reads a path or lines in memory; or, for None, the sample."""
    if is_path(data):
        return corpus.from_path(data, config, remembered)
    return corpus.sample() if data is None else corpus.from_memory(data, name)


def _check_labels(splits: Mapping[str, Survey]) -> None:
    train = splits["train"]
    labels = [repr(label) for label in train.label_counts]
    if len(labels) < 2:
        raise UserError(
            f"{train.name} has only one label, {listed(labels)}. A classifier needs two "
            "or more: add rows of another class, or check --label_column."
        )
    if len(labels) > max(20, 0.9 * train.size):
        logger.warning(
            f"{train.name} has {len(labels):,} different labels in {train.size:,} rows. "
            "Is that the right column? --label_column names another."
        )
    for data in splits.values():
        if train.label_counts.keys().isdisjoint(data.label_counts):
            raise UserError(
                f"{data.name} has the labels "
                f"{listed([repr(label) for label in data.label_counts])}, but the training data "
                f"has {listed(labels)}. Use the same names in both."
            )


def describe(splits: Splits) -> dict[str, dict[str, Any]]:
    """What run.json keeps of the data."""
    return {
        split: {"rows": data.size, "fingerprint": data.fingerprint}
        for split, data in splits.items()
    }


def with_absolute_paths(config: Config) -> Config:
    """Makes a config that can be resumed from any working folder."""
    paths: dict[str, Any] = {
        flag: str(Path(path).absolute())
        for flag in PATH_FLAGS
        if (path := getattr(config.data, flag)) not in (None, sources.IN_MEMORY)
    }
    return dataclasses.replace(config, data=dataclasses.replace(config.data, **paths))
