"""The table of export formats."""

import pkgutil
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from tfgcnn.base.errors import UserError, arg
from tfgcnn.engine.trained import TrainedModel
from tfgcnn.export.quantization import Quantization
from tfgcnn.settings.catalog import TASKS

# Takes a model of one of its tasks, --output, the settings to build in, and for int8 weights their
# report. Returns what it wrote.
Writer = Callable[[TrainedModel, Path, Mapping[str, Any], Quantization | None], Path]


class Format(NamedTuple):
    """A kind of export.

    Attributes:
        code: its `Writer`, as `module:function`.
        output: the default --output, in the run's folder. With a suffix, the export is one file.
        cascades: whether its settings may hold a `cascade`.
        in_core: whether the native core runs it.
    """

    code: str
    output: str
    tasks: tuple[str, ...] = tuple(TASKS)
    cascades: bool = False
    in_core: bool = False

    @property
    def write(self) -> Writer:
        return pkgutil.resolve_name(self.code)


FORMATS = {
    "saved_model": Format("tfgcnn.export.saved_model:write_saved_model", "export"),
    "onnx": Format(
        "tfgcnn.export.onnx.writer:write_onnx",
        "model.onnx",
        ("classify",),
        cascades=True,
        in_core=True,
    ),
}


def format_of(name: str, task: str) -> Format:
    if name not in FORMATS:
        raise UserError(
            f"{arg('format')}={name} is not valid.", f"Give one of {', '.join(FORMATS)}."
        )
    if task not in (tasks := FORMATS[name].tasks):
        raise UserError(
            f"{arg('format')}={name} needs a run trained with {arg('task')}={' or '.join(tasks)}, "
            f"and this one has {arg('task')}={task}.",
            f"Leave {arg('format')} out, for a SavedModel.",
        )
    return FORMATS[name]
