"""Making an untrained language model for some data: its vocabulary and batches."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from tfgcnn.base import tf_setup
from tfgcnn.base.errors import UserError, arg
from tfgcnn.base.log import logger
from tfgcnn.data.corpus import Corpus
from tfgcnn.engine.group import ALONE
from tfgcnn.engine.task import Batches
from tfgcnn.engine.text.lexicon import Lexicon
from tfgcnn.engine.trained import Setup
from tfgcnn.engine.training.devices import Devices
from tfgcnn.engine.training.schedule import Schedule
from tfgcnn.settings.config import Config, from_flat
from tfgcnn.settings.data_flags import IN_MEMORY
from tfgcnn.settings.model_flags import NGRAM_CORPUS_TOKENS
from tfgcnn.tasks.lm.corpus_store import FEWEST_VALID_TOKENS, CorpusStore, encoded, training_store
from tfgcnn.tasks.lm.ngrams import commonest_ngrams, fewest_uses
from tfgcnn.tasks.lm.task import LanguageTask


def set_up(
    splits: Mapping[str, Corpus], config: Config, devices: Devices, fold: int | None
) -> Setup:
    fraction = 0.0 if "valid" in splits else config.data.valid_fraction
    keep = config.data.train_data != IN_MEMORY
    store = training_store(splits["train"], config.text, fraction, keep, devices.group)
    vocabulary = store.vocabulary
    if not vocabulary.words:
        raise UserError(
            f"{splits['train'].name} has no token that is common enough for the vocabulary.",
            f"Lower {arg('min_count')}, or try {arg('tokens')}=char.",
        )
    ids = {"train": store.train}
    if len(store.held_out):
        ids["valid"] = store.held_out
    texts = {}
    for split in ("valid", "test"):
        if split in splits:
            group = ALONE if getattr(config.data, f"{split}_data") == IN_MEMORY else devices.group
            texts[split] = encoded(splits[split], config.text.tokens, vocabulary, group)
            ids[split] = texts[split].ids
    sizes = ", ".join(f"{len(part):,} {split}" for split, part in ids.items())
    logger.info(
        f"Tokens: {sizes}. Vocabulary: {vocabulary.size:,}, with the end and unknown marks."
    )
    if "valid" not in ids:
        note = "Training without validation, so the last weights are kept."
        if fraction != 0:
            note = f"The corpus is too small to hold out {FEWEST_VALID_TOKENS} tokens. {note}"
        logger.warning(note)
    settled = settled_by_corpus(len(store.train), config)
    config = from_flat({**config.flat(), **settled})
    ngrams = _ngrams(store, config)
    in_halves = devices.names == ["CPU:0"] and tf_setup.runs_ops_side_by_side()
    with devices.strategy.scope():
        task = LanguageTask(config, vocabulary, store.counts, devices.precision, in_halves, ngrams)
    batches: dict[str, Batches] = {"train": task.training_batches(store.train)}
    if len(store.held_out):
        batches["valid"] = task.held_out_batches(store.held_out)
    batches |= {split: task.batches_of(text) for split, text in texts.items()}
    return Setup(task, Lexicon(vocabulary), [], batches, settled=settled)


def settled_by_corpus(tokens: int, config: Config) -> dict[str, Any]:
    """The defaults that depend on how often training reads the corpus. A resume keeps them."""
    per_epoch = math.ceil(tokens / (config.training.batch_size * config.text.seq_len))
    steps = Schedule.of(config.training, per_epoch, *config.task.usual_length).total_steps
    epochs, model = steps / per_epoch, config.model
    # Text that is read only once cannot be learned by heart, and dropout just slows the learning.
    dropout = model.dropout if model.dropout_is_given or epochs > 1 else 0.0
    uses = model.ngram_uses or fewest_uses(epochs)
    return {"dropout": dropout, "dropout_is_given": True, "ngram_uses": uses}


def _ngrams(store: CorpusStore, config: Config) -> np.ndarray | None:
    """The keys of those that get a vector."""
    asked, least = config.model.ngram_embeddings, config.model.ngram_uses
    if not (len(store.train) >= NGRAM_CORPUS_TOKENS if asked is None else asked):
        return None
    by_line = config.text.context == "line"
    keys = commonest_ngrams(store.train, store.vocabulary.size, by_line, least)
    logger.info(f"N-grams with a vector: {len(keys):,}, each used at least {least} times.")
    return keys
