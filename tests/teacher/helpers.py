"""Texts whose label one word gives away, and a stand-in for a transformer that knows the words."""

import contextlib
import json
import pkgutil
import random
import sys
import zlib
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
import tokenizers

import tfgcnn.teacher
from tests.helpers import FILLER, TINY, write_csv
from tfgcnn.teacher import hub, labelling, process

# Only the first two of each are in labelled rows, so the others can be learned only from a teacher.
SYNONYMS = {
    "cold": ["cold", "chilly", "icy", "frosty", "freezing"],
    "hot": ["hot", "warm", "scorching", "boiling", "sweltering"],
    "wet": ["wet", "rainy", "damp", "soggy", "drizzly"],
}
TOPIC = {word: topic for topic, words in SYNONYMS.items() for word in words}
DEGREES = {"cold": -5.0, "wet": 10.0, "hot": 35.0}
STUDENT = {**TINY, "epochs": 5}


def weather(count, seed, known=slice(None)):
    generator, rows = random.Random(seed), {}
    while len(rows) < count:
        label = list(SYNONYMS)[len(rows) % 3]
        words = generator.choices(FILLER[:-2], k=generator.randint(3, 6))
        words.insert(generator.randint(0, len(words)), generator.choice(SYNONYMS[label][known]))
        rows[" ".join(words)] = label
    return list(rows.items())


def write_lines(path, texts):
    Path(path).write_text("".join(f"{text}\n" for text in texts), encoding="utf-8")
    return Path(path)


def write_data(folder, labelled=30, relabel=str):
    """Returns the flags that name it."""
    folder.mkdir(exist_ok=True)
    few, test = weather(labelled, 0, slice(2)), weather(45, 1, slice(2, None))
    pool = [text for text, _ in weather(300, 2) if text not in dict(few + test)]
    return {
        "train_data": write_csv(folder / "few.csv", [(x, relabel(y)) for x, y in few]),
        "test_data": write_csv(folder / "test.csv", [(x, relabel(y)) for x, y in test]),
        "unlabelled_data": write_lines(folder / "pool.txt", pool),
    }


def write_model(folder, seed=0):
    """Its token vectors are noise, so what a student knows comes from the labels."""
    folder.mkdir()
    words = ["[UNK]", *FILLER, *TOPIC]
    write_lines(folder / "vocab.txt", words)
    table = np.random.RandomState(seed).randn(len(words), 16).astype(np.float32)
    safetensors.numpy.save_file({"word_embeddings.weight": table}, folder / "model.safetensors")
    return folder


def write_static_model(folder, subfolder="", parts=("mapping", "weights"), seed=0):
    """In model2vec's format, with those of its optional tensors. Returns each word's vector."""
    words, generator = ["[UNK]", *FILLER, *TOPIC], np.random.RandomState(seed)
    table = generator.randn(7 if "mapping" in parts else len(words), 16).astype(np.float32)
    tensors, vectors = {"embeddings": table}, table
    if "mapping" in parts:
        tensors["mapping"] = generator.randint(7, size=len(words), dtype=np.int32)
        vectors = table[tensors["mapping"]]
    if "weights" in parts:
        tensors["weights"] = generator.uniform(0.1, 2, len(words))
        vectors = vectors * tensors["weights"][:, None]
    (folder / subfolder).mkdir(parents=True)
    safetensors.numpy.save_file(tensors, folder / subfolder / "model.safetensors")
    ids = {word: number for number, word in enumerate(words)}
    tokenizer = tokenizers.Tokenizer(tokenizers.models.WordLevel(ids, "[UNK]"))
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    tokenizer.save(str(folder / subfolder / "tokenizer.json"))
    kind = "sentence_transformers.models.StaticEmbedding"
    module = {"idx": 0, "name": "0", "path": subfolder, "type": kind}
    (folder / "modules.json").write_text(json.dumps([module]))
    return dict(zip(words, vectors, strict=True))


def noise(name):
    return np.random.RandomState(zlib.crc32(name.encode())).randn(16)


class StandIn:
    """Takes the place of the module `transformer`, and of its `Encoder`."""

    precision, library_version, model, most_tokens = "float32", "1", None, 20

    def __init__(self):
        self.encoded, self.jobs, self.knows_words, self.stop_after = [], [], True, None
        self.tuned_on = []

    def as_classifier(self, job):
        return None

    def Encoder(self, job):
        self.jobs.append(job)
        return self

    def fine_tune(self, job, rows, target, head):
        self.tuned_on.append(rows.texts)
        return "tuned"

    def overflows(self, texts):
        return [len(text.split()) > self.most_tokens for text in texts]

    def size_of(self, model):
        return 90_000_000

    def __call__(self, texts):
        if self.stop_after is not None and len(self.encoded) >= self.stop_after:
            raise KeyboardInterrupt
        self.encoded += texts
        vectors = np.array([0.3 * noise(text) for text in texts])
        for vector, text in zip(vectors, texts, strict=True):
            words = text.replace(":", " ").split() if self.knows_words else []
            vector += sum(noise(TOPIC[word]) for word in words if word in TOPIC)
        return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


@contextlib.contextmanager
def standing_in():
    """The teacher runs in this process, with no PyTorch."""
    fake = StandIn()
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(sys.modules, "tfgcnn.teacher.transformer", fake)
        patch.setattr(tfgcnn.teacher, "transformer", fake, raising=False)
        patch.setattr(hub, "LIBRARIES", ())
        patch.setattr(process, "run", lambda job: pkgutil.resolve_name(job.work)(job))
        patch.setattr(labelling, "_speed", lambda model, texts: 100.0)
        yield fake
