"""Small data and flags for the jobs other than one label a text, and a language model."""

import random

import numpy as np

import tfgcnn
from tests.helpers import CUES, FILLER, make_rows, tiny

TINY_TRANSLATOR = {
    "task": "seq2seq",
    "tokens": "whitespace",
    "embedding_dim": 20,
    "num_filters": 24,
    "num_layers": 1,
    "batch_size": 16,
    "learning_rate": 0.02,
    "dropout": 0.02,
    "token_dropout": 0.01,
    "adaptive_cutoffs": "4",
    "precision": "float32",
}
SOUNDS = {"a": "AY", "b": "B IY", "c": "K", "d": "D", "é": "鱼"}
WORTH = {"bad": -2000, "so-so": 500, "good": 7000}


def make_pairs(count=300, seed=0):
    """Only the two texts together tell the label."""
    generator, nouns = random.Random(seed), [f"noun{number}" for number in range(60)]
    rows = []
    for number in range(count):
        first, other = generator.sample(nouns, 2)
        texts = (
            " ".join([*generator.choices(FILLER, k=generator.randrange(4)), noun])
            for noun in (first, other if number % 2 else first)
        )
        rows.append((*texts, "other" if number % 2 else "same"))
    return rows


def make_tagged(count=300, seed=0):
    """Each label has its cues. Some rows have none."""
    generator, rows = random.Random(seed), []
    for _ in range(count):
        labels = [label for label in CUES if generator.random() < 0.35]
        words = [generator.choice(CUES[label]) for label in labels]
        words += generator.choices(FILLER, k=generator.randrange(1, 8))
        rows.append((" ".join(generator.sample(words, len(words))), labels))
    return rows


def make_soft(count=300, seed=0):
    return [
        (text, {name: 0.7 if name == label else 0.15 for name in CUES})
        for text, label in make_rows(count, seed)
    ]


def make_numbers(count=300, seed=0):
    return [(text, WORTH[label] + len(text) % 7) for text, label in make_rows(count, seed)]


def mixed_rows(count, seed):
    """A fifth are out of scope. A fifth have the cues of two labels, and either label."""
    generator, rows = random.Random(seed), make_rows(count, seed)
    for number, (text, label) in enumerate(rows):
        if number % 5 == 0:
            words = [generator.choice(["weather", "pizza", "train"]), *generator.sample(FILLER, 3)]
            rows[number] = " ".join(words), "oos"
        elif number % 5 == 1:
            other = generator.choice([name for name in CUES if name != label])
            rows[number] = f"{text} {generator.choice(CUES[other])}", label
    return rows


def make_translations(count=400, seed=0):
    generator = random.Random(seed)
    words = [generator.choices(list(SOUNDS), k=generator.randint(1, 5)) for _ in range(count)]
    return [(" ".join(word), " ".join(map(SOUNDS.get, word))) for word in words]


JOBS = {
    "pairs": (make_pairs, tiny(pair_column="text_pair")),
    "multi_label": (make_tagged, tiny(target="multi_label")),
    "soft": (make_soft, tiny(target="soft", model="text_cnn")),
    "number": (make_numbers, tiny(target="number", model="gate_cnn_nopadding")),
    "gated_translator": (make_translations, TINY_TRANSLATOR),
    "lstm_translator": (make_translations, {**TINY_TRANSLATOR, "model": "lstm"}),
}


def train_job(name, run_dir, data=None, train=tfgcnn.train, **flags):
    make, own = JOBS[name]
    return train(data or make(), run_dir=run_dir, **{**own, "epochs": 2, **flags})


def inputs_for(name, texts):
    return list(zip(texts, [*texts[1:], texts[0]], strict=True)) if name == "pairs" else texts


def assert_same_results(actual, expected, scale=1.0):
    """Compares results or metrics: numbers as "the same", and all else exactly."""
    if isinstance(expected, dict):
        assert actual.keys() == expected.keys()
        actual, expected = [actual[key] for key in expected], list(expected.values())
    if isinstance(expected, list):
        for pair in zip(actual, expected, strict=True):
            assert_same_results(*pair, scale)
    elif isinstance(expected, float):
        assert np.isfinite(expected)
        np.testing.assert_allclose(actual, expected, rtol=1e-5, atol=1e-5 * scale)
    else:
        assert actual == expected


def assert_same_metrics(found, expected):
    """Rounding may break a tie between two rows, and the coverage curve then has other points."""
    assert list(found) == list(expected)
    found, expected = (
        {**metrics, "coverage_curve": len(metrics.get("coverage_curve", ()))}
        for metrics in (found, expected)
    )
    assert_same_results(found, expected, scale=10)
