"""Running a classifier in the native core."""

import functools
from collections.abc import Callable, Sequence

import numpy as np

from .backend import Scores
from .core import CoreModel, extension
from .metadata import Metadata
from .roles import RoleTable
from .targets import target_class
from .threads import usual_threads

_MOST_THREADS = 1024


class NativeModel:
    """A `Backend`. It is safe to share between threads, and to use after a fork.

    Args:
        kernels: what `chosen_kernels` gave.
        roles: is called only if an explanation needs them.
        with_paths: whether its `Scores` have each path's logits. A cascade has none.

    Attributes:
        core: the core's own model, whose `values` and `results` take a list of str.

    Raises:
        ValueError: if the model's parts do not fit together.
    """

    name = "native"

    def __init__(
        self,
        metadata: Metadata,
        model: CoreModel,
        kernels: str,
        roles: Callable[[], RoleTable],
        threads: int | None = None,
        with_paths: bool = False,
    ) -> None:
        self.metadata, self._roles, self._with_paths = metadata, roles, with_paths
        if metadata.pairs:
            raise ValueError("the core takes no pairs")
        target = target_class(metadata.target)
        settings = {
            **model.settings,
            "outputs": len(metadata.labels) if target.has_labels else 1,
            "softmax": target.has_labels and not target.several,
            "sigmoid": target.several,
            "max_length": metadata.max_length,
        }
        self._new_core = functools.partial(extension().Model, settings, dict(model.arrays), kernels)
        self.threads, self.core = threads, self._new_core(_counted(threads))
        parts = () if target.has_labels else ("mean", "spread", "least", "greatest")
        self._scale = [float(model.settings[f"scale.{part}"]) for part in parts]

    @functools.cached_property
    def roles(self) -> RoleTable:
        return self._roles()

    def use_threads(self, threads: int | None) -> None:
        """Another number takes another core, whose tables are built anew."""
        if _counted(threads) != _counted(self.threads):
            self.core = self._new_core(_counted(threads))
        self.threads = threads

    def scores(self, *sides: Sequence[bytes]) -> Scores:
        (texts,) = sides
        values, truncated, paths = self.core.scores(list(texts), self._with_paths)
        if self._scale:
            mean, spread, least, greatest = self._scale
            values = np.clip(mean + spread * values[:, 0].astype(np.float64), least, greatest)
        return Scores(values, truncated, paths)


def _counted(threads: int | None) -> int:
    return min(threads or usual_threads(), _MOST_THREADS)
