"""Adding up a task's totals over a data set, each example once."""

import collections

import numpy as np
import tensorflow as tf

from tfgcnn.engine.task import EACH, Batches, Task, Tensors, Totals
from tfgcnn.engine.training.all_reduce import summed
from tfgcnn.engine.training.devices import Devices
from tfgcnn.engine.training.feed import Feed, iterate, traced_once


def add_totals(sums: Totals, more: Totals) -> dict[str, np.ndarray]:
    return {name: sums.get(name, 0.0) + np.asarray(total) for name, total in more.items()}


class Evaluator:
    def __init__(self, task: Task, devices: Devices) -> None:
        @tf.autograph.experimental.do_not_convert
        def on_replica(feed: Feed, state: Tensors) -> tuple[Tensors, Tensors]:
            share = feed.replica_share()
            totals, state = task.step(share.of(feed.batch, feed.start), share.of(state), None)
            by_row = {name: rows for name, rows in totals.items() if name.startswith(EACH)}
            return summed(({**totals, **share.in_place(by_row)}, share.in_place(state)))

        def step(batches: tf.data.Iterator, state: Tensors) -> tuple[Tensors, Tensors]:
            results = devices.strategy.run(on_replica, args=(next(batches), state))
            return devices.strategy.experimental_local_results(results)[0]  # All alike.

        self._task, self._group = task, devices.group
        self._step = traced_once(step)

    def __call__(self, batches: Batches) -> Totals:
        iterator = iterate(batches, 0, batches.per_epoch, self._group)
        totals: Totals = {}
        by_row = collections.defaultdict(list)
        state = self._task.first_state(batches)
        for _ in range(batches.per_epoch):
            self._group.enter_exchange()
            more, state = self._step(iterator, state)
            for name in [name for name in more if name.startswith(EACH)]:
                by_row[name].append(more.pop(name).numpy())
            totals = add_totals(totals, more)
        return {**totals, **{name: np.concatenate(parts) for name, parts in by_row.items()}}
