"""From a run's data settings to its surveyed training, validation and test data."""

import dataclasses
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tfgcnn.config import Config, DataConfig
from tfgcnn.data import sources
from tfgcnn.data.survey import Survey, survey
from tfgcnn.errors import UserError
from tfgcnn.notes import listed, logger

SPLIT_FLAGS = {"train": "train_data", "valid": "valid_data", "test": "test_data"}
PATH_FLAGS = (*SPLIT_FLAGS.values(), "positive_data_file", "negative_data_file")


def is_path(value: Any) -> bool:
    return isinstance(value, str | os.PathLike)


def survey_splits(config: DataConfig, in_memory: Mapping[str, Any]) -> dict[str, Survey]:
    """Reads every split that is given. `in_memory` has rows under the names of their flags."""
    splits = {}
    for split, flag in SPLIT_FLAGS.items():
        path = getattr(config, flag)
        if flag in in_memory:
            source = sources.from_memory(in_memory[flag], flag, config)
        elif path == sources.IN_MEMORY:
            raise UserError(f"This run's {flag} was rows in memory. Pass the same {flag} again.")
        elif path:
            source = sources.from_csv(path, config)
        elif split != "train":
            continue
        elif config.positive_data_file and config.negative_data_file:
            source = sources.from_polarity_files(
                config.positive_data_file, config.negative_data_file, config.encoding
            )
        else:
            source = sources.sample()
        splits[split] = survey(source)
    _check_labels(splits)
    return splits


def _check_labels(splits: Mapping[str, Survey]) -> None:
    train = splits["train"]
    labels = [repr(label) for label in train.label_counts]
    if len(labels) < 2:
        raise UserError(
            f"{train.source.name} has only one label, {listed(labels)}. A classifier needs two "
            "or more: add rows of another class, or check --label_column."
        )
    if len(labels) > max(20, 0.9 * train.size):
        logger.warning(
            f"{train.source.name} has {len(labels):,} different labels in {train.size:,} rows. "
            "Is that the right column? --label_column names another."
        )
    for data in splits.values():
        if train.label_counts.keys().isdisjoint(data.label_counts):
            raise UserError(
                f"{data.source.name} has the labels "
                f"{listed([repr(label) for label in data.label_counts])}, but the training data "
                f"has {listed(labels)}. Use the same names in both."
            )


def describe(splits: Mapping[str, Survey]) -> dict[str, dict[str, Any]]:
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
