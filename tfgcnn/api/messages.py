"""Errors are written for the command line. This rewrites them for a caller in Python."""

import contextlib
import re
from collections.abc import Iterator

from tfgcnn.base.errors import UserError
from tfgcnn.settings.config import FLAGS

_FLAG = re.compile(r"(?<![^\s(])--(no)?(\w+)(=true\b|=false\b|=)?")


@contextlib.contextmanager
def naming_arguments() -> Iterator[None]:
    """Also a decorator. The error's `for_command_line` stays as it was."""
    try:
        yield
    except UserError as error:
        error.args = (_FLAG.sub(_as_argument, error.for_command_line),)
        raise


def _as_argument(found: re.Match[str]) -> str:
    negated, name, value = found[1] or "", found[2], found[3] or ""
    if negated + name in FLAGS:  # Such as --normalisation.
        negated, name = "", negated + name
    if name not in FLAGS:
        return found[0]
    if FLAGS[name].kind is not bool or value == "=":
        return name + value
    return f"{name}={not negated and value != '=false'}"
