"""Long numbers and e-mail addresses, in the report and in TensorBoard."""

import re
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.helpers import make_rows, train_tiny
from tfgcnn.engine.training.summaries import Summaries, write_projector
from tfgcnn.runs.report.masking import masked


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("card 4000123412341234?", "card ••••••••••••••••?"),
        ("5100 2233  4455\u00a06677 ok", "•••• ••••  ••••\u00a0•••• ok"),
        ("+1 (555) 010-4477", "+• (•••) •••-••••"),
        ("( 555 ) 010 - 4477", "( ••• ) ••• - ••••"),
        ("06.12.34.56.78 or 078–05–1120", "••.••.••.••.•• or •••–••–••••"),
        ("رقم ٠٥٠١٢٣٤٥٦٧", "رقم ••••••••••"),
        ("電話０９０－１２３４－５６７８です", "電話•••－••••－••••です"),
        ("id a1b2c3d4e5f6", "id a•b•c•d•e•f•"),
        ("to <jo.o'hara+x@mail.example>.", "to <•••••••••••@••••••••••••>."),
        ("Ask jose\u0301@bücher.example.", "Ask •••••@••••••••••••••."),
        ("a@b.example,c＠d.example", "•@•••••••••,•＠•••••••••"),
        ("ask jo . lee @ mail . example now", "ask •• • ••• @ •••• • ••••••• now"),
        ("555 0104477@fax.example", "••• •••••••@•••••••••••"),
    ],
)
def test_a_secret_is_masked(text, expected):
    assert masked(text) == expected


@pytest.mark.parametrize(
    "text", ["in 1965, 1990 and 2001", "12345 or 3.14", "thanks @jo", "meet @ 5. Bye", "mp3 a4 x86"]
)
def test_other_text_is_kept(text):
    assert masked(text) == text


@given(st.text("a1٣ .-@\n"))
def test_only_masks_take_the_place_of_characters(text):
    shown = masked(text)
    assert all(new in (old, "•") for old, new in zip(text, shown, strict=True))
    assert not re.search(r"(\d[ -]?){6}", shown)


@pytest.mark.parametrize("folds", [{}, pytest.param({"folds": 2}, marks=pytest.mark.slow)])
def test_the_report_shows_a_mistake_without_its_secrets(folds):
    text = "great lovely zebra 5100 2233 4455 6677 for quentin@zyxmail.example"
    rows, test = [*make_rows(300), (text, "bad")], [*make_rows(30, 1), (text, "so-so")]
    train_tiny("run", rows, test_data=test, epochs=4, **folds)
    page = Path("run/report.html").read_text("utf-8")
    shown = re.findall(r'<div class="text".*?</div>', page, re.DOTALL)
    mistakes = [re.sub("<.*?>", "", one) for one in shown if "zebra" in one]
    assert mistakes == [masked(text)] * (2 if folds else 1)
    assert not re.search("quentin|zyxmail", page)


def test_tensorboard_masks_samples_and_words_but_not_counts(tmp_path):
    summaries = Summaries(tmp_path)
    tables = {"samples": np.array([["call 555 0104477"]]), "confusion": np.array([["7654321"]])}
    summaries.tables_and_pictures(1, "valid", tables)
    summaries.close()
    write_projector(tmp_path, ["call", "5550104477"], np.zeros((2, 2)))
    written = b"".join(path.read_bytes() for path in tmp_path.iterdir()).decode(errors="ignore")
    assert "call ••• •••••••" in written and "7654321" in written and "0104477" not in written
