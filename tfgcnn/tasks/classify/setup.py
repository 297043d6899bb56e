"""Making an untrained classifier for some data: its lexicon, first weights and batches."""

import dataclasses
import functools
from collections.abc import Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from tfgcnn.base.log import logger
from tfgcnn.data.scanning import ScannedData
from tfgcnn.engine.batches import EVALUATION_BATCH, OrderedBatches, ShuffledBatches
from tfgcnn.engine.task import Batches
from tfgcnn.engine.text.lexicon import Lexicon
from tfgcnn.engine.text.prepare import Part, prepare
from tfgcnn.engine.text.vocabulary import Vocabulary
from tfgcnn.engine.trained import Setup
from tfgcnn.engine.training.devices import Devices
from tfgcnn.settings.catalog import TARGETS, class_of
from tfgcnn.settings.config import Config
from tfgcnn.tasks.classify.examples import Examples
from tfgcnn.tasks.classify.features.ngram_counts import Counts, added, count_ngrams, count_subwords
from tfgcnn.tasks.classify.features.overlap import VIEWS
from tfgcnn.tasks.classify.features.pretrained import Pretrained, load_pretrained
from tfgcnn.tasks.classify.models.linear_path import add_counts
from tfgcnn.tasks.classify.task import ClassifierTask
from tfgcnn.tasks.classify.warm_start import WarmStart

# Limits on a table's numbers, which keep a usual export under 50 MB.
_SUBWORD_CELLS = 4_000_000
_NGRAM_CELLS, _MOST_NGRAMS = 4_000_000, 1_000_000
# Hundreds of labels would leave too few n-grams, so those may take more room.
_FEWEST_NGRAMS, _MOST_NGRAM_CELLS = 30_000, 30_000_000
_COUNTING_BATCH = 2048


def set_up(
    splits: Mapping[str, ScannedData], config: Config, devices: Devices, fold: int | None
) -> Setup:
    earlier = WarmStart.of(config.model.init_from)
    given, drops = list(splits["train"].label_counts), config.model.drop_labels
    kept = [] if drops else earlier.labels_missing_from(given)
    labels, parts, uncut = prepare(splits, config, fold, earlier.lexicon.texts, devices.group, kept)
    earlier.announce(given, drops)
    pretrained = None
    if config.model.embeddings:
        pretrained = load_pretrained(config, uncut.store.words, uncut.store.word_counts(uncut.rows))
    build = functools.partial(_setup, labels, config, devices, earlier, pretrained)
    setup = build(parts)
    if not config.training.refit or len(uncut.rows) == len(parts["train"].rows):
        return setup
    whole = {name: part for name, part in {**parts, "train": uncut}.items() if name != "valid"}
    return dataclasses.replace(setup, refit=functools.partial(build, whole))


def _setup(
    labels: list[str],
    config: Config,
    devices: Devices,
    earlier: WarmStart,
    pretrained: Pretrained | None,
    parts: Mapping[str, Part],
) -> Setup:
    lexicon = _lexicon(parts["train"], config, max(len(labels), 1), earlier)
    if pretrained:
        lexicon = dataclasses.replace(lexicon, pieces=pretrained.keys)
    sizes = {"Words": len(lexicon.vocabulary.words), "Subwords": len(lexicon.subwords)}
    sizes.update({"N-grams": len(lexicon.ngrams), "Pretrained vectors": len(lexicon.pieces)})
    logger.info(" ".join(f"{name}: {size:,}." for name, size in sizes.items() if size))
    threshold = config.target.threshold
    examples = {
        split: Examples.of(part, lexicon, labels, threshold) for split, part in parts.items()
    }
    train = examples.pop("train")
    with devices.strategy.scope():
        task = class_of(TARGETS[config.target.target])(
            config, lexicon, labels, devices.precision, earlier.encoder
        )
    task.without_rows = np.isin(np.arange(train.outputs), train.label_ids, invert=True)
    if labels:
        task.added = np.isin(labels, earlier.added_among(labels))
    task.prepare_for(train)
    earlier.copy_weights_to(task)
    if pretrained:
        task.model.embedding.set_pieces(pretrained.vectors)
    if "naive_bayes" in task.model.path_weights.first:
        counts = earlier.ngram_counts(task)
        counts[:, ~task.without_rows] *= earlier.share_missing_from(_texts(parts["train"]))
        _count(counts, task, train)
        task.model.linear.set_counts(counts)
    batches: dict[str, Batches] = {
        split: OrderedBatches(held_out, EVALUATION_BATCH) for split, held_out in examples.items()
    }
    batches["train"] = ShuffledBatches(train, config.training.batch_size, config.training.seed)
    facts = {"embeddings": pretrained.facts} if pretrained else {}
    start = pretrained.checksum if pretrained else earlier.checksum()
    return Setup(task, lexicon, labels, batches, earlier.encoder, start, facts)


def _texts(part: Part) -> np.ndarray:
    return np.unique(part.store.keys[part.rows])


def _lexicon(train: Part, config: Config, outputs: int, earlier: WarmStart) -> Lexicon:
    """Has all of the earlier run's words and subwords, and then the new ones."""
    _, store, rows = train
    model, old = config.model, earlier.lexicon
    counts = store.word_counts(rows)
    new_words = train.vocabulary(config.text).words
    words = list(dict.fromkeys([*old.vocabulary.words, *new_words]))
    texts = _texts(train)
    tables: dict[str, Any] = {"pieces": old.pieces, "texts": np.union1d(old.texts, texts)}
    if model.subwords and model.tune_embeddings:
        seen = [store.words[word] for word in np.flatnonzero(counts)]
        keys = count_subwords(seen, _SUBWORD_CELLS // model.embedding_dim).keys
        tables["subwords"] = np.concatenate([old.subwords, keys[~np.isin(keys, old.subwords)]])
    if model.linear_path:
        most = model.max_ngrams or _most_ngrams(outputs * (VIEWS if config.pairs else 1))
        gone = earlier.share_missing_from(texts) * len(old.texts) if len(old.ngrams) else 0
        remembered = Counts(old.ngrams, old.shares * gone)
        keys, holders = added([count_ngrams(store, rows, most), remembered], most)
        shares = np.minimum((1 + holders) / (1 + len(store.sides) * len(rows) + gone), 1).astype(
            np.float32
        )
        tables.update(ngrams=keys, shares=shares)
    return Lexicon(Vocabulary(words), **tables)


def _most_ngrams(outputs: int) -> int:
    fewest = min(_FEWEST_NGRAMS, _MOST_NGRAM_CELLS // outputs)
    return min(max(_NGRAM_CELLS // outputs, fewest), _MOST_NGRAMS)


def _count(counts: np.ndarray, task: ClassifierTask, train: Examples) -> None:
    batches = OrderedBatches(train, _COUNTING_BATCH)
    for number in range(batches.per_epoch):
        batch = {name: tf.constant(array) for name, array in batches(number).items()}
        targets = train.weighted_targets(batches.rows(number))
        add_counts(counts, task.features(batch), tf.constant(targets, tf.float32))
