"""From a run's scanned data to what a teacher is shown."""

import collections
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from tfgcnn.base.errors import UserError, arg
from tfgcnn.base.log import counted, listed, logger
from tfgcnn.data.labels.descriptions import in_words
from tfgcnn.data.scanning import ScannedData, group_key, text_key
from tfgcnn.teacher.job import Labelled

MOST_LABELS = 1000
_LANGUAGE_SAMPLE = 150  # Texts of each file.


def all_labels(train: ScannedData, names: ScannedData | None) -> list[str]:
    """Sorted. The training data's spelling wins."""
    spellings = [*(names.label_counts if names else ()), *train.label_counts]
    key = train.key_with()
    labels = sorted({key(label): label for label in spellings}.values())
    if len(labels) > MOST_LABELS:
        raise UserError(
            f"{train.name}: there are {len(labels):,} labels, and a teacher takes at most "
            f"{MOST_LABELS:,}.",
            "Merge some, or train without a teacher.",
        )
    if names and (new := [x for x in labels if train is names or x not in train.label_counts]):
        logger.info(f"{names.name}: {listed(list(map(repr, new)))} will be learned by name alone.")
    return labels


def descriptions(names: ScannedData | None, labels: Sequence[str]) -> list[str]:
    if names is None:
        return []
    key = names.key_with(labels)
    given = {key(str(row.label)): row.text for row in names.rows()}
    if missing := [repr(label) for label in labels if key(label) not in given]:
        logger.warning(
            f"{names.name} has no line for {listed(missing)}, so the name alone is used."
        )
    return [given.get(key(label), in_words(label)) for label in labels]


def labelled(data: ScannedData, places: np.ndarray, labels: Sequence[str]) -> Labelled:
    from tfgcnn.data.splits.near_copies import row_groups, side_groups  # It needs SciPy.

    key = data.key_with(labels)
    ids = {key(label): number for number, label in enumerate(labels)}
    ids = {name: ids.get(key(name), -1) for name in data.label_counts}
    rows = list(data.rows_at(places.tolist()))
    if data.several:
        targets = np.zeros((len(rows), len(labels)), bool)
        for marks, row in zip(targets, rows, strict=True):
            assert isinstance(row.label, dict)
            marks[[ids[name] for name in row.label if ids[name] >= 0]] = True
    elif data.target_type == "label":
        targets = np.array([ids[str(row.label)] for row in rows], int)
    else:
        targets = np.array([row.label for row in rows], float)
    weights = np.array([row.weight or 1.0 for row in rows])
    groups = np.array([group_key(row) for row in rows], np.int64)
    keys = row_groups(side_groups(row.texts for row in rows), groups) if rows else groups
    return Labelled(
        [row.text for row in rows], targets, weights / (weights.sum() / max(len(rows), 1)), keys
    )


def sample_of(*sources: ScannedData | None) -> list[str]:
    """Evenly spaced texts of each."""
    return [
        row.text
        for data in filter(None, sources)
        for row in data.rows_at(range(0, data.size, data.size // _LANGUAGE_SAMPLE + 1))
    ]


def fresh_texts(pool: ScannedData, known: Mapping[int, str]) -> Iterator[str]:
    """Leaves out the texts that have real labels. `known` gives the split for each `text_key`."""
    found = collections.defaultdict(list)
    for row in pool.rows():
        if split := known.get(text_key(row.text)):
            found[split].append(row.number)
        else:
            yield row.text
    if sum(map(len, found.values())) == pool.size:
        raise UserError(
            f"Every text of {pool.name} is also in the {' or '.join(found)} data.",
            f"Give {arg('unlabelled_data')} other texts, or leave it out.",
        )
    for split, numbers in found.items():
        why = "have real labels there" if split == "training" else "would flatter the results"
        logger.warning(
            f"{pool.name}: left out {counted(len(numbers), 'text')} of the {split} data, which "
            f"{why} (row {listed(numbers)})."
        )
