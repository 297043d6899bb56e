"""An encoder's lexicon, which also keeps the spellings of its pieces."""

import dataclasses
import json
from collections.abc import Sequence
from typing import Any

import numpy as np

from tfgcnn.engine.text.vocabulary import Vocabulary
from tfgcnn.runs.encoder_file import piece_keys
from tfgcnn.runs.folder import RunFolder
from tfgcnn.tasks.classify.lexicon import ClassifierLexicon
from tfgcnn.tasks.encoder.pieces import Pieces


@dataclasses.dataclass(frozen=True)
class EncoderLexicon(ClassifierLexicon):
    """Its `pieces` are the vocabulary's words, and then the `endings`."""

    endings: Sequence[str] = ()

    @classmethod
    def of_pieces(cls, pieces: Pieces) -> "EncoderLexicon":
        return cls(Vocabulary(pieces.words), pieces=piece_keys(*pieces), endings=pieces.endings)

    @classmethod
    def _fields(cls, folder: RunFolder, stored: dict[str, np.ndarray]) -> dict[str, Any]:
        endings = json.loads(stored["endings"].tobytes()) if stored else []
        return {**super()._fields(folder, stored), "endings": endings}

    def _arrays(self) -> dict[str, np.ndarray]:
        endings = np.frombuffer(json.dumps(list(self.endings)).encode(), np.uint8)
        return {**super()._arrays(), "endings": endings}
