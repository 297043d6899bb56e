"""A user's network, made from its class, to train."""

import contextlib
import random
from collections.abc import Callable, Iterator

import keras
import numpy as np
import tensorflow as tf

from tfgcnn.base.errors import UserError, arg
from tfgcnn.base.log import logger
from tfgcnn.engine.layers.core import Layer
from tfgcnn.engine.layers.stored_network import LEAST_TIME, PATH, padded, stored
from tfgcnn.engine.layers.weights import by_attributes, snapshot, sublayers, variables_of
from tfgcnn.settings.own_network import CONTRACT, import_class

_PYTHON_OPS = {"PyFunc", "PyFuncStateless", "EagerPyFunc"}


class OwnNetwork(Layer):
    """Maps float32 [batch, time, channels] and bool [batch, time] to float32 [batch, features]."""

    def __init__(self, model: str, channels: int, seed: int) -> None:
        """`model` is the value of --model."""
        super().__init__(PATH, seed)
        self._flag, self._channels = f"{arg('model')}={model}", channels
        network_class = import_class(model)
        with _seeded(seed), self._failure_explained():
            self.network = network_class()
            self.network.supports_masking = True  # Or Keras warns that the mask ends there.
            vectors = keras.KerasTensor((None, None, channels))
            outputs = self.network(vectors, mask=keras.KerasTensor((None, None), "bool"))
        shape = getattr(outputs, "shape", None)
        if shape is None or len(shape) != 2 or shape[0] is not None or not shape[1]:
            found = f"a {type(outputs).__name__}" if shape is None else f"the shape {shape}"
            raise UserError(f"{self._flag} returns {found}.", CONTRACT)
        self.features: int = shape[1]

    def by_path(self) -> dict[str, keras.Variable]:
        return by_attributes(self.network, PATH)

    @property
    def statistics(self) -> list[tf.Variable]:
        """What it learns without a gradient, such as batch normalisation's moving means."""
        untrained = self.network.non_trainable_weights
        return [weight.value for weight in untrained if tf.as_dtype(weight.dtype).is_floating]

    def call(self, vectors: tf.Tensor, mask: tf.Tensor, training: bool = False) -> tf.Tensor:
        rows = tf.shape(vectors)[0]
        before = [variable.read_value() for variable in self.statistics]
        vectors, mask = padded(vectors, mask)
        features = self.network(vectors, mask=mask, training=training)
        if training:  # The row that stands in for an empty batch must teach nothing.
            for variable, value in zip(self.statistics, before, strict=True):
                variable.assign(tf.where(rows > 0, variable, value))
        return tf.cast(features[:rows], tf.float32)

    def compute_mask(self, inputs: object, previous_mask: object = None) -> None:
        return None

    def graph(self) -> str:
        """Its answers as a function of its variables, for `StoredNetwork`."""
        variables = self.by_path()

        def answer(vectors: tf.Tensor, mask: tf.Tensor, values: dict[str, tf.Tensor]) -> tf.Tensor:
            given = [(variables[path], x) for path, x in values.items()]
            with keras.StatelessScope(given), _without_cudnn(self.network):
                features = self.network(vectors, mask=mask, training=False)
            return tf.ensure_shape(tf.cast(features, tf.float32), [None, self.features])

        specs = [
            tf.TensorSpec([None, None, self._channels]),
            tf.TensorSpec([None, None], tf.bool),
            {path: tf.TensorSpec(x.shape, x.dtype) for path, x in variables.items()},
        ]
        function = tf.function(answer, specs, autograph=False)
        with self._failure_explained():
            graph = function.get_concrete_function().graph
            alone, in_batch = self._tried(function)
        if not _stands_alone(graph):
            raise UserError(
                f"{self._flag} uses a Python function, a table or a variable that is not one of "
                "its Keras weights, so the run cannot store it.",
                "Make it of Keras layers, weights from add_weight, and ops.",
            )
        if (len(alone), len(in_batch)) != (1, 2):
            raise UserError(f"{self._flag} does not return a row for each text.", CONTRACT)
        if not np.allclose(in_batch[:1], alone, rtol=1e-3, atol=1e-4):
            logger.warning(
                f"{self._flag} gives a text other features in a padded batch than alone. "
                "Make it ignore the positions where its mask is false."
            )
        return stored(function)

    def _tried(self, answer: Callable[..., tf.Tensor]) -> tuple[tf.Tensor, tf.Tensor]:
        """Its features for a made-up text alone, and for that and a longer one."""
        longest = 3 * LEAST_TIME
        mask = np.arange(longest) < [[LEAST_TIME], [longest]]
        vectors = self._random.normal(size=(2, longest, self._channels)).astype(np.float32)
        vectors[~mask] = 0
        values = snapshot(variables_of(self))
        for path, value in values.items():
            if value.dtype.kind == "f" and not value.any():  # A bias of zero would hide a leak.
                values[path] = np.full_like(value, 0.1)
        alone = answer(vectors[:1, :LEAST_TIME], mask[:1, :LEAST_TIME], values)
        return alone, answer(vectors, mask, values)

    @contextlib.contextmanager
    def _failure_explained(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            problem = f"{self._flag} failed. {type(error).__name__}: {error}"
            raise UserError(problem, CONTRACT) from error


def own_network_of(model: keras.Model) -> OwnNetwork | None:
    return next((x for x in sublayers(model).values() if isinstance(x, OwnNetwork)), None)


def _stands_alone(graph: tf.Graph) -> bool:
    definition = graph.as_graph_def()
    inner = (node for function in definition.library.function for node in function.node_def)
    calls_python = any(node.op in _PYTHON_OPS for node in (*definition.node, *inner))
    return not calls_python and all(value.dtype != tf.resource for value, _ in graph.captures)


@contextlib.contextmanager
def _without_cudnn(network: keras.Layer) -> Iterator[None]:
    """On a GPU, Keras's LSTM and GRU would leave an op in the graph that no CPU can run."""
    with contextlib.ExitStack() as stack:
        for layer in network._flatten_layers():  # `sublayers` would miss a private attribute.
            if use_cudnn := getattr(layer, "use_cudnn", False):
                stack.callback(setattr, layer, "use_cudnn", use_cudnn)
                layer.use_cudnn = False
        yield


@contextlib.contextmanager
def _seeded(seed: int) -> Iterator[None]:
    """Keras draws the seeds of initializers and dropout from Python's generator."""
    of_python, of_numpy = random.getstate(), np.random.get_state()
    random.seed(seed)
    np.random.seed(seed)
    try:
        yield
    finally:
        random.setstate(of_python)
        np.random.set_state(of_numpy)
