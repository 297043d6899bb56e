"""The Java example, with the official binding where Maven can fetch it, and always without."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.examples.callers import DAMAGE, EXAMPLES, KINDS, call, program, refusal
from tfgcnn.inference.runtime import onnxruntime

pytestmark = pytest.mark.slow


def jdk_with_foreign_calls():
    """Its folder of programs. java.lang.foreign came with Java 22."""
    for javac in filter(None, [shutil.which("javac"), *Path("/usr/lib/jvm").glob("*/bin/javac")]):
        if int(re.findall(r"\d+", call(javac, "-version") or "8")[0]) >= 22:
            return Path(javac).resolve().parent
    return pytest.skip("needs a JDK of version 22 or later")


@pytest.fixture(scope="module")
def command(spark_environment, tmp_path_factory):
    """The example as it is, on java_binding/, which calls the library in onnxruntime's wheel."""
    jdk, classes = jdk_with_foreign_calls(), tmp_path_factory.mktemp("classes")
    (gson,) = spark_environment.glob("lib/*/site-packages/pyspark/jars/gson-*.jar")
    (library,) = Path(onnxruntime.__file__).parent.glob("capi/libonnxruntime.*")
    binding = Path(__file__).parent.glob("java_binding/**/*.java")
    example = EXAMPLES / "java/src/main/java/Classify.java"
    call(jdk / "javac", "-cp", gson, "-d", classes, example, *binding)
    options = "--enable-native-access=ALL-UNNAMED", f"-Donnxruntime.library={library}"
    return jdk / "java", *options, "-cp", f"{classes}{os.pathsep}{gson}", "Classify"


@pytest.mark.parametrize("kind", KINDS)
def test_java_gives_the_runs_answers(command, case, kind):
    case(kind).check_command(*command, case(kind).path, env={**os.environ, "LC_ALL": "C"})


@pytest.mark.parametrize("damage", DAMAGE)
def test_java_refuses_a_bad_file(command, damaged, damage):
    assert DAMAGE[damage] in refusal(*command, damaged(damage))


def test_java_gives_the_runs_answers_with_the_official_binding(case):
    maven = program("mvn"), "--quiet", "--batch-mode"
    shutil.copytree(EXAMPLES / "java", ".", dirs_exist_ok=True)
    built = subprocess.run([*maven, "compile"], capture_output=True, text=True)
    if "Could not transfer artifact" in built.stdout:
        pytest.skip("Maven cannot download the official binding")
    assert built.returncode == 0, built.stdout
    for kind in KINDS:
        path, _, _ = own = case(kind)
        printed = call(*maven, "exec:java", f"-Dexec.args='{path}'", input=own.lines())
        # Some versions of Maven print colour codes even in batch mode.
        own.check([json.loads(line) for line in re.findall(r"\{.*\}", printed)])
