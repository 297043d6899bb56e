"""The seam between a classifier's arithmetic and everything that uses its answers."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np

from .metadata import Metadata
from .roles import RoleTable


class Scores(NamedTuple):
    """A classifier's outputs, before any threshold.

    Attributes:
        values: the probabilities, float32 [batch, labels]; or the numbers, float64 [batch].
        truncated: bool [batch], for a text that --max_length cut.
        paths: if the backend shows them, the network's and the linear path's logits.
    """

    values: np.ndarray
    truncated: np.ndarray
    paths: Sequence[np.ndarray] = ()


class Backend(Protocol):
    """Maps texts to scores, and nothing more: a run's model, a SavedModel or an .onnx file."""

    @property
    def metadata(self) -> Metadata: ...

    @property
    def roles(self) -> RoleTable:
        """What each character is to its tokenizer."""

    def scores(self, *sides: Sequence[bytes]) -> Scores:
        """Takes the texts' UTF-8, and for pairs the second texts'."""
