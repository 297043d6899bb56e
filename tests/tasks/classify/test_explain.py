"""`predict --explain`."""

import csv
import json
import math
import re
import sys
from pathlib import Path

import pytest
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st

from flags import explanations, result_formats
from tests.helpers import CUES, ODD_TEXTS, make_rows
from tests.jobs import assert_same_results
from tfgcnn import UserError
from tfgcnn.base.formatting import utf8
from tfgcnn.engine.text.tokenizer import split, tokenize
from tfgcnn.engine.text.unicode_tables import released_tables
from tfgcnn.inference.metadata import Metadata
from tfgcnn.inference.word_spans import word_spans


def words(text, tokens="word", max_length=2048):
    def truncates(start):
        return len(split(tf.constant(utf8([start])), tokens).values) > max_length

    metadata = Metadata([], "number", 0, None, False, tokens, max_length)
    spans = word_spans(
        text, released_tables().role_table(tokens).look_up(text), metadata, truncates
    )
    return [text[start:end] for start, end in spans]


def highest(explanation):
    return max(explanation, key=lambda word: word["weight"])["word"]


def test_words_are_given_as_written_and_only_as_far_as_the_model_reads():
    text = "Don’t\u00a0STOP, cafe\u0301!! 我爱TF '👍"
    assert words(text) == [
        "Don’t",
        "STOP",
        ",",
        "cafe\u0301",
        "!",
        "!",
        "我",
        "爱",
        "TF",
        "'",
        "👍",
    ]
    assert (
        words(text, max_length=4) == words(text, tokens="char", max_length=8) == ["Don’t", "STOP"]
    )
    assert words("a, b's\tc", tokens="whitespace") == ["a,", "b's", "c"]
    assert words("ดีไม่ได้") == ["ดี", "ไ", "ม่", "ไ", "ด้"]
    assert words("") == words(" \0\n") == []


@settings(max_examples=25)
@given(st.text(max_size=30))
def test_the_words_hold_all_of_a_texts_tokens(text):
    whole, joined = tokenize(tf.constant(utf8([text, " ".join(words(text))]))).to_list()
    assert sorted(b"".join(whole)) == sorted(b"".join(joined))


def test_a_weight_is_what_the_log_odds_lose_without_every_copy_of_the_word(run):
    (whole,) = run.predict(["Great plot, a great cast"], explain=True)
    (rest,) = run.predict(["plot, a cast"])
    before, after = (own["probabilities"]["good"] for own in (whole, rest))
    lost = pytest.approx(math.log(before / (1 - before) * (1 - after) / after), abs=0.01)
    first, *_, fifth, _ = whole["explanation"]
    assert first == {"word": "Great", "start": 0, "end": 5, "weight": lost}
    assert fifth == {"word": "great", "start": 14, "end": 19, "weight": first["weight"]}


def test_the_cue_ranks_highest(run):
    rows = [row for row in make_rows(60, seed=5) if len(row[0].split()) > 9]
    texts = [text for text, _ in rows]
    for (_, label), result in zip(rows, run.predict(texts, explain=True), strict=True):
        assert highest(result["explanation"]) in CUES[label]


def test_an_explanation_changes_no_answer_and_depends_on_no_other_text(run):
    texts = [*ODD_TEXTS, "lone \ud800 surrogate"]
    together = run.predict(texts, explain=True, top_k=1, threshold=0.9)
    alone = [run.predict([text], explain=True, top_k=1, threshold=0.9)[0] for text in texts]
    assert_same_results(together, alone, scale=10)
    assert [len(result.pop("explanation")) for result in together][-2] == 500
    assert together == run.predict(texts, top_k=1, threshold=0.9)
    assert run.predict([], explain=True) == []


@pytest.mark.slow
def test_pairs_several_labels_and_numbers_are_explained(trained_job):
    (pair,) = trained_job("pairs").predict([("the noun7", "noun7 was")], explain=True)
    assert highest(pair["explanation"]) == highest(pair["explanation_pair"]) == "noun7"
    (tags,) = trained_job("multi_label").predict(["a great but dull film"], explain=True)
    for label, cue in (("good", "great"), ("bad", "dull")):
        assert max(tags["explanation"], key=lambda word: word["weights"][label])["word"] == cue
    number, rest = trained_job("number").predict(["the great film", "the film"], explain=True)
    lost = pytest.approx(number["value"] - rest["value"], rel=1e-4)
    assert number["explanation"][1]["weight"] == lost
    with pytest.raises(UserError, match="explain does not apply to task=seq2seq"):
        trained_job("gated_translator").predict(["a"], explain=True)


def test_each_output_has_the_explanation(cli, run):
    command = "predict", f"--run_dir={run.run_dir}", "--explain"
    plain, as_json, _ = (
        cli(*command, *more, stdin=b"the film was awful\n").out
        for more in ([], ["--json"], ["--output=out.csv"])
    )
    assert re.fullmatch(r"bad\t[.\d]+\tawful \+[.\d]+(  \w+ [-+][-.e\d]+){3}\n", plain)
    assert highest(json.loads(as_json)["explanation"]) == "awful"
    (row,) = csv.DictReader(Path("out.csv").read_text("utf-8-sig").splitlines())
    assert row["explanation"] == plain.split("\t")[2].strip()


def test_a_terminal_gets_colours_and_none_of_the_texts_own_controls(monkeypatch):
    parts = [("good", 0, 4, 2.0), ("\x1b[2J", 4, 8, 0.1), ("bad", 9, 12, -1.4)]
    fields = "word", "start", "end", "weight"
    result = {"log_probability": 0.0, "tokens": 1}
    result["explanation"] = [dict(zip(fields, part, strict=True)) for part in parts]
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)

    def shown():
        return explanations.with_explanations(result_formats.SCORES, True).line(result)[-1]

    monkeypatch.setenv("NO_COLOR", "")
    assert shown() == "\x1b[38;5;16;48;5;39mgood\x1b[0m\\x1b[2J \x1b[38;5;16;48;5;215mbad\x1b[0m"
    monkeypatch.setenv("NO_COLOR", "1")
    assert shown() == "good +2  bad -1.4  \\x1b[2J +0.1"
