import unicodedata

import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

from tfgcnn.engine.text.tokenizer import tokenize

traced = tf.function(tokenize, input_signature=[tf.TensorSpec([None], tf.string)], autograph=False)


def tokens(*texts):
    rows = traced(tf.constant(texts, tf.string)).to_list()
    return [[unicodedata.normalize("NFC", token.decode()) for token in row] for row in rows]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Don't stop, 2NIGHT!", "don ' t stop , 2night !"),
        ("Don’t “stop”…", 'don \' t " stop " . . .'),
        ("ÉCOLE Straße ΟΔΟΣ Привет", "école straße οδος привет"),
        ("我爱TF电影。", "我 爱 tf 电 影 。"),
        ("映画がスゴイ", "映 画 が ス ゴ イ"),
        ("ｶﾞ ＡＢＣ１２ ﬁne", "ガ abc12 fine"),
        ("コーヒーbar", "コ ー ヒ ー bar"),
        ("หนังดี", "ห นั ง ดี"),
        ("यह फ़िल्म अच्छी", "यह फ़िल्म अच्छी"),
        ("영화 좋다", "영화 좋다"),
        ("فيلم رائع", "فيلم رائع"),
        ("a\0b\u00a0c\u3000d\u2028e\u200bf\r\ng", "a b c d e f g"),
        ("\ufeffsoft\u00adware ❤\ufe0f👍", "software ❤ 👍"),
        ("Acme™ 1½", "acme tm 1 1 ⁄ 2"),
        (b"bad\xffbyte", "bad \ufffd byte"),
        (b"over\xc0\x80long \xed\xa0\x80", "over \ufffd \ufffd long \ufffd \ufffd \ufffd"),
        (" ", ""),
    ],
)
def test_tokens(text, expected):
    assert tokens(text) == [unicodedata.normalize("NFC", expected).split()]


def test_every_accented_latin_letter_is_the_same_composed_and_decomposed():
    letters = [chr(code) for code in [*range(0xC0, 0x234), *range(0x1E00, 0x1EFA)]]
    composed = [f"x{letter}x" for letter in letters]
    decomposed = [unicodedata.normalize("NFD", word) for word in composed]
    assert traced(composed).to_list() == traced(decomposed).to_list()


@given(st.text("aeoUêơéÅが한 \u0301\u0302\u0303\u031b\u0323\u0327", max_size=12))
def test_canonically_equal_texts_give_equal_tokens(text):
    forms = [text, unicodedata.normalize("NFC", text), unicodedata.normalize("NFD", text)]
    first, *others = traced(forms).to_list()
    assert others == [first, first]


@given(st.lists(st.text().map(str.encode) | st.binary() | st.just("\u0302".encode()), max_size=5))
def test_any_bytes_tokenize_alike_alone_and_together(texts):
    together = tokens(*texts)
    assert together == [tokens(text)[0] for text in texts]
    assert all(token.split() == [token] for row in together for token in row)


def test_marks_do_not_move_between_texts():
    assert tokens("e\u0302", "\u0323") == [["ê"], ["\u0323"]]
