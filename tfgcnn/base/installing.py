"""Commands that install what is missing, for the user to paste.

They name the libraries and not tfgcnn's extra, since tfgcnn is on no package index. They name
this Python too, since `make run` activates no environment.
"""

import importlib.util
import shlex
import sys


def install_command(*requirements: str) -> str:
    if not _is_installed("pip"):  # uv makes environments without it.
        return _with_uv(*requirements)
    return shlex.join([sys.executable, "-m", "pip", "install", *requirements])


def install_command_with_torch(*requirements: str) -> str:
    """For requirements that need PyTorch. If that is missing, this gets its CPU build.

    On Linux, pip would bring 3 GB of CUDA, whose cuDNN overwrites TensorFlow's.
    """
    if sys.platform != "linux" or _is_installed("torch"):
        return install_command(*requirements)
    return _with_uv("--torch-backend=cpu", *requirements)


def _with_uv(*arguments: str) -> str:
    if not _is_installed("pip"):
        return shlex.join(["uv", "pip", "install", "--python", sys.executable, *arguments])
    install = shlex.join([sys.executable, "-m", "uv", "pip", "install", *arguments])
    return f"{install_command('uv')} && {install}"


def _is_installed(module: str) -> bool:
    return importlib.util.find_spec(module) is not None
