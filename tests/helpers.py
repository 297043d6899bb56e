"""Small data, and ways to train on it, for all the tests."""

import csv
import functools
import random
import signal
import sys
from pathlib import Path

import numpy as np
import pytest

import tfgcnn
from tfgcnn.api import driver, pipeline
from tfgcnn.api.inherit import new_config
from tfgcnn.api.request import Request
from tfgcnn.data.loading import scan_rows, scan_splits
from tfgcnn.runs.checkpoints import Checkpoints
from tfgcnn.settings.catalog import TASKS
from tfgcnn.settings.config import resolve
from tfgcnn.settings.data_flags import DataConfig

ROOT = Path(__file__).parent.parent
MAIN = [sys.executable, str(ROOT / "main.py")]
TINY = {
    "embedding_dim": 12,
    "filter_sizes": "2,3",
    "num_filters": 8,
    "batch_size": 16,
    "learning_rate": 0.03,
    "dropout": 0.2,
    "refit": False,
    "precision": "float32",
}
TINY_LM = {
    "task": "lm",
    "tokens": "whitespace",
    "embedding_dim": 12,
    "num_filters": 12,
    "num_layers": 2,
    "adaptive_cutoffs": "4,9",
    "batch_size": 5,
    "seq_len": 8,
    "learning_rate": 0.03,
    "token_dropout": 0.05,
    "ngram_embeddings": True,
    "patience": 0,
    "precision": "float32",
}
SHARED = {"epochs": 8, "patience": 0, "max_length": 500}  # Of the runs that tests share.
CLASSIFIERS, LANGUAGE_MODELS = tuple(TASKS["classify"].models), tuple(TASKS["lm"].models)
STARTS = ("embeddings", "init_from")
CUES = {
    "bad": ["awful", "dull", "糟"],
    "good": ["great", "lovely", "café"],
    "so-so": ["okay", "middling", "fair"],
}
REVIEWS = [
    ("A warm, funny film about a café", "pos"),
    ('He said "never again" and left', "neg"),
    ("Two hours I won't get back", "neg"),
    ("Lovely; well acted | ten of ten", "pos"),
    ("Dull from start to finish", "neg"),
    ("The best of the year so far", "pos"),
]
UNSEEN_CUES = {"bad": "xqz", "good": "wjx", "so-so": "zzq"}
FILLER = ["the", "film", "was", "a", "plot", "and", "its", "cast", "very", ",", "."]
ODD_TEXTS = [
    "",
    " \t ",
    "great",
    "awful",
    "zzz qqq xxx",
    "the film was great , and its cast was lovely .",
    "CAFE\u0301 糟糕的电影 👍🏽 ภาพยนตร์",
    "nul\0 great\nawful\ufeff",
    "\u0323\u0302 starts with marks, ends with one e\u0302",
    "the plot was dull " * 150,
]


def slow_but(quick, cases):
    """Parameters of which `make test` runs only the `quick` ones."""
    return [pytest.param(case, marks=[] if case in quick else pytest.mark.slow) for case in cases]


def make_rows(count=150, seed=0):
    """Texts of 1 to 14 words whose label one word gives away, sorted by label."""
    generator = random.Random(seed)
    rows = []
    for number in range(count):
        label = list(CUES)[number * len(CUES) // count]
        words = generator.choices(FILLER, k=generator.randrange(14))
        words.insert(generator.randint(0, len(words)), generator.choice(CUES[label]))
        rows.append((" ".join(words), label))
    return rows


def make_lines(count=120, seed=0):
    """Sentences in which the subject gives the verb away."""
    generator = random.Random(seed)
    verbs = {"cat": "purrs", "dog": "barks", "Owl": "hoots", "鱼": "swims"}
    endings = ["", " loudly", " at night", " all day long", " <unk>"]
    subjects = generator.choices(list(verbs), k=count)
    return [f"the {name} {verbs[name]}{generator.choice(endings)} ." for name in subjects]


def write_csv(path, rows, header=("text", "label"), encoding="utf-8"):
    with path.open("w", newline="", encoding=encoding) as file:
        csv.writer(file).writerows([header, *rows])
    return path


def scanned(data, content=None, **flags):
    """Reads as training does, after writing `content`, text or bytes, to the path `data`."""
    if content is not None:
        Path(data).parent.mkdir(parents=True, exist_ok=True)
        Path(data).write_bytes(content.encode() if isinstance(content, str) else content)
    return scan_rows(data, "train", DataConfig(**flags))


def read_pairs(data, content=None, **flags):
    return [(row.text, row.label) for row in scanned(data, content, **flags).rows()]


def as_flags(settings):
    return [f"--{name}={value}" for name, value in settings.items()]


def tiny(**flags):
    """TINY under those flags, without what an LSTM refuses."""
    idle = ["filter_sizes"] if flags.get("model") == "lstm" else []
    return {name: value for name, value in {**TINY, **flags}.items() if name not in idle}


def fit(train_data=None, **arguments):
    """`tfgcnn.train` as far as the fit stage, for tests that need only the checkpoints."""
    request = Request.of(train_data=train_data, **arguments)
    with driver.reading(request) as data, driver.preparing(data) as prepared:
        return pipeline.fit(data.plan, prepared)


def train_tiny(run_dir, data=None, train=tfgcnn.train, **flags):
    return train(data or make_rows(), run_dir=run_dir, **tiny(**{"epochs": 2, **flags}))


def train_tiny_lm(run_dir, data=None, train=tfgcnn.train, **flags):
    return train(data or make_lines(), run_dir=run_dir, **{**TINY_LM, "max_steps": 2, **flags})


fit_tiny = functools.partial(train_tiny, train=fit)
fit_tiny_lm = functools.partial(train_tiny_lm, train=fit)


def tiny_config(**flags):
    return resolve(tiny(**flags))


def untrained(rows=None, test_data=None, **flags):
    """A classifier's setup, as training makes it, and its config and devices."""
    from tfgcnn.engine.training.devices import choose_devices
    from tfgcnn.tasks.classify.setup import set_up

    config = new_config(tiny(**flags))
    given = {"train_data": rows or make_rows(), **({"test_data": test_data} if test_data else {})}
    devices = choose_devices(config.devices)
    return set_up(scan_splits(config, given), config, devices, None), config, devices


def write_vectors(path, cues=CUES):
    """GloVe's format. Each label's cues lie together, with a word that no training row has."""
    random, lines = np.random.default_rng(0), []
    groups = [[*words, UNSEEN_CUES[label]] for label, words in cues.items()] + [FILLER]
    for number, words in enumerate(groups):
        for word in words:
            vector = np.eye(6)[number] + random.normal(0, 0.02, 6)
            lines.append(" ".join([word, *(f"{value:.4f}" for value in vector)]) + "\n")
    Path(path).write_text("".join(lines), encoding="utf-8")
    return path


def best_arrays(run_dir):
    return Checkpoints(Path(run_dir) / "checkpoints").best().arrays


def last_checkpoint(run_dir):
    return Checkpoints(Path(run_dir) / "checkpoints").latest()


def probabilities(run, texts, **options):
    results = run.predict(texts, **options)
    return np.array([[result["probabilities"][name] for name in run.labels] for result in results])


def assert_same(actual, expected):
    """What the project means by "the same"."""
    np.testing.assert_allclose(actual, expected, rtol=1e-5, atol=1e-5, equal_nan=False)


def assert_identical_arrays(actual, expected):
    assert actual.keys() == expected.keys()
    for name in expected:
        assert actual[name].tobytes() == expected[name].tobytes(), name


def signal_during_step(monkeypatch, step, number=signal.SIGINT):
    """Raises a real signal in this process while training takes that step, counted from 1."""
    from tfgcnn.engine.training.schedule import Schedule

    original = Schedule.learning_rate
    pending = [number]

    def learning_rate(self, finished):
        if finished == step - 1 and pending:
            signal.raise_signal(pending.pop())
        return original(self, finished)

    monkeypatch.setattr(Schedule, "learning_rate", learning_rate)
