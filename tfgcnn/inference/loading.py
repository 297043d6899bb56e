"""Opening an .onnx file: in the native core if that covers it, and otherwise in onnxruntime."""

import os
from typing import TYPE_CHECKING, Any

from .core import chosen_kernels
from .native_model import NativeModel
from .onnx_file import CORE_KEY, OnnxFile
from .threads import check_threads

if TYPE_CHECKING:
    from .onnx_model import OnnxModel


class NativeFile(NativeModel):
    """It can be pickled, and the pickle opens with or without the core."""

    def __init__(self, file: OnnxFile, kernels: str, threads: int | None) -> None:
        self.file = file
        try:
            super().__init__(file.metadata, file.core_model(), kernels, file.roles, threads)
        except (LookupError, TypeError, ValueError, AttributeError, OverflowError, RuntimeError):
            raise file.damaged() from None

    def __reduce__(self) -> tuple[Any, ...]:
        return open_onnx, (self.file, self.threads)


def open_onnx(
    path: str | os.PathLike[str] | OnnxFile, threads: int | None = None
) -> "NativeFile | OnnxModel":
    """`threads` may share a large batch. Default: one for each core, up to four."""
    check_threads(threads)
    file = path if isinstance(path, OnnxFile) else OnnxFile(path)
    if CORE_KEY in file.entries and (kernels := chosen_kernels()):
        return NativeFile(file, kernels, threads)
    from .onnx_model import OnnxModel

    return OnnxModel(file, threads)
