"""Adding up a task's totals over a data set, each example once."""

import collections
from collections.abc import Iterator

import numpy as np
import tensorflow as tf

from tfgcnn.engine.task import EACH, Batches, Task, Tensors, Totals
from tfgcnn.engine.training.all_reduce import summed
from tfgcnn.engine.training.devices import Devices
from tfgcnn.engine.training.feed import iterate, own_iterator, traced_once


def add_totals(sums: Totals, more: Totals) -> dict[str, np.ndarray]:
    return {name: sums.get(name, 0.0) + np.asarray(total) for name, total in more.items()}


class Evaluator:
    def __init__(self, task: Task, devices: Devices) -> None:
        @tf.autograph.experimental.do_not_convert
        def on_replica(batches: list[tf.data.Iterator], state: Tensors) -> tuple[Tensors, Tensors]:
            _, share, inputs = next(own_iterator(batches))
            totals, state = task.step(inputs, share.of(state), None)
            by_row = {name: rows for name, rows in totals.items() if name.startswith(EACH)}
            return summed(({**totals, **share.in_place(by_row)}, share.in_place(state)))

        def step(batches: list[tf.data.Iterator], state: Tensors) -> tuple[Tensors, Tensors]:
            return devices.run(on_replica, batches, state)

        self._task, self._devices = task, devices
        self._step = traced_once(step)

    def __call__(self, batches: Batches) -> Totals:
        totals: dict[str, np.ndarray] = {}
        by_row = collections.defaultdict(list)
        for more in self._each(batches):
            for name, total in more.items():
                if name.startswith(EACH):
                    by_row[name].append(total.numpy())
                else:
                    totals[name] = totals.get(name, 0.0) + total.numpy()
        return {**totals, **{name: np.concatenate(parts) for name, parts in by_row.items()}}

    def _each(self, batches: Batches) -> Iterator[Tensors]:
        task, devices = self._task, self._devices
        state = task.first_state(batches)
        if devices.replicas == 1 and batches.per_epoch <= task.most_eager_batches:
            for number in range(batches.per_epoch):
                batch = batches.tensors(number)
                with tf.device(devices.names[0]):
                    totals, state = task.step(task.inputs(batch), state, None)
                yield totals
            return
        iterators = iterate(task, batches, devices, 0, batches.per_epoch)
        for _ in range(batches.per_epoch):
            devices.group.enter_exchange()
            totals, state = self._step(iterators, state)
            yield totals
