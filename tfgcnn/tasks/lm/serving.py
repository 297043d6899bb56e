"""A language model on raw strings: what `score` and `generate` run, and what `export` saves."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from tfgcnn.engine.grouping import by_length
from tfgcnn.engine.layers.shortcuts import State
from tfgcnn.engine.layers.weights import variables_of
from tfgcnn.engine.task import Tensors
from tfgcnn.engine.text.vocabulary import END_ID
from tfgcnn.settings.config import GENERATION
from tfgcnn.tasks.lm.generation import READING_LENGTH, Generator, Sampling, one_row
from tfgcnn.tasks.lm.padding import unpadded
from tfgcnn.tasks.lm.reader import Reader
from tfgcnn.tasks.lm.running import with_line_feeds
from tfgcnn.tasks.lm.softmax import NO_TARGET
from tfgcnn.tasks.lm.task import LanguageTask
from tfgcnn.tasks.lm.text import RunningText

GENERATION_DEFAULTS = {name: declared.default for name, declared in GENERATION.items()}
_FIELDS = "log_probability", "tokens", "unknown", "bits_per_byte"
_TOTALS = {
    "log_probability": tf.float32,
    "tokens": tf.int32,
    "unknown": tf.int32,
    "bits": tf.float32,
    "bits_without_cache": tf.float32,
}
# A line that repeats itself costs almost nothing under the cache. So that such junk does not look
# likely, the cache takes at most this share off a line's `bits_per_byte`.
_MOST_SAVED = 0.1
_LINES_AT_ONCE, _POSITIONS_AT_ONCE = 64, 4096
_STRINGS = tf.TensorSpec([None], tf.string)
_WHOLE, _REAL = tf.TensorSpec([], tf.int32), tf.TensorSpec([], tf.float32)


class LanguageServing(tf.Module):
    """Holds the table and variables but not the Keras model, so that loading it needs no Keras."""

    def __init__(self, task: LanguageTask) -> None:
        super().__init__()
        self.text = running = RunningText(task.vocabulary, task.tokens)
        self._weights = list(variables_of(task.model).values())
        generator = Generator(task.reader, running)
        recurrent = task.model.reach is None
        losses_of = _side_by_side if recurrent else _end_to_end

        def totals_of_some(rows: tf.Tensor) -> Tensors:
            ids, unknown, spelling_loss = running.read(rows[:, 0])
            loss, loss_alone = tf.unstack(losses_of(task.reader, ids), 2, axis=1)
            bits = [(own + spelling_loss) / math.log(2) for own in (loss, loss_alone)]
            parts = map(tf.cast, (-loss, ids.row_lengths(), unknown, *bits), _TOTALS.values())
            return dict(zip(_TOTALS, parts, strict=True))

        @tf.function(input_signature=[_STRINGS], autograph=False)
        def totals(lines: tf.Tensor) -> Tensors:
            none = {name: tf.zeros([0], dtype) for name, dtype in _TOTALS.items()}
            return by_length(totals_of_some, tf.expand_dims(lines, 1), none, _LINES_AT_ONCE, 2)

        def evaluate(text: tf.Tensor) -> Tensors:
            found = dict(totals(with_line_feeds(text + "\n", task.tokens)))
            if not task.reader.cache:
                del found["bits_without_cache"]
            return found

        def score(text: tf.Tensor) -> Tensors:
            """A padded line is read twice: as it is, and for `bits_per_byte` without padding."""
            lines, count = with_line_feeds(text + "\n", task.tokens), tf.size(text)
            plain = unpadded(lines, task.tokens)
            padded = tf.where(tf.not_equal(plain, lines))
            both = dict(totals(tf.concat([lines, tf.gather_nd(plain, padded)], 0)))
            bits = tf.maximum(both.pop("bits"), (1 - _MOST_SAVED) * both.pop("bits_without_cache"))
            bits = tf.tensor_scatter_nd_update(bits[:count], padded, bits[count:])
            own = {name: values[:count] for name, values in both.items()}
            return {**own, "bits_per_byte": bits / tf.cast(tf.strings.length(plain), tf.float32)}

        def generate(
            prompt: tf.Tensor,
            max_new_tokens: tf.Tensor = GENERATION_DEFAULTS["max_new_tokens"],
            temperature: tf.Tensor = GENERATION_DEFAULTS["temperature"],
            sample_top_k: tf.Tensor = GENERATION_DEFAULTS["sample_top_k"],
            sample_top_p: tf.Tensor = GENERATION_DEFAULTS["sample_top_p"],
            seed: tf.Tensor = GENERATION_DEFAULTS["seed"],
        ) -> Tensors:
            sampling = Sampling(temperature, sample_top_k, sample_top_p, seed)
            outputs = tf.map_fn(lambda one: generator.whole(one, max_new_tokens, sampling), prompt)
            return {"output": outputs}

        self.score = tf.function(score, [_STRINGS], autograph=False)
        self.evaluate = tf.function(evaluate, [_STRINGS], autograph=False)
        self.generate = tf.function(
            generate, [_STRINGS, _WHOLE, _REAL, _WHOLE, _REAL, _WHOLE], autograph=False
        )

    def signatures(self) -> dict[str, Any]:
        """A loaded signature has no optional inputs, so `generate` is `sample` with defaults."""
        plain = tf.function(lambda prompt: self.generate(prompt), [_STRINGS], autograph=False)
        return {
            "serving_default": self.score,
            "evaluate": self.evaluate,
            "generate": plain,
            "sample": self.generate,
        }


def results_of(outputs: Mapping[str, Any]) -> list[dict[str, Any]]:
    """What `score` returns for a batch of the default signature's outputs.

    An export of format 1 has only the first two fields.
    """
    names = [name for name in _FIELDS if name in outputs]
    columns = (np.asarray(outputs[name]).tolist() for name in names)
    return [dict(zip(names, row, strict=True)) for row in zip(*columns, strict=True)]


def _end_to_end(reader: Reader, ids: tf.RaggedTensor) -> tf.Tensor:
    """Maps int32 [batch, (time)] to float64 [batch, 2], each row's summed `Losses`.

    Each row starts after an end mark. A convolution need not wait for a position to do the next,
    so it reads all rows as one, with no padding.
    """
    targets, owners = ids.values, ids.value_rowids()
    starts = tf.not_equal(owners, tf.pad(owners, [[1, 0]], constant_values=-1)[:-1])
    inputs = tf.where(starts, END_ID, tf.roll(targets, 1, 0))

    def more(start: tf.Tensor, sums: tf.Tensor, state: State) -> tuple[tf.Tensor, tf.Tensor, State]:
        end = start + _POSITIONS_AT_ONCE
        read, first, wanted = (tf.expand_dims(x[start:end], 0) for x in (inputs, starts, targets))
        losses, state = reader.losses(read, wanted, state, text_starts=first)
        both = tf.cast(tf.stack(losses, axis=-1)[0], tf.float64)
        sums += tf.math.unsorted_segment_sum(both, owners[start:end], ids.nrows())
        return end, tf.ensure_shape(sums, [None, 2]), one_row(state, empty)

    empty = reader.first_state(1)
    first = 0, tf.zeros([ids.nrows(), 2], tf.float64), empty
    size = tf.size(targets)
    return tf.while_loop(lambda start, *_: start < size, more, first, parallel_iterations=1)[1]


def _side_by_side(reader: Reader, ids: tf.RaggedTensor) -> tf.Tensor:
    """The same for a recurrent model, which is fast only on a padded batch."""
    targets = ids.to_tensor(NO_TARGET)
    inputs = tf.pad(tf.maximum(targets, 0), [[0, 0], [1, 0]], constant_values=END_ID)[:, :-1]
    rows, time = tf.shape(targets)[0], tf.shape(targets)[1]

    def more(start: tf.Tensor, sums: tf.Tensor, state: State) -> tuple[tf.Tensor, tf.Tensor, State]:
        end = start + READING_LENGTH
        losses, state = reader.losses(inputs[:, start:end], targets[:, start:end], state)
        sums += tf.reduce_sum(tf.cast(tf.stack(losses, axis=-1), tf.float64), axis=1)
        return end, tf.ensure_shape(sums, [None, 2]), state

    empty = reader.first_state(rows, (time - 1) // READING_LENGTH * READING_LENGTH)
    first = 0, tf.zeros([rows, 2], tf.float64), empty
    return tf.while_loop(lambda start, *_: start < time, more, first, parallel_iterations=1)[1]
