import gzip
import json
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
import tokenizers
from safetensors.numpy import save_file

from tfgcnn import UserError
from tfgcnn.data.vectors import open_vectors
from tfgcnn.settings.config import resolve
from tfgcnn.tasks.classify.features.pretrained import load_pretrained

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


def loaded(path, words, **flags):
    config = resolve({"embeddings": path, **flags})
    return load_pretrained(config, words, np.ones(len(words), int))


def test_used_words_are_kept_and_the_first_others_of_their_script():
    names = ["鱼", "Apple", "first", "new_york", "apple", "second", "used"]
    table = np.eye(7)
    rows = (" ".join([name, *map(str, row)]) for name, row in zip(names, table, strict=True))
    Path("v.txt").write_text("\n".join(rows), encoding="utf-8")
    result = loaded("v.txt", ["used", "apple", "absent"], extra_words=1)
    assert [names[n] for n in result.vectors.argmax(axis=1)] == ["first", "apple", "used"]
    assert result.facts == {"coverage": pytest.approx(2 / 3)}
    with pytest.raises(UserError, match="a vector for none of the training words"):
        loaded("v.txt", ["absent"])


def test_fewer_channels_keep_the_principal_components():
    random = np.random.default_rng(0)
    flat = random.normal(size=(30, 2)) @ random.normal(size=(2, 9))
    Path("v.txt").write_text(
        "\n".join(f"w{n} " + " ".join(map(str, v)) for n, v in enumerate(flat))
    )
    full, narrow = (loaded("v.txt", ["w1"], embedding_dim=size).vectors for size in (9, 2))
    np.testing.assert_allclose(narrow @ narrow.T / 2, full @ full.T / 9, atol=1e-5)


METASPACE = {"type": "Metaspace", "replacement": "▁", "prepend_scheme": "always", "split": True}
BYTES = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": True, "use_regex": True}
BPE = ["Ġ", "u", "n", "d", "o", "Ġu", "Ġun", "do"]
MODELS = {
    "wordpiece": ["[UNK]", "[CLS]", "[SEP]", "un", "##do", "do"],
    "unigram": {
        "pre_tokenizer": METASPACE,
        "model": {
            "type": "Unigram",
            "unk_id": 0,
            "vocab": [[piece, -1.0] for piece in ("<unk>", "▁", "▁un", "do", "▁do")],
        },
    },
    "bytes": {
        "pre_tokenizer": BYTES,
        "decoder": BYTES,
        "model": {
            "type": "BPE",
            "vocab": {piece: number for number, piece in enumerate(BPE)},
            "merges": [["Ġ", "u"], ["Ġu", "n"], ["d", "o"]],
        },
    },
}


@pytest.mark.parametrize(
    ("kind", "pieces"), [("wordpiece", [3, 4]), ("unigram", [2, 3]), ("bytes", [6, 7])]
)
def test_a_models_folder_gives_the_pieces_of_its_own_tokenizer(kind, pieces):
    Path("model").mkdir()
    if kind == "wordpiece":
        Path("model/vocab.txt").write_text("\n".join(MODELS[kind]))
    else:
        tokenizers.Tokenizer.from_str(json.dumps(MODELS[kind])).save("model/tokenizer.json")
    with pytest.raises(UserError, match=r"has no model\.safetensors"):
        open_vectors("model")
    tables = {
        "wpe.weight": np.eye(3, dtype="f"),
        "m.wte.weight": np.eye(8, dtype=ml_dtypes.bfloat16),
    }
    save_file(tables, "model/model.safetensors")
    result = loaded("model", ["undo"], extra_words=0)
    assert result.vectors.argmax(axis=1).tolist() == pieces
    assert result.facts == {"coverage": 1, "tokenizer_agreement": 1}
    if kind == "wordpiece":
        with pytest.raises(UserError, match="knows no capital letters"):
            loaded("model", ["undo", "Undo"], tokens="whitespace")


@pytest.mark.slow
def test_a_model_is_downloaded_by_name():
    words = ["the", "unfathomably", "cafe\u0301", "!"]
    result = loaded("hf:sentence-transformers/all-MiniLM-L6-v2", words, extra_words=100)
    assert result.facts == {"coverage": 1, "tokenizer_agreement": 1}
