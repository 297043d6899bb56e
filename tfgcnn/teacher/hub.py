"""Choosing a teacher, and getting its files."""

import contextlib
import importlib.util
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from tfgcnn.base.errors import UserError
from tfgcnn.base.formatting import utf8
from tfgcnn.base.log import logger, shows_bars
from tfgcnn.data.vectors import HUB_PREFIX
from tfgcnn.settings.teacher_flags import ENGLISH_TEACHER, MULTILINGUAL_TEACHER

LIBRARIES = ("sentence_transformers", "usearch", "py3langid")
# No code, and no pickled weights. Other runtimes' copies of the model would triple the download.
_WANTED = ["*.json", "*.safetensors", "*.txt", "*.model"]
_UNWANTED = ["onnx/*", "openvino/*", "coreml/*"]
_TEXTS_JUDGED_TOGETHER = 3  # One short text is often taken for another language.
_ENGLISH_SHARE = 0.85


def require_extra() -> None:
    if missing := [name for name in LIBRARIES if importlib.util.find_spec(name) is None]:
        raise UserError(
            f"A teacher needs {missing[0]}, which is not installed. "
            "Install it with: pip install 'tfgcnn[teacher]'"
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
            f"{teacher} is not a folder. Give --teacher a model's folder, or hf:NAME for a model "
            "on the Hugging Face hub."
        )
    if not any(folder.glob("*.safetensors")):
        raise UserError(
            f"{teacher} has no model.safetensors. Give --teacher a model saved in that format."
        )
    return folder.absolute()


def _downloaded(teacher: str) -> Path:
    from huggingface_hub import snapshot_download
    from huggingface_hub.utils import disable_progress_bars

    name = teacher.removeprefix(HUB_PREFIX)
    chosen: dict[str, Any] = {"allow_patterns": _WANTED, "ignore_patterns": _UNWANTED}
    try:
        try:
            with disable_progress_bars():
                files = snapshot_download(name, dry_run=True, **chosen)
        except Exception as error:  # With no network, an earlier download will do.
            with contextlib.suppress(OSError), disable_progress_bars():
                return Path(snapshot_download(name, local_files_only=True, **chosen))
            raise error.__cause__ or error from None  # The cause says why the dry run failed.
        size = sum(file.file_size for file in files) / 1e6
        state = "to download" if any(file.will_download for file in files) else "already downloaded"
        logger.info(f"{teacher}: {size:,.0f} MB, {state}.")
        with contextlib.nullcontext() if shows_bars() else disable_progress_bars():
            return Path(snapshot_download(name, **chosen))
    except Exception as error:  # The client's and its HTTP library's share no other base.
        reason = str(error).strip().partition("\n")[0].rstrip(".")
        raise UserError(
            f"Cannot download {teacher}: {reason}. Check the name and the network, or give "
            "--teacher a folder that holds the model."
        ) from None
