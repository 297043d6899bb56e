"""From scanned data to the rows that a classifier or translator trains and is evaluated on."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from tfgcnn.base import tf_setup
from tfgcnn.base.errors import UserError, arg
from tfgcnn.base.log import counted, cut_note, listed, logger, progress
from tfgcnn.data.labels.known import OUT_OF_SCOPE, match_labels, warn_of_other_labels
from tfgcnn.data.loading import SPLIT_FLAGS, TAUGHT
from tfgcnn.data.scanning import ScannedData, warn_of_trained_rows
from tfgcnn.data.splits.grouped import grouped_folds, grouped_split
from tfgcnn.data.splits.near_copies import row_groups, side_groups
from tfgcnn.data.splits.stratified import (
    FEWEST_VALID_ROWS,
    by_rarest,
    by_size,
    have_conflicts,
    stratified_folds,
    stratified_split,
)
from tfgcnn.engine.group import ALONE, WorkerGroup
from tfgcnn.engine.text.vocabulary import Vocabulary, commonest_words
from tfgcnn.settings.config import Config
from tfgcnn.settings.data_flags import IN_MEMORY, MOST_VALID_ROWS, VALID_FRACTION
from tfgcnn.settings.task_flags import TextConfig
from tfgcnn.tasks.token_store import TokenStore, cached_store, temporary_store

_MOST_SKEW = 0.5
_NO_VALIDATION = "Training without validation, so the last weights are kept."


class Part(NamedTuple):
    data: ScannedData
    store: TokenStore
    rows: np.ndarray

    def vocabulary(self, config: TextConfig, side: int | None = None) -> Vocabulary:
        counts = self.store.word_counts(self.rows, side)
        counts[counts < (config.min_count or 1)] = 0
        found = commonest_words(self.store.words, counts, config.vocab_size)
        if not found.words:
            raise UserError(
                f"{self.data.name} has no word that occurs "
                f"{counted(config.min_count or 1, 'time')} in the training split.",
                f"Lower {arg('min_count')}, or check {arg('text_column')}.",
            )
        return found


class Prepared(NamedTuple):
    labels: list[str]
    parts: dict[str, Part]  # Always "train"; "valid" and "test" if there are any.
    uncut: Part  # The training rows, with the validation rows that were cut from them.
    copies: np.ndarray | None  # The `side_groups` of the training data, if the run looks for them.


def prepare(
    splits: Mapping[str, ScannedData],
    config: Config,
    fold: int | None = None,
    known_texts: ArrayLike = (),
    group: WorkerGroup = ALONE,
    kept_labels: Sequence[str] = (),
) -> Prepared:
    """Tokenizes, and cuts the validation split. A `fold` of the training data is the test data.

    `known_texts` are those that the first weights were trained on, which can judge nothing.
    `kept_labels` are those that the model has although the training data does not. A
    teacher's rows are added to the training rows last, so they are never held out.
    """
    given, seed = list(splits["train"].label_counts), config.training.seed
    labels = sorted([*splits["train"].classes, *kept_labels])
    labels = list(splits[TAUGHT].label_counts) if TAUGHT in splits else labels
    flags = config.flat()
    parts = {
        split: tokenized(splits[split], config.text, labels, flags[flag] != IN_MEMORY, group)
        for split, flag in SPLIT_FLAGS.items()
        if split in splits
    }
    uncut, store = parts["train"], parts["train"].store
    strata = _strata(uncut)
    copies = copies_in(uncut.data) if config.text.near_copies else None
    unit = "text" if store.groups is None else "group"
    # The rows that stay together: those of a group or a text, and their near copies.
    units = store.keys if store.groups is None else store.groups
    if copies is not None:
        units = row_groups(copies, store.groups)
    is_known = np.isin(store.keys, known_texts)
    if folds := config.training.folds:
        if store.groups is None:
            numbers = stratified_folds(strata, units, folds, seed, units[is_known])
        else:
            numbers = grouped_folds(strata, units, folds, seed, is_known)
        if numbers.max() < folds:
            raise UserError(
                f"{uncut.data.name} has {counted(numbers.max(), f'different {unit}')} to hold "
                f"out, too few for {arg('folds')}={folds}.",
                "Lower it, or add rows.",
            )
        if fold:
            parts["test"] = uncut._replace(rows=np.flatnonzero(numbers == fold))
            uncut = parts["train"] = uncut._replace(rows=np.flatnonzero(numbers != fold))
    if "valid" in parts:
        parts["valid"] = _without(known_texts, parts["valid"], labels)
    else:
        asked, rows = config.data.valid_fraction, uncut.rows
        fraction = VALID_FRACTION if asked is None else asked
        if asked is None and config.target_type == "sequence":
            fraction = min(fraction, MOST_VALID_ROWS / len(rows))
        if store.groups is None:
            is_barred = is_known[rows] | have_conflicts(strata[rows], store.keys[rows])
            split = stratified_split(strata[rows], units[rows], fraction, seed, is_barred)
        else:
            split = grouped_split(strata[rows], units[rows], fraction, seed, is_known[rows])
        parts["train"], parts["valid"] = (uncut._replace(rows=rows[chosen]) for chosen in split)
        known = is_known[rows].sum()
        if fraction and known:
            logger.info(f"{counted(known, 'row')} trained the earlier run, so cannot validate.")
        held_out = strata[parts["valid"].rows]
        if known and len(held_out) and _skew(held_out, strata[rows]) > _MOST_SKEW:
            logger.warning(
                f"The new rows' labels are too unlike the whole data's. {_NO_VALIDATION}"
            )
            parts["train"], parts["valid"] = uncut, uncut._replace(rows=rows[:0])
        else:
            classes = given if config.target_type in ("label", "soft") else []
            _explain_split(held_out, classes, fraction, unit)
    if _is_mostly_out_of_scope(parts["valid"], labels):
        logger.warning(f"Under {FEWEST_VALID_ROWS} validation rows are in scope. {_NO_VALIDATION}")
        parts["train"], parts["valid"] = uncut, uncut._replace(rows=uncut.rows[:0])
    names = [name for name in ("train", "valid", "test") if name in parts and len(parts[name].rows)]
    sizes = ", ".join(f"{len(parts[name].rows):,} {name}" for name in names)
    if TAUGHT in splits:
        whole = _with_model_labels(splits[TAUGHT], uncut, config, group)
        more = whole.rows[uncut.data.size :]  # The real rows have the same numbers in both stores.
        parts["train"] = whole._replace(rows=np.r_[parts["train"].rows, more])
        uncut = whole._replace(rows=np.r_[uncut.rows, more])
        sizes += f", {len(more):,} model-labelled"
    if "test" in splits:
        trained = np.r_[np.asarray(known_texts, np.int64), uncut.store.keys]
        warn_of_trained_rows(splits["test"], parts["test"].store.keys, trained)
    named = f" Labels: {listed([repr(label) for label in labels])}." if labels else ""
    logger.info(f"{'Texts' if len(store.sides) == 1 else 'Rows'}: {sizes}.{named}")
    return Prepared(labels, {name: parts[name] for name in names}, uncut, copies)


def copies_in(data: ScannedData) -> np.ndarray:
    """Its rows' `side_groups`."""
    rows = progress(data.rows(), "Finding near copies", "row", data.size)
    return side_groups(row.texts for row in rows)


def _is_mostly_out_of_scope(valid: Part, labels: Sequence[str]) -> bool:
    if not (valid.data.reject_label and len(valid.rows)):
        return False
    label_ids = match_labels(valid.data, labels)[0][valid.store.labels[valid.rows]]
    return int(np.sum(label_ids != OUT_OF_SCOPE)) < FEWEST_VALID_ROWS


def _with_model_labels(data: ScannedData, real: Part, config: Config, group: WorkerGroup) -> Part:
    cache = IN_MEMORY not in config.flat().values()
    with tf_setup.hushed(logger):
        whole = tokenized(data, config.text, list(data.label_counts), cache, group)
    if cut := whole.store.cut - real.store.cut:
        texts = data.size - real.data.size
        logger.warning(cut_note("The teacher's texts", cut, texts, config.text.max_length))
    return whole


def _strata(whole: Part) -> np.ndarray:
    """The groups that a split keeps in proportion: int [rows]."""
    data, store, rows = whole
    amounts, labels = store.amounts, store.amount_labels
    if data.target_type == "number" and amounts:
        return by_size(amounts.values)
    if data.several and labels:
        return by_rarest(labels.values, labels.lengths(rows))
    return store.labels


def _skew(some: np.ndarray, all_labels: np.ndarray) -> float:
    """The share of `some` labels that would have to change for their mix to be that of all."""
    shares = np.bincount(all_labels) / len(all_labels)
    return float(np.abs(np.bincount(some, minlength=len(shares)) / len(some) - shares).sum() / 2)


def _without(known_texts: ArrayLike, valid: Part, labels: Sequence[str]) -> Part:
    fresh = np.flatnonzero(~np.isin(valid.store.keys, known_texts))
    if known := len(valid.rows) - len(fresh):
        logger.warning(
            f"{valid.data.name}: validation leaves out {known:,} of "
            f"{counted(len(valid.rows), 'row')}, which the earlier run trained on."
        )
        label_ids = match_labels(valid.data, labels)[0][valid.store.labels[fresh]]
        label_ids = fresh if valid.data.several else label_ids
        if np.count_nonzero(label_ids >= 0) < FEWEST_VALID_ROWS:
            logger.warning(
                f"Under {FEWEST_VALID_ROWS} rows with known labels remain. {_NO_VALIDATION}"
            )
            fresh = fresh[:0]
    return valid._replace(rows=fresh)


def tokenized(
    data: ScannedData,
    config: TextConfig,
    labels: Sequence[str],
    cache: bool,
    group: WorkerGroup = ALONE,
) -> Part:
    """Takes every row, and says where the data does not fit a model with those labels."""
    store = cached_store(data, config, group) if cache else temporary_store(data, config)
    if store.cut and config.tokens != "subword":  # Pieces are counted once they are known.
        logger.warning(
            cut_note(data.name, store.cut, len(store.sides) * data.size, config.max_length)
        )
    warn_of_other_labels(data, labels)
    return Part(data, store, np.arange(data.size))


def _explain_split(
    held_out_labels: np.ndarray, labels: Sequence[str], fraction: float, unit: str
) -> None:
    if not fraction:
        logger.info(_NO_VALIDATION)
    elif not len(held_out_labels):
        logger.warning(
            f"The data is too small for a validation split of {FEWEST_VALID_ROWS} rows, or "
            f"has too few {unit}s to choose from. "
            "Training without one, so the last weights are kept."
        )
    elif rare := np.setdiff1d(np.arange(len(labels)), held_out_labels).tolist():
        logger.info(
            f"Too few different {unit}s to split, so kept wholly in training: "
            f"{listed([repr(labels[number]) for number in rare])}."
        )
