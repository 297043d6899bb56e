"""A pretrained encoder as one small file, which a classifier starts from. It needs no TensorFlow.

`pretrain` writes one in its run, and the package has one for English.
"""

import dataclasses
import functools
import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from tfgcnn.base import files
from tfgcnn.base.errors import UserError
from tfgcnn.inference.keys import WORD_START, span_keys
from tfgcnn.inference.quantized import Quantized
from tfgcnn.runs.folder import RunFolder
from tfgcnn.settings.model_flags import ModelConfig

FORMAT_VERSION = 1
ENGLISH = Path(__file__).with_name("english_encoder.npz")
PIECES = "embedding.pieces"
# The flags that the vectors depend on, and those that the layers depend on too.
VECTOR_FLAGS = "tokens", "embedding_dim"
LAYER_FLAGS = "model", "filter_sizes", "num_filters", "num_layers"
# A vector's largest value is so many steps. Few steps compress well, and cost no accuracy.
_STEPS = 15


@dataclasses.dataclass(frozen=True)
class EncoderFile:
    """
    Attributes:
        flags: the `VECTOR_FLAGS` and `LAYER_FLAGS` that it was trained with.
        words: each has a vector, which also serves as the first piece of a longer word.
        endings: the other pieces, whose vectors come after the words'.
        steps, scales: int8 [pieces, channels], and float32 [pieces, 1] to multiply them by.
        layers: the convolutions' weights, under their names in a checkpoint.
    """

    flags: Mapping[str, Any]
    words: Sequence[str]
    endings: Sequence[str]
    steps: np.ndarray
    scales: np.ndarray
    layers: Mapping[str, np.ndarray]

    @classmethod
    def of(
        cls,
        flags: Mapping[str, Any],
        words: Sequence[str],
        endings: Sequence[str],
        weights: Mapping[str, np.ndarray],
    ) -> "EncoderFile":
        """Takes all of a run's flags and weights."""
        scales = np.abs(weights[PIECES]).max(axis=1, keepdims=True) / _STEPS
        steps = np.rint(weights[PIECES] / np.where(scales > 0, scales, 1)).astype(np.int8)
        layers = {name: array for name, array in weights.items() if name.startswith("branch")}
        kept = {name: flags[name] for name in (*VECTOR_FLAGS, *LAYER_FLAGS)}
        return cls(kept, words, endings, steps, scales, layers)

    def write(self, path: Path) -> None:
        about = {"flags": self.flags, "words": self.words, "endings": self.endings}
        text = json.dumps({"format_version": FORMAT_VERSION, **about}).encode()
        arrays: dict[str, Any] = {"steps": self.steps, "scales": self.scales, **self.layers}
        with files.whole_file(path) as file:
            np.savez_compressed(file, about=np.frombuffer(text, np.uint8), **arrays)

    @classmethod
    def read(cls, path: Path) -> "EncoderFile":
        arrays = files.read_arrays(path, "encoder")
        try:
            about = json.loads(arrays.pop("about").tobytes())
            if about["format_version"] > FORMAT_VERSION:
                raise UserError(f"{path} is from a later release.", "Upgrade tfgcnn.")
            flags = {**about["flags"], "filter_sizes": tuple(about["flags"]["filter_sizes"])}
            steps, scales = arrays.pop("steps"), arrays.pop("scales")
            return cls(flags, about["words"], about["endings"], steps, scales, arrays)
        except (KeyError, TypeError, ValueError):
            raise files.DamagedFile(path, "it holds no encoder") from None

    def weights_for(self, model: ModelConfig) -> dict[str, np.ndarray]:
        """Another architecture gets only the vectors. Exports can store those as int8, exactly."""
        table = Quantized.of(self.steps * self.scales)
        weights = {PIECES: table.floats()}
        if all(getattr(model, name) == self.flags[name] for name in LAYER_FLAGS):
            weights |= self.layers
        return weights


def piece_keys(words: Sequence[str], endings: Sequence[str]) -> np.ndarray:
    """The key of each row of an encoder's vectors."""
    return span_keys([*(WORD_START + word for word in words), *endings])


def encoder_at(run: str | None) -> EncoderFile:
    """That of a run of `pretrain`, or with None the package's."""
    return EncoderFile.read(RunFolder(Path(run)).encoder) if run else _english()


@functools.cache
def _english() -> EncoderFile:
    return EncoderFile.read(ENGLISH)
