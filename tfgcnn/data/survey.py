"""A first pass over a source, which finds its faults before TensorFlow is imported."""

import collections
import dataclasses
import hashlib
from collections.abc import Iterable, Iterator

from tfgcnn.data.sources import Row, Source
from tfgcnn.errors import UserError
from tfgcnn.notes import counted, listed, logger


@dataclasses.dataclass(frozen=True)
class Survey:
    """A source whose every row has been read once.

    Attributes:
        label_counts: usable rows for each label, in sorted order.
        fingerprint: a hash of the usable rows, whatever file or encoding held them.
    """

    source: Source
    label_counts: dict[str, int]
    fingerprint: str

    @property
    def name(self) -> str:
        return self.source.name

    @property
    def size(self) -> int:
        return sum(self.label_counts.values())

    def rows(self) -> Iterator[Row]:
        """Reads the usable rows again, and raises if they are no longer the same."""
        digest = hashlib.sha256()
        for row in self.source.rows():
            if _gap(row) is None:
                if row.label not in self.label_counts:
                    break
                digest.update(_framed(row))
                yield row
        if digest.hexdigest() != self.fingerprint:
            raise UserError(f"{self.source.name} changed while it was being read. Try again.")


def survey(source: Source) -> Survey:
    """Counts the usable rows, and reports those that lack a text or a label."""
    digest = hashlib.sha256()
    counts: collections.Counter[str] = collections.Counter()
    skipped = collections.defaultdict(list)
    for row in source.rows():
        if gap := _gap(row):
            skipped[row.origin, gap].append(row.number)
        else:
            digest.update(_framed(row))
            counts[row.label] += 1
    if not counts:
        raise UserError(
            f"{source.name} has no row with both a text and a label. "
            "Add rows, or check --text_column and --label_column."
        )
    for (origin, gap), numbers in skipped.items():
        logger.warning(
            f"{origin}: skipped {counted(len(numbers), 'row')} with no {gap} "
            f"(row {listed(numbers)})."
        )
    return Survey(source, dict(sorted(counts.items())), digest.hexdigest())


def utf8(texts: Iterable[str]) -> list[bytes]:
    """Encodes for TensorFlow. A lone surrogate becomes bad bytes, which the tokenizer accepts."""
    return [text.encode("utf-8", "surrogatepass") for text in texts]


def _gap(row: Row) -> str | None:
    return "text" if not row.text.strip() else "label" if not row.label.strip() else None


def _framed(row: Row) -> bytes:
    text, label = utf8((row.text, row.label))
    return b"%d,%d:%b%b" % (len(text), len(label), text, label)
