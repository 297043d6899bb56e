"""Joining the workers that TF_CONFIG names, on TensorFlow's MultiWorkerMirroredStrategy."""

import functools
import json
import signal
import socket
import threading
from collections.abc import Collection
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow.python.distribute.collective_all_reduce_strategy import CollectiveAllReduceExtended
from tensorflow.python.eager.context import context

from tfgcnn.base import tf_setup
from tfgcnn.base.errors import UserError, arg
from tfgcnn.engine.group import ALONE, Value, WorkerGroup
from tfgcnn.engine.training.devices import configure_devices
from tfgcnn.settings.training_flags import DeviceConfig

_ROLES = ("chief", "worker")
_SECONDS_TO_CONNECT = 1


class Cluster(WorkerGroup):
    """Made before TensorFlow's first op, and once for a process."""

    def __init__(self, resolver: Any, tasks: list[tuple[str, int]], on_cpu: bool) -> None:
        self._tasks, self.size = tasks, len(tasks)
        self.rank = tasks.index((resolver.task_type, resolver.task_id))
        self._addresses = [resolver.cluster_spec().task_address(*task) for task in tasks]
        try:
            if on_cpu:
                tf.config.set_visible_devices([], "GPU")
            configure_devices(DeviceConfig())
            self.strategy = _strategy(resolver)
        except (tf.errors.OpError, RuntimeError, ValueError) as error:
            raise UserError(
                f"Cannot start {self.name(self.rank)}: {str(error).splitlines()[0].rstrip('.')}.",
                "Check that its port is free, and that the process has not used TensorFlow before.",
            ) from None

        @tf.autograph.experimental.do_not_convert
        def join(codes: tf.Tensor) -> tf.Tensor:
            return tf.distribute.get_replica_context().all_gather(tf.identity(codes), axis=0)

        self._join = tf.function(
            lambda codes: self.strategy.experimental_local_results(
                self.strategy.run(join, args=(codes,))
            )[0],
            autograph=False,
        ).get_concrete_function(tf.TensorSpec([None], tf.int64))

    def name(self, rank: int) -> str:
        role, index = self._tasks[rank]
        return f"{'the chief' if role == 'chief' else f'worker {index}'} ({self._addresses[rank]})"

    def gather(self, value: Value) -> list[Value]:
        self.enter_exchange()
        line = np.frombuffer(json.dumps(value).encode() + b"\n", np.uint8)
        lines = self._join(tf.constant(line, tf.int64)).numpy().astype(np.uint8).tobytes()
        # Each of a worker's replicas has sent its line.
        each = self.strategy.num_replicas_in_sync // self.size
        return [json.loads(sent) for sent in lines.splitlines()[::each]]

    def absent(self, refusing: bool = False) -> list[int]:
        """The other workers whose ports do not answer; or only those known to be closed."""
        answered, refused = {self.rank}, set()

        def knock(rank: int) -> None:
            host, _, port = self._addresses[rank].rpartition(":")
            try:
                socket.create_connection((host.strip("[]"), int(port)), _SECONDS_TO_CONNECT).close()
                answered.add(rank)
            except ConnectionRefusedError:
                refused.add(rank)
            except (OSError, ValueError):
                pass

        others = [rank for rank in range(self.size) if rank != self.rank]
        knocks = [threading.Thread(target=knock, args=(rank,), daemon=True) for rank in others]
        for thread in knocks:
            thread.start()
        for thread in knocks:
            thread.join(2 * _SECONDS_TO_CONNECT)
        return sorted(refused) if refusing else [rank for rank in others if rank not in answered]


def join(config: DeviceConfig, typed: Collection[str]) -> WorkerGroup:
    """Opens this worker's port, and does not wait for the others."""
    group = _group(on_cpu=config.device == "cpu")
    for flag, fitting in (("replicas", 1), ("workers", group.size)):
        if group is not ALONE and flag in typed and getattr(config, flag) != fitting:
            raise UserError(
                f"{arg(flag)} does not apply under TF_CONFIG, which names {group.size} workers.",
                "Leave it out: each uses all its GPUs, or one CPU.",
            )
    return group


@functools.cache
def _group(on_cpu: bool) -> WorkerGroup:
    resolver = tf.distribute.cluster_resolver.TFConfigClusterResolver()
    try:
        jobs = resolver.cluster_spec().as_dict()
        task = resolver.task_type, resolver.task_id
    except (ValueError, TypeError, AttributeError) as error:
        raise _bad_config(f"it cannot be read ({error})") from None
    if sum(map(len, jobs.values())) < 2:
        return ALONE
    if others := [job for job in jobs if job not in _ROLES]:
        raise _bad_config(f"it has a {others[0]!r} job, and only a chief and workers can train")
    tasks = [(role, index) for role in _ROLES for index in range(len(jobs.get(role, ())))]
    if task not in tasks:
        raise _bad_config(f"its task, {task[0]} {task[1]}, is not in its cluster")
    return Cluster(resolver, tasks, on_cpu)


def _strategy(resolver: Any) -> tf.distribute.Strategy:
    """Without TensorFlow's two health checks, since `Watchdog` does their job.

    They have fixed time limits, name no cause, and end the other workers when one has finished.
    There is no public switch for them.
    """
    context().configure_coordination_service("")
    handler = signal.getsignal(signal.SIGTERM)
    CollectiveAllReduceExtended._enable_check_health = False  # A process joins only one cluster.
    with tf_setup.tensorflow_hushed():
        strategy = tf.distribute.MultiWorkerMirroredStrategy(resolver)
    # TensorFlow's server may have taken the signal for itself.
    if handler is not None and threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGTERM, handler)
    return strategy


def _bad_config(problem: str) -> UserError:
    return UserError(
        f"TF_CONFIG is not valid: {problem}. Unset it, or write it as "
        '{"cluster": {"worker": ["a:2222", "b:2222"]}, "task": {"type": "worker", "index": 0}}'
    )
