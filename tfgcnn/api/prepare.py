"""From surveyed data to the rows that a classifier trains and is evaluated on."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from tfgcnn.config import VALID_FRACTION, Config, TextConfig
from tfgcnn.data.sources import IN_MEMORY
from tfgcnn.data.split import FEWEST_VALID_ROWS, stratified_folds, stratified_split
from tfgcnn.data.survey import Survey
from tfgcnn.errors import UserError
from tfgcnn.notes import counted, cut_note, listed, logger
from tfgcnn.tasks.batches import UNSEEN_LABEL, Examples, match_labels
from tfgcnn.text.lexicon import Lexicon
from tfgcnn.text.store import TokenStore, cached_store, temporary_store

_MOST_SKEW = 0.5
_NO_JUDGE = "Training without validation, so the last weights are kept."


class Part(NamedTuple):
    data: Survey
    store: TokenStore
    rows: np.ndarray

    def examples(self, lexicon: Lexicon, labels: Sequence[str]) -> Examples:
        whole = Examples.of(self.data, self.store, lexicon, labels)
        return dataclasses.replace(whole, rows=self.rows)


class Prepared(NamedTuple):
    labels: list[str]
    parts: dict[str, Part]  # Always "train"; "valid" and "test" if there are any.
    uncut: Part  # The training rows, with the validation rows that were cut from them.


def prepare(
    splits: Mapping[str, Survey], config: Config, fold: int | None, known_texts: np.ndarray
) -> Prepared:
    """Tokenizes, and cuts the validation split. A `fold` of the training data is the test data.

    `known_texts` are those that the first weights were trained on, which can judge nothing.
    """
    labels, seed = list(splits["train"].label_counts), config.training.seed
    parts = {
        split: tokenized(
            data, config.text, labels, cache=getattr(config.data, f"{split}_data") != IN_MEMORY
        )
        for split, data in splits.items()
    }
    uncut, store = parts["train"], parts["train"].store
    if folds := config.training.folds:
        numbers = stratified_folds(store.labels, store.keys, folds, seed, known_texts)
        if numbers.max() < folds:
            raise UserError(
                f"{uncut.data.name} has {counted(numbers.max(), 'different text')} to hold out, "
                f"too few for --folds={folds}. Lower it, or add rows."
            )
        if fold:
            parts["test"] = uncut._replace(rows=np.flatnonzero(numbers == fold))
            uncut = parts["train"] = uncut._replace(rows=np.flatnonzero(numbers != fold))
    if "valid" in parts:
        parts["valid"] = _without(known_texts, parts["valid"], labels)
    else:
        asked, rows = config.data.valid_fraction, uncut.rows
        fraction = VALID_FRACTION if asked is None else asked
        split = stratified_split(store.labels[rows], store.keys[rows], fraction, seed, known_texts)
        parts["train"], parts["valid"] = (uncut._replace(rows=rows[own]) for own in split)
        known = np.isin(store.keys[rows], known_texts).sum()
        if fraction and known:
            logger.info(f"{counted(known, 'row')} trained the earlier run, so cannot validate.")
        held_out = store.labels[parts["valid"].rows]
        if known and len(held_out) and _skew(held_out, store.labels[rows]) > _MOST_SKEW:
            logger.warning(f"The new rows' labels are too unlike the whole data's. {_NO_JUDGE}")
            parts["train"], parts["valid"] = uncut, uncut._replace(rows=rows[:0])
        else:
            _explain_split(held_out, labels, fraction)
    names = [name for name in ("train", "valid", "test") if name in parts and len(parts[name].rows)]
    sizes = ", ".join(f"{len(parts[name].rows):,} {name}" for name in names)
    logger.info(f"Texts: {sizes}. Labels: {listed([repr(label) for label in labels])}.")
    return Prepared(labels, {name: parts[name] for name in names}, uncut)


def _skew(some: np.ndarray, all_labels: np.ndarray) -> float:
    """The share of `some` labels that would have to change for their mix to be that of all."""
    shares = np.bincount(all_labels) / len(all_labels)
    return float(np.abs(np.bincount(some, minlength=len(shares)) / len(some) - shares).sum() / 2)


def _without(known_texts: np.ndarray, valid: Part, labels: Sequence[str]) -> Part:
    fresh = np.flatnonzero(~np.isin(valid.store.keys, known_texts))
    if known := len(valid.rows) - len(fresh):
        logger.warning(
            f"{valid.data.name}: validation leaves out {known:,} of "
            f"{counted(len(valid.rows), 'row')}, which the earlier run trained on."
        )
        label_ids = np.asarray(match_labels(valid.data, labels)[0])[valid.store.labels[fresh]]
        if np.count_nonzero(label_ids != UNSEEN_LABEL) < FEWEST_VALID_ROWS:
            logger.warning(f"Under {FEWEST_VALID_ROWS} rows with known labels remain. {_NO_JUDGE}")
            fresh = fresh[:0]
    return valid._replace(rows=fresh)


def tokenized(data: Survey, config: TextConfig, labels: Sequence[str], cache: bool) -> Part:
    """Takes every row, and says where the data does not fit a model with those labels."""
    store = (cached_store if cache else temporary_store)(data, config)
    if store.cut:
        logger.warning(cut_note(data.name, store.cut, data.size, config.max_length))
    label_ids, unseen = match_labels(data, labels)
    own = zip(data.label_counts, label_ids, strict=True)
    if merged := [f"{name!r} as {labels[n]!r}" for name, n in own if n >= 0 and name != labels[n]]:
        logger.warning(
            f"{data.name}: merged labels with the model's, reading {listed(merged, 30)}."
        )
    if unseen:
        logger.warning(
            f"{data.name} has labels that the model never saw: "
            f"{listed([repr(label) for label in unseen])}. "
            f"Their {counted(sum(unseen.values()), 'row')} will count as wrong."
        )
    return Part(data, store, np.arange(data.size))


def _explain_split(held_out_labels: np.ndarray, labels: Sequence[str], fraction: float) -> None:
    if not fraction:
        logger.info(_NO_JUDGE)
    elif not len(held_out_labels):
        logger.warning(
            f"The data is too small for a validation split of {FEWEST_VALID_ROWS} rows, or "
            "has too few texts to choose from. "
            "Training without one, so the last weights are kept."
        )
    elif rare := np.setdiff1d(np.arange(len(labels)), held_out_labels).tolist():
        logger.info(
            "Too few different texts to split, so kept wholly in training: "
            f"{listed([repr(labels[number]) for number in rare])}."
        )
