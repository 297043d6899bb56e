"""Naming this environment's programs in advice that the user can paste."""

import shlex
import shutil
import sys
from pathlib import Path


def this_program() -> str:
    script = sys.argv[0]
    if script.endswith(".py"):
        return f"{installed(Path(sys.executable).name)} {shlex.quote(script)}"
    return installed("tfgcnn")


def installed(name: str) -> str:
    """Gives the bare name if the shell would find it: `make run` activates no environment."""
    path = Path(sys.executable).with_name(name)
    if shutil.which(name) == str(path) or not path.exists():
        return name
    return shlex.quote(str(path.relative_to(Path.cwd()) if Path.cwd() in path.parents else path))
