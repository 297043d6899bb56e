"""A trained classifier as data. Every export, and a run's own `predict`, is made from one."""

import dataclasses
import io
import json
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from .metadata import Metadata
from .quantized import Quantized, Weight, quantized
from .unicode import UnicodeTables

_GROUPS = "weights", "lookups"


@dataclasses.dataclass(frozen=True)
class FrozenClassifier:
    """Its logits are the network's plus the linear path's. The fitted mix is in their weights.

    `weights` has the network's under their names in a checkpoint, and those of these that apply:

        embedding.table     [ids, channels]: each word's own vector, with the sums over its
                            spelling if it is one of the `summed_ids`. An id past its end has none.
        embedding.subwords, embedding.pieces, embedding.bigrams     [keys, channels]
        linear.table        [ngrams, outputs], with naive Bayes folded in. For pairs it is [ngrams,
                            views, outputs], and with `labels` and `bounds` it is [labels, 1].
        linear.sums         [summed ids, ...]: for each word, that table's rows over its runs of
                            characters, each times its rarity.
        linear.bias         [outputs]
        linear.totals       [outputs], with `bounds`: taken off for each unit of n-gram weight.
        linear.overlap      [figures, outputs], for pairs.
        length_factors      [lengths, 2]: in a text of so many tokens, the network's logits and the
                            linear path's are times these. The last row serves any longer text.
        scale.values        float64 [4], for a number: the mean, spread, least and greatest.

    `lookups` always has all of these, though some may be empty:

        subwords, pieces, bigrams, ngrams     int64, the key of each row of their table.
        shares              float32 [ngrams], of the texts that held each. One of 0 is passed over.
        labels, bounds      int32: if an n-gram has weights for only a few labels, each weight's
                            label or -1, and where each n-gram's start.
        word_keys           int64, the FarmHash of "", of each of `words` and of each rare word.
        squares             float32 [summed ids], the sum of the squared rarities of a word's runs.

    Attributes:
        network: the flags of the model.
        encoder: those of the language model whose causal blocks lie under the network, if any.
        words: the vocabulary, from id 2. Id 0 is padding, and 1 is any other word.
        rare_words: those outside it that are part of an n-gram or a bigram.
        network_graph: a user's network, as `engine/layers/stored_network.py` stores it.
    """

    metadata: Metadata
    network: Mapping[str, Any]
    encoder: Mapping[str, Any] | None
    words: Sequence[str]
    rare_words: Sequence[str]
    weights: Mapping[str, Weight]
    lookups: Mapping[str, np.ndarray]
    unicode: UnicodeTables
    is_quantized: bool = False
    network_graph: str | None = None

    @property
    def outputs(self) -> int:
        return self.weights["output.bias"].shape[0]

    @property
    def summed_ids(self) -> int:
        """The words with a lower id are not spelled out, since their sums are in the tables."""
        return len(self.lookups["squares"])

    @property
    def has_linear_path(self) -> bool:
        return "linear.table" in self.weights

    @property
    def weight_bytes(self) -> int:
        return sum(weight.nbytes for weight in self.weights.values())

    def floats(self, name: str) -> np.ndarray:
        """A weight that is too small to be quantized, or has one axis."""
        weight = self.weights[name]
        assert isinstance(weight, np.ndarray)
        return weight

    def quantized(self) -> "FrozenClassifier":
        weights = {name: quantized(weight) for name, weight in self.weights.items()}
        return dataclasses.replace(self, weights=weights, is_quantized=True)

    def to_bytes(self) -> bytes:
        """A NumPy archive with no pickle. An int8 weight is stored as its fields."""
        stored_apart = "metadata", "unicode", *_GROUPS
        fields = {name: value for name, value in vars(self).items() if name not in stored_apart}
        parts = {"metadata": self.metadata.to_json().encode(), "unicode": self.unicode.to_bytes()}
        parts["fields"] = json.dumps(fields).encode()
        arrays: dict[str, Any] = {name: np.frombuffer(x, np.uint8) for name, x in parts.items()}
        for group in _GROUPS:
            for name, array in getattr(self, group).items():
                if isinstance(array, Quantized):
                    arrays |= {f"{part}/{name}": value for part, value in vars(array).items()}
                else:
                    arrays[f"{group}/{name}"] = array
        stored = io.BytesIO()
        np.savez(stored, allow_pickle=False, **arrays)
        return stored.getvalue()

    @classmethod
    def from_bytes(cls, stored: bytes, source: object) -> "FrozenClassifier":
        """`source` names it in an error."""
        with np.load(io.BytesIO(stored), allow_pickle=False) as archive:
            metadata = Metadata.from_json(archive["metadata"].tobytes(), source)
            unicode = UnicodeTables.from_bytes(archive["unicode"].tobytes())
            fields = json.loads(archive["fields"].tobytes())

            def under(folder: str) -> dict[str, np.ndarray]:
                names = (name for name in archive if name.startswith(f"{folder}/"))
                return {name.partition("/")[2]: archive[name] for name in names}

            fields |= {group: under(group) for group in _GROUPS}
            for name, steps in under("steps").items():
                scales, group = archive[f"scales/{name}"], int(archive[f"group/{name}"])
                fields["weights"][name] = Quantized(steps, scales, group)
        return cls(metadata, unicode=unicode, **fields)
