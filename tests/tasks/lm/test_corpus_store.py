"""From a corpus on disk to its ids and vocabulary."""

import collections
import gzip
from pathlib import Path

import pytest
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st

from tfgcnn import UserError
from tfgcnn.data.input import lines
from tfgcnn.data.loading import scan_corpus
from tfgcnn.engine.text import counting
from tfgcnn.settings.data_flags import DataConfig
from tfgcnn.settings.task_flags import TextConfig
from tfgcnn.tasks.lm import corpus_store
from tfgcnn.tasks.lm.corpus_store import encoded, training_store
from tfgcnn.tasks.lm.text import RunningText


def read(path, **flags):
    return scan_corpus(str(path), "train", DataConfig(**flags))


def stored(text, tokens="whitespace", fraction=0.0, **flags):
    Path("corpus.txt").write_bytes(text.encode())
    return training_store(read("corpus.txt"), TextConfig(tokens=tokens, **flags), fraction, False)


def spelled(store, ids=None):
    words = ["\n", "<unk>", *store.vocabulary.words]
    return [words[number] for number in (store.train if ids is None else ids)]


@pytest.mark.parametrize(
    ("tokens", "expected"),
    [
        ("whitespace", ["It's", "<unk>", "\n", "\n", "电影\u2028b", "\n", "c", "\n"]),
        ("word", ["it", "'", "s", "<", "unk", ">", "\n", "\n", "电", "影", "b", "\n", "c", "\n"]),
        ("char", list(" It's\t<unk> \r\n\n电影\u2028b\rc")),
    ],
)
def test_each_kind_of_token(tokens, expected):
    store = stored(" It's\t<unk> \r\n\n电影\u2028b\rc", tokens)
    assert spelled(store) == expected
    assert "<unk>" not in store.vocabulary.words
    assert store.counts.tolist() == [list(store.train).count(n) for n in range(len(store.counts))]


@pytest.mark.parametrize("tokens", ["word", "whitespace", "char", "subword"])
@settings(max_examples=8)
@given(text=st.text("abE\u0301.电\0 \t\r\n\n", min_size=10, max_size=60))
def test_the_store_has_the_exports_ids_wherever_the_blocks_are_cut(tokens, text):
    text = f"a{text}\n"
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(lines, "_BLOCK", 3)
        patch.setattr(corpus_store, "_BLOCK_CHARACTERS", 2)
        Path("corpus.txt").write_bytes(text.encode())
        pieces = read("corpus.txt", encoding="utf-8")
        store = training_store(pieces, TextConfig(tokens=tokens), 0.0, False)
    z = store.vocabulary.ids(["z"])[0]
    exported = RunningText(store.vocabulary, tokens).ids(tf.constant(["", text, "z"]))
    assert exported.to_list() == [[], store.train.tolist(), [z]]
    assert 1 not in store.train


@given(st.lists(st.lists(st.binary(min_size=1, max_size=2), max_size=30), max_size=6))
def test_counts_that_spill_to_disk_are_exact(parts):
    total = collections.Counter(word for part in parts for word in part)
    expected = sorted((w for w in total if total[w] >= 2), key=lambda w: (-total[w], w))[:5]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(counting, "_MOST_HELD", 3)
        found = counting.commonest(map(collections.Counter, parts), 5, 2)
    assert [*found.items()] == [(word, total[word]) for word in expected]


def test_the_tail_is_held_out_from_a_lines_start_and_adds_no_word():
    store = stored("b a a c\n" * 90 + "new a\n" * 17, fraction=0.104, vocab_size=2)
    assert store.vocabulary.words == ["a", "b"]
    assert spelled(store) == ["b", "a", "a", "<unk>", "\n"] * 90
    assert spelled(store, store.held_out) == ["<unk>", "a", "\n"] * 17


def test_a_tail_in_subwords_starts_at_its_line_and_adds_no_piece():
    store = stored("b aa aa c\n" * 90 + "new aa\n" * 17, "subword", fraction=0.104)
    assert spelled(store) == ["b", " aa", " aa", " c", "\n"] * 90
    assert spelled(store, store.held_out) == ["n", "e", "w", " aa", "\n"] * 17


def test_one_huge_line_is_split_too_and_the_default_tail_is_bounded(monkeypatch):
    monkeypatch.setattr(corpus_store, "MOST_VALID_TOKENS", 500)
    store = stored("one two " * 100_000, fraction=None)
    assert (len(store.train), len(store.held_out)) == (199_501, 500)


@pytest.mark.slow
def test_words_seen_once_are_unknown_only_in_a_large_corpus_of_words():
    text = "a b\n" * 4000 + "rare\n"
    assert "rare" not in stored(text, "word").vocabulary.words
    for store in stored(text), stored(text[-99:], "word"), stored(text, "word", min_count=1):
        assert "rare" in store.vocabulary.words


def test_a_folder_and_a_glob_read_their_shards_in_order_and_each_ends_a_line(capsys):
    Path("shards/sub").mkdir(parents=True)
    Path("shards/1").write_bytes(gzip.compress("a caf\xe9 by the sea".encode("cp1252")))
    Path("shards/0.txt").write_text("one\n", encoding="utf-16")
    Path("shards/2.txt").write_text("")
    Path("shards/sub/3.csv.gz").write_bytes(gzip.compress(b'label,text\nx,"a, b"\n'))
    Path("shards/.hidden").write_text("no")
    for path in ("shards", "shards/**/*"):
        store = training_store(read(path), TextConfig(tokens="whitespace"), 0.0, False)
        assert " ".join(spelled(store)) == "one \n a café by the sea \n a, b \n"
    assert "left out 1 file (.hidden)" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (gzip.compress(b"some words\n" * 999, mtime=0)[:-12], "cut-off or damaged gzip"),
        (
            gzip.compress("é\né\r\n".encode() * 30 + b"\xff\xfe\xfa", mtime=0),
            "line 61: not valid utf-8",
        ),
        (b" \n\n", "has no text"),
    ],
)
def test_a_bad_shard_is_named(content, message):
    Path("bad.gz").write_bytes(content)
    with pytest.raises(UserError, match=f"bad.gz.*{message}"):
        read("bad.gz")


def test_the_cache_is_found_by_content_and_flags_and_a_changed_file_is_refused(monkeypatch):
    Path("a.txt").write_text("a cached text\n")
    first = training_store(read("a.txt"), TextConfig(), 0.0, True)
    assert len(training_store(read("a.txt"), TextConfig(tokens="char"), 0.0, True).train) == 14
    scanned = read("a.txt")
    Path("a.txt").write_text("another\n")
    with pytest.raises(UserError, match="changed while it was being read"):
        encoded(scanned, "word", first.vocabulary)
    monkeypatch.setattr(corpus_store, "_Blocks", None)
    assert spelled(training_store(scanned, TextConfig(), 0.0, True)) == spelled(first)
