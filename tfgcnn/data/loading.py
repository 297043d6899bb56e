"""From a run's data settings to its scanned training, validation and test data."""

import dataclasses
import functools
import itertools
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from tfgcnn.base.errors import UserError, arg
from tfgcnn.base.log import listed, logger
from tfgcnn.data import corpus, sources
from tfgcnn.data.corpus import Corpus
from tfgcnn.data.formats import tfds
from tfgcnn.data.formats.table import is_path
from tfgcnn.data.labels.descriptions import scan_label_names
from tfgcnn.data.labels.hints import doubts, one_label, other_target
from tfgcnn.data.pool import scan_pool, scan_unlabelled
from tfgcnn.data.scanning import NoUsableRows, ScannedData, scan
from tfgcnn.data.sources import Row, read_options
from tfgcnn.data.vectors import HUB_PREFIX
from tfgcnn.settings.config import OPTIONS, Config
from tfgcnn.settings.data_flags import CLASS_TARGETS, IN_MEMORY, TWO_FILES, DataConfig

SPLIT_FLAGS = {"train": "train_data", "valid": "valid_data", "test": "test_data"}
# A run with a teacher may also have these. TAUGHT is its training rows and then the teacher's.
POOL, NAMES, TAUGHT = "unlabelled", "label names", "taught"
DATA_FLAGS = {**SPLIT_FLAGS, POOL: "unlabelled_data", NAMES: "label_names"}
PATH_FLAGS = (*DATA_FLAGS.values(), *itertools.chain(*TWO_FILES))
START_FLAGS = tuple(name for name, flag in OPTIONS.items() if flag.on_resume == "weights")
Splits = Mapping[str, ScannedData] | Mapping[str, Corpus]


def is_name(path: str) -> bool:
    """Whether a flag's value names something to fetch, rather than a place on disk."""
    return tfds.is_tfds(path) or path.startswith(HUB_PREFIX)


def scan_splits(
    config: Config,
    in_memory: Mapping[str, Any],
    remembered: Mapping[str, str] | None = None,
    doubts_target: bool = False,
    kept_labels: Sequence[str] = (),
) -> Splits:
    """Reads every split that is given. `in_memory` has rows under the names of their flags.

    The other splits try the training data's columns first, and that tries those `remembered`.
    With `doubts_target`, labels that look meant for another --target are refused.
    `kept_labels` are those that the model has whether or not the data does.
    """
    read, doubts_target = reader(config), doubts_target and config.target_type == "label"
    flags, encoding = config.flat(), config.data.encoding
    given = {split: in_memory.get(flag, flags[flag]) for split, flag in DATA_FLAGS.items()}
    for split, flag in DATA_FLAGS.items():
        if is_path(given[split]) and given[split] == IN_MEMORY:
            raise UserError(
                f"This run's {flag} was rows in memory.", f"Pass the same {flag} again."
            )
    splits: dict[str, Any] = {}
    for split in SPLIT_FLAGS:
        data = given[split]
        if split == "train" and not config.has_labelled_rows:
            names = scan_label_names(given[NAMES], encoding, (), config.data.exact_labels)
            splits[split] = splits[NAMES] = names
        elif data is not None or split == "train":
            splits[split] = read(data, split, config.data, remembered)
            remembered = splits["train"].detected.to_remember
            if doubts_target and split == "train" and (hint := other_target(splits[split])):
                raise UserError(hint)
        elif standard := _standard_split(config.data, split):
            try:
                splits[split] = read(standard, split, config.data, remembered)
            except NoUsableRows:
                logger.info(f"{standard} has no labels, so it is left out.")
    if given[POOL] is not None:
        splits[POOL] = scan_pool(given[POOL], config.data, remembered or {})
    if given[NAMES] is not None and NAMES not in splits:
        known, exact = splits["train"].label_counts, splits["train"].detected.exact_labels
        splits[NAMES] = scan_label_names(given[NAMES], encoding, known, exact)
    if config.target_type in CLASS_TARGETS:
        _check_labels(splits, kept_labels)
    if config.target.reject_label and not any(data.reject_label for data in splits.values()):
        logger.warning(no_such_label(splits["train"], config.target.reject_label))
    for split, data in splits.items():
        if data is not splits.get(NAMES):
            announce(data, doubting=split != POOL and config.target_type != "vector")
    return splits


def no_such_label(data: ScannedData, reject_label: str) -> str:
    return (
        f"{data.name} has no row with the label {reject_label!r}. Its labels are "
        f"{listed(list(map(repr, data.label_counts)))}. Check {arg('reject_label')}."
    )


def reader(config: Config) -> Callable[..., Any]:
    """`scan_corpus`, `scan_texts`, or `scan_rows` for the run's target."""
    if config.target_type == "vector":
        return scan_texts
    if config.target_type == "none":
        return scan_corpus
    reject_label = config.target.reject_label
    return functools.partial(scan_rows, target_type=config.target_type, reject_label=reject_label)


def scan_rows(
    data: Any,
    split: str,
    config: DataConfig,
    remembered: Mapping[str, str] | None = None,
    watch: Callable[[Row], None] | None = None,
    target_type: str = "label",
    reject_label: str | None = None,
) -> ScannedData:
    """Reads a path or rows in memory; or, for None, two files or else the sample."""
    if split != "train":
        config = dataclasses.replace(config, weight_column=None, group_column=None)
    options = read_options(config, remembered, target_type)
    positive, negative = config.positive_data_file, config.negative_data_file
    if is_path(data):
        source = sources.from_path(_with_split(data, split, config), options)
    elif data is not None:
        source = sources.from_memory(data, SPLIT_FLAGS[split], options)
    elif "pair" in options.roles:
        raise UserError(
            "Pairs need a table with two columns of texts.", f"Give {arg(split + '_data')}."
        )
    elif config.source_file and config.target_file:
        source = sources.from_parallel_files(config.source_file, config.target_file, options)
    elif positive and negative:
        source = sources.from_polarity_files(positive, negative, options)
    elif target_type == "sequence":
        raise UserError(
            f"{arg('task')}=seq2seq has no sample.",
            f"Give {arg('train_data')} a table with source and target columns, or give "
            f"{arg('source_file')} and {arg('target_file')}.",
        )
    elif target_type != "label":
        raise UserError(
            f"{arg('target')}={target_type} has no sample.", f"Give {arg('train_data')}."
        )
    else:
        source = sources.sample()
    found = scan(source, watch, held_out=split != "train")
    if not reject_label:
        return found
    key = found.key_with()
    names = {key(label): label for label in found.label_counts}
    return dataclasses.replace(found, reject_label=names.get(key(reject_label)))


def scan_corpus(
    data: Any, split: str, config: DataConfig, remembered: Mapping[str, str] | None = None
) -> Corpus:
    """Reads a path or lines in memory; or, for None, the sample."""
    if is_path(data):
        options = read_options(config, remembered, "none")
        return corpus.from_path(_with_split(data, split, config), options)
    return corpus.sample() if data is None else corpus.from_memory(data, SPLIT_FLAGS[split])


def scan_texts(
    data: Any, split: str, config: DataConfig, remembered: Mapping[str, str] | None = None
) -> ScannedData:
    """Reads a path or texts in memory, which have no labels."""
    if data is None:
        raise UserError("pretrain has no sample.", f"Give {arg('train_data')} one text per line.")
    data = _with_split(data, split, config) if is_path(data) else data
    options = read_options(config, remembered, labelled=False)
    return scan_unlabelled(data, SPLIT_FLAGS[split], options)


def announce(data: ScannedData | Corpus, doubting: bool = True) -> None:
    """Says how the data was read."""
    for note in data.detected.notes:
        logger.info(note)
    if isinstance(data, ScannedData):
        for warning in [*data.warnings, *(doubts(data) if doubting else ())]:
            logger.warning(warning)


def _with_split(path: str, split: str, config: DataConfig) -> str:
    if not tfds.is_tfds(path):
        return path
    return tfds.with_split(path, split, config.data_dir) or f"{path}:{split}"


def _standard_split(config: DataConfig, split: str) -> str | None:
    """A TFDS data set that is named without a split brings its own validation and test data."""
    path = config.train_data or ""
    cut_by_us = split == "valid" and config.valid_fraction is not None
    if not tfds.is_tfds(path) or tfds.names_a_split(path) or cut_by_us:
        return None
    return tfds.with_split(path, split, config.data_dir)


def _check_labels(splits: Mapping[str, ScannedData], kept: Sequence[str]) -> None:
    train = splits["train"]
    labels = [repr(label) for label in train.label_counts]
    key = train.key_with(kept)
    if names := splits.get(NAMES):
        if len(names.label_counts) < 2 and (train is names or one_label(train)):
            raise UserError(
                f"{names.name} has only one label.", "Give a line for each of two or more."
            )
        kept = [] if train is names else list(names.label_counts)
        if kept and set(map(key, kept)).isdisjoint(map(key, train.label_counts)):
            raise UserError(
                f"{names.name} has the labels {listed(list(map(repr, kept)))}, but the training "
                f"data has {listed(labels)}.",
                "Use the same names in both.",
            )
    if train.several:
        if not any(train.label_counts.values()):
            raise UserError(
                f"{train.name} has no row with a label.", f"Check {arg('label_column')}."
            )
    elif set(map(key, kept)).isdisjoint(map(key, train.label_counts)) and (
        problem := one_label(train)
    ):
        raise UserError(problem)
    if train.target_type == "soft" and not train.has_fractions:
        logger.warning(
            f"{train.name}: every row has just one label. If other columns have probabilities "
            "from 0 to 1, name them with --label_column."
        )
    known = set(map(key, [*train.label_counts, *kept]))
    for data in splits.values():
        if data.classes and known.isdisjoint(map(key, data.classes)):
            raise UserError(
                f"{data.name} has the labels "
                f"{listed([repr(label) for label in data.label_counts])}, but the training data "
                f"has {listed(labels)}.",
                "Use the same names in both.",
            )


def describe(splits: Splits) -> dict[str, dict[str, Any]]:
    """What run.json keeps of the data."""
    return {
        split: {"rows": data.size, "fingerprint": data.fingerprint}
        for split, data in splits.items()
    }


def with_absolute_paths(flags: Mapping[str, Any]) -> dict[str, Any]:
    """Makes flags that can be resumed from any working folder."""
    settings = dict(flags)
    for flag, path in flags.items():
        declared = OPTIONS[flag]
        is_place = declared.kind is Path and path not in (None, IN_MEMORY, *declared.keywords)
        if is_place and not (is_name(path) or "://" in path):
            settings[flag] = str(Path(path).absolute())
    return settings
