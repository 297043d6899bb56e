import keras
import numpy as np
import pytest

from tests.helpers import assert_same
from tfgcnn.engine.layers.weights import by_attributes
from tfgcnn.layers import GatedConv1D, MaskedGlobalMaxPooling1D

INPUTS = np.random.default_rng(0).normal(size=(3, 11, 4)).astype(np.float32)


@pytest.mark.parametrize("padding", ["same", "valid", "causal"])
@pytest.mark.parametrize(("width", "dilation"), [(1, 1), (3, 1), (4, 3)])
def test_a_gated_convolution_is_two_of_keras_with_a_gate(padding, width, dilation):
    ours = GatedConv1D(5, width, padding, dilation)
    theirs = keras.layers.Conv1D(10, width, padding=padding, dilation_rate=dilation)
    theirs.build(INPUTS.shape)
    theirs.bias.assign(np.linspace(-1, 1, 10))
    ours.build(INPUTS.shape)
    ours.set_weights(theirs.get_weights())
    values, gates = np.split(theirs(INPUTS).numpy(), 2, axis=-1)
    assert_same(ours(INPUTS), values / (1 + np.exp(-gates)))
    assert ours.compute_output_shape(INPUTS.shape) == values.shape


@pytest.mark.parametrize("padding", ["same", "valid", "causal"])
def test_the_layers_hand_on_an_embeddings_mask_and_save_in_a_users_model(padding):
    ids = keras.Input((None,), dtype="int32")
    features = keras.layers.Embedding(9, 4, mask_zero=True)(ids)
    for _ in range(2):
        features = GatedConv1D(5, 3, padding, gate="silu", weight_norm=True)(features)
    model = keras.Model(ids, MaskedGlobalMaxPooling1D()(features))
    model.set_weights([np.random.default_rng(0).normal(size=x.shape) for x in model.weights])
    texts = [[3], [1, 2, 3, 4], [8, 7, 6, 5, 4, 3, 2]]
    alone = np.concatenate([model(np.array([text])) for text in texts])
    model.save("model.keras")
    padded = keras.utils.pad_sequences(texts, 10, padding="post")
    np.testing.assert_allclose(keras.saving.load_model("model.keras")(padded), alone, 1e-4, 1e-5)


def test_pooling_ignores_padding_and_gives_zeros_for_an_empty_text():
    mask = np.arange(11) < [[11], [2], [0]]
    pooled = MaskedGlobalMaxPooling1D()(INPUTS - 9, mask=mask)
    assert_same(pooled, [INPUTS[0].max(axis=0) - 9, INPUTS[1, :2].max(axis=0) - 9, np.zeros(4)])


def test_an_unknown_gate_is_refused():
    with pytest.raises(ValueError, match="sigmoid, silu"):
        GatedConv1D(4, 3, gate="relu")


def test_paths_go_by_attributes_and_never_by_automatic_names():
    class Mixed(keras.layers.Layer):
        def __init__(self):
            super().__init__()
            self.scale = self.add_weight(shape=())
            self.pair = [keras.layers.Dense(2, use_bias=False) for _ in range(2)]
            self.again = {"first": self.pair[0]}
            self.rest = keras.Sequential([keras.layers.Dropout(0.5)])
            self._hidden = keras.layers.Dense(2, use_bias=False)

        def call(self, inputs):
            return self._hidden(self.rest(self.pair[1](self.pair[0](inputs)))) * self.scale

    for layer in (Mixed(), Mixed()):
        layer(INPUTS)
        assert sorted(by_attributes(layer, "top")) == [
            *("top.0", "top.again.first.kernel", "top.kernel", "top.pair.1.kernel"),
            "top.rest.layers.0.seed_generator_state",
        ]
