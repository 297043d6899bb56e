"""The Keras models that `--model` trains. Importing this imports TensorFlow.

Each maps int32 [batch, time] ids to logits, and is built as soon as it is made.
"""

from tfgcnn.base.tf_setup import load_tensorflow

load_tensorflow()

from tfgcnn.models.bilstm import BiLSTM  # noqa: E402
from tfgcnn.models.gated_cnn import GatedCNN, GatedCNNNoPadding  # noqa: E402
from tfgcnn.models.gated_lm import GatedCNNLanguageModel  # noqa: E402
from tfgcnn.models.lstm_lm import LSTMLanguageModel  # noqa: E402
from tfgcnn.models.text_cnn import TextCNN  # noqa: E402

__all__ = [
    "BiLSTM",
    "GatedCNN",
    "GatedCNNLanguageModel",
    "GatedCNNNoPadding",
    "LSTMLanguageModel",
    "TextCNN",
]
