"""Weighing a classifier's paths anew for texts that are shorter than any it trained on.

On two words, a network that has only read sentences is often wrong and sure of itself, and the
linear path is too sure as well. So both are calibrated again on random crops of the validation
texts. Texts of the usual lengths keep their answers.
"""

import numpy as np

from tfgcnn.tasks.classify.calibration import Scored
from tfgcnn.tasks.classify.examples import Examples
from tfgcnn.tasks.classify.models.classifier import NETWORK
from tfgcnn.tasks.classify.task import ClassifierTask

_USUAL_FROM = 0.01  # The quantile of the texts' lengths.
_CROP_LENGTHS = 1, 2, 4, 8, 16
_LONGEST_SHORT = 32
_CROPS, _MOST_SCORES = 2000, 1_000_000  # For each length.
_LINEAR = "linear"


def fit_length_factors(task: ClassifierTask, valid: Examples) -> list[list[float]] | None:
    """For each length from 0, the factors on the network's scores and on the linear path's.

    The last length is a usual one, whose factors are 1. The task's mix must have been fitted.
    """
    lengths = valid.store.lengths(valid.rows)
    usual = min(int(np.quantile(lengths, _USUAL_FROM)), _LONGEST_SHORT)
    is_wanted = task.config.model.calibrates_short_texts and not task.config.pairs
    if not is_wanted or usual <= _CROP_LENGTHS[1]:
        return None
    tried = [length for length in _CROP_LENGTHS if length < usual]
    fitted = [_factors(task, valid, length) for length in tried]
    # Between two crops' lengths, a factor changes evenly with the logarithm of the length.
    known, wanted = np.log([*tried, usual]), np.log(np.maximum(np.arange(usual + 1), 1))
    columns = [np.interp(wanted, known, [*path, 1]) for path in zip(*fitted, strict=True)]
    return np.stack(columns, axis=1).tolist()


def _factors(task: ClassifierTask, valid: Examples, length: int) -> tuple[float, float]:
    random = np.random.RandomState(length)
    rows = valid.rows[valid.store.lengths(valid.rows) >= length]
    count = min(_CROPS, _MOST_SCORES // valid.outputs)
    rows = np.resize(random.permutation(rows), count)
    starts = random.randint(valid.store.lengths(rows) - length + 1)
    scores = task.model.scores(task.features(valid.crops(rows, starts, length)))
    mix = task.model.path_weights
    paths = {NETWORK: mix({NETWORK: scores.pop(NETWORK)}).numpy()}
    if scores:
        paths[_LINEAR] = mix(scores).numpy()
    scored = Scored(paths, valid.targets(rows), valid.weights(rows).astype(np.float64))
    fitted = task.fit_path_weights(scored, dict.fromkeys(paths, 1.0))
    return fitted[NETWORK], fitted.get(_LINEAR, 1.0)
