"""--init_from=auto: whether a new classifier starts from the package's English encoder."""

import re
from collections.abc import Sequence

from tfgcnn.api.inherit import after_encoder
from tfgcnn.api.request import Plan
from tfgcnn.base.errors import arg
from tfgcnn.base.log import logger
from tfgcnn.data.scanning import ScannedData
from tfgcnn.runs.encoder_file import LAYER_FLAGS, VECTOR_FLAGS, EncoderFile, encoder_at
from tfgcnn.settings.config import from_flat
from tfgcnn.settings.model_flags import AUTO

# Of the letters. Even medical abstracts have 0.85, and the nearest other language, French, 0.32.
_LEAST_KNOWN = 0.6
_SAMPLE_ROWS, _SAMPLE_CHARACTERS = 2000, 2000
_WORD = re.compile(r"[^\W\d_]+")


def with_start(plan: Plan, train: ScannedData) -> Plan:
    """A resumed run, and a fold, keep the choice that their run made."""
    config, typed = plan.config, plan.typed or []
    is_open = config.choice.task == "classify" and config.model.init_from == AUTO
    if plan.earlier or plan.fold or not is_open or config.choice.preset or config.model.embeddings:
        return plan
    encoder, flags = encoder_at(None), config.flat()
    shaping = (name for name in (*VECTOR_FLAGS, *LAYER_FLAGS) if name in typed)
    if other := [name for name in shaping if flags[name] != encoder.flags[name]]:
        logger.info(f"Starting from nothing: the English encoder has another {arg(other[0])}.")
        return plan
    if (share := known_share(encoder, _sample(train))) < _LEAST_KNOWN:
        logger.info(
            f"Starting from nothing: the English encoder knows only {share:.0%} of this text. "
            "pretrain makes an encoder for another language or field."
        )
        return plan
    return plan._replace(config=from_flat({**flags, **after_encoder(encoder, config, typed)}))


def known_share(encoder: EncoderFile, texts: Sequence[str]) -> float:
    """The share of the texts' letters that are in words which the encoder has whole."""
    known = set(encoder.words)
    words = [word for text in texts for word in _WORD.findall(text.lower())]
    return sum(len(word) for word in words if word in known) / max(sum(map(len, words)), 1)


def _sample(data: ScannedData) -> list[str]:
    rows = data.rows_at(range(0, data.size, 1 + data.size // _SAMPLE_ROWS))
    return [text[:_SAMPLE_CHARACTERS] for row in rows for text in row.texts]
