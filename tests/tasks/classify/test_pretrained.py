"""Choosing a classifier's vectors from a file or a model's folder."""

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


def model_folder(size, **files):
    Path("model").mkdir()
    save_file({"tokens_embed.weight": np.eye(size, dtype="f")}, "model/model.safetensors")
    for name, content in files.items():
        Path(f"model/{name}.json").write_text(json.dumps(content))


@pytest.mark.parametrize("whole_tokenizer", [False, True])
@pytest.mark.parametrize("lowers", [False, True])
def test_do_lower_case_says_whether_a_model_knows_capitals(lowers, whole_tokenizer):
    model_folder(5, tokenizer_config={"do_lower_case": lowers})
    Path("model/vocab.txt").write_text("[UNK]\na\nA\nun\nUn")
    if whole_tokenizer:
        tokenizer = tokenizers.Tokenizer(tokenizers.models.WordPiece("model/vocab.txt"))
        tokenizer.normalizer = tokenizers.normalizers.BertNormalizer(lowercase=not lowers)
        tokenizer.save("model/tokenizer.json")
    if lowers:
        with pytest.raises(UserError, match="knows no capital letters"):
            loaded("model", ["un", "Un"], tokens="whitespace")
    else:
        result = loaded("model", ["un", "Un"], tokens="whitespace", extra_words=0)
        assert result.vectors.argmax(axis=1).tolist() == [3, 4]
        assert result.facts == {"coverage": 1, "tokenizer_agreement": 1}


@pytest.mark.parametrize("in_bytes", [False, True])
def test_a_piece_with_the_end_of_word_suffix_ends_a_word(in_bytes):
    pieces = ["u", "n", "d", "o", "n</w>", "o</w>", "un", "un</w>", "do", "do</w>"]
    model = {
        "type": "BPE",
        "end_of_word_suffix": "</w>",
        "vocab": {piece: number for number, piece in enumerate(pieces)},
        "merges": [["u", "n"], ["u", "n</w>"], ["d", "o"], ["d", "o</w>"]],
    }
    steps = {"pre_tokenizer": BYTES, "decoder": BYTES} if in_bytes else {}
    model_folder(10, tokenizer={"model": model, **steps})
    result = loaded("model", ["undo", "do", "doun"], extra_words=0)
    assert result.vectors.argmax(axis=1).tolist() == [6, 7, 8, 9]
    assert result.facts == {"coverage": 1, "tokenizer_agreement": 1}


@pytest.mark.slow
def test_a_model_is_downloaded_by_name():
    words = ["the", "unfathomably", "cafe\u0301", "!"]
    result = loaded("hf:sentence-transformers/all-MiniLM-L6-v2", words, extra_words=100)
    assert result.facts == {"coverage": 1, "tokenizer_agreement": 1}
