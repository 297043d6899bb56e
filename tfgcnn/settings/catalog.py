"""A row for each task, target and model.

A row names its class as `module:Class`, so that flags can be checked before TensorFlow is imported.
"""

import pkgutil
from collections.abc import Mapping
from typing import Any, NamedTuple


class Model(NamedTuple):
    """A `convolutional` one takes --filter_sizes, and one that `stacks` takes --num_layers."""

    code: str
    convolutional: bool = True
    stacks: bool = True


class Target(NamedTuple):
    """What a classifier predicts.

    Attributes:
        type: what the data's label cells hold, as `ReadOptions.target_type` names it.
        monitors: the metrics that can pick the best weights. The first is the default.
    """

    code: str
    type: str
    monitors: tuple[str, ...]


class Task(NamedTuple):
    """What a run learns.

    Attributes:
        commands: those that use such a run, besides the ones that every run takes.
        epochs, fewest_steps: how long it trains, unless the flags say.
        target_type, monitors: as for a `Target`, if the task takes no --target.
    """

    code: str
    models: Mapping[str, Model]
    commands: tuple[str, ...]
    epochs: int
    fewest_steps: int
    target_type: str | None = None
    monitors: tuple[str, ...] = ()

    @property
    def usual_length(self) -> tuple[int, int]:
        return self.epochs, self.fewest_steps


_CLASSIFIERS = {
    "text_cnn": Model("tfgcnn.models:TextCNN", stacks=False),
    "gate_cnn": Model("tfgcnn.models:GatedCNN"),
    "gate_cnn_nopadding": Model("tfgcnn.models:GatedCNNNoPadding"),
    "lstm": Model("tfgcnn.models:BiLSTM", convolutional=False),
}
_LANGUAGE_MODELS = {
    "gate_cnn": Model("tfgcnn.models:GatedCNNLanguageModel"),
    "lstm": Model("tfgcnn.models:LSTMLanguageModel", convolutional=False),
}
# A translator's decoder is the language model of the same name.
_ENCODERS = {
    "gate_cnn": Model("tfgcnn.tasks.translate.model:GatedEncoder"),
    "lstm": Model("tfgcnn.tasks.translate.model:RecurrentEncoder", convolutional=False),
}

TASKS = {
    "classify": Task(
        "tfgcnn.tasks.classify.trained:TrainedClassifier",
        _CLASSIFIERS,
        ("predict", "filter", "drift", "suggest", "compare", "embed"),
        epochs=3,
        fewest_steps=100,
    ),
    "lm": Task(
        "tfgcnn.tasks.lm.trained:TrainedLanguageModel",
        _LANGUAGE_MODELS,
        ("score", "filter", "generate"),
        epochs=6,
        fewest_steps=300,
        target_type="none",
        monitors=("loss", "perplexity"),
    ),
    "seq2seq": Task(
        "tfgcnn.tasks.translate.trained:TrainedTranslator",
        _ENCODERS,
        ("predict",),
        epochs=10,
        fewest_steps=1000,
        target_type="sequence",
        monitors=("token_error_rate", "exact_match", "bleu", "loss", "perplexity"),
    ),
    "encoder": Task(
        "tfgcnn.tasks.encoder.trained:TrainedEncoder",
        {"gate_cnn": _CLASSIFIERS["gate_cnn"]},
        ("embed",),
        epochs=4,
        fewest_steps=300,
        target_type="vector",
        monitors=("loss",),
    ),
}

_OF_ONE_LABEL = ("accuracy", "macro_f1", "loss")
TARGETS = {
    "label": Target(
        "tfgcnn.tasks.classify.targets.single_label:SingleLabel", "label", _OF_ONE_LABEL
    ),
    "multi_label": Target(
        "tfgcnn.tasks.classify.targets.multi_label:MultiLabel",
        "multi_label",
        ("loss", "micro_f1", "macro_f1"),
    ),
    "soft": Target("tfgcnn.tasks.classify.targets.single_label:SingleLabel", "soft", _OF_ONE_LABEL),
    "number": Target(
        "tfgcnn.tasks.classify.targets.number:Number", "number", ("loss", "rmse", "pearson")
    ),
}

MODELS = {name: model for task in TASKS.values() for name, model in task.models.items()}


def class_of(row: Task | Target | Model) -> Any:
    """Imports TensorFlow, so `tf_setup.load_tensorflow` must come first."""
    return pkgutil.resolve_name(row.code)
