"""Choosing a teacher, and getting its files."""

import contextlib
import importlib.util
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from tfgcnn.base.errors import UserError, arg
from tfgcnn.base.formatting import utf8
from tfgcnn.base.installing import install_command_with_torch
from tfgcnn.base.log import logger, shows_bars
from tfgcnn.data.vectors.hub import (
    HUB_PREFIX,
    READING_REQUIREMENTS,
    WEIGHT_FOLDERS,
    HubModel,
    download_error,
)
from tfgcnn.settings.teacher_flags import ENGLISH_TEACHER, MULTILINGUAL_TEACHER

LIBRARIES = ("sentence_transformers", "usearch", "py3langid")
REQUIREMENTS = (
    *READING_REQUIREMENTS,
    "py3langid>=0.4",
    "sentence-transformers>=6.2",
    "usearch>=2.26",
)
# No code, and no pickled weights. Other runtimes' copies of the model would triple the download.
_WANTED = ["*.json", "*.safetensors", "*.txt", "*.model"]
_UNWANTED = ["onnx/*", "openvino/*", "coreml/*"]
_TEXTS_JUDGED_TOGETHER = 3  # One short text is often taken for another language.
_ENGLISH_SHARE = 0.85


def require_extra() -> None:
    if missing := [name for name in LIBRARIES if importlib.util.find_spec(name) is None]:
        raise UserError(
            f"A teacher needs {missing[0]}, which is not installed.",
            f"Install it with: {install_command_with_torch(*REQUIREMENTS)}",
        )


def default_teacher(texts: Sequence[str]) -> str:
    """Judges the language of a sample of the texts."""
    import py3langid

    starts = range(0, len(texts), _TEXTS_JUDGED_TOGETHER)
    joined = (" ".join(x[:500] for x in texts[n : n + _TEXTS_JUDGED_TOGETHER]) for n in starts)
    english = sum(py3langid.classify(text)[0] == "en" for text in utf8(joined))
    is_english = english >= _ENGLISH_SHARE * len(starts)
    teacher = ENGLISH_TEACHER if is_english else MULTILINGUAL_TEACHER
    logger.info(
        f"The texts are {'' if is_english else 'not all '}in English, so the teacher is "
        f"{teacher}. --teacher names another."
    )
    return teacher


def folder_of(teacher: str) -> Path:
    """Downloads what is missing of a model on the hub."""
    folder = _downloaded(teacher) if teacher.startswith(HUB_PREFIX) else Path(teacher)
    if not folder.is_dir():
        raise UserError(
            f"{teacher} is not a folder.",
            f"Give {arg('teacher')} a model's folder, or hf:NAME for a model on the Hugging Face "
            "hub.",
        )
    if not _has_weights(folder):
        raise UserError(
            f"{teacher} has no model.safetensors.",
            f"Give {arg('teacher')} a model saved in that format.",
        )
    return folder.absolute()


def _has_weights(model: Path) -> bool:
    return any(any((model / folder).glob("*.safetensors")) for folder in WEIGHT_FOLDERS)


def _downloaded(teacher: str) -> Path:
    from huggingface_hub import snapshot_download
    from huggingface_hub.utils import disable_progress_bars

    name, revision = HubModel.named(teacher)
    chosen: dict[str, Any] = {
        "revision": revision,
        "allow_patterns": _WANTED,
        "ignore_patterns": _UNWANTED,
    }
    try:
        with disable_progress_bars():
            files = snapshot_download(name, dry_run=True, **chosen)
        size = sum(file.file_size for file in files) / 1e6
        state = "to download" if any(file.will_download for file in files) else "already downloaded"
        logger.info(f"{teacher}: {size:,.0f} MB, {state}.")
        with contextlib.nullcontext() if shows_bars() else disable_progress_bars():
            return Path(snapshot_download(name, **chosen))
    except Exception as error:  # The client's and its HTTP library's share no other base.
        # With no network, an earlier download will do. A bad name is a ValueError.
        with contextlib.suppress(OSError, ValueError), disable_progress_bars():
            earlier = Path(snapshot_download(name, local_files_only=True, **chosen))
            if _has_weights(earlier):
                return earlier
        raise download_error(teacher, "teacher", error) from None
