"""A frozen classifier as a Keras model on raw strings, to be part of a larger one."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import keras
import tensorflow as tf

from tfgcnn.base.errors import UserError
from tfgcnn.engine.text.unicode_tables import warn_of_other_tables
from tfgcnn.inference.frozen import FrozenClassifier
from tfgcnn.tasks.classify.serving import Serving

_ASSET = "classifier.npz"


@keras.saving.register_keras_serializable("tfgcnn")
class FrozenLayer(keras.layers.Layer):
    """Maps each side's string [batch] to float32 [batch, outputs]. It has nothing to train.

    Its config is only its shape. A `.keras` file holds the classifier as an asset.
    """

    def __init__(self, outputs: int, **options: Any) -> None:
        super().__init__(**options)
        self.outputs, self.supports_jit = outputs, False  # XLA has no strings.
        self._frozen: FrozenClassifier | None = None
        self.built = True

    def hold(self, frozen: FrozenClassifier) -> None:
        self._frozen, self._serving = frozen, Serving(frozen)
        self._module = self._serving.module  # So that `Model.export` finds its lookup tables.

    def call(self, sides: Sequence[tf.Tensor]) -> tf.Tensor:
        if self._frozen is None:
            raise UserError(
                f"The layer {self.name} was made from its config, which holds no classifier.",
                "Load a .keras file, or call keras_model again.",
            )
        values, _, _ = self._serving.graph(*(tf.reshape(side, [-1]) for side in sides))
        return tf.cast(tf.reshape(values, [-1, self.outputs]), tf.float32)

    def compute_output_spec(self, sides: Sequence[keras.KerasTensor]) -> keras.KerasTensor:
        return keras.KerasTensor((sides[0].shape[0], self.outputs), "float32")

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "outputs": self.outputs}

    def save_assets(self, folder: str) -> None:
        if self._frozen:
            Path(folder, _ASSET).write_bytes(self._frozen.to_bytes())

    def load_assets(self, folder: str) -> None:
        frozen = FrozenClassifier.from_bytes(Path(folder, _ASSET).read_bytes(), self.name)
        warn_of_other_tables(frozen.unicode.checksum(), frozen.metadata.tokens, self.name)
        self.hold(frozen)


def keras_model(frozen: FrozenClassifier) -> keras.Model:
    # A saved model is made to be handed on, so it holds no path.
    network = {**frozen.network, "embeddings": None, "init_from": "none"}
    layer = FrozenLayer(frozen.outputs)
    layer.hold(dataclasses.replace(frozen, network=network))
    sides = [keras.Input((), dtype="string", name=name) for name in frozen.metadata.inputs]
    return keras.Model(sides if frozen.metadata.pairs else sides[0], layer(sides))
