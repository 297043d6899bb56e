"""A frozen model as a graph from raw strings to a vector of length 1 for each text."""

from collections.abc import Sequence

import tensorflow as tf

from tfgcnn.base.formatting import utf8
from tfgcnn.data.sources import Texts
from tfgcnn.engine.grouping import by_length
from tfgcnn.engine.opened import Embedded
from tfgcnn.engine.task import Tensors
from tfgcnn.engine.trained import Servable
from tfgcnn.inference.frozen import FrozenClassifier
from tfgcnn.tasks.classify.forward import Forward


class TextVectors:
    """A vector is what the network's output layer reads, or with `of_outputs` what it gives."""

    def __init__(self, frozen: FrozenClassifier, device: str, of_outputs: bool = False) -> None:
        self._device, self._inputs = device, frozen.metadata.inputs
        features, outputs = frozen.weights["output.kernel"].shape
        channels = outputs if of_outputs else features

        def embed_some(rows: tf.Tensor) -> Tensors:
            found = module.forward(rows)
            vectors = found.paths[0] if of_outputs else found.features
            return {"vector": tf.math.l2_normalize(vectors, axis=1), "truncated": found.truncated}

        def embed(*sides: tf.Tensor) -> Tensors:
            none = {"vector": tf.zeros([0, channels]), "truncated": tf.zeros([0], tf.bool)}
            return by_length(embed_some, tf.stack(sides, axis=1), none)

        self._module = module = tf.Module()
        specs = [tf.TensorSpec([None], tf.string, name) for name in self._inputs]
        with tf.device(device):
            module.forward = Forward(frozen)
            self._graph = tf.function(embed, autograph=False).get_concrete_function(*specs)

    def embed(self, rows: Sequence[Texts]) -> Embedded:
        sides = [utf8(row[side] for row in rows) for side in range(len(self._inputs))]
        with tf.device(self._device):
            outputs = self._graph(*(tf.constant(side, tf.string) for side in sides))
        return Embedded(outputs["vector"].numpy(), outputs["truncated"].numpy())

    def servable(self) -> Servable:
        return Servable(self._module, {"serving_default": self._graph}, self._inputs)
