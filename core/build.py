"""Compiles the native core with the system's C++ compiler, or the one that CXX names.

    python core/build.py

That builds it in this checkout. An install does the same, through setup.py or lite/hatch_build.py.
"""

import os
import platform
import shlex
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

SOURCE = Path(__file__).resolve().parent
MODULE = "_core" + sysconfig.get_config_var("EXT_SUFFIX")
# With no -march, so that a wheel runs on any processor of its kind.
FLAGS = ["-std=c++17", "-O3", "-DNDEBUG", "-fPIC", "-fvisibility=hidden", "-pthread"]
FLAGS += ["-fno-math-errno", "-fno-trapping-math", "-ffp-contract=fast"]
_X86_KERNELS = {"kAvx2": ["-mavx2", "-mfma"], "kAvx512": ["-mavx512f", "-mavx512bw", "-mfma"]}
_MOST_JOBS = 4


class BuildError(Exception):
    pass


def compiler() -> list[str] | None:
    """GCC or Clang, if there is one."""
    if sys.platform == "win32":
        return None
    names = [os.environ["CXX"]] if os.environ.get("CXX") else ["c++", "g++", "clang++"]
    return next((words for words in map(shlex.split, names) if shutil.which(words[0])), None)


def kernel_units(machine: str) -> dict[str, list[str]]:
    """The compiler's arguments for each copy of the kernels."""
    kinds = {"kBaseline": [], **(_X86_KERNELS if machine == "x86_64" else {})}
    source = str(SOURCE / "kernels.cpp")
    # Otherwise GCC spends two instructions on a maximum. No index there depends on a float.
    finite = "-ffinite-math-only", "-fno-signed-zeros"
    return {name: [source, f"-DKERNELS={name}", *finite, *flags] for name, flags in kinds.items()}


def nanobind_folder() -> Path:
    try:
        import nanobind
    except ImportError:
        raise BuildError("nanobind is not installed") from None
    return Path(nanobind.include_dir()).parent


def includes() -> list[str]:
    own = (nanobind_folder() / name for name in ("include", "ext/robin_map/include"))
    return [f"-isystem{folder}" for folder in (sysconfig.get_path("include"), *own)]


def compile_and_link(
    command: Sequence[str], units: Mapping[str, Sequence[str]], target: Path, *linking: str
) -> None:
    """Compiles the units side by side. A program that has the old `target` open keeps it."""
    with tempfile.TemporaryDirectory() as scratch:
        objects = {name: str(Path(scratch, f"{name}.o")) for name in units}
        steps = [[*command, "-c", *units[name], "-o", objects[name]] for name in units]
        with ThreadPoolExecutor(min(os.cpu_count() or 1, _MOST_JOBS)) as pool:
            list(pool.map(_run, steps))
        target.parent.mkdir(parents=True, exist_ok=True)
        target.unlink(missing_ok=True)
        _run([*command, *linking, *objects.values(), "-o", str(target)])


def build(target: Path, package: str, flags: Sequence[str] = ()) -> None:
    """Writes the module for that package."""
    if not (command := compiler()):
        raise BuildError("no C++ compiler was found")
    # Each package has a domain of its own, so that one program can import both.
    binding = [*includes(), f"-DNB_DOMAIN={package}", "-DNB_COMPACT_ASSERTIONS"]
    library = nanobind_folder() / "src/nb_combined.cpp"
    units = {
        "bindings": [str(SOURCE / "bindings.cpp"), *binding],
        "nanobind": [str(library), *binding, "-O1", "-fno-strict-aliasing"],
        **kernel_units(platform.machine()),
    }
    command += [*FLAGS, *shlex.split(os.environ.get("CXXFLAGS", "")), *flags]
    linking = (
        ["-bundle", "-undefined", "dynamic_lookup"] if sys.platform == "darwin" else ["-shared"]
    )
    compile_and_link(command, units, target, *linking)


def try_to_build(target: Path, package: str) -> bool:
    """Everything works without the core, so a failure is only reported."""
    try:
        build(target, package)
    except BuildError as error:
        target.unlink(missing_ok=True)
        print(f"{package} will be slower without its native core: {error}", file=sys.stderr)
        return False
    return True


def is_current(target: Path) -> bool:
    sources = (path for path in SOURCE.iterdir() if path.suffix in (".h", ".cpp"))
    return target.exists() and target.stat().st_mtime >= max(x.stat().st_mtime for x in sources)


def _run(command: Sequence[str]) -> None:
    done = subprocess.run(command, capture_output=True, text=True, errors="replace")
    if done.returncode:
        raise BuildError(f"{shlex.join(command)} failed.\n{done.stderr}")


if __name__ == "__main__":
    in_place = SOURCE.parent / "tfgcnn" / MODULE
    if not (is_current(in_place) or try_to_build(in_place, "tfgcnn")):
        sys.exit(1)
