import numpy as np
import pytest
from sklearn.preprocessing import normalize

from tfgcnn.teacher.augmentation import augmented
from tfgcnn.teacher.job import Labelled
from tfgcnn.teacher.probe import Probe
from tfgcnn.teacher.spreading import evened, neighbour_graph
from tfgcnn.teacher.targets import SingleLabel


def cross_validated(vectors, labels, count):
    """The texts say nothing. Returns the setting, and its accuracy on the pool."""
    vectors = normalize(vectors).astype(np.float32)
    rows = Labelled(["text"] * count, labels[:count], np.ones(count), np.arange(count))
    probe = Probe(rows, vectors[:count], SingleLabel(labels.max() + 1, rows), spreads=True)
    assert probe.cross_validate(vectors[count:], np.ones(count, bool), seed=0)
    scores = probe.scores(["text"] * (len(labels) - count), vectors[count:])
    return probe.setting, np.mean(scores.argmax(axis=1) == labels[count:])


def test_labels_spread_where_neighbours_share_them():
    """No line parts these: the labels take turns round a circle."""
    random, clusters = np.random.RandomState(0), np.arange(600) % 8
    angles = clusters * np.pi / 4 + random.randn(600) * 0.05
    setting, accuracy = cross_validated(np.c_[np.cos(angles), np.sin(angles)], clusters % 2, 80)
    assert setting.spreading >= 0.8 and accuracy > 0.9


def test_labels_do_not_spread_where_neighbours_share_only_a_subject():
    random, labels = np.random.RandomState(0), np.arange(900) % 2
    subjects = random.randn(900, 4) * 3
    setting, accuracy = cross_validated(np.c_[subjects, labels - 0.5], labels, 200)
    assert setting.spreading <= 0.5 and accuracy > 0.95


@pytest.mark.parametrize("size", [1, 2, 11, 300])
def test_the_graph_is_the_same_each_time_and_has_no_loops(size):
    vectors = normalize(np.random.RandomState(0).randn(size, 8)).astype(np.float32)
    graph = neighbour_graph(vectors).toarray()
    assert np.array_equal(graph, neighbour_graph(vectors).toarray()) and not graph.trace()
    assert np.allclose(graph.sum(axis=1), size > 1)
    nearest = (vectors @ vectors.T - 9 * np.eye(size)).argmax(axis=1)
    assert size == 1 or graph[np.arange(size), nearest].all()


def test_evening_moves_doubtful_texts_and_leaves_a_sure_imbalance():
    chances = np.array([[0.99, 0.01]] * 90 + [[0.01, 0.99]] * 5 + [[0.55, 0.45]] * 5, np.float32)
    labels = evened(chances, np.array([0.5, 0.5])).argmax(axis=1)
    assert labels.tolist() == [0] * 90 + [1] * 10


def test_altered_copies_follow_the_seed_and_part_chinese_characters():
    texts = ["今天天气很好", "明日有大雨", "one two three", "x"]
    copies = list(augmented(texts, 0))
    assert copies == list(augmented(texts, 0)) != list(augmented(texts, 1)) and all(copies)
    assert any(set(copy) < set(texts[0]) for copy in copies)
