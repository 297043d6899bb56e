"""From a run's record, lexicon and checkpoint to a `FrozenClassifier`, with no TensorFlow."""

import dataclasses
import itertools
from collections.abc import Mapping
from typing import Any

import numpy as np

from tfgcnn.base.liveness import report_progress
from tfgcnn.engine.text.long_numbers import LONG_NUMBER
from tfgcnn.engine.text.vocabulary import FIRST_WORD_ID, PADDING_ID
from tfgcnn.inference.frozen import FrozenClassifier
from tfgcnn.inference.keys import rarities
from tfgcnn.inference.metadata import Metadata
from tfgcnn.inference.quantized import quantized
from tfgcnn.inference.thresholds import Thresholds
from tfgcnn.inference.word_sums import SortedKeys, pieces_of, runs_of
from tfgcnn.runs.record import RunRecord
from tfgcnn.settings.model_flags import ModelConfig
from tfgcnn.tasks.classify.lexicon import ClassifierLexicon

Arrays = Mapping[str, np.ndarray]

_PATHS = "convolutions", "margins", "naive_bayes"  # In the order of a checkpoint's `mix.factors`.
# A checkpoint's arrays that end up in other weights, or in the metadata.
_FOLDED = "linear.", "mix.", "thresholds."
_CHUNK_WORDS = 1 << 12
# Rarer words would cost more room, and time in loading, than they save.
_MOST_WORDS, _MOST_CELLS = 1 << 16, 1 << 20


def freeze(record: RunRecord, lexicon: ClassifierLexicon, arrays: Arrays) -> FrozenClassifier:
    """`arrays` are the model's weights, under their names in a checkpoint. None is changed."""
    mix = record.mix or dict(zip(_PATHS, arrays["mix.factors"].tolist(), strict=False))
    weights: dict[str, Any] = {n: array for n, array in arrays.items() if not n.startswith(_FOLDED)}
    if record.encoder:
        weights |= _causal_kernels(arrays, record.encoder)
    for name in ("output.kernel", "output.bias"):
        weights[name] = mix["convolutions"] * arrays[name]
    if "linear.table" in arrays:
        weights |= _linear_path(arrays, mix, is_sparse=len(lexicon.bounds) > 0)
    if record.length_factors:
        weights["length_factors"] = np.array(record.length_factors, np.float32)
    sums, squares = _word_sums(lexicon, weights, record.config.model.embedding_dim)
    if record.config.model.pretrained and record.config.choice.task == "classify":
        # They came as int8 and have not moved, so this loses nothing.
        weights["embedding.pieces"] = quantized(weights["embedding.pieces"])
    return FrozenClassifier(
        metadata_of(record, lexicon, arrays),
        network=dataclasses.asdict(record.config.model),
        encoder=dataclasses.asdict(record.encoder) if record.encoder else None,
        words=lexicon.vocabulary.words,
        rare_words=lexicon.rare_words or [],
        weights={**weights, **sums},
        lookups={**lexicon.lookups(), "word_keys": lexicon.keys_of_words(), "squares": squares},
        unicode=lexicon.unicode,
        network_graph=record.network_graph,
    )


def metadata_of(record: RunRecord, lexicon: ClassifierLexicon, arrays: Arrays) -> Metadata:
    """With the run's own thresholds."""
    own = Thresholds(**record.abstention or {"overall": record.config.target.threshold})
    if "thresholds.values" in arrays:
        own = own.with_each(record.thresholds or arrays["thresholds.values"])
    return dataclasses.replace(
        record.metadata(lexicon.unicode).with_thresholds(own),
        reject_label=record.config.target.reject_label,
        spread=float(arrays["scale.values"][1]) if "scale.values" in arrays else None,
        channels=record.config.model.embedding_dim,
    )


def _causal_kernels(arrays: Arrays, encoder: ModelConfig) -> Arrays:
    """As [width, inputs, outputs]. Formats 1 and 2 laid the taps end to end."""
    widths = {"shortcut": 1}
    for depth, width in zip(range(encoder.num_layers), itertools.cycle(encoder.filter_sizes)):
        widths |= {f"layer{depth}": width, f"layer{depth}_narrow": 1, f"layer{depth}_widen": 1}
    return {
        f"{name}.kernel": kernel.reshape(width, -1, kernel.shape[-1])
        for name, width in widths.items()
        if (kernel := arrays.get(f"{name}.kernel")) is not None
    }


def _linear_path(arrays: Arrays, mix: Mapping[str, float], is_sparse: bool) -> Arrays:
    """Both linear models as one, with their weights in the mix."""
    trained = (name for name in ("linear.table", "linear.bias", "linear.overlap") if name in arrays)
    weights = {name: mix["margins"] * arrays[name] for name in trained}
    if "naive_bayes" not in mix:
        return weights
    logs, totals = arrays["linear.log_counts"], arrays["linear.log_totals"]
    if is_sparse:  # It keeps its mean over the labels, which changes no probability.
        weights["linear.totals"] = mix["naive_bayes"] * totals
    else:
        logs = logs - totals
        logs -= logs.mean(axis=1, keepdims=True)
    weights["linear.table"] += mix["naive_bayes"] * logs
    return weights


def _word_sums(
    lexicon: ClassifierLexicon, weights: Arrays, channels: int
) -> tuple[Arrays, np.ndarray]:
    """Returns the tables that have a row for each word, and the `squares`."""
    words, ngrams = _words_to_sum(lexicon, weights), weights.get("linear.table")
    if "embedding.table" in weights:
        vectors = weights["embedding.table"].copy()
        vectors[PADDING_ID] = 0
    else:
        vectors = np.zeros((max(len(words), FIRST_WORD_ID), channels), np.float32)
    squares, sums = np.zeros(len(words), np.float32), []
    subword_rows, piece_rows = SortedKeys(lexicon.subwords), SortedKeys(lexicon.pieces)
    ngram_rows, rarity = SortedKeys(lexicon.ngrams, lexicon.shares > 0), rarities(lexicon.shares)
    for start in range(0, len(words), _CHUNK_WORDS):
        report_progress()
        chunk = words[start : start + _CHUNK_WORDS]
        ids = slice(start, start + len(chunk))
        if len(lexicon.subwords):
            vectors[ids] += runs_of(chunk, subword_rows).scaled_sum(weights["embedding.subwords"])
        if len(lexicon.pieces):
            vectors[ids] += pieces_of(chunk, piece_rows).scaled_sum(weights["embedding.pieces"])
        if ngrams is not None:
            runs = runs_of(chunk, ngram_rows)
            sums.append(runs.sum(ngrams, rarity[runs.rows]))
            squares[ids] = np.bincount(runs.words, np.square(rarity[runs.rows]), len(chunk))
    tables = {"embedding.table": vectors}
    if sums:
        tables["linear.sums"] = np.concatenate(sums)
    return tables, squares


def _words_to_sum(lexicon: ClassifierLexicon, weights: Arrays) -> list[str]:
    """The spellings of the first ids. Padding, the unknown word and long numbers have none."""
    # A word's sums would be dense, which many labels have no room for.
    if not lexicon.reads_spellings or len(lexicon.bounds):
        return []
    cells = weights["linear.table"][0].size if "linear.table" in weights else 1
    words = lexicon.vocabulary.words[: min(_MOST_WORDS, _MOST_CELLS // cells)]
    return [""] * FIRST_WORD_ID + ["" if word == LONG_NUMBER else word for word in words]
