"""From a caller's texts to their probabilities, in as few steps as the backend allows."""

from typing import Any

import numpy as np

from .backend import Backend
from .native_model import NativeModel
from .texts import encoded


class Probabilities:
    def __init__(self, backend: Backend) -> None:
        self.backend = backend
        self._of_strings = backend.core.values if isinstance(backend, NativeModel) else None

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.backend,)

    def of(self, texts: Any, method: str) -> np.ndarray:
        """Returns float32 [texts, labels]. An error names the `method`."""
        if self._of_strings and (values := self._of_strings(texts)) is not None:
            return values
        return self.backend.scores(*encoded(texts, self.backend.metadata.pairs, method)).values
