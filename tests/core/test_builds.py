"""The same source for other processors, and under the sanitizers."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from core import build
from tests.core.models import SHAPES, content, texts, written
from tests.examples.callers import call, program
from tests.helpers import ROOT, assert_same
from tfgcnn.inference.core import extension
from tfgcnn.inference.onnx_file import OnnxFile

pytestmark = pytest.mark.slow
TYPES = ["float32", "int8", "uint8", "uint16", "int32", "int64"]  # As `Type` numbers them.
BUILDS = {
    "neon": ["-static"],
    # No emulator at hand has AVX-512, so this has its vectors and tiles, in other instructions.
    "avx512": ["-DAVX512_SHAPES", "-Wno-psabi", "-O1"],
    "threads": ["-fsanitize=thread", "-O1"],
}


def job_of(settings, arrays, some):
    lines = [f"setting {name} {float(value)!r}\n".encode() for name, value in settings.items()]
    for name, array in arrays.items():
        sizes = TYPES.index(array.dtype.name), *(*array.shape, 1)[:2], array.nbytes
        lines += [f"array {name} {' '.join(map(str, sizes))}\n".encode(), array.tobytes()]
    return b"".join([*lines, *(b"text %d\n%b" % (len(text), text) for text in some)])


@pytest.mark.parametrize("kind", BUILDS)
def test_another_build_gives_the_same_answers(kind):
    compiler, runner = build.compiler(), []
    if kind == "neon":
        compiler, runner = [program("aarch64-linux-gnu-g++")], [program("qemu-aarch64")]
    units = {"driver": [str(ROOT / "tests/core/driver.cpp"), f"-I{build.SOURCE}"]}
    units |= build.kernel_units("any")
    build.compile_and_link([*compiler, *build.FLAGS, *BUILDS[kind]], units, Path("driver"))
    some = texts() * 6  # Enough for three threads.
    for name in SHAPES:
        file = OnnxFile(name, content(name))
        settings, arrays = file.core_model()
        settings |= {"outputs": len(file.metadata.labels) or 1, "max_length": 90}
        settings |= {"softmax": name != "deep", "sigmoid": name == "deep"}
        settings["softmax"] &= settings["outputs"] > 1
        job = job_of(settings, arrays, some)
        done = subprocess.run([*runner, "./driver"], input=job, capture_output=True)
        assert (done.returncode, done.stderr.decode()) == (0, "")
        kernels, _, values = done.stdout.partition(b"\n")
        assert kind in (kernels.decode(), "threads")
        expected = (
            extension().Model(settings, arrays, extension().KERNELS[0], 1).scores(some, False)[0]
        )
        found = np.frombuffer(values, np.float32).reshape(expected.shape)
        if settings["int8_products"]:  # A last bit can round a step of a vector the other way.
            assert np.median(abs(found - expected)) < 1e-6 and abs(found - expected).max() < 3e-3
        else:
            assert_same(found, expected)


@pytest.mark.skipif(sys.platform != "linux", reason="It preloads GCC's libraries.")
def test_fuzzing_finds_nothing_under_the_address_and_undefined_behaviour_sanitizers():
    ignore = shutil.ignore_patterns("*.so", "__pycache__")
    for folder in ("tfgcnn", "tests/core"):
        shutil.copytree(ROOT / folder, folder, ignore=ignore)
    flags = ["-Og", "-g1", "-fsanitize=address,undefined,float-cast-overflow"]
    flags += ["-fno-sanitize-recover=all", "-D_GLIBCXX_ASSERTIONS"]
    build.build(module := Path("tfgcnn", build.MODULE).absolute(), "tfgcnn", flags)
    libraries = (
        call(*build.compiler(), f"-print-file-name={name}").strip()
        for name in ("libasan.so", "libstdc++.so")
    )
    # Python itself leaves memory unfreed at exit.
    variables = {"LD_PRELOAD": " ".join(libraries), "ASAN_OPTIONS": "detect_leaks=0"}
    paths = [written(name, f"{name}.onnx") for name in SHAPES]
    command = [sys.executable, "-m", "tests.core.fuzz", "500", *paths]
    lines = call(*command, env={**os.environ, **variables, "PYTHONMALLOC": "malloc"}).splitlines()
    assert len(lines) == len(paths)
    for line in lines:
        assert line.startswith(str(module)) and min(map(int, re.findall(r": (\d+)", line))) > 30
