"""The public tf.data functions, and that they give what the trainer gets."""

import collections
import gc
import pickle
import runpy

import keras
import numpy as np
import pytest
import tensorflow as tf

from tests.helpers import ODD_TEXTS, ROOT, make_lines, make_rows, slow_but, untrained
from tfgcnn import UserError, datasets
from tfgcnn.data.corpus import from_memory
from tfgcnn.engine.text import chunks
from tfgcnn.settings.task_flags import TextConfig
from tfgcnn.tasks.lm.corpus_store import training_store
from tfgcnn.tasks.lm.windows import ShuffledWindows

of = tf.data.Dataset.from_tensor_slices
TEXTS = [text for text, _ in make_rows()]
LABELS = [number // 50 for number in range(150)]
PAIRS = of((TEXTS, LABELS))


@pytest.fixture(scope="module")
def vocabulary():
    return datasets.build_vocabulary(of(TEXTS))


def listed(batches):
    return [[part.tolist() for part in batch] for batch in batches.as_numpy_iterator()]


def test_a_classifier_gets_the_trainers_vocabulary_and_batches():
    setup, _, _ = untrained(valid_fraction=0, min_count=1, vocab_size=15, seed=3)
    vocabulary = datasets.build_vocabulary(PAIRS, size=17)
    assert vocabulary.words == setup.lexicon.vocabulary.words and len(vocabulary) == 17
    trainers, public = setup.batches["train"], datasets.labelled(PAIRS, vocabulary, 16, seed=3)
    assert len(public) == trainers.per_epoch == 10
    for epoch in range(2):
        expected = [trainers(10 * epoch + step) for step in range(10)]
        expected.sort(key=lambda batch: len(batch["label"]) < 16)  # The short batch goes last.
        assert listed(public) == [[x["ids"].tolist(), x["label"].tolist()] for x in expected]


@pytest.mark.parametrize("tokens", slow_but(["whitespace"], ["word", "whitespace", "char"]))
def test_a_language_model_gets_the_trainers_vocabulary_and_windows(tokens):
    lines = [*make_lines(20), *ODD_TEXTS[:-1], "ended\n", "two\r\nlines\r"]
    config = TextConfig(tokens=tokens, vocab_size=20)
    store = training_store(from_memory(lines, "lines"), config, 0.0, keep=False)
    vocabulary = datasets.build_vocabulary(of(lines), 22, tokens=tokens)
    assert vocabulary.words == store.vocabulary.words
    trainers = ShuffledWindows(store.train, 4, 11, seed=3)
    public = datasets.windows(of(lines), vocabulary, 11, 4, seed=3)
    assert len(public) == trainers.per_epoch
    for step, (ids, following) in enumerate(public.repeat(2).as_numpy_iterator()):
        expected = trainers(step)
        counted = expected["targets"] >= 0
        np.testing.assert_array_equal(ids, expected["ids"])
        np.testing.assert_array_equal(following[counted], expected["targets"][counted])
        assert (following >= 0).all() and ids.dtype == following.dtype == np.int32
    assert step + 1 == 2 * trainers.per_epoch


@pytest.mark.parametrize("length", [3, 4, 50])
def test_windows_in_order_have_each_token_once(length):
    lines = of(["a b c", "", "b a z a\n", "c"])
    vocabulary = datasets.Vocabulary(["a", "b", "c"])
    batches = datasets.windows(lines, vocabulary, length, 2, shuffle=False)
    ids, following = (
        np.concatenate(part, axis=None) for part in zip(*listed(batches), strict=True)
    )
    assert following.tolist() == [2, 3, 4, 0, 0, 3, 2, 1, 2, 0, 4, 0]
    assert ids.tolist() == [0, *following[:-1]]
    assert len(batches) == len(listed(batches))


def test_any_form_of_dataset_gives_the_same_rows_in_order(vocabulary, monkeypatch):
    monkeypatch.setattr(chunks, "_CHUNK_ROWS", 40)
    monkeypatch.setattr(chunks, "_CHUNK_BYTES", 50)
    forms = (
        PAIRS.batch(7).filter(lambda *_: True),
        of({"label": LABELS, "text": TEXTS, "id": TEXTS[::-1]}),
        tf.data.Dataset.from_generator(
            lambda: zip(TEXTS, LABELS, strict=True), ("string", "int32")
        ),
    )
    for pairs in forms:
        assert datasets.build_vocabulary(pairs) == vocabulary
        batches = listed(datasets.labelled(pairs, vocabulary, 64, shuffle=False))
        assert [label for _, labels in batches for label in labels] == LABELS
        texts = [" ".join(words).strip() for ids, _ in batches for words in vocabulary.decode(ids)]
        assert texts == [text.replace("é", "e\u0301") for text in TEXTS]


def test_the_vocabulary_is_ranked_by_count():
    counts = collections.Counter(" ".join(TEXTS).split())
    expected = sorted(
        (word for word in counts if counts[word] >= 18), key=lambda w: (-counts[w], w)
    )
    assert 11 < len(expected) < len(counts)
    assert datasets.build_vocabulary(PAIRS, min_count=18, tokens="whitespace").words == expected


def test_empty_texts_bad_bytes_and_labels_of_any_shape_are_kept():
    texts, labels = [b"", b" ", b"a\xff b\0a", b"b b b b"], np.eye(4, 2, dtype=np.float32)
    vocabulary = datasets.build_vocabulary(of(texts))
    assert vocabulary.words == ["b", "a", "\ufffd"]
    batches = datasets.labelled(of((texts, labels)), vocabulary, 2, shuffle=False, max_length=3)
    assert listed(batches) == [
        [[[0], [0]], [[1, 0], [0, 1]]],
        [[[3, 4, 2], [2, 2, 2]], [[0, 0], [0, 0]]],
    ]
    assert listed(datasets.labelled(of(([""], [1])), vocabulary)) == [[[[0]], [1]]]


def test_a_saved_vocabulary_encodes_and_decodes(tmp_path):
    datasets.build_vocabulary(of(["Aa\n\0A"]), tokens="char").save(tmp_path / "words.json")
    vocabulary = datasets.Vocabulary.load(tmp_path / "words.json")
    in_a_graph = of(["aA?", ""]).batch(2).map(vocabulary.encode).get_single_element()
    assert in_a_graph.numpy().tolist() == [[4, 2, 1], [0, 0, 0]]
    assert vocabulary.decode(vocabulary.encode(["aA?"])) == [["a", "A", "<unk>"]]
    assert vocabulary.encode([""]).shape == (1, 1) and len(vocabulary.encode([])) == 0
    (tmp_path / "words.json").write_text('["a"]')
    with pytest.raises(UserError, match=r"words\.json is not a saved vocabulary"):
        datasets.Vocabulary.load(tmp_path / "words.json")


def test_a_vocabulary_that_has_been_used_can_be_pickled():
    vocabulary = datasets.Vocabulary(["a", "b"], "char")
    assert vocabulary.encode(["ba?"]).numpy().tolist() == [[3, 2, 1]]
    assert pickle.loads(pickle.dumps(vocabulary)).encode(["ba?"]).numpy().tolist() == [[3, 2, 1]]


@pytest.mark.parametrize("path", ["datasets.py", "layers.py", "models/__init__.py"])
def test_whichever_public_module_is_imported_first_sets_up_tensorflow(path, monkeypatch):
    monkeypatch.setenv("KERAS_BACKEND", "jax")
    with pytest.raises(UserError, match="set to use jax"):
        runpy.run_path(str(ROOT / "tfgcnn" / path))


@pytest.mark.parametrize(
    ("pairs", "options", "message"),
    [
        (PAIRS.repeat().batch(3), {}, "pairs never ends"),
        (PAIRS.take(0), {}, "pairs is empty"),
        (TEXTS, {}, "pairs is a list"),
        (of(TEXTS), {}, "pairs has no labels"),
        (of((LABELS, TEXTS)), {}, "pairs has no text"),
        (of({"sentence": TEXTS}), {}, "pairs has no text.*sentence"),
        (of((TEXTS, TEXTS)), {}, "labels that are strings.*StringLookup"),
        (of(([["a", "b"]], [1])), {}, "Give each text one label"),
        (PAIRS, {"batch_size": 0}, "batch_size is 0"),
    ],
)
def test_what_cannot_be_batched_is_refused(vocabulary, pairs, options, message):
    with pytest.raises(UserError, match=message):
        datasets.labelled(pairs, vocabulary, **options)


def test_a_vocabulary_needs_an_end_and_a_word():
    with pytest.raises(UserError, match="texts never ends"):
        datasets.build_vocabulary(PAIRS.repeat())
    with pytest.raises(UserError, match="texts has no token"):
        datasets.build_vocabulary(of(["", " "]))


def compiled(vocabulary, replicas):
    strategy = tf.distribute.get_strategy()
    if replicas > 1:
        devices = ["CPU:0", "CPU:1"]
        strategy = tf.distribute.MirroredStrategy(devices, tf.distribute.ReductionToOneDevice())
    with strategy.scope():
        first = keras.initializers.RandomUniform(seed=0)
        vectors = keras.layers.Embedding(len(vocabulary), 3, first)
        model = keras.Sequential([keras.Input([None]), vectors, keras.layers.GlobalMaxPooling1D()])
        loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
        model.compile(keras.optimizers.SGD(1.0), loss)
    return model


@pytest.mark.parametrize("replicas", slow_but([1], [1, 2]))
def test_keras_fits_on_them_in_a_new_order_each_epoch(vocabulary, replicas, monkeypatch):
    steps, plan = [], datasets.ShuffledBatches.plan
    monkeypatch.setattr(datasets.ShuffledBatches, "plan", lambda *a: steps.append(a[1]) or plan(*a))
    model = compiled(vocabulary, replicas)
    batches = datasets.labelled(PAIRS, vocabulary, 16)
    gc.collect()  # The dataset alone must keep its Python functions alive.
    model.fit(batches, epochs=3, verbose=0, shuffle=False)
    assert model.optimizer.iterations.numpy() == 30
    assert len(set(steps)) >= 30
    scores = model.predict(datasets.labelled(PAIRS, vocabulary, shuffle=False), verbose=0)
    assert np.mean(scores.argmax(axis=1) == LABELS) > 0.95


@pytest.mark.slow
def test_a_batch_too_short_for_every_replica_leaves_the_loss_finite(vocabulary):
    batches = datasets.labelled(
        PAIRS.take(9), vocabulary, 8, seed=4
    )  # The trainer would have the short one first.
    assert np.isfinite(
        compiled(vocabulary, 2).fit(batches, verbose=0, shuffle=False).history["loss"]
    ).all()
