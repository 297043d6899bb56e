import numpy as np
import pytest
import tensorflow as tf

from tfgcnn.engine.layers.dropout import DropoutKey, dropout

ONES = np.ones((200, 50), np.float32)


def dropout_key(seed=0):
    return DropoutKey(tf.constant(seed, tf.int64), tf.constant(0, tf.int64), 0, 200)


def test_dropout_drops_its_share_and_keeps_the_mean():
    dropped = dropout(tf.constant(ONES), 0.25, dropout_key(), "a").numpy()
    assert (dropped == 0).mean() == pytest.approx(0.25, abs=0.02)
    assert dropped.mean() == pytest.approx(1, abs=0.03)


def test_masks_differ_by_row_site_and_seed():
    def mask(seed, site):
        return dropout(tf.constant(ONES), 0.5, dropout_key(seed), site).numpy()

    assert len(np.unique(mask(0, "a"), axis=0)) == 200
    assert not np.array_equal(mask(0, "a"), mask(0, "b"))
    assert not np.array_equal(mask(0, "a"), mask(2**31 - 1, "a"))
