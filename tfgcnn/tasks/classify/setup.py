"""Making an untrained classifier for some data: its lexicon, first weights and batches."""

import dataclasses
import functools
import itertools
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from tfgcnn.base.log import logger
from tfgcnn.data.loading import POOL, TAUGHT
from tfgcnn.data.scanning import ScannedData
from tfgcnn.engine.batches import EVALUATION_BATCH, OrderedBatches, ShuffledBatches
from tfgcnn.engine.layers.own_network import own_network_of
from tfgcnn.engine.task import Batches
from tfgcnn.engine.text.vocabulary import UNKNOWN_ID
from tfgcnn.engine.trained import Setup
from tfgcnn.engine.training.devices import Devices
from tfgcnn.settings.catalog import TARGETS, class_of
from tfgcnn.settings.config import Config
from tfgcnn.tasks.classify.examples import Examples
from tfgcnn.tasks.classify.features.holders import Holders
from tfgcnn.tasks.classify.features.ngram_counts import Counts
from tfgcnn.tasks.classify.features.pretrained import Pretrained, load_pretrained
from tfgcnn.tasks.classify.features.word_features import WordFeatures
from tfgcnn.tasks.classify.label_counts import count_densely, count_sparsely, truncated
from tfgcnn.tasks.classify.lexicon import ClassifierLexicon
from tfgcnn.tasks.classify.lexicons import (
    build_lexicon,
    labels_per_ngram,
    narrowed,
    texts_of,
    vocabulary_of,
)
from tfgcnn.tasks.classify.models.linear_path import counts_of
from tfgcnn.tasks.classify.task import ClassifierTask
from tfgcnn.tasks.classify.warm_start import WarmStart
from tfgcnn.tasks.rows import Part, copies_in, prepare

# Training rows for each validation row, when a model goes on with those. They keep it from
# forgetting the others.
_REPLAYED = 1


@dataclasses.dataclass(frozen=True)
class _Stage:
    """The rows that a fit adds, its lexicon, and the `counts` of a sparse linear path."""

    examples: Examples
    lexicon: ClassifierLexicon
    counts: np.ndarray | None = None


def set_up(
    splits: Mapping[str, ScannedData], config: Config, devices: Devices, fold: int | None
) -> Setup:
    least = config.least_holders
    earlier = WarmStart.of(config.model, least)
    given, drops = splits["train"].classes, config.model.drop_labels
    kept = [] if drops else earlier.labels_missing_from(given)
    key = splits["train"].key_with(earlier.labels)
    kept = [x for x in kept if key(x) != key(config.target.reject_label or "")]
    prepared = prepare(splits, config, fold, earlier.lexicon.texts, devices.group, kept)
    labels, parts, uncut, copies = prepared
    if least > 1 and POOL in splits and TAUGHT in splits:
        copies = copies_in(splits[TAUGHT])

    def holders_of(part: Part) -> Holders | None:
        if copies is None or least == 1:
            return None
        # The rows past those are a teacher's altered copies of the training texts.
        return Holders(part.store, part.rows[part.rows < len(copies)], copies, least)

    earlier.announce(given, drops)
    pretrained = None
    if config.model.embeddings:
        pretrained = load_pretrained(config, uncut.store.words, uncut.store.word_counts(uncut.rows))
    build = functools.partial(_setup, labels, config, devices, earlier, pretrained, holders_of)
    if not config.training.refit or len(uncut.rows) == len(parts["train"].rows):
        return build(parts)
    if not config.training.refit_from_scratch:
        return build(parts, uncut)
    whole = {name: part for name, part in {**parts, "train": uncut}.items() if name != "valid"}
    return dataclasses.replace(build(parts), refit=functools.partial(build, whole))


def _setup(
    labels: list[str],
    config: Config,
    devices: Devices,
    earlier: WarmStart,
    pretrained: Pretrained | None,
    holders_of: Callable[[Part], Holders | None],
    parts: Mapping[str, Part],
    uncut: Part | None = None,
) -> Setup:
    """With `uncut`, the model has room for the validation rows, to go on with at the end."""
    outputs = max(len(labels), 1)
    whole = uncut or parts["train"]
    lexicon, hidden = build_lexicon(whole, holders_of(whole), config, outputs, earlier)
    if pretrained:
        lexicon = dataclasses.replace(lexicon, pieces=pretrained.keys)
    _announce(lexicon)
    threshold = config.target.threshold or None
    examples = {
        split: Examples.of(part, lexicon, labels, threshold) for split, part in parts.items()
    }
    # With a teacher, the validation rows are in another store, which numbers its words otherwise.
    hidden_words = set(itertools.compress(whole.store.words, hidden))
    train = examples.pop("train").hiding(hidden_words, lexicon.number_id)
    stages = [_Stage(train, lexicon)]
    first_words = lexicon.vocabulary.words
    if uncut:
        holders = holders_of(parts["train"])
        first = narrowed(lexicon, hidden, parts["train"], holders, earlier)
        first_words = vocabulary_of(parts["train"], holders, config, earlier).words
        valid = examples["valid"].hiding(hidden_words, lexicon.number_id)
        stages = [_Stage(train, first), _Stage(valid, lexicon)]
    without_rows = np.isin(np.arange(outputs), train.label_ids, invert=True)
    # How much of each label's earlier counts to keep.
    kept = np.where(without_rows, 1, earlier.share_missing_from(texts_of(parts["train"])))
    if most := labels_per_ngram(config, outputs, earlier.lexicon, len(lexicon.ngrams)):
        keys, counts = earlier.sparse_counts(lexicon.ngrams, labels)
        inherited = Counts(keys, counts * kept[keys % outputs])
        features = WordFeatures(lexicon, config.model.counts_repeats)
        stages = _with_sparse_weights(stages, features, inherited, most)
    with devices.strategy.scope():
        task = class_of(TARGETS[config.target.target])(
            config, stages[0].lexicon, labels, devices.precision, earlier.encoder
        )
    task.without_rows = without_rows
    if labels:
        task.added = np.isin(labels, earlier.added_among(labels))
    task.prepare_for(train)
    if uncut:
        _blank_unseen_words(task, train)
    earlier.copy_weights_to(task)
    if pretrained:
        task.model.embedding.set_pieces(pretrained.vectors)
    _count(task, stages[0], lambda: (earlier.ngram_counts(task) * kept).astype(np.float32))
    batches: dict[str, Batches] = {
        split: OrderedBatches(held_out, EVALUATION_BATCH) for split, held_out in examples.items()
    }
    batches["train"] = ShuffledBatches(train, config.training.batch_size, config.training.seed)
    facts = {"embeddings": pretrained.facts} if pretrained else {}
    start = pretrained.checksum if pretrained else earlier.checksum
    setup = Setup(task, task.lexicon, labels, batches, earlier.encoder, start, facts)
    setup = dataclasses.replace(setup, first_words=first_words)
    if own_network := own_network_of(task.model):
        setup = dataclasses.replace(setup, network_graph=own_network.graph())
    go_on = functools.partial(_going_on, setup, task, *stages) if uncut else None
    return dataclasses.replace(setup, refit=go_on)


def _going_on(first: Setup, task: ClassifierTask, train: _Stage, valid: _Stage) -> Setup:
    """Turns the task to the validation rows, mixed with some of the training rows."""
    task.read_with(valid.lexicon)
    task.prepare_for_more(valid.examples)
    _count(task, valid, lambda: counts_of(task.model.linear.log_counts.numpy()))
    training, new = task.config.training, valid.examples.rows
    old = np.random.RandomState(training.seed).permutation(train.examples.rows)
    mixed = dataclasses.replace(train.examples, rows=np.r_[new, old[: _REPLAYED * len(new)]])
    batches = {name: own for name, own in first.batches.items() if name != "valid"}
    batches["train"] = ShuffledBatches(mixed, training.batch_size, training.seed)
    return dataclasses.replace(first, lexicon=valid.lexicon, batches=batches)


def _announce(lexicon: ClassifierLexicon) -> None:
    sizes = {"Words": len(lexicon.vocabulary.words), "Subwords": len(lexicon.subwords)}
    sizes.update({"Character bigrams": len(lexicon.bigrams), "N-grams": len(lexicon.ngrams)})
    sizes.update({"Pretrained vectors": len(lexicon.pieces)})
    logger.info(" ".join(f"{name}: {size:,}." for name, size in sizes.items() if size))


def _blank_unseen_words(task: ClassifierTask, train: Examples) -> None:
    """A word that only the validation rows hold starts as the unknown word."""
    if (table := task.model.embedding.table) is not None:
        vectors, seen = table.numpy(), train.word_ids[:-1][train.store.word_counts(train.rows) > 0]
        vectors[np.isin(np.arange(len(vectors)), seen, invert=True)] = vectors[UNKNOWN_ID]
        table.assign(vectors)


def _with_sparse_weights(
    stages: Sequence[_Stage], features: WordFeatures, total: Counts, most: int
) -> list[_Stage]:
    """All stages get the same table of weights. Each uses those that its rows so far call for."""
    whole, outputs = stages[-1].lexicon, stages[0].examples.outputs
    chosen = []
    for stage in stages:
        total = count_sparsely(total, features, stage.examples, most)
        chosen.append(truncated(total, outputs, most))
    keys = np.unique(np.concatenate([own.keys for own in chosen]))
    bounds = np.searchsorted(keys // outputs, np.arange(len(whole.ngrams) + 1)).astype(np.int32)
    result = []
    for stage, own in zip(stages, chosen, strict=True):
        labels, counts = np.full(len(keys), -1, np.int32), np.zeros(len(keys), np.float32)
        places = np.searchsorted(keys, own.keys)
        labels[places], counts[places] = own.keys % outputs, own.counts
        lexicon = dataclasses.replace(stage.lexicon, labels=labels, bounds=bounds)
        result.append(_Stage(stage.examples, lexicon, counts))
    return result


def _count(task: ClassifierTask, stage: _Stage, so_far: Callable[[], np.ndarray]) -> None:
    """Sets naive Bayes, if the model has it. `so_far` gives the dense counts before this stage."""
    if "naive_bayes" not in task.model.path_weights.first:
        return
    if stage.counts is None:
        count_densely(counts := so_far(), task.features, stage.examples)
        task.model.linear.set_counts(counts)
    else:
        totals = np.bincount(stage.lexicon.labels + 1, stage.counts, len(task.labels) + 1)[1:]
        task.model.linear.set_counts(stage.counts, totals, len(stage.lexicon.ngrams))
