import random

import numpy as np
import pytest

from tfgcnn.data.splits.near_copies import near_copy_groups, row_groups, side_groups
from tfgcnn.data.splits.stratified import stratified_split

DISCLAIMER = " ".join(f"legal{number}" for number in range(60))
CHANGES = {
    "reply": lambda text: f"Re: {text}",
    "signature": lambda text: f"{text}\n--\nSent from my phone",
    "disclaimer": lambda text: f"{text} {DISCLAIMER}",
    "spacing": lambda text: text.replace(" ?", "?").upper(),
}


def questions(count, seed=0):
    generator = random.Random(seed)
    words = [f"w{number}" for number in range(2000)]
    often = [1 / rank for rank in range(1, 2001)]
    return [f"{' '.join(generator.choices(words, often, k=9))} ?" for _ in range(count)]


@pytest.mark.parametrize("copied", [1, 300])
@pytest.mark.parametrize("change", CHANGES)
def test_a_copy_is_grouped_with_its_original_and_no_other(change, copied):
    texts = questions(300)
    groups = near_copy_groups([*texts, *map(CHANGES[change], texts[:copied])])
    assert len(set(groups[:300])) == 300 and groups[300:].tolist() == groups[:copied].tolist()


def test_two_copies_are_grouped_without_their_original():
    texts = questions(300)
    groups = near_copy_groups([*map(CHANGES["reply"], texts), *map(CHANGES["signature"], texts)])
    assert np.mean(groups[:300] == groups[300:]) > 0.97


def test_copies_that_each_have_their_own_signature_are_grouped():
    texts = questions(300) * 2
    groups = near_copy_groups(f"{text} Thanks, name{n}" for n, text in enumerate(texts))
    assert np.mean(groups[:300] == groups[300:]) > 0.9 and len(set(groups[:300])) == 300


@pytest.mark.parametrize("sharing", [40, 300])
def test_shared_boilerplate_does_not_make_copies(sharing):
    texts = questions(300)
    texts[:sharing] = map(CHANGES["disclaimer"], texts[:sharing])
    assert len(set(near_copy_groups(texts))) == 300


def test_texts_without_words_or_spaces():
    texts = [
        ":)",
        ":(",
        ":)",
        "👍",
        "👎",
        "\ud83d",
        "今天的天气真的很好啊",
        "回复：今天的天气真的很好啊",
    ]
    groups = near_copy_groups([*texts, *questions(50)])
    assert np.unique(groups[:8], return_inverse=True)[1].tolist() == [0, 1, 0, 2, 3, 4, 5, 5]
    assert len(near_copy_groups([])) == 0


def test_pairs_need_both_texts_and_groups_are_joined_through_copies():
    a, b, c, *others = questions(50)
    sides = side_groups([(a, b), (f"Re: {a}", b), (a, c), *zip(others, others, strict=True)])[:4]
    first, second, third, fourth = row_groups(sides)
    assert first == second != third != fourth
    first, second, third, fourth = row_groups(sides, np.array([7, 8, 8, 9]))
    assert first == second == third != fourth


def test_a_text_that_every_group_has_does_not_join_them_all(caplog):
    rows = [(text,) for question in questions(40) for text in (*[question] * 9, "thanks")]
    groups = np.arange(400) // 10
    assert row_groups(side_groups(rows), groups).tolist() == groups.tolist()
    assert "both sides" in caplog.text


def test_copies_with_other_labels_can_be_held_out_but_not_a_labels_last_row():
    labels, texts = np.array([0, 1] * 99 + [0, 2]), np.arange(200) // 2
    for seed in range(20):
        train, valid = stratified_split(labels, texts, 0.5, seed, np.zeros(200, bool))
        assert len(valid) >= 40 and 199 in train and not set(texts[train]) & set(texts[valid])
