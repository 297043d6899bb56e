"""Making an untrained translator for some data: its vocabulary and batches."""

import dataclasses
from collections.abc import Mapping

import numpy as np

from tfgcnn.base.log import logger
from tfgcnn.data.scanning import ScannedData
from tfgcnn.engine.batches import EVALUATION_BATCH, OrderedBatches, ShuffledBatches
from tfgcnn.engine.task import Batches
from tfgcnn.engine.text.vocabulary import END_ID
from tfgcnn.engine.trained import Setup
from tfgcnn.engine.training.devices import Devices
from tfgcnn.settings.config import Config
from tfgcnn.tasks.rows import Part, prepare
from tfgcnn.tasks.translate.examples import Decoding, Translations
from tfgcnn.tasks.translate.lexicon import TranslatorLexicon
from tfgcnn.tasks.translate.names import MadeUpNames
from tfgcnn.tasks.translate.pieces import in_pieces, shared_pieces
from tfgcnn.tasks.translate.task import TranslatorTask


def set_up(
    splits: Mapping[str, ScannedData], config: Config, devices: Devices, fold: int | None
) -> Setup:
    parts = prepare(splits, config, group=devices.group).parts
    if config.text.tokens == "subword":
        source = target = shared_pieces(parts["train"], config.text)
        by_data = {id(part.data): part for part in parts.values()}
        limit = config.text.max_length
        stores = {key: in_pieces(part, source, limit) for key, part in by_data.items()}
        parts = {split: part._replace(store=stores[id(part.data)]) for split, part in parts.items()}
    else:
        source, target = (parts["train"].vocabulary(config.text, side) for side in (0, 1))
    train = parts.pop("train")
    texts = np.unique(train.store.keys[train.rows])
    lexicon = TranslatorLexicon(source, texts=texts, target_vocabulary=target)
    longest = min(int(train.store.sides[1].lengths(train.rows).max()), config.text.max_length)
    decoding = Decoding(config.target.beam_size, config.target.max_new_tokens or 2 * longest)
    logger.info(
        f"Words: {len(lexicon.vocabulary.words):,} source, "
        f"{len(lexicon.target_vocabulary.words):,} target. "
        f"Outputs stop after {decoding.max_new_tokens:,} tokens (--max_new_tokens)."
    )
    examples = translations_of(train, lexicon, config, None)
    times = train.store.word_counts(train.rows, side=1)
    counts = np.bincount(examples.target_ids, times, minlength=lexicon.target_vocabulary.size)
    counts[END_ID] = len(train.rows)
    with devices.strategy.scope():
        task = TranslatorTask(config, lexicon, counts, devices.precision)
    batches: dict[str, Batches] = {
        split: OrderedBatches(translations_of(part, lexicon, config, decoding), EVALUATION_BATCH)
        for split, part in parts.items()
    }
    training = config.training
    if (rate := config.text.copy_rate) and config.text.tokens == "subword":
        names = MadeUpNames(train.store, train.rows, rate, training.seed)
        examples = dataclasses.replace(examples, names=names)
    batches["train"] = ShuffledBatches(examples, training.batch_size, training.seed)
    return Setup(task, lexicon, [], batches, output_limit=decoding.max_new_tokens)


def translations_of(
    part: Part, lexicon: TranslatorLexicon, config: Config, decoding: Decoding | None
) -> Translations:
    ids = lexicon.vocabulary.ids(part.store.words), lexicon.target_vocabulary.ids(part.store.words)
    return Translations(part.store, part.rows, *ids, config.text.max_length, decoding)
