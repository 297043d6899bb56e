"""Running a network over groups of texts of like length, so that none pays for much padding."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from tfgcnn.export.onnx.arrays import count, join, positions, take
from tfgcnn.export.onnx.graph import INT64, Value, in_steps, op
from tfgcnn.export.onnx.tokenizer import Tokens


class Group(NamedTuple):
    """Some texts, each laid out over `time` places.

    Attributes:
        rows: float32 [1 + rows, channels]. The first is zero.
        firsts, lengths: int64 [texts, 1], each text's first row and its number of rows.
        time: int64 [].
    """

    rows: Value
    firsts: Value
    lengths: Value
    time: Value

    def sources(self, offsets: Sequence[int], size: Value | None = None) -> Value:
        """Returns int64 [texts * time, offsets], the rows in each window: 0 outside the text.

        A text has `size` windows, by default one for each row and at least one. The places after
        those repeat the last, so that they change no maximum.
        """
        last = op.Max(size or self.lengths, 1) - 1
        # Broadcasting is slow along a short axis, so times and offsets share one.
        cells = op.Range(0, self.time * len(offsets), 1)
        places = op.Min(cells / len(offsets), last) + take(list(offsets), cells % len(offsets))
        inside = (places >= 0) & (places < self.lengths)
        return op.Reshape((self.firsts + places) * inside.cast(INT64), [-1, len(offsets)])

    def windows(self, offsets: Sequence[int], size: Value | None = None) -> Value:
        """Returns those rows side by side, float32 [texts * time, offsets * channels]."""
        return op.Flatten(op.Gather(self.rows, self.sources(offsets, size)))

    def of(self, rows: Value, lengths: Value | None = None) -> "Group":
        """Takes float32 [texts * time, channels], such as a layer makes of the `windows`."""
        firsts = op.Reshape(positions(self.firsts) * self.time + 1, [-1, 1])
        return Group(after_zeros(rows), firsts, lengths or self.lengths, self.time)

    def by_text(self, rows: Value) -> Value:
        """Maps [texts * time, channels] to [texts, time, channels]."""
        return op.Reshape(rows, join(count(self.firsts), op.Unsqueeze(self.time, [0]), [-1]))

    def max_over_time(self, rows: Value) -> Value:
        return op.ReduceMax(self.by_text(rows), [1], keepdims=0)


def after_zeros(rows: Value) -> Value:
    return op.Pad(rows, [1, 0, 0, 0])


def by_length(
    encode: Callable[[Group], Value], rows: Value, tokens: Tokens, most_places: int
) -> Value:
    """Returns what `encode` gives each text. After a zero row, `rows` has one for each token."""
    lengths, order = op.TopK(tokens.lengths, count(tokens.lengths), outputs=2)
    firsts, lengths = (op.Reshape(x, [-1, 1]) for x in (take(tokens.bounds, order) + 2, lengths))

    def step(start: Value) -> tuple[Value, Value]:
        longest = op.Max(op.Squeeze(op.Gather(lengths, start)), 1)
        end = start + op.Max(most_places / longest, 1)
        return end, encode(Group(rows, firsts[start:end], lengths[start:end], longest))

    places = op.ScatterElements(order, order, positions(order))
    return op.Gather(in_steps(count(order), step), places)
