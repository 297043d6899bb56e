"""Adds the native core to what pyproject.toml describes. With no compiler, it is left out."""

import runpy
from pathlib import Path

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

_CORE = Path("core")


class BuildCore(build_ext):
    def build_extensions(self) -> None:
        target = Path(self.get_ext_fullpath("tfgcnn._core"))
        runpy.run_path(str(_CORE / "build.py"))["try_to_build"](target, "tfgcnn")


# The sources are listed for the source archive.
sources = sorted(path.as_posix() for path in _CORE.iterdir() if path.is_file())
setup(
    ext_modules=[Extension("tfgcnn._core", sources, optional=True)],
    cmdclass={"build_ext": BuildCore},
)
