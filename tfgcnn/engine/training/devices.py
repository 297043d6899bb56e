"""Choosing the devices, the strategy over them and the precision."""

import contextlib
import dataclasses
import functools
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import tensorflow as tf

from tfgcnn.base import tf_setup
from tfgcnn.base.errors import UserError, arg
from tfgcnn.base.installing import install_command
from tfgcnn.base.log import counted, logger
from tfgcnn.engine.group import ALONE, WorkerGroup
from tfgcnn.settings.training_flags import DeviceConfig

_INSTALL_CUDA = install_command("tensorflow[and-cuda]")
_GPU_HELP = f"Check `nvidia-smi`, and install the CUDA libraries: {_INSTALL_CUDA}"
_NVIDIA_DRIVER_FILES = ("/proc/driver/nvidia/version", "/usr/lib/wsl/lib/libcuda.so.1")


@dataclasses.dataclass(frozen=True)
class Devices:
    """`names` are those of this worker."""

    names: list[str]
    precision: str
    strategy: tf.distribute.Strategy
    settings: DeviceConfig
    group: WorkerGroup = ALONE

    @property
    def replicas(self) -> int:
        """Those of all workers."""
        return self.strategy.num_replicas_in_sync

    def __str__(self) -> str:
        workers = f" on each of {self.group.size} workers" if self.group.size > 1 else ""
        return f"Devices: {', '.join(self.names)}{workers}. Precision: {self.precision}."

    def for_record(self) -> dict[str, Any]:
        workers = {"workers": self.group.size} if self.group.size > 1 else {}
        return {"names": self.names, "precision": self.precision, **workers}

    def scope(self) -> contextlib.AbstractContextManager[object]:
        """Keeps every op off the GPUs, unless those are the devices."""
        return tf.device("CPU:0") if self.names[0] == "CPU:0" else contextlib.nullcontext()

    def run(self, step: Callable[..., Any], *arguments: Any) -> Any:
        """Runs a step on every replica. Their results are alike, so one is returned."""
        with tf.device(self.names[0]) if self.replicas == 1 else contextlib.nullcontext():
            return self.strategy.experimental_local_results(self.strategy.run(step, arguments))[0]

    def first(self) -> "Devices":
        """This process's first device, by itself."""
        return Devices(self.names[:1], self.precision, tf.distribute.get_strategy(), self.settings)


def choose_devices(config: DeviceConfig, group: WorkerGroup = ALONE) -> Devices:
    if group is ALONE:
        configure_devices(config)
    gpus = _gpus(config)
    if config.device == "gpu" and not gpus:
        raise UserError(
            f"{arg('device')}=gpu, but TensorFlow sees no GPU.",
            f"{_GPU_HELP}. Or use {arg('device')}=cpu.",
        )
    if config.device == "auto" and not gpus and has_nvidia_driver():
        logger.warning(
            f"An NVIDIA driver is present, but TensorFlow sees no GPU, so the CPU is used. "
            f"{_GPU_HELP}. --device=cpu silences this."
        )
    precision = _precision(config.precision, on_gpu=bool(gpus))
    if group.strategy is not None:
        names = _gpu_names(None) if gpus else _cpu_names(1)
        facts = {"the list of devices": ", ".join(names), f"{arg('precision')}": precision}
        group.assert_equal(
            facts, f"Give them equal devices, and one {arg('device')} and {arg('precision')}."
        )
        return Devices(names, precision, group.strategy, config, group)
    names = _gpu_names(config.replicas) if gpus else _cpu_names(config.replicas or 1)
    strategy = _mirrored(tuple(names)) if len(names) > 1 else tf.distribute.get_strategy()
    return Devices(names, precision, strategy, config)


@functools.cache
def _mirrored(names: tuple[str, ...]) -> tf.distribute.Strategy:
    """One for a process's life: a new strategy would use the collective keys of the last again.

    So would one over more or fewer devices, but for a base of its own, which only a private
    attribute can set.
    """

    class Mirrored(tf.distribute.MirroredStrategy):
        _collective_key_base = 1000 * (2 * len(names) + names[0].startswith("GPU"))

    with tf_setup.tensorflow_hushed():
        return Mirrored(list(names))


@contextlib.contextmanager
def memory_explained() -> Iterator[None]:
    try:
        yield
    except (MemoryError, tf.errors.ResourceExhaustedError):
        raise UserError(
            "There is not enough memory.",
            f"Raise {arg('accumulate_steps')}; or lower {arg('batch_size')}, {arg('max_length')} "
            f"or {arg('seq_len')}, or the model's size: {arg('vocab_size')}, "
            f"{arg('embedding_dim')}, {arg('num_filters')}.",
        ) from None


def has_nvidia_driver() -> bool:
    return any(Path(path).exists() for path in _NVIDIA_DRIVER_FILES)


def _gpu_names(replicas: int | None) -> list[str]:
    available = len(tf.config.list_logical_devices("GPU"))
    if replicas and replicas > available:
        raise UserError(
            f"{arg('replicas')}={replicas}, but TensorFlow sees {counted(available, 'GPU')}.",
            "Lower it.",
        )
    return [f"GPU:{number}" for number in range(replicas or available)]


def configure_devices(config: DeviceConfig) -> None:
    """Does what TensorFlow allows only before its first op.

    A process that uses a GPU takes its memory only as needed, and one that does not takes none.
    Only the command line hides the GPUs: a notebook may want them for its next model.
    """
    with contextlib.suppress(RuntimeError, ValueError):  # The application has set them up itself.
        if config.device == "cpu" and tf_setup.owns_process():
            tf.config.set_visible_devices([], "GPU")
        for gpu in tf.config.get_visible_devices("GPU"):
            tf.config.experimental.set_memory_growth(gpu, True)
    _make_logical_cpus(config)


def _make_logical_cpus(config: DeviceConfig) -> None:
    """Makes as many as the replicas need, if there is no GPU for them."""
    replicas = config.replicas or 1
    cpu = tf.config.list_physical_devices("CPU")[0]
    made = len(tf.config.get_logical_device_configuration(cpu) or [cpu])
    if made < replicas and not _gpus(config):
        try:
            parts = [tf.config.LogicalDeviceConfiguration()] * replicas
            tf.config.set_logical_device_configuration(cpu, parts)
        except RuntimeError:
            raise UserError(
                f"{arg('replicas')}={replicas} needs logical CPU devices, which can be made only "
                "before TensorFlow's first use.",
                "Ask for them first, in a new process.",
            ) from None


def _gpus(config: DeviceConfig) -> list[tf.config.PhysicalDevice]:
    return [] if config.device == "cpu" else tf.config.get_visible_devices("GPU")


def _cpu_names(replicas: int) -> list[str]:
    if replicas > 1:
        logger.info(f"The {replicas} replicas are logical CPU devices, which share the same cores.")
    return [f"CPU:{number}" for number in range(replicas)]


def _precision(asked: str, on_gpu: bool) -> str:
    if on_gpu:
        return "float16" if asked == "auto" else asked
    fast = "bfloat16" if tf_setup.cpu_has_fast_bfloat16() else "float32"
    if asked not in ("auto", "float32", fast):
        logger.warning(f"{asked} is slow on this CPU. --precision=auto would use {fast}.")
    return fast if asked == "auto" else asked
