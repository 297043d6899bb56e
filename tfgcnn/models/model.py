"""What every public model has: a seed, and a config of plain arguments."""

import inspect
import random
from typing import Any, Self

import keras

from tfgcnn.settings.model_flags import ModelConfig


class Model(keras.Model):
    """A subclass keeps each of its arguments in an attribute of the same name."""

    def __init__(self, seed: int | None = None, **kwargs: Any) -> None:
        """`seed` fixes the first weights. Without one, `keras.utils.set_random_seed` does."""
        super().__init__(**{"autocast": False, **kwargs})
        self.seed = random.randrange(2**31) if seed is None else seed

    @classmethod
    def from_flags(cls, config: ModelConfig, **arguments: Any) -> Self:
        """The model that the trainer takes, which ignores Keras's global dtype policy."""
        flags = {name: value for name, value in vars(config).items() if name in cls._arguments()}
        return cls(**{**flags, **arguments}, dtype="float32", name=config.model)

    def get_config(self) -> dict[str, Any]:
        own = {name: getattr(self, name) for name in self._arguments() if hasattr(self, name)}
        return {**super().get_config(), **own}

    @classmethod
    def _arguments(cls) -> list[str]:
        """Its own, and those that it hands on to its base classes here."""
        parameters = (
            parameter
            for base in cls.__mro__
            if issubclass(base, Model)
            for parameter in list(inspect.signature(base.__init__).parameters.values())[1:]
        )
        return [each.name for each in parameters if each.kind is not each.VAR_KEYWORD]
