"""A confusion matrix as a table and as a picture. Rows are true labels; columns are answers."""

from collections.abc import Sequence

import numpy as np

MOST_LABELS = 512  # The matrix is summed for every batch, and grows as the square of this.
_WIDEST_TABLE = 20


def table(matrix: np.ndarray, labels: Sequence[str]) -> np.ndarray:
    """The whole matrix if it fits a screen, and otherwise its commonest mistakes."""
    if len(labels) <= _WIDEST_TABLE:
        rows = [["true \\ predicted", *labels]]
        rows += [[label, *map(str, row)] for label, row in zip(labels, matrix, strict=True)]
        return np.array(rows)
    mistakes = matrix - np.diag(np.diag(matrix))
    rows = [["true", "predicted", "texts"]]
    for cell in np.argsort(-mistakes, axis=None, kind="stable")[:_WIDEST_TABLE]:
        true, predicted = divmod(int(cell), len(labels))
        if mistakes[true, predicted]:
            rows.append([labels[true], labels[predicted], str(mistakes[true, predicted])])
    return np.array(rows)


def picture(matrix: np.ndarray) -> np.ndarray:
    """Shades each cell by its share of its row, from white to blue."""
    share = matrix / np.maximum(matrix.sum(axis=1, keepdims=True), 1)
    colours = (255 - share[..., None] * np.array([247, 207, 148])).astype(np.uint8)
    scale = MOST_LABELS // len(matrix)
    return colours.repeat(scale, axis=0).repeat(scale, axis=1)
