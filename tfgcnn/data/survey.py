"""A first pass over a source, which finds its faults before TensorFlow is imported."""

import collections
import dataclasses
import hashlib
import unicodedata
from collections.abc import Callable, Iterable, Iterator

from tfgcnn.data import limits
from tfgcnn.data.labels import label_names
from tfgcnn.data.sources import REPEATED_HEADER, Row, Source, Understanding
from tfgcnn.errors import UserError
from tfgcnn.notes import counted, listed, progress

_ROWS_NAMED = 10


class NoUsableRows(UserError):
    pass


@dataclasses.dataclass(frozen=True)
class Survey:
    """A source whose every row has been read once.

    Attributes:
        label_counts: usable rows for each label, in sorted order.
        spellings: the label that each spelling in the source stands for.
        fingerprint: a hash of the usable rows, whatever file or encoding held them.
        warnings: of rows that were skipped, labels that were merged, and a doubtful column.
    """

    source: Source
    label_counts: dict[str, int]
    spellings: dict[str, str]
    fingerprint: str
    skipped: int
    warnings: list[str]

    @property
    def name(self) -> str:
        return self.source.name

    @property
    def understood(self) -> Understanding:
        return self.source.understood

    @property
    def size(self) -> int:
        return sum(self.label_counts.values())

    def rows(self) -> Iterator[Row]:
        """Reads the usable rows again, and raises if they are no longer the same."""
        digest = hashlib.sha256()
        for row in self.source.rows():
            if _gap(row) is None:
                if row.label not in self.spellings:
                    break
                digest.update(_framed(row))
                yield Row(row.origin, row.number, row.text, self.spellings[row.label])
        if digest.hexdigest() != self.fingerprint:
            raise UserError(f"{self.name} changed while it was being read. Try again.")


def survey(source: Source, watch: Callable[[Row], None] | None = None) -> Survey:
    """Counts the usable rows, showing each to `watch`, and those that lack a text or a label."""
    digest = hashlib.sha256()
    counts: collections.Counter[str] = collections.Counter()
    skipped: collections.Counter[tuple[str, str]] = collections.Counter()
    numbers = collections.defaultdict(list)
    for row in progress(source.rows(), "Reading", "row"):
        if gap := _gap(row):
            skipped[row.origin, gap] += 1
            if skipped[row.origin, gap] <= _ROWS_NAMED:
                numbers[row.origin, gap].append(row.number)
            continue
        digest.update(_framed(row))
        counts[row.label] += 1
        if len(counts) > limits.LABELS:
            raise UserError(
                f"{row.origin}, row {row.number}: there are over {limits.LABELS:,} different "
                "labels, so this is probably the wrong column. Name another with --label_column."
            )
        if watch:
            watch(row)
    if not counts:
        raise NoUsableRows(
            f"{source.name} has no row with both a text and a label. "
            "Add rows, or check --text_column and --label_column."
        )
    warnings = []
    for (origin, gap), size in skipped.items():
        more = f" and {size - _ROWS_NAMED:,} more" if size > _ROWS_NAMED else ""
        rows = listed(numbers[origin, gap], _ROWS_NAMED)
        warnings.append(f"{origin}: skipped {counted(size, 'row')} {gap} (row {rows}{more}).")
    spellings = label_names(counts)
    labels = dict.fromkeys(sorted(spellings.values()), 0)
    for spelling, size in counts.items():
        labels[spellings[spelling]] += size
    if merged := [f"{old!r} as {new!r}" for old, new in sorted(spellings.items()) if old != new]:
        warnings.append(f"{source.name}: merged labels, reading {listed(merged, 30)}.")
    if len(labels) > max(20, 0.9 * counts.total()):
        warnings.append(
            f"{source.name} has {len(labels):,} different labels in {counts.total():,} rows, so "
            "that is probably the wrong column. --label_column names another."
        )
    return Survey(source, labels, spellings, digest.hexdigest(), skipped.total(), warnings)


def text_key(text: str) -> int:
    """A 64-bit hash, equal for texts that differ only in case, spacing or the form of a letter."""
    plain = " ".join(unicodedata.normalize("NFKC", text).casefold().split())
    return int.from_bytes(hashlib.blake2b(*utf8([plain]), digest_size=8).digest(), signed=True)


def utf8(texts: Iterable[str]) -> list[bytes]:
    """Encodes for TensorFlow. A lone surrogate becomes bad bytes, which the tokenizer accepts."""
    return [text.encode("utf-8", "surrogatepass") for text in texts]


def _gap(row: Row) -> str | None:
    if row.text is REPEATED_HEADER:
        return "with the header again"
    return (
        "with no text" if not row.text.strip() else None if row.label.strip() else "with no label"
    )


def _framed(row: Row) -> bytes:
    text, label = utf8((row.text, row.label))
    return b"%d,%d:%b%b" % (len(text), len(label), text, label)
