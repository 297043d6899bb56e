"""The flags that shape the model."""

import dataclasses
import functools
from pathlib import Path
from typing import Any

from tfgcnn.base.errors import UserError, arg
from tfgcnn.settings.catalog import MODELS
from tfgcnn.settings.data_flags import CLASS_TARGETS, without_validation
from tfgcnn.settings.options import Section, as_typed, option, recorded
from tfgcnn.settings.own_network import is_own
from tfgcnn.settings.teacher_flags import has_teacher

WIDEST_PRETRAINED = 256
MOST_DENSE_LABELS, LABELS_PER_NGRAM = 256, 32
NGRAM_CORPUS_TOKENS = 500_000
AUTO, NO_START = "auto", "none"

_classify_option = functools.partial(option, tasks=("classify",))
_writer_option = functools.partial(option, tasks=("lm", "seq2seq"))
_gated_option = functools.partial(_writer_option, models=("gate_cnn",))


def earlier_run(flags: Any) -> str | None:
    """The folder that --init_from names, if it names one."""
    return None if flags.init_from in (AUTO, NO_START) else flags.init_from


def _without_linear_path(flags: Any) -> str | None:
    if flags.linear_path:
        return None
    return f"a run with no linear path. Add {arg('linear_path', True)}, or leave it out"


def _without_sparse_form(flags: Any) -> str | None:
    if flags.labels_per_ngram and flags.pair_column:
        return "pairs, whose n-grams have weights for all labels. Leave it out"
    return _without_linear_path(flags)


def _without_vectors(flags: Any) -> str | None:
    if flags.embeddings or has_teacher(flags):
        return None
    return f"a run without {arg('embeddings')}. Give that, or leave it out"


def _with_own_sizes(flags: Any) -> str | None:
    if not is_own(flags.model) or flags.pair_column:  # It also sizes the comparison of a pair.
        return None
    return f"{arg('model')}={flags.model}, which sets its own sizes. Leave it out"


def with_frozen_vectors(flags: Any) -> str | None:
    if flags.tune_embeddings or flags.task == "encoder" or _without_vectors(flags):
        return None
    return f"frozen vectors. Leave it or {arg('tune_embeddings', False)} out"


@dataclasses.dataclass(frozen=True)
class ModelConfig(Section):
    model: str = option(
        str,
        "gate_cnn",
        "The architecture; lm and seq2seq take gate_cnn or lstm. A classifier also takes a Keras "
        "layer of your own, as module:Class.",
        choices=tuple(MODELS),
        takes_class=True,
        aliases={"TextCNN": "text_cnn"},
        inherited="exact",
    )
    embedding_dim: int = option(
        int,
        32,
        f"The size of a token's vector. --embeddings brings its own, up to {WIDEST_PRETRAINED}.",
        at_least=1,
        defaults={"pairs": 128, "lm": 128, "seq2seq": 128, "encoder": 128},
        defaults_after={"teacher": 128},
        if_missing=128,
        inherited="exact",
        inherited_from_lm=True,
    )
    subwords: bool = _classify_option(
        bool,
        True,
        "Add vectors of character 3- to 5-grams to each word's vector.",
        # Fresh ones would drown out vectors that already know something.
        defaults_after={"vectors": False, "lm": False, "encoder": False},
        if_missing=False,
        idle=lambda flags: flags.subwords and with_frozen_vectors(flags),
        inherited="part",
    )
    character_bigrams: bool = _classify_option(
        bool,
        True,
        "Add vectors of character bigrams in text without spaces, such as Chinese.",
        defaults_after={"vectors": False, "lm": False, "encoder": False},
        if_missing=False,
        idle=lambda flags: flags.character_bigrams and with_frozen_vectors(flags),
        inherited="part",
    )
    linear_path: bool = _classify_option(
        bool,
        True,
        "Combine the network with a linear model on word and character n-grams.",
        if_missing=False,
        inherited="part",
    )
    counts_repeats: bool = recorded(
        True,
        "The linear model weighs a word by 1 + the log of its count in the text, and not by 1.",
        if_missing=False,
        inherited="exact",
    )
    max_ngrams: int | None = _classify_option(
        int,
        None,
        "The most n-grams in the linear model. Default: a million, or fewer with many labels.",
        at_least=1,
        idle=_without_linear_path,
        inherited="default",
    )
    labels_per_ngram: int | None = _classify_option(
        int,
        None,
        "The most labels that an n-gram has weights for; 0 for all. Default: all, but a fifth "
        f"of them, up to {LABELS_PER_NGRAM}, where many labels would leave too few n-grams.",
        at_least=0,
        if_missing=0,
        target_types=CLASS_TARGETS,
        idle=_without_sparse_form,
        inherited="exact",
    )
    calibrates_short_texts: bool = recorded(
        True, "Calibration also weighs the paths on crops of the texts.", if_missing=False
    )
    always_dense: int = recorded(
        32,
        "With up to so many labels, an n-gram has weights for all, however many n-grams there are.",
        at_least=0,
        if_missing=MOST_DENSE_LABELS,
    )
    embeddings: str | None = _classify_option(
        Path,
        None,
        "Pretrained vectors: a word2vec, GloVe or fastText .vec file, or a Hugging Face model as "
        "hf:NAME, hf:NAME@REVISION or a folder.",
        on_resume="weights",
    )
    tune_embeddings: bool = _classify_option(
        bool,
        True,
        "Learn a correction to add to the pretrained vectors.",
        defaults={"encoder": False},
        idle=_without_vectors,
        inherited="part",
    )
    extra_words: int = _classify_option(
        int,
        50_000,
        "How many pretrained vectors to keep for words outside the training data.",
        at_least=0,
        idle=_without_vectors,
    )
    init_from: str = _classify_option(
        Path,
        AUTO,
        "A run to start from: an encoder, a gate_cnn language model or an earlier classifier. "
        "auto takes the English encoder if it suits the texts and flags; none starts from nothing.",
        keywords=(AUTO, NO_START),
        on_resume="weights",
    )
    pretrained: bool = recorded(
        False,
        "It is an encoder, or started from one. It then also pools the mean of the word vectors.",
        defaults={"encoder": True},
        if_missing=False,
        inherited="exact",
    )
    drop_labels: bool = _classify_option(
        bool,
        False,
        "Drop the labels of the --init_from run that the training data lacks.",
        if_missing=True,
        idle=lambda flags: (
            None if earlier_run(flags) else f"a run without {arg('init_from')}=RUN. Leave it out"
        ),
    )
    filter_sizes: tuple[int, ...] = option(
        tuple,
        (1, 2, 3),
        "The widths of the parallel convolutions; for lm and seq2seq, of the layers in turn.",
        at_least=1,
        defaults={
            "classify with gate_cnn": (3,),
            "pairs": (1, 2, 3),
            **dict.fromkeys(("lm", "seq2seq", "encoder"), (3,)),
        },
        defaults_after={"vectors": (1, 2, 3), "lm": (1, 2, 3), "teacher": (3,)},
        if_missing=(1, 2, 3),
        models=tuple(name for name, model in MODELS.items() if model.convolutional),
        inherited="exact",
    )
    num_filters: int = option(
        int,
        128,
        "Channels for each width or layer, or LSTM units in each direction.",
        at_least=1,
        defaults={"classify with gate_cnn": 192, "pairs": 128},
        defaults_after={"vectors": 128, "lm": 128, "teacher": 192},
        if_missing=128,
        idle=_with_own_sizes,
        inherited="exact",
    )
    num_layers: int = option(
        int,
        1,
        "The number of gated or LSTM layers.",
        at_least=1,
        defaults={"lm": 4, "seq2seq": 4, "lm with lstm": 2, "seq2seq with lstm": 2},
        inherited="exact",
    )
    dropout: float = option(
        float,
        0.15,
        "The dropout rate. An lm that reads its corpus at most once has none, unless you give one.",
        at_least=0,
        below=1,
        defaults={"pairs": 0.5, "seq2seq": 0.1, "encoder": 0.0},
        defaults_after={"vectors": 0.5, "lm": 0.5, "teacher": 0.2},
        if_missing=0.5,
        inherited="default",
    )
    dropout_is_given: bool = recorded(
        True, "A flag, a preset or the run's start has fixed the dropout rate.", if_missing=True
    )
    l2_reg_lambda: float = _classify_option(
        float,
        0.0,
        "The L2 penalty on the output weights: this times half their squared norm.",
        at_least=0,
        inherited="default",
    )
    max_norm: float = _classify_option(
        float,
        0.0,
        "The largest norm of a label's output weights; 0 for no limit.",
        at_least=0,
        inherited="default",
    )
    token_dropout: float = _writer_option(
        float, 0.0, "The share of input tokens that training hides.", at_least=0, below=1
    )
    tie_embeddings: bool = _writer_option(bool, True, "Share the input and output embeddings.")
    adaptive_cutoffs: tuple[int, ...] = _writer_option(
        tuple,
        (2000, 10_000, 50_000),
        "The frequency ranks at which the adaptive softmax starts a cluster; 0 for a full softmax.",
        at_least=0,
        defaults={"lm": (500, 2000, 10_000, 50_000)},
    )
    ngram_embeddings: bool | None = option(
        bool,
        None,
        "Add vectors of the last two and three tokens to each token's. Default: on for a corpus "
        f"of at least {NGRAM_CORPUS_TOKENS:,} tokens.",
        if_missing=False,
        tasks=("lm",),
    )
    ngram_uses: int = recorded(
        0,
        "An n-gram that the corpus uses fewer times has no vector. A new run works it out.",
        at_least=0,
        if_missing=0,
    )
    neural_cache: bool = option(
        bool,
        True,
        "Favour tokens that the text has just used in similar places. It is fitted on the "
        "validation text.",
        if_missing=False,
        variants={
            ("evaluate", "score", "generate", "export"): {
                "default": None,
                "help": "Use the run's neural cache. Default: if it has one.",
            }
        },
        tasks=("lm",),
        idle=lambda flags: flags.neural_cache and without_validation(flags),
    )
    dilations: tuple[int, ...] = _gated_option(
        tuple,
        (1,),
        "The dilation of each layer in turn.",
        at_least=1,
        defaults={"lm": (1, 2, 4, 8)},
    )
    bottleneck: int = _gated_option(
        int, 0, "The channels of a bottleneck around each convolution; 0 for none.", at_least=0
    )
    residual_every: int = option(
        int, 1, "Layers in a residual block.", at_least=1, models=("gate_cnn",), tasks=("lm",)
    )
    gate: str = _gated_option(
        str, "sigmoid", "The gate's function.", choices=("sigmoid", "silu"), defaults={"lm": "silu"}
    )
    normalisation: str = _gated_option(
        str,
        "layer",
        "Normalise each layer's input, or its weights.",
        choices=("layer", "weight", "none"),
    )

    @property
    def earlier_run(self) -> str | None:
        return earlier_run(self)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.embeddings and self.earlier_run:
            raise UserError(
                f"{arg('embeddings')} and {arg('init_from')} both bring word vectors.", "Give one."
            )
        cutoffs = self.adaptive_cutoffs
        if list(cutoffs) != sorted(set(cutoffs)):
            raise UserError(
                f"{arg('adaptive_cutoffs')}={as_typed(cutoffs)} is not valid.",
                "Give rising numbers.",
            )
