"""The install commands that messages give."""

import shlex
import sys
import tomllib

import pytest

from tests.helpers import ROOT
from tfgcnn.base import installing
from tfgcnn.teacher import hub

PYTHON = "/my clone/.venv/bin/python"


@pytest.mark.parametrize(
    ("platform", "installed", "command"),
    [
        ("linux", {"pip", "torch"}, "PYTHON -m pip install 'a>=1'"),
        ("darwin", {"pip"}, "PYTHON -m pip install 'a>=1'"),
        ("linux", {"torch"}, "uv pip install --python PYTHON 'a>=1'"),
        ("linux", set(), "uv pip install --python PYTHON --torch-backend=cpu 'a>=1'"),
        (
            "linux",
            {"pip"},
            "PYTHON -m pip install uv && PYTHON -m uv pip install --torch-backend=cpu 'a>=1'",
        ),
    ],
)
def test_a_command_fits_this_environment_and_brings_no_cuda(
    monkeypatch, platform, installed, command
):
    monkeypatch.setattr(sys, "executable", PYTHON)
    monkeypatch.setattr(sys, "platform", platform)
    monkeypatch.setattr(installing, "_is_installed", installed.__contains__)
    expected = command.replace("PYTHON", shlex.quote(PYTHON))
    assert installing.install_command_with_torch("a>=1") == expected


def test_the_teacher_s_hint_asks_for_what_its_extra_does():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = project["optional-dependencies"]
    wanted = {*extras["teacher"], *extras["hf"]} - {"tfgcnn[hf]"}
    assert set(hub.REQUIREMENTS) == wanted
