"""Making an untrained encoder for some texts: its first vectors and its batches."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from tfgcnn.base.log import logger
from tfgcnn.data.loading import SPLIT_FLAGS, TAUGHT
from tfgcnn.data.splits.stratified import FEWEST_VALID_ROWS
from tfgcnn.engine.batches import EVALUATION_BATCH, OrderedBatches, ShuffledBatches
from tfgcnn.engine.group import WorkerGroup
from tfgcnn.engine.task import Batches
from tfgcnn.engine.trained import Setup
from tfgcnn.engine.training.devices import Devices
from tfgcnn.settings.config import Config
from tfgcnn.settings.data_flags import IN_MEMORY, MOST_VALID_ROWS, VALID_FRACTION
from tfgcnn.tasks.classify.examples import Examples
from tfgcnn.tasks.classify.features.pretrained import principal_components
from tfgcnn.tasks.encoder.examples import EncoderExamples, TeacherVectors
from tfgcnn.tasks.encoder.lexicon import EncoderLexicon
from tfgcnn.tasks.encoder.task import EncoderTask
from tfgcnn.tasks.rows import Part, tokenized

_SAMPLE = 10_000  # The texts whose vectors give the teacher's mean and spread.


def set_up(splits: Mapping[str, Any], config: Config, devices: Devices, fold: int | None) -> Setup:
    taught: TeacherVectors = splits[TAUGHT]
    parts = {
        split: tokens_of(splits, split, config, devices.group)
        for split in SPLIT_FLAGS
        if split in splits
    }
    vectors = dict(taught.of_texts)
    if "valid" not in parts:
        parts |= _with_validation(parts["train"], config)
        vectors["valid"] = vectors["train"]
    sizes = ", ".join(f"{len(part.rows):,} {split}" for split, part in parts.items())
    words, endings = taught.pieces
    logger.info(f"Texts: {sizes}. Words: {len(words):,}. Endings: {len(endings):,}.")
    lexicon = EncoderLexicon.of_pieces(taught.pieces)
    with devices.strategy.scope():
        task = EncoderTask(config, lexicon, taught.of_words.shape[1], devices.precision)
    # A word starts as the teacher's vector for it alone, and an ending starts at zero.
    first = principal_components(taught.of_words, config.model.embedding_dim)
    task.model.embedding.set_pieces(np.pad(first, [(0, len(endings)), (0, 0)]))
    rows = parts["train"].rows
    task.standardise_like(vectors["train"][rows[:: 1 + len(rows) // _SAMPLE]].astype(np.float32))
    examples = {
        split: EncoderExamples(Examples.of(part, lexicon, []), vectors[split])
        for split, part in parts.items()
    }
    train = examples.pop("train")
    batches: dict[str, Batches] = {
        split: OrderedBatches(held_out, EVALUATION_BATCH) for split, held_out in examples.items()
    }
    batches["train"] = ShuffledBatches(train, config.training.batch_size, config.training.seed)
    return Setup(task, lexicon, [], batches)


def tokens_of(splits: Mapping[str, Any], split: str, config: Config, group: WorkerGroup) -> Part:
    cache = getattr(config.data, SPLIT_FLAGS[split]) != IN_MEMORY
    return tokenized(splits[split], config.text, [], cache, group)


def _with_validation(whole: Part, config: Config) -> dict[str, Part]:
    """Copies of a text stay together."""
    texts = np.random.RandomState(config.training.seed).permutation(np.unique(whole.store.keys))
    if (fraction := config.data.valid_fraction) is None:
        fraction = min(VALID_FRACTION, MOST_VALID_ROWS / len(texts))
    if (count := int(fraction * len(texts))) < FEWEST_VALID_ROWS:
        logger.info("Training without validation, so the last weights are kept.")
        return {}
    held_out = np.isin(whole.store.keys, texts[:count])
    return {
        "train": whole._replace(rows=whole.rows[~held_out]),
        "valid": whole._replace(rows=whole.rows[held_out]),
    }
