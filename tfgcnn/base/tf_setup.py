"""The process's settings for this CPU: threads, memory, and importing TensorFlow quietly."""

import contextlib
import ctypes
import functools
import gc
import logging
import os
import platform
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tfgcnn.base.errors import UserError

# By the environment variable that sets the same: mallopt's number for it, and the bytes.
_MALLOC_SETTINGS = {
    "MALLOC_TRIM_THRESHOLD_": (-1, 1 << 30),
    "MALLOC_TOP_PAD_": (-2, 1 << 26),
    "MALLOC_MMAP_THRESHOLD_": (-3, 1 << 25),
}

# Keras imports these if they are installed, for parts of it that tfgcnn does not use.
_KERAS_EXTRAS = ("scipy", "sklearn", "pandas", "matplotlib", "jax")

_owns_process = False


def own_process() -> None:
    """Lets tfgcnn choose TensorFlow's process-wide settings. Only our own processes call this."""
    global _owns_process
    _owns_process = True
    # On a recent NVIDIA GPU, float32 would otherwise mean 10 bits of mantissa.
    os.environ.setdefault("NVIDIA_TF32_OVERRIDE", "0")
    _keep_freed_memory()


def owns_process() -> bool:
    return _owns_process


def _keep_freed_memory() -> None:
    """Stops glibc from handing each step's tensors back to the system, only to fault them in again.

    On a virtual machine that can take as long as the arithmetic.
    """
    if platform.libc_ver()[0] == "glibc":
        for variable, (parameter, value) in _MALLOC_SETTINGS.items():
            if variable not in os.environ:
                ctypes.CDLL(None).mallopt(parameter, value)


def give_back_memory() -> None:
    """Frees dropped models now: they lie in reference cycles, which Python seldom collects."""
    gc.collect()
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


def share_cores(branches: int) -> None:
    """Plans the threads for a model with that many parallel branches, before the first op.

    When there is a branch for every core, running whole ops side by side is about a fifth faster
    than also splitting each small op across the cores.
    """
    if _owns_process and cores() <= branches:
        os.environ.setdefault("TF_NUM_INTRAOP_THREADS", "1")


def limit_cores(count: int | None) -> None:
    """Keeps TensorFlow to that many, if its first op is still to come."""
    if _owns_process and count and count < cores():
        os.environ.update(TF_NUM_INTRAOP_THREADS=str(count), TF_NUM_INTEROP_THREADS="1")


def runs_ops_side_by_side() -> bool:
    """Whether each op gets one core, and several run at once."""
    within, between = (os.environ.get(f"TF_NUM_{kind}OP_THREADS") for kind in ("INTRA", "INTER"))
    return within == "1" and between != "1" and cores() > 1


def cores() -> int:
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


@functools.cache
def cpu_features() -> frozenset[str]:
    """The instruction sets that Linux lists for an x86 CPU; empty elsewhere."""
    with contextlib.suppress(OSError), Path("/proc/cpuinfo").open(encoding="utf-8") as lines:
        for line in lines:
            if line.startswith("flags"):
                return frozenset(line.partition(":")[2].split())
    return frozenset()


def cpu_has_fast_bfloat16() -> bool:
    """Whether bfloat16 runs on its own instructions. Only the oneDNN kernels use them."""
    onednn = os.environ.get("TF_ENABLE_ONEDNN_OPTS", "1").lower() not in ("0", "false")
    return onednn and bool(cpu_features() & {"avx512_bf16", "amx_bf16"})


def load_tensorflow() -> None:
    """Call this before importing any module that imports TensorFlow or Keras.

    Environment variables that the user has set win. Ours are read during the import and then
    taken back, so that child processes do not inherit them.
    """
    settings = {"KERAS_BACKEND": "tensorflow"}
    if "tensorflow" not in sys.modules:
        settings["TF_CPP_MIN_LOG_LEVEL"] = "3"
        if platform.machine() == "x86_64" and cpu_features():
            # Without AVX-512, TensorFlow's own kernels train these models faster than oneDNN's.
            settings["TF_ENABLE_ONEDNN_OPTS"] = "1" if "avx512f" in cpu_features() else "0"
    ours = {name: value for name, value in settings.items() if name not in os.environ}
    os.environ.update(ours)
    try:
        _check_backend(os.environ["KERAS_BACKEND"])
        # oneDNN's banner ignores the log level.
        muted = _stderr_muted() if "TF_CPP_MIN_LOG_LEVEL" in ours else contextlib.nullcontext()
        first = _owns_process and "keras" not in sys.modules
        with muted, _quick_imports() if first else contextlib.nullcontext():
            import keras
        _check_backend(keras.backend.backend())
    finally:
        for name in ours:
            del os.environ[name]


@contextlib.contextmanager
def _quick_imports() -> Iterator[None]:
    """Hides Keras's extras, and keeps the garbage collector off what the imports make."""
    hidden: dict[str, Any] = {name: None for name in _KERAS_EXTRAS if name not in sys.modules}
    sys.modules.update(hidden)
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
        for name in hidden:
            del sys.modules[name]


def _check_backend(backend: str) -> None:
    if backend != "tensorflow":
        raise UserError(
            f"Keras is set to use {backend}, but tfgcnn needs TensorFlow.",
            "Set KERAS_BACKEND=tensorflow before Keras is imported.",
        )


@contextlib.contextmanager
def tensorflow_hushed() -> Iterator[None]:
    """TensorFlow also logs through absl, which configures a root logger that has no handler."""
    logging.root.addHandler(placeholder := logging.NullHandler())
    try:
        with hushed(logging.getLogger("tensorflow")):
            yield
    finally:
        logging.root.removeHandler(placeholder)


@contextlib.contextmanager
def hushed(logger: logging.Logger, below: int = logging.ERROR) -> Iterator[None]:
    level = logger.level
    logger.setLevel(max(below, level))
    try:
        yield
    finally:
        logger.setLevel(level)


@contextlib.contextmanager
def _stderr_muted() -> Iterator[None]:
    sys.stderr.flush()
    saved = os.dup(2)
    try:
        with Path(os.devnull).open("wb") as nowhere:
            os.dup2(nowhere.fileno(), 2)
        yield
    finally:
        sys.stderr.flush()
        os.dup2(saved, 2)
        os.close(saved)
