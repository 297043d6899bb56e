"""Adds the native core to the wheel. With no compiler, the wheel is pure Python."""

import runpy
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

_PACKAGE = "tfgcnn_lite"


class BuildCore(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        core = runpy.run_path(str(Path(self.root).parent / "core/build.py"))
        self._scratch = tempfile.TemporaryDirectory()
        if core["try_to_build"](module := Path(self._scratch.name, core["MODULE"]), _PACKAGE):
            build_data["force_include"][str(module)] = f"{_PACKAGE}/{module.name}"
            build_data.update(pure_python=False, infer_tag=True)

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self._scratch.cleanup()
