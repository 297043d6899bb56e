"""Writing a NumPy array of any number of rows, a block at a time."""

import contextlib
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
from numpy.typing import DTypeLike

from tfgcnn.base import files
from tfgcnn.base.permissions import ANYONE, Access


@contextlib.contextmanager
def open_array(
    path: Path, dtype: DTypeLike, access: Access = ANYONE
) -> Iterator[Callable[[np.ndarray], None]]:
    """Yields a function that adds [rows, channels] to a .npy file. Call it at least once."""
    header = np.lib.format.header_data_from_array_1_0(np.zeros((0, 0), dtype))

    def add(rows: np.ndarray) -> None:
        header["shape"] = header["shape"][0] + len(rows), rows.shape[1]
        if not file.tell():
            np.lib.format.write_array_header_1_0(file, header)
        file.write(rows.astype(dtype).tobytes())

    with files.whole_file(path, access) as file:
        yield add
        file.seek(0)  # NumPy leaves room in a header for the first axis to grow.
        np.lib.format.write_array_header_1_0(file, header)
