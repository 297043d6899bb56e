import gzip
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy

from tests.teacher.helpers import write_model, write_static_model
from tfgcnn import UserError
from tfgcnn.data.vectors import open_vectors

WORDS = ["the", "42", "café", ". . .", "鱼"]
VECTORS = np.random.default_rng(0).normal(size=(5, 4)).astype("<f4")


def lines(end="\n"):
    rows = zip(WORDS, VECTORS.tolist(), strict=True)
    return "".join(" ".join([word, *map(str, row)]) + end for word, row in rows).encode()


def packed(end):
    rows = zip(WORDS, VECTORS, strict=True)
    return b"5 4\n" + b"".join(
        word.replace(" ", "_").encode() + b" " + row.tobytes() + end for word, row in rows
    )


def read(content):
    Path("vectors").write_bytes(content)
    source = open_vectors("vectors")
    entries = list(source.entries())
    return [entry.text for entry in entries], source.read(np.array([e.row for e in entries]))


FORMS = {
    "glove": lines(),
    "fasttext": b"5 4\n" + lines(" \n"),
    "windows": b"\xef\xbb\xbf5 4\r\n" + lines("\r\n") + b"\r\n",
    "binary": packed(b"\n"),
    "binary with no line ends, gzipped": gzip.compress(packed(b"")),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_file_gives_the_same_vectors(form):
    words, vectors = read(FORMS[form])
    assert [word.replace("_", " ") for word in words] == WORDS
    assert np.array_equal(vectors, VECTORS)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "row 1: this is not a word and its numbers"),
        (b"text,label\ngood,a\n", "row 1: this is not"),
        (b"a 1 2 3\nb 1 2\n", "row 2: 2 numbers after the word, but the vectors have 3"),
        (b"a 1 2 3\nb 1 2 3 4\n", "row 2: 4 numbers"),
        (b"2 3\na 1 2 3\nb 1 x 3\n", "row 3: a value is not a finite number"),
        (b"a 1 2 3\nb 1 nan 3\n", "row 2: a value is not"),
        (b"3 2\na 1 2\n", "has 1 vector, but row 1 says 3"),
        (packed(b"")[:-3], "has 4 vectors, but row 1 says 5"),
        (b"\xba\x16\x4f\x2f\x0c\0\0\0", "whole fastText model"),
        (b"PK\x03\x04", "zip file"),
    ],
)
def test_a_bad_file_is_refused_by_row(content, message):
    with pytest.raises(UserError, match=f"^vectors.*{message}"):
        read(content)


def test_a_word_with_a_space_is_read_from_text_and_refused_in_binary():
    assert read(b"a 0.1 0.2\nwindows 10 0.3 0.4\n")[0] == ["a", "windows 10"]
    with pytest.raises(UserError, match="row 5: the vector does not end with its row"):
        read(packed(b"\n").replace(b"._._.", b"new york"))


def test_a_word_that_is_not_utf8_is_left_out_aloud(capsys):
    assert read(b"a 1 2\nb\xc3 3 4\n")[0] == ["a"]
    assert "left out 1 word not written in UTF-8, the first in row 2" in capsys.readouterr().err


@pytest.mark.parametrize("subfolder", ["", "0_StaticEmbedding"])
@pytest.mark.parametrize("parts", [(), ("mapping",), ("weights",), ("mapping", "weights")])
def test_a_static_model_gives_each_token_its_own_vector(subfolder, parts):
    wanted = write_static_model(Path("model"), subfolder, parts)
    source = open_vectors("model")
    entries = list(source.entries())
    assert [entry.text for entry in entries] == list(wanted)
    vectors = source.read(np.array([entry.row for entry in entries[3:]]))
    assert np.allclose(vectors, list(wanted.values())[3:])


@pytest.mark.parametrize("change", [{"weights": np.ones(2)}, {"embeddings": np.ones((2, 16))}])
def test_a_static_model_whose_tensors_do_not_fit_is_refused(change):
    write_static_model(Path("model"))
    path = "model/model.safetensors"
    safetensors.numpy.save_file(safetensors.numpy.load_file(path) | change, path)
    with pytest.raises(UserError, match="its mapping and weights do not fit"):
        open_vectors("model")


def test_a_downloaded_model_with_no_tokenizer_json_opens_with_no_network(monkeypatch):
    stored = Path("hub/models--some--model").absolute()
    for part in ("refs", "snapshots"):
        (stored / part).mkdir(parents=True)
    (stored / "refs/main").write_text("0" * 40)
    write_model(stored / "snapshots" / ("0" * 40))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(stored.parent))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    assert open_vectors("hf:some/model").channels == 16
    with pytest.raises(UserError, match="Cannot download hf:some/other"):
        open_vectors("hf:some/other")
