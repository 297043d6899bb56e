"""From surveyed data to the examples that a classifier trains and is evaluated on."""

import dataclasses
from collections.abc import Mapping, Sequence

import numpy as np

from tfgcnn.config import VALID_FRACTION, Config
from tfgcnn.data.sources import IN_MEMORY
from tfgcnn.data.split import FEWEST_VALID_ROWS, stratified_split
from tfgcnn.data.survey import Survey
from tfgcnn.errors import UserError
from tfgcnn.notes import counted, cut_note, listed, logger
from tfgcnn.tasks.batches import Examples
from tfgcnn.text.store import TokenStore, cached_store, temporary_store
from tfgcnn.text.vocabulary import Vocabulary, build_vocabulary


@dataclasses.dataclass(frozen=True)
class Prepared:
    vocabulary: Vocabulary
    labels: list[str]
    examples: dict[str, Examples]  # Always "train"; "valid" and "test" if there are any.


def prepare(splits: Mapping[str, Survey], config: Config) -> Prepared:
    """Tokenizes, cuts the validation split, and builds the vocabulary from what is left."""
    stores = {
        split: tokenized(
            data, config.text.max_length, cache=getattr(config.data, f"{split}_data") != IN_MEMORY
        )
        for split, data in splits.items()
    }
    data, store = splits["train"], stores["train"]
    labels = list(data.label_counts)
    asked = config.data.valid_fraction
    fraction = 0 if "valid" in splits else VALID_FRACTION if asked is None else asked
    kept, held_out = stratified_split(store.labels, store.keys, fraction, config.training.seed)
    vocabulary = build_vocabulary(store.words, store.word_counts(kept), config.text)
    if not vocabulary.words:
        raise UserError(
            f"{data.name} has no word that occurs {counted(config.text.min_count or 1, 'time')} "
            "in the training split. Lower --min_count, or check --text_column."
        )
    examples = {
        split: examples_of(splits[split], stores[split], vocabulary, labels) for split in splits
    }
    if len(held_out):
        whole = examples["train"]
        examples["train"] = dataclasses.replace(whole, rows=kept)
        examples["valid"] = dataclasses.replace(whole, rows=held_out)
    sizes = ", ".join(f"{len(part.rows):,} {split}" for split, part in examples.items())
    logger.info(
        f"Texts: {sizes}. Words: {len(vocabulary.words):,}. "
        f"Labels: {listed([repr(label) for label in labels])}."
    )
    if "valid" not in splits:
        _explain_split(store.labels[held_out], labels, fraction)
    return Prepared(vocabulary, labels, examples)


def tokenized(data: Survey, max_length: int, cache: bool) -> TokenStore:
    store = (cached_store if cache else temporary_store)(data, max_length)
    if store.cut:
        logger.warning(cut_note(data.name, store.cut, data.size, max_length))
    return store


def examples_of(
    data: Survey, store: TokenStore, vocabulary: Vocabulary, labels: Sequence[str]
) -> Examples:
    examples = Examples.of(data, store, vocabulary, labels)
    own = zip(data.label_counts, examples.label_ids, strict=True)
    if merged := [f"{name!r} as {labels[n]!r}" for name, n in own if n >= 0 and name != labels[n]]:
        logger.warning(
            f"{data.name}: merged labels with the model's, reading {listed(merged, 30)}."
        )
    if unseen := examples.unseen_labels:
        logger.warning(
            f"{data.name} has labels that the model never saw: "
            f"{listed([repr(label) for label in unseen])}. "
            f"Their {counted(sum(unseen.values()), 'row')} will count as wrong."
        )
    return examples


def _explain_split(held_out_labels: np.ndarray, labels: Sequence[str], fraction: float) -> None:
    if not fraction:
        logger.info("Training without validation, so the last weights are kept.")
    elif not len(held_out_labels):
        logger.warning(
            f"The data is too small for a validation split of {FEWEST_VALID_ROWS} rows, or "
            "repeats too few texts. "
            "Training without one, so the last weights are kept."
        )
    elif rare := np.setdiff1d(np.arange(len(labels)), held_out_labels).tolist():
        logger.info(
            "Too few different texts to split, so kept wholly in training: "
            f"{listed([repr(labels[number]) for number in rare])}."
        )
