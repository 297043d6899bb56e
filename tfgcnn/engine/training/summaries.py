"""Writing what TensorBoard shows."""

import contextlib
import re
import textwrap
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from tensorboard.plugins.histogram import metadata as histogram_metadata
from tensorboard.plugins.hparams import api as hparams

from tfgcnn.base import files
from tfgcnn.base.log import printable
from tfgcnn.engine.paths import plain_path
from tfgcnn.runs.report.masking import masked
from tfgcnn.settings.options import as_typed

_BUCKETS, _HISTOGRAM_VALUES = 30, 20_000  # A larger table is sampled.
PROJECTED_WORDS = 5_000
_SUMMARY_WIDTH = 80
_SECOND_FIT = ".refit"  # Ends the names of its event files.


class Summaries:
    """Each method's summaries are on disk when it returns."""

    def __init__(self, folder: Path, after_step: int = 0) -> None:
        """A second fit continues the first's curves, `after_step` that one's last."""
        self._folder, self._after_step = folder, after_step
        if not after_step:  # The first fit is training on, over the steps of any second.
            for path in folder.glob(f"*{_SECOND_FIT}"):
                files.remove(path)
        suffix = _SECOND_FIT if after_step else None
        with contextlib.ExitStack() as stack, self._errors_explained():
            plain = stack.enter_context(plain_path(folder))
            self._writer = tf.summary.create_file_writer(
                plain, max_queue=100, filename_suffix=suffix
            )
            self._cleanup = stack.pop_all()

    def close(self) -> None:
        with self._cleanup, self._errors_explained():
            self._writer.close()

    def hyperparameters(self, trial: str, settings: Mapping[str, Any]) -> None:
        plain = {
            name: value if isinstance(value, int | float) else printable(as_typed(value))
            for name, value in settings.items()
        }
        with self._writing(0):
            hparams.hparams(plain, trial_id=printable(trial))

    def model(self, model: keras.Model) -> None:
        """Keras's summary, indented so that Markdown leaves it as it is."""
        parts: list[str] = []
        model.summary(_SUMMARY_WIDTH, print_fn=parts.append, expand_nested=True)
        with self._writing(0):
            tf.summary.text("model", textwrap.indent("\n".join(parts), "    "))

    def scalars(self, step: int, group: str, values: Mapping[str, float]) -> None:
        with self._writing(step):
            for name, value in values.items():
                tf.summary.scalar(f"{group}/{name}", value)

    def histograms(self, step: int, weights: Mapping[str, np.ndarray]) -> None:
        with self._writing(step):
            for name, array in weights.items():
                values = array.ravel()
                if values.size > _HISTOGRAM_VALUES:
                    values = values[np.random.RandomState(0).choice(values.size, _HISTOGRAM_VALUES)]
                # tf.summary.histogram takes some twenty times as long.
                counts, edges = np.histogram(values.astype(np.float64), _BUCKETS)
                about = histogram_metadata.create_summary_metadata(None, None)
                buckets = np.stack([edges[:-1], edges[1:], counts], axis=1)
                tf.summary.write(f"weights/{name}", buckets, metadata=about)

    def tables_and_pictures(self, step: int, group: str, items: Mapping[str, np.ndarray]) -> None:
        with self._writing(step):
            for name, item in items.items():
                if item.dtype == np.uint8:
                    tf.summary.image(f"{group}/{name}", item[None])
                else:
                    # The other tables hold labels and counts, which must stay legible.
                    shown = masked if name == "samples" else str
                    cells = [[_literal(shown(cell)) for cell in row] for row in item]
                    tf.summary.text(f"{group}/{name}", cells)

    @contextlib.contextmanager
    def _writing(self, step: int) -> Iterator[None]:
        with self._errors_explained(), self._writer.as_default(self._after_step + step):
            yield
            self._writer.flush()

    @contextlib.contextmanager
    def _errors_explained(self) -> Iterator[None]:
        try:
            yield
        except tf.errors.OpError as error:
            raise files.WriteError(self._folder, files.system_reason(error.message)) from None


def write_projector(folder: Path, words: Sequence[str], vectors: np.ndarray) -> None:
    """Gives the embedding projector the vectors of the first, and so commonest, words."""
    with files.whole_file(folder / "words.tsv") as file:
        shown = (masked(unicodedata.normalize("NFC", word)) for word in words[: len(vectors)])
        # The projector drops a line that is blank, as a space's would be.
        named = (printable(word) if word.strip() else ascii(word) for word in shown)
        file.write("".join(f"{word}\n" for word in named).encode())
    with files.whole_file(folder / "vectors.tsv") as file:
        np.savetxt(file, vectors, fmt="%.4g", delimiter="\t")
    with files.whole_file(folder / "projector_config.pbtxt") as file:
        file.write(
            b'embeddings { tensor_name: "words" tensor_path: "vectors.tsv" '
            b'metadata_path: "words.tsv" }\n'
        )


def _literal(text: str) -> str:
    """TensorBoard reads text as Markdown, so punctuation is written as character references."""
    return re.sub(r"[!-/:-@\[-`{-~]", lambda mark: f"&#{ord(mark[0])};", printable(text))
