"""What a model stores of its training texts, and that held-out rows are really new."""

import json
import random
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

import tfgcnn
from tests.data.test_near_copies import questions
from tests.helpers import (
    assert_same,
    make_lines,
    make_rows,
    tiny,
    train_tiny,
    train_tiny_lm,
    untrained,
    write_csv,
)
from tfgcnn import lite
from tfgcnn.data.loading import scan_splits
from tfgcnn.engine.text.long_numbers import LONG_NUMBER
from tfgcnn.inference.keys import pair_keys
from tfgcnn.settings.config import resolve
from tfgcnn.tasks.classify.features.keys import spans, word_keys
from tfgcnn.tasks.rows import prepare

CARD, PHONE = "4000911827364327", "8005550199"
SECRETS = [
    "ask quixby quixbys quixby about the plot",
    "Re: ask quixby quixbys quixby about the plot",
    "ask quixby quixbys quixby about the plot -- sent from my phone",
    *(f"{start} {CARD}" for start in ("pay", "refund to", "I lost", "is it still")),
    *(f"{start} 5511-7362 8493 {start}" for start in ("charge", "my new one is", "block")),
    "zebus nap",
    "a hungry zebu",
]


def rows_with_secrets():
    common = [(f"{text} {PHONE}", "bad") for text in questions(25)]
    return [*make_rows(), *common, *((text, "good") for text in SECRETS)]


def stores(lexicon, word):
    keys = np.r_[lexicon.ngrams, lexicon.subwords, lexicon.bigrams]
    listed = word in [*lexicon.vocabulary.words, *lexicon.rare_words]
    return listed or word_keys(word).numpy() in keys


def stored_runs(lexicon, word):
    runs = spans(tf.constant([word]), 3, 5).keys.numpy()
    return np.isin(runs, np.r_[lexicon.ngrams, lexicon.subwords]).sum()


@pytest.fixture(scope="module")
def guarded(shared_run):
    return shared_run("secrets", lambda path: train_tiny(path, rows_with_secrets(), refit=True))


def test_nothing_that_one_text_holds_is_stored_and_no_rare_long_number(guarded):
    lexicon = guarded._model.lexicon
    for word in ("quixby", CARD, "5511", "7362", "8493"):
        assert not stores(lexicon, word) and not stored_runs(lexicon, word), word
    assert pair_keys(*word_keys(["about", "the"]).numpy()[:, None]) not in lexicon.ngrams
    assert stores(lexicon, PHONE) and stores(lexicon, "great")
    assert not stores(lexicon, "zebu") and stored_runs(lexicon, "zebu")  # Two texts share runs.


def test_the_first_fit_has_no_n_gram_that_takes_a_validation_row_to_be_common():
    rows = [(text, "ab"[len(text) % 2]) for text in questions(200)]
    first, alone = (untrained(rows, refit=refit)[0].lexicon for refit in (True, False))
    assert set(first.ngrams[first.shares > 0]) == set(alone.ngrams) != set(first.ngrams)


def test_min_count_governs_every_table():
    everything = untrained(rows_with_secrets(), min_count=1, valid_fraction=0)[0].lexicon
    assert all(stores(everything, word) for word in ("quixby", CARD, "7362"))
    assert LONG_NUMBER not in everything.vocabulary.words
    fewer = untrained(rows_with_secrets(), min_count=3, valid_fraction=0)[0].lexicon
    assert not stored_runs(fewer, "zebu") and stores(fewer, "great")


def test_a_few_texts_repeated_are_told_why_they_teach_little(capsys):
    untrained(rows_with_secrets())
    assert "too few different texts" not in capsys.readouterr().err
    untrained([("good film", "good"), ("bad film", "bad")] * 20)
    assert "50% of the words are in too few different texts" in capsys.readouterr().err
    with pytest.raises(tfgcnn.UserError, match="no word is in enough different"):
        untrained([("great", "good"), ("awful", "bad")])


def test_both_texts_of_pairs_and_character_bigrams_count_once():
    rows = [("机密文件", f"这部电影很好 {text}", label) for text, label in make_rows(30)]
    lexicon = untrained(rows, pair_column="text_pair")[0].lexicon
    secret, common = pair_keys(*word_keys([["机", "电"], ["密", "影"]]).numpy())
    assert not stores(lexicon, "机") and secret not in np.r_[lexicon.bigrams, lexicon.ngrams]
    assert common in lexicon.ngrams


def test_a_rare_long_number_scores_like_any_other_everywhere(guarded):
    others = [CARD, "4000911827364551", "7362", "ref20260102", "٤٥٣٩١٤٨٨"]
    texts = [f"pay {number} and {number[::-1]}" for number in others] + [f"pay {PHONE} and w12345"]
    expected = guarded.predict_proba(texts)
    assert_same(expected[:5], expected[[0] * 5])
    assert abs(expected[5] - expected[0]).max() > 0.01
    path = guarded.export("model.onnx", format="onnx")
    assert_same(lite.load(path).predict_proba(texts), expected)
    assert_same(lite.load(path).predict_proba(texts[:1]), expected[:1])
    rows = [(text, "good") for text in texts]
    loss = -np.log(expected[:, guarded.labels.index("good")]).mean()
    assert_same(guarded.evaluate(rows)["loss"], loss)
    for file in [path, *(x for x in guarded.run_dir.rglob("*") if x.is_file())]:
        assert CARD.encode() not in file.read_bytes(), file


@pytest.mark.slow
@pytest.mark.parametrize("start", ["lm", "classifier"])
def test_a_warm_start_does_not_bring_them_back(start):
    if start == "lm":
        train_tiny_lm("first", [*make_lines(), *SECRETS], tokens="word")
    else:
        train_tiny("first", rows_with_secrets(), min_count=1)
    lexicon = untrained(init_from="first", min_count=2)[0].lexicon
    assert not stores(lexicon, CARD) and not stored_runs(lexicon, CARD)
    assert stores(lexicon, "purrs" if start == "lm" else PHONE)


@pytest.mark.parametrize("grouped", [False, True])
def test_near_copies_stay_on_one_side_of_the_split_and_of_each_fold(grouped):
    generator, forms = random.Random(0), ["{}", "Re: {}", "{} Sent from my phone"]
    rows = [
        {"text": form.format(text), "label": "ab"[number % 2], "who": f"{number % 70} {form}"}
        for number, text in enumerate(questions(200))
        for form in forms
    ]
    order = generator.sample(range(600), 600)
    config = resolve(tiny(folds=3, train_data="rows", **{"group_column": "who"} if grouped else {}))
    splits = scan_splits(config, {"train_data": [rows[number] for number in order]})
    parts = prepare(splits, config, fold=2).parts
    originals = [{order[row] // 3 for row in part.rows} for part in parts.values()]
    assert len(originals) == 3 and sum(map(len, originals)) == 200


def test_inspect_counts_near_copies(cli):
    texts = questions(60)
    write_csv(Path("a.csv"), [(x, x[1]) for x in [*texts[:50], texts[0], f"Re: {texts[1]}"]])
    write_csv(Path("b.csv"), [(x, x[1]) for x in [*texts[49:], texts[2].replace(" ?", "?")]])
    command = "inspect", "--train_data=a.csv", "--test_data=b.csv"
    found = json.loads(cli(*command, "--json").out)
    names = "duplicates", "near_copies", "shared_with_test", "near_copies_in_test"
    assert [found[name] for name in names] == [1, 1, 1, 1]
    assert "1 row with a near copy" in cli(*command).out


def test_a_setting_that_only_a_record_has_is_no_flag():
    with pytest.raises(tfgcnn.UserError, match="There is no flag"):
        tfgcnn.train(make_rows(), near_copies=False)
