"""Classifiers of every shape that the core covers, with random weights, and texts for them.

Training would take longer, and leave many weights near zero, where they would hide a fault.
"""

import dataclasses
import functools
import random
from pathlib import Path

import numpy as np

from tests.stored_runs.texts import HARD_TEXTS
from tfgcnn.base.formatting import utf8
from tfgcnn.engine.text.long_numbers import LONG_NUMBER
from tfgcnn.engine.text.vocabulary import Vocabulary
from tfgcnn.export.onnx.writer import file_content
from tfgcnn.inference.keys import WORD_END, WORD_START, pair_keys, span_keys
from tfgcnn.runs.record import RunRecord
from tfgcnn.settings.config import from_flat
from tfgcnn.tasks.classify.cascade import Cascade
from tfgcnn.tasks.classify.freezing import freeze
from tfgcnn.tasks.classify.lexicon import ClassifierLexicon

CASCADE = Cascade(0.4, 1.5, 0.8, {})
_SYLLABLES = ["ka", "lo", "mi", "ren", "e\u0301", "ος", "ing", "7"]
_SINGLES = [*"好看电影,.'ak", "great", "dull"]
USUAL = {
    "model": "gate_cnn",
    "target": "label",
    "tokens": "word",
    "max_length": 90,
    "embedding_dim": 36,
    "num_filters": 40,
    "filter_sizes": (3,),
    "num_layers": 1,
    "labels": 3,
    "tables": ("pieces", "ngrams"),
    "pretrained": True,
    "counts_repeats": True,
    "sparse": False,
    "quantized": False,
    "cascade": False,
}
_ALL_TABLES = "subwords", "pieces", "bigrams", "ngrams"
SHAPES = {
    "usual": {"cascade": True},
    "deep": {"num_layers": 3, "filter_sizes": (1, 4), "tables": _ALL_TABLES, "labels": 85}
    | {"target": "multi_label"},
    "unpadded": {"model": "gate_cnn_nopadding", "num_layers": 2, "filter_sizes": (2, 5)}
    | {"target": "number", "tokens": "char", "tables": ("bigrams",), "embedding_dim": 5},
    "sparse": {"model": "text_cnn", "sparse": True, "labels": 150, "num_filters": 70}
    | {"tables": ("subwords", "ngrams"), "tokens": "whitespace", "pretrained": False}
    | {"counts_repeats": False},
    "int8": {"quantized": True, "num_layers": 2, "tables": _ALL_TABLES, "embedding_dim": 37},
    "plain": {"model": "text_cnn", "tables": (), "quantized": True, "embedding_dim": 12},
}


def shape_of(name):
    """One of SHAPES, or for a number a shape that is drawn with that seed."""
    if name in SHAPES:
        return USUAL | SHAPES[name]
    generator = random.Random(name)
    choices = {
        "model": ["gate_cnn", "gate_cnn_nopadding", "text_cnn"],
        "target": ["label", "soft", "multi_label", "number"],
        "tokens": ["word", "word", "char", "whitespace"],
        "max_length": [1, 7, 500],
        "embedding_dim": [1, 3, 16, 33, 100],
        "num_filters": [1, 7, 32, 65],
        "filter_sizes": [(1,), (3,), (2, 7), (4, 1, 3)],
        "num_layers": [1, 1, 2, 4],
        "labels": [2, 3, 5, 9, 17, 81, 170],
        **dict.fromkeys(("pretrained", "counts_repeats", "quantized"), (False, True)),
        **dict.fromkeys(("sparse", "cascade"), (False, False, True)),
    }
    shape = {name: generator.choice(options) for name, options in choices.items()}
    shape["tables"] = [name for name in _ALL_TABLES if generator.random() < 0.6]
    if shape["model"] == "text_cnn":
        shape["num_layers"] = 1
    shape["sparse"] &= "ngrams" in shape["tables"]
    shape["cascade"] &= "ngrams" in shape["tables"] and shape["target"] in ("label", "soft")
    return shape


@functools.cache
def words():
    generator = random.Random(0)
    made = ("".join(generator.choices(_SYLLABLES, k=generator.randint(1, 3))) for _ in range(150))
    return list(dict.fromkeys([*_SINGLES, *(word for word in made if word != "777")]))


def texts():
    generator, made = random.Random(1), []
    for size in range(60):
        pool = words()[: generator.choice([6, 20, 200])]
        chosen = (
            generator.choice(pool) + generator.choice(["", "", "", "ka"]) for _ in range(size)
        )
        made.append(" ".join(chosen))
    return [*utf8([*HARD_TEXTS, *made, "123 ka1234567 ٣٣٣", "great " * 80]), b"\xff cut \xe2\x82"]


def _lexicon(shape, generator):
    tables, known = shape["tables"], words()[:70]
    lexicon = ClassifierLexicon(Vocabulary(known), rare_words=words()[70:90])
    keys = lexicon.keys_of_words()
    marked = [WORD_START + word + WORD_END for word in words()]
    spans = {
        own[a:b] for own in marked for a in range(len(own)) for b in range(a + 1, len(own) + 1)
    }
    runs = span_keys(sorted(span for span in spans if 2 <= len(span) <= 5))
    pairs = pair_keys(keys[:25, None], keys[None, :25]).ravel()[1:]
    candidates = {
        "subwords": runs,
        "pieces": span_keys(sorted(spans)),
        "bigrams": pair_keys(keys[1:25, None], keys[None, 1:25]).ravel(),
        "ngrams": np.r_[runs, keys[1:], pairs],
    }
    fields = {name: generator.permutation(candidates[name])[:500] for name in tables}
    if "ngrams" in tables:
        fields["shares"] = generator.choice(np.float32([0, 0.01, 0.1, 0.5]), 500)
    if shape["sparse"]:
        fields["bounds"] = np.cumsum([0, *generator.integers(0, 4, 500)]).astype(np.int32)
        fields["labels"] = generator.integers(-1, _outputs(shape), fields["bounds"][-1], np.int32)
    vocabulary = Vocabulary([*known, LONG_NUMBER] if tables else known)
    return dataclasses.replace(lexicon, vocabulary=vocabulary, **fields)


def _outputs(shape):
    return 1 if shape["target"] == "number" else shape["labels"]


def _sizes(shape, lexicon):
    """The shape of each weight."""
    channels, filters, outputs = shape["embedding_dim"], shape["num_filters"], _outputs(shape)
    is_gated = shape["model"] != "text_cnn"
    sizes = {"embedding.table": (lexicon.vocabulary.size, channels)}
    for name in set(shape["tables"]) - {"ngrams"}:
        sizes[f"embedding.{name}"] = len(getattr(lexicon, name)), channels
    for branch, width in enumerate(shape["filter_sizes"]):
        for depth in range(shape["num_layers"] if is_gated else 1):
            inputs, columns = filters if depth else channels, filters * (2 if is_gated else 1)
            sizes[f"branch{branch}.layer{depth}.kernel"] = width, inputs, columns
    features = filters * len(shape["filter_sizes"]) + (channels if shape["pretrained"] else 0)
    if shape["sparse"] and features > 64:
        sizes["bottleneck.kernel"], features = (features, 64), 64
    sizes["output.kernel"] = features, outputs
    kernels = [name for name in sizes if name.endswith("kernel")]
    sizes |= {name.replace("kernel", "bias"): sizes[name][-1:] for name in kernels}
    if "ngrams" in shape["tables"]:
        table = (len(lexicon.labels), 1) if shape["sparse"] else (len(lexicon.ngrams), outputs)
        sizes |= dict.fromkeys(("linear.table", "linear.log_counts"), table)
        sizes |= dict.fromkeys(("linear.bias", "linear.log_totals"), (outputs,))
    return dict(sorted(sizes.items()))


@functools.cache
def classifier(name):
    """Returns the frozen classifier of that shape, and its cascade or None."""
    shape, generator = shape_of(name), np.random.default_rng(0)
    lexicon, arrays = _lexicon(shape, generator), {}
    for weight, size in _sizes(shape, lexicon).items():
        spread = np.prod(size[:-1]) ** -0.5 if weight.endswith("kernel") else 0.4
        arrays[weight] = generator.normal(0, spread, size).astype(np.float32)
    labels = [f"label{number:03}" for number in range(shape["labels"])]
    if shape["target"] == "number":
        labels, arrays["scale.values"] = [], np.array([0.5, 0.3, -0.2, 0.9])
    if shape["target"] == "multi_label":
        arrays["thresholds.values"] = np.full(len(labels), 0.5, np.float32)
    config = from_flat({name: shape[name] for name in ("model", "target", "tokens", "max_length")})
    flags = {name: shape[name] for name in shape.keys() & vars(config.model).keys()}
    flags["pretrained"] = False  # Or freezing would want pieces.
    config = dataclasses.replace(config, model=dataclasses.replace(config.model, **flags))
    mix = {"convolutions": 0.9, "margins": 0.7, "naive_bayes": 0.2}
    factors = [[1, 1], [0.5, 1.4], [0.8, 1.2], [1.1, 0.9]]
    frozen = freeze(
        RunRecord(config, labels, {}, {}, {}, mix=mix, length_factors=factors), lexicon, arrays
    )
    frozen = dataclasses.replace(
        frozen, network={**frozen.network, "pretrained": shape["pretrained"]}
    )
    return frozen.quantized() if shape["quantized"] else frozen, CASCADE if shape[
        "cascade"
    ] else None


@functools.cache
def content(name):
    return file_content(*classifier(name))


def written(name, path="model.onnx"):
    Path(path).write_bytes(content(name))
    return Path(path)
