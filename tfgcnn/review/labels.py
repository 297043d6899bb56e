"""Rows' labels, whichever way their target holds them."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from tfgcnn.data.labels.names import key_among
from tfgcnn.data.scanning import likeliest
from tfgcnn.data.sources import Row


def labels_of(row: Row, several: bool) -> list[str]:
    """A row of probabilities has its likeliest."""
    if not isinstance(row.label, dict):
        return [str(row.label)]
    return list(row.label) if several else [likeliest(row.label)]


def label_matrix(rows: Sequence[Row], labels: Sequence[str], several: bool) -> sparse.csr_array:
    """Returns bool [rows, labels]. A row's other labels are left out."""
    own = [labels_of(row, several) for row in rows]
    names = set().union(*own)
    key = key_among(labels, names)
    ids = {key(label): number for number, label in enumerate(labels)}
    known = {name: ids.get(key(name)) for name in names}
    cells = [(n, known[x]) for n, names in enumerate(own) for x in names if known[x] is not None]
    places = np.array(cells, np.int32).reshape(-1, 2).T
    return sparse.csr_array((np.ones(len(cells), bool), tuple(places)), (len(rows), len(labels)))
