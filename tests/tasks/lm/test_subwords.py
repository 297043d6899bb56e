"""Learning pieces, and cutting any text into them."""

import collections
import re

import pytest
import tensorflow as tf
from hypothesis import example, given
from hypothesis import strategies as st

from tfgcnn.engine.text import tokenizer
from tfgcnn.settings.task_flags import TextConfig
from tfgcnn.tasks.lm.subwords import Subwords, learn_pieces, piece_bytes

TEXT = "The café didn't open. Cafés open  late, 电影 <0xC3> ▁x\t\n" * 3 + "opened"


def learned(text=TEXT, **flags):
    words = tokenizer.split(tf.constant([text]), "subword").values.numpy()
    counts = collections.Counter(words)
    return learn_pieces(counts, TextConfig(tokens="subword", **flags), counts)


@pytest.fixture(scope="module")
def cut():
    subwords, spellings = Subwords(vocabulary := learned()), piece_bytes(vocabulary.words)
    traced = tf.function(
        lambda texts: subwords.ids(tokenizer.split(texts, "subword")),
        [tf.TensorSpec([None], tf.string)],
        autograph=False,
    )
    return lambda texts: [[spellings[n - 2] for n in row] for row in traced(texts).to_list()]


@given(st.lists(st.text() | st.text(TEXT + "\r\0"), max_size=4))
@example(["", "x" * 100 + " " * 70, "e\u0301 👍🏽\x85\u2028"])
def test_any_text_comes_back_exactly(cut, texts):
    assert [b"".join(row).decode() for row in cut(texts)] == texts


def test_words_are_cut_the_same_in_blocks(monkeypatch):
    subwords, words = Subwords(learned()), [word.encode() for word in TEXT.split()]
    whole = subwords.of_words(words)
    monkeypatch.setattr("tfgcnn.tasks.lm.subwords._WORDS_AT_ONCE", 4)
    blocks = subwords.of_words(words)
    assert [*blocks.values, *blocks.offsets] == [*whole.values, *whole.offsets]


def test_the_longest_piece_is_taken_and_a_new_character_falls_to_bytes(cut):
    assert cut([" café didn't opened ü"]) == [
        [" café".encode(), b" didn", b"'t", b" open", b"e", b"d", b" ", b"\xc3", b"\xbc"]
    ]


def test_the_flags_bound_the_pieces_and_the_commonest_come_first():
    assert len(learned(vocab_size=259).words) == 259 and len(learned(vocab_size=1).words) == 256
    assert "opened" in learned(min_count=1).words and "opened" not in learned().words
    assert learned().words[0] == " open"
    assert len(learned("\t\n").words) == 256


def test_a_rare_number_gets_no_piece_unless_every_word_is_to_be_kept():
    text = "my account is 400091182736 or 5511 7362\n" * 19 + "call 8005550199\n" * 20
    numbers = {" 400091182736", " 5511", " 7362", " 8005550199"}
    assert [word for word in learned(text).words if re.search(r"\d{3}", word)] == [" 8005550199"]
    assert numbers <= set(learned(text, min_count=1).words)
    assert numbers <= set(learned(text, near_copies=False).words)  # As an older run resumes.
