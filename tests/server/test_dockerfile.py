"""The server image's Dockerfile, whose own commands run here with folders in place of images."""

import json
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.helpers import ROOT, assert_same, probabilities
from tests.server.helpers import real_server

DOCKERFILE = ROOT / "examples/server/Dockerfile"
DESCRIPTIONS = "ENV", "USER", "EXPOSE", "ENTRYPOINT", "CMD"


def build(root):
    """Follows the instructions with `root` as /. Returns the last stage's other ones."""

    def rooted(text):
        return re.sub(r'(?<![^\s"=])/', f"{root}/", text)

    lines = DOCKERFILE.read_text().replace("\\\n", " ").splitlines()
    stages, described, folder = {}, {}, root
    for word, rest in (line.split(" ", 1) for line in lines if line and line[0] != "#"):
        if word == "FROM":
            if root.exists():  # A new stage starts empty.
                stages[described["FROM"].split()[-1]] = root.rename(f"stage{len(stages)}")
            root.mkdir()
            described, folder = {word: rest}, root
        elif word == "WORKDIR":
            (folder := Path(rooted(rest))).mkdir()
        elif word == "COPY":
            *sources, target = rest.split()
            context = stages[sources.pop(0)[len("--from=") :]] if "--from=" in rest else ROOT
            for source in (context / name.lstrip("/") for name in sources):
                if source.is_dir():
                    shutil.copytree(source, folder / rooted(target), symlinks=True)
                else:
                    shutil.copy(source, folder / rooted(target))
        elif word == "RUN":
            words = map(rooted, shlex.split(rest))
            command = [sys.executable if one == "python" else one for one in words]
            subprocess.run(command, cwd=folder, check=True)
        else:
            assert word in DESCRIPTIONS, f"{word} is not followed here"
            described[word] = rooted(rest)
    return described


@pytest.mark.slow
def test_the_dockerfiles_commands_make_a_server_with_no_tensorflow(run, tmp_path):
    image = build(root := tmp_path / "image")
    assert image["USER"].partition(":")[0] not in ("0", "root")
    assert image["ENV"] == "ORT_DISABLE_TELEMETRY=1"
    installed = {path.name for path in root.glob("opt/venv/lib/*/site-packages/*")}
    assert "onnxruntime" in installed and not installed & {"tensorflow", "keras", "pyarrow"}
    assert list(root.glob("opt/venv/lib/*/site-packages/tfgcnn/_core.*"))

    run.export(root / "models/model.onnx", format="onnx")
    command = [*json.loads(image["ENTRYPOINT"]), *json.loads(image["CMD"])]
    command[command.index("--host=0.0.0.0")] = "--host=127.0.0.1"
    with real_server(command) as (_, ask):
        texts = ["great", "awful"]
        answers = ask("/v1/models/model:predict", inputs=texts)["outputs"]
        assert_same(answers["probabilities"], probabilities(run, texts))
