"""The native core's module, if it was built, and what a model looks like to it."""

import functools
import importlib
import os
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..base.errors import UserError

_PACKAGE = __name__.partition(".")[0]
_VARIABLE, _OFF = "TFGCNN_CORE", "off"


class CoreModel(NamedTuple):
    """`tasks/classify/core_model.py` makes one. The core checks it, and reads it in place."""

    settings: Mapping[str, float]
    arrays: Mapping[str, np.ndarray]


@functools.cache
def extension() -> Any:
    """None if it was not built."""
    try:
        return importlib.import_module(f"{_PACKAGE}._core")
    except ImportError:
        return None


def chosen_kernels() -> str | None:
    """The fastest that this processor runs, unless TFGCNN_CORE names others or turns the core off.

    Ask only for a model that the core covers, since this says once that the core is missing.
    """
    if (asked := os.environ.get(_VARIABLE)) == _OFF:
        return None
    if not extension():
        _say_that_it_is_missing()
        return None
    usable = extension().KERNELS
    if asked and asked not in usable:
        raise UserError(
            f"{_VARIABLE}={asked} is not valid on this machine.",
            f"Give one of {', '.join([*usable, _OFF])}, or unset it.",
        )
    return asked or usable[0]


@functools.cache
def _say_that_it_is_missing() -> None:
    import logging

    script = Path(__file__).parents[2] / "core/build.py"  # In a checkout.
    is_checkout = script.with_name("bindings.cpp").is_file()
    fix = f"run {sys.executable} {script}" if is_checkout else "install it again"
    logging.getLogger(_PACKAGE).warning(
        f"{_PACKAGE.replace('_', '-')} has no native core, so it predicts more slowly. With a C++ "
        f"compiler and Python's headers, {fix}. {_VARIABLE}={_OFF} silences this."
    )
