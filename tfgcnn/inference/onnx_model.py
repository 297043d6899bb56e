"""Running an .onnx file in onnxruntime, on any number of texts of any length, in bounded memory."""

import contextlib
import functools
import os
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from ..base.errors import UserError
from .backend import Scores
from .forks import forks_delayed
from .onnx_file import MOST_TEXT_BYTES, OnnxFile
from .roles import RoleTable
from .runtime import onnxruntime
from .targets import target_class
from .threads import usual_threads

# The most text, and the most probabilities, in one call of the graph.
_CHUNK_BYTES, _CHUNK_CELLS = 1 << 17, 1 << 20
# A call costs as much as about 6 KB of text, so a batch is not shared out in smaller parts.
_LEAST_CHUNK_BYTES = 1 << 14
# A call's memory grows with a model's channels and labels, so one with more gets smaller chunks.
_NARROW_CHANNELS, _FEW_LABELS = 64, 128
_INPUTS = (("text", "text_lengths"), ("text_pair", "text_pair_lengths"))


class OnnxModel:
    """A `Backend`. It is safe to share between threads, to use after a fork, and to pickle.

    Args:
        threads: how many chunks of a large batch run side by side. Default: one for each core,
            up to four.
    """

    name = "onnxruntime"

    def __init__(self, path: str | os.PathLike[str] | OnnxFile, threads: int | None = None) -> None:
        self.file = path if isinstance(path, OnnxFile) else OnnxFile(path)
        self.metadata = self.file.metadata
        self.threads = threads
        self._names = [target_class(self.metadata.target).output, "truncated"]
        self._most_rows = max(_CHUNK_CELLS // max(len(self.metadata.labels), 64), 1)
        self._session = _session(self.file)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.file, self.threads)

    def use_threads(self, threads: int | None) -> None:
        self.threads = threads

    def scores(self, *sides: Sequence[bytes]) -> Scores:
        if len(sides[0]) <= 1:
            return self._chunk(sides, [np.array([*map(len, side)], np.int64) for side in sides])
        lengths = [np.fromiter(map(len, side), np.int64, len(side)) for side in sides]
        sizes, threads = np.sum(lengths, axis=0), self.threads or usual_threads()
        if (
            sizes.sum() < min(2 * _LEAST_CHUNK_BYTES, _CHUNK_BYTES)
            and len(sizes) <= self._most_rows
        ):
            return self._chunk(sides, lengths)

        def answer(rows: np.ndarray) -> Scores:
            chosen = [[*map(side.__getitem__, rows.tolist())] for side in sides]
            return self._chunk(chosen, [each[rows] for each in lengths])

        # One character outside ASCII sends all of a call's text through more steps.
        plain = np.all([np.fromiter(map(bytes.isascii, side), bool) for side in sides], axis=0)
        wide = self.metadata.channels > _NARROW_CHANNELS or len(self.metadata.labels) > _FEW_LABELS
        most_bytes = _CHUNK_BYTES // 4 if wide else _CHUNK_BYTES
        chunks = [
            rows[part]
            for rows in (np.flatnonzero(plain), np.flatnonzero(~plain))
            for part in _chunks(sizes[rows], threads, most_bytes, self._most_rows)
        ]
        # Once the main thread has ended, Python starts no pool.
        if (threads := min(threads, len(chunks))) == 1 or not threading.main_thread().is_alive():
            parts = list(map(answer, chunks))
        else:
            # The pool ends with the call, so a fork never inherits one whose threads are gone.
            with ThreadPoolExecutor(threads) as pool:
                parts = list(pool.map(answer, chunks))
        places = np.argsort(np.concatenate(chunks), kind="stable")
        values = np.concatenate([part.values for part in parts])
        return Scores(values[places], np.concatenate([part.truncated for part in parts])[places])

    @functools.cached_property
    def roles(self) -> RoleTable:
        return self.file.roles()

    def _chunk(self, sides: Sequence[Sequence[bytes]], lengths: Sequence[np.ndarray]) -> Scores:
        inputs = {}
        for (text, text_lengths), side, sizes in zip(_INPUTS, sides, lengths, strict=False):
            joined = b"".join(side)
            if len(joined) > _CHUNK_BYTES:  # Only a text on its own can be.
                return self._long_row([side[0] for side in sides])
            inputs[text], inputs[text_lengths] = np.frombuffer(joined, np.uint8), sizes
        return self._run(inputs)

    def _long_row(self, texts: Sequence[bytes]) -> Scores:
        """The graph's memory grows with the bytes that it is given, even those past max_length."""
        read = [self._enough_of(text, len(texts)) for text in texts]
        scores = self._row(read)
        return Scores(scores.values, scores.truncated | (read != texts))

    def _enough_of(self, text: bytes, sides: int) -> bytes:
        """A start of the text that has over max_length tokens, and so gets the same answer."""
        size = _CHUNK_BYTES
        while size < len(text):
            prefix = _prefix(text, size)
            if size == MOST_TEXT_BYTES or self._row([prefix, b""][:sides]).truncated[0]:
                return prefix
            size = min(2 * size, MOST_TEXT_BYTES)
        return text

    def _row(self, texts: Sequence[bytes]) -> Scores:
        inputs: dict[str, np.ndarray] = {}
        for (name, lengths), text in zip(_INPUTS, texts, strict=False):
            inputs[name] = np.frombuffer(text, np.uint8)
            inputs[lengths] = np.array([len(text)], np.int64)
        return self._run(inputs)

    def _run(self, inputs: dict[str, np.ndarray]) -> Scores:
        with forks_delayed():
            return Scores(*self._session.run(self._names, inputs))


def _session(file: OnnxFile) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    # The graph is many small operators, between which a pool would only spin. Having no threads
    # of its own also lets the session survive a fork.
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.enable_mem_pattern = False  # It would keep a plan for every length of input.
    options.log_severity_level = 4

    def start(source: str | bytes) -> onnxruntime.InferenceSession:
        providers = ["CPUExecutionProvider"]
        with forks_delayed():
            return onnxruntime.InferenceSession(source, options, providers, enable_fallback=False)

    # From a path it needs half the memory. But it cannot open every name, and by now the path
    # may lead to a file that nobody has checked.
    with contextlib.suppress(Exception):
        if file.is_at_path() and (session := start(str(file.path))) and file.is_at_path():
            return session
    content = file.content()
    try:
        return start(content)
    except MemoryError:
        raise
    except Exception as error:  # Its errors have no common base.
        reason = str(error).strip().partition("\n")[0].rstrip(".")
        raise UserError(
            f"onnxruntime {onnxruntime.__version__} cannot load {file.path}: {reason:.200}.",
            "Upgrade onnxruntime.",
        ) from None


def _even_bytes(sizes: np.ndarray, threads: int, most: int) -> int:
    """A size of chunk that gives each thread the same work, in as few calls as fit."""
    total = int(sizes.sum())
    threads = max(min(threads, total // _LEAST_CHUNK_BYTES), 1)
    calls = threads * (total // (threads * most) + 1)
    return min(total // calls + int(sizes.max(initial=0)), most)


def _chunks(sizes: np.ndarray, threads: int, most_bytes: int, most_rows: int) -> Iterator[slice]:
    """Runs of rows that fit in a chunk. A row that does not is alone."""
    start, ends, most_bytes = 0, np.cumsum(sizes), _even_bytes(sizes, threads, most_bytes)
    while start < len(sizes):
        fitting = int(ends.searchsorted(ends[start] - sizes[start] + most_bytes, "right"))
        end = min(max(fitting, start + 1), start + most_rows)
        yield slice(start, end)
        start = end


def _prefix(text: bytes, size: int) -> bytes:
    """Cuts at a space if one is near, and otherwise between two characters."""
    if (space := text.rfind(b" ", size // 2, size)) >= 0:
        return text[:space]
    starts = (end for end in range(size, size - 4, -1) if text[end] & 0xC0 != 0x80)
    return text[: next(starts, size)]
