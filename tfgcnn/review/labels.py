"""Rows' labels, whichever way their target holds them."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from tfgcnn.data.labels import label_key
from tfgcnn.data.scanning import likeliest
from tfgcnn.data.sources import Row


def labels_of(row: Row, several: bool) -> list[str]:
    """A row of probabilities has its likeliest."""
    if not isinstance(row.label, dict):
        return [str(row.label)]
    return list(row.label) if several else [likeliest(row.label)]


def label_matrix(rows: Sequence[Row], labels: Sequence[str], several: bool) -> sparse.csr_array:
    """Returns bool [rows, labels]. A row's other labels are left out."""
    ids, own = (
        {label_key(x): n for n, x in enumerate(labels)},
        [labels_of(x, several) for x in rows],
    )
    known = {name: ids.get(label_key(name)) for name in set().union(*own)}
    cells = [(n, known[x]) for n, names in enumerate(own) for x in names if known[x] is not None]
    places = np.array(cells, np.int32).reshape(-1, 2).T
    return sparse.csr_array((np.ones(len(cells), bool), tuple(places)), (len(rows), len(labels)))
