"""A frozen classifier as the settings and arrays that the native core reads.

Where the ONNX graph has a table too, this gives it the same bytes, so a file stores it once.
"""

import functools
from collections.abc import Mapping
from typing import Any

import numpy as np

from tfgcnn.engine.text.long_numbers import LONG_NUMBER, digits
from tfgcnn.engine.text.vocabulary import FIRST_WORD_ID
from tfgcnn.inference.core import CoreModel, chosen_kernels
from tfgcnn.inference.frozen import FrozenClassifier
from tfgcnn.inference.keys import PLACE_FACTORS, hashes_of, rarities
from tfgcnn.inference.native_model import NativeModel
from tfgcnn.inference.quantized import Quantized, Weight
from tfgcnn.inference.unicode import CODES, UnicodeTables

Arrays = dict[str, np.ndarray]

_MODELS = "text_cnn", "gate_cnn", "gate_cnn_nopadding"
_MOST_TEXT_BYTES = 1 << 27  # Of a text that has too few tokens to be cut at max_length.
_FEWEST_INT8_CHANNELS = 32  # With fewer, int8 products would save little and round too coarsely.
_SPACE, _ALONE = 1, 2  # As bits of `UnicodeTables.kinds`.
# For each other --tokens, where each run of like characters starts, and its kind.
_PLAIN_KINDS = {
    "char": {0: _ALONE},
    "whitespace": {0: 0, ord("\t"): _SPACE, ord("\r") + 1: 0, ord(" "): _SPACE, ord("!"): 0},
}


def is_covered(network: Mapping[str, Any], pairs: bool, encoder: object) -> bool:
    """Takes the model's flags, and those of any language model under it."""
    return network["model"] in _MODELS and not pairs and not encoder


def native_model(
    frozen: FrozenClassifier, cascade: Mapping[str, Any] | None = None
) -> NativeModel | None:
    """None if the core is missing, or does not cover it. `rare_words` must be complete."""
    if not is_covered(frozen.network, frozen.metadata.pairs, frozen.encoder):
        return None
    if not ((kernels := chosen_kernels()) and (model := core_model(frozen, cascade))):
        return None
    roles = functools.partial(frozen.unicode.role_table, frozen.metadata.tokens)
    return NativeModel(frozen.metadata, model, kernels, roles, with_paths=not cascade)


def core_model(
    frozen: FrozenClassifier, cascade: Mapping[str, Any] | None = None
) -> CoreModel | None:
    """None if the core does not cover it. `cascade` has the fields of a `Cascade`."""
    if not is_covered(frozen.network, frozen.metadata.pairs, frozen.encoder):
        return None
    hashes, lookups = hashes_of([*frozen.words, *frozen.rare_words]), frozen.lookups
    if not np.diff(np.sort(np.r_[0, hashes])).all():  # The core tells words apart by these.
        return None
    settings, weights = _settings(frozen, cascade), dict(frozen.weights)
    weights.pop("scale.values", None)
    arrays = {"words.hashes": hashes, "words.factors": PLACE_FACTORS}
    arrays |= _characters(frozen.unicode, frozen.metadata.tokens, settings["words.number_id"] > 0)
    for name in ("subwords", "pieces", "bigrams"):
        if len(lookups[name]):
            arrays[f"{name}.keys"] = lookups[name]
    if frozen.has_linear_path or len(lookups["bigrams"]):
        arrays["words.keys"] = lookups["word_keys"]
    if frozen.has_linear_path:
        arrays |= _ngrams(frozen)
        weights["linear.table"] = linear_table(frozen)
    for name, weight in weights.items():
        if isinstance(weight, Quantized):
            arrays[f"{name}.scales"] = weight.scales.ravel()
            rows_in_a_tap = (
                weight.shape[1] // weight.scales.shape[1] if weight.steps.ndim > 2 else 1
            )
            settings[f"{name}.group"] = weight.group * rows_in_a_tap
        values = weight.steps if isinstance(weight, Quantized) else weight
        arrays[name] = values.reshape(-1, values.shape[-1]) if values.ndim > 2 else values
    return CoreModel(settings, {name: np.ascontiguousarray(own) for name, own in arrays.items()})


def linear_table(frozen: FrozenClassifier) -> Weight:
    """A sparse one is zero where it has no label. A dense float32 one is times the rarities."""
    table, lookups = frozen.weights["linear.table"], frozen.lookups
    if not len(lookups["bounds"]):
        is_int8 = isinstance(table, Quantized)
        return table if is_int8 else frozen.floats("linear.table") * _rarities(frozen)[:, None]
    has_label = lookups["labels"][:, None] >= 0
    if isinstance(table, Quantized):
        return Quantized(table.steps * has_label, table.scales, table.group)
    return table * has_label


def narrowest(values: Any) -> np.ndarray:
    """Whole numbers in as few bytes as they allow."""
    values = np.asarray(values, np.int64)
    narrower = (values.astype(kind) for kind in (np.uint8, np.uint16, np.int32))
    return next((own for own in narrower if (own == values).all()), values)


def _settings(frozen: FrozenClassifier, cascade: Mapping[str, Any] | None) -> dict[str, float]:
    flags, words = frozen.network, frozen.words
    is_gated = flags["model"] != "text_cnn"
    settings = {
        "most_text_bytes": _MOST_TEXT_BYTES,
        "words.ids": FIRST_WORD_ID + len(words),
        "words.summed_ids": frozen.summed_ids,
        "words.number_id": FIRST_WORD_ID + words.index(LONG_NUMBER) if LONG_NUMBER in words else 0,
        "linear.counts_repeats": flags["counts_repeats"],
        "channels": flags["embedding_dim"],
        "filters": flags["num_filters"],
        "layers": flags["num_layers"] if is_gated else 1,
        "branches": len(flags["filter_sizes"]),
        **{f"branch{number}.width": size for number, size in enumerate(flags["filter_sizes"])},
        "gated": is_gated,
        "padded": flags["model"] == "gate_cnn",
        "with_mean": flags["pretrained"],
        "int8_products": frozen.is_quantized and flags["embedding_dim"] >= _FEWEST_INT8_CHANNELS,
    }
    if cascade:
        names = "margin", "sure_scale", "unsure_scale"
        settings |= {f"cascade.{name}": float(cascade[name]) for name in names}
    if "scale.values" in frozen.weights:
        parts = "scale.mean", "scale.spread", "scale.least", "scale.greatest"
        settings |= zip(parts, frozen.floats("scale.values").tolist(), strict=True)
    return settings


def _characters(tables: UnicodeTables, tokens: str, with_digits: bool) -> Arrays:
    if runs := _PLAIN_KINDS.get(tokens):
        empty = UnicodeTables(*[np.zeros(0, int)] * len(tables))
        tables = empty._replace(kind_starts=np.array([*runs]), kinds=np.array([*runs.values()]))
    columns = {
        "replaced": tables.replaced,
        "pool_sizes": np.diff(tables.starts),
        "pool": tables.pool,
        "marks": tables.marks,
        "mark_ranks": tables.mark_classes,
        "upper": tables.upper,
        "lower": tables.lower,
        "kind_sizes": np.diff(tables.kind_starts, append=CODES),
        "kinds": tables.kinds,
        "digits": list(map(ord, digits())) if with_digits else [],
    }
    return {f"unicode.{name}": narrowest(column) for name, column in columns.items()}


def _rarities(frozen: FrozenClassifier) -> np.ndarray:
    return rarities(frozen.lookups["shares"])


def _ngrams(frozen: FrozenClassifier) -> Arrays:
    """One that is passed over has the key 0. Equal rarities lie together, and are stored once."""
    lookups, rarity = frozen.lookups, _rarities(frozen)
    bounds = np.flatnonzero(np.diff(rarity, prepend=-1, append=-1))
    arrays = {
        "ngrams.keys": np.where(lookups["shares"] > 0, lookups["ngrams"], 0),
        "ngrams.rarities": rarity[bounds[:-1]],
        "ngrams.rarity_sizes": narrowest(np.diff(bounds)),
    }
    if not len(lookups["bounds"]):
        return {**arrays, "linear.squares": lookups["squares"]}
    labels, sizes = np.maximum(lookups["labels"], 0), np.diff(lookups["bounds"])
    return {**arrays, "linear.labels": narrowest(labels), "linear.sizes": narrowest(sizes)}
