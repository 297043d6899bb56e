"""A first pass over a source, which finds its faults before TensorFlow is imported."""

import collections
import dataclasses
import hashlib
from collections.abc import Callable, Iterable, Iterator, Mapping

import numpy as np
from numpy.typing import ArrayLike

from tfgcnn.base.errors import UserError, arg
from tfgcnn.base.formatting import utf8
from tfgcnn.base.log import counted, listed, logger, progress
from tfgcnn.data.columns.label_columns import SLACK
from tfgcnn.data.formats.table import LeftOut
from tfgcnn.data.input import limits
from tfgcnn.data.labels.names import (
    LabelKey,
    exact_key,
    key_among,
    label_key,
    label_names,
    plain_form,
)
from tfgcnn.data.labels.spellings import refuse_doubtful_nulls, refuse_doubtful_spellings
from tfgcnn.data.labels.targets import Label
from tfgcnn.data.sources import NULL_LABEL, DetectedFormat, Row, Source
from tfgcnn.inference.targets import SeveralLabels

_ROWS_NAMED = 10


class NoUsableRows(UserError):
    pass


@dataclasses.dataclass(frozen=True)
class ScannedData:
    """A source whose every row has been read once.

    Attributes:
        size: the number of usable rows.
        label_counts: usable rows for each label, in sorted order. A row of probabilities counts
            for its likeliest label. Numbers and target texts have none.
        spellings: the label that each spelling in the source stands for.
        fingerprint: a hash of the usable rows, whatever file or encoding held them.
        warnings: of skipped or changed rows, merged labels, and a doubtful column.
        has_fractions: whether any row has a probability between 0 and 1.
        reject_label: the one of its labels that --reject_label names, if any.
    """

    source: Source
    size: int
    label_counts: dict[str, int]
    spellings: dict[str, str]
    fingerprint: str
    skipped: int
    warnings: list[str]
    has_fractions: bool
    reject_label: str | None = None

    @property
    def classes(self) -> list[str]:
        """The labels that a model should give."""
        return [label for label in self.label_counts if label != self.reject_label]

    @property
    def name(self) -> str:
        return self.source.name

    @property
    def detected(self) -> DetectedFormat:
        return self.source.detected

    @property
    def target_type(self) -> str:
        return self.source.target_type

    def key_with(self, *others: Iterable[str]) -> LabelKey:
        """For matching its labels with others, such as a model's."""
        return exact_key if self.detected.exact_labels else key_among(*others)

    @property
    def several(self) -> bool:
        """Whether a row may have any number of labels."""
        return self.target_type == SeveralLabels.name

    def rows(self) -> Iterator[Row]:
        """Reads the usable rows again, tidied, and raises if they are no longer the same."""
        digest = _new_digest(self.source)
        for row in self.source.rows():
            if _gap(row) is None:
                digest.update(_framed(row))
                try:
                    label = self.tidied(row.label)
                except KeyError:
                    break
                yield row._replace(label=label)
        if digest.hexdigest() != self.fingerprint:
            raise UserError(f"{self.name} changed while it was being read.", "Try again.")

    def rows_at(self, places: Iterable[int]) -> Iterator[Row]:
        """Some of `rows`, counted from 0. It reads them all, to be sure that they are the same."""
        wanted, rows = set(places), progress(self.rows(), "Reading", "row", self.size)
        return (row for place, row in enumerate(rows) if place in wanted)

    def tidied(self, label: Label) -> Label:
        """Has the labels' own names, in order; no zeros; and probabilities that add up to 1."""
        if not isinstance(label, dict):
            return (
                self.spellings[label]
                if self.target_type == "label" and isinstance(label, str)
                else label
            )
        amounts: dict[str, float] = collections.defaultdict(float)
        for spelling, amount in label.items():
            amounts[self.spellings[spelling]] += amount
        total = sum(amounts.values())
        return {
            name: amount / total if self.target_type == "soft" else 1.0
            for name, amount in sorted(amounts.items())
            if amount
        }


def scan(
    source: Source, watch: Callable[[Row], None] | None = None, held_out: bool = False
) -> ScannedData:
    """Counts the usable rows, showing each to `watch`, and those that lack a text or a label.

    Rows that are `held_out` may well have a different label each.
    """
    digest = _new_digest(source)
    counts: collections.Counter[str] = collections.Counter()
    noted: collections.Counter[tuple[str, str]] = collections.Counter()
    numbers = collections.defaultdict(list)
    size, skipped, short, nulls, fractions = 0, 0, 0, 0, False
    for row in progress(source.rows(), "Reading", "row"):
        gap = _gap(row, _missing(source.target_type))
        if row.change == NULL_LABEL:
            nulls += 1
        if gap or row.change:
            kind = row.origin, f"skipped {{}} {gap}" if gap else f"{row.change} in {{}}"
            noted[kind] += 1
            if noted[kind] <= _ROWS_NAMED:
                numbers[kind].append(row.number)
        if gap:
            skipped += 1
            continue
        digest.update(_framed(row))
        size += 1
        if isinstance(row.label, dict):
            counts.update(_counted_labels(row.label, source.target_type))
            fractions = fractions or any(0 < amount < 1 for amount in row.label.values())
            short += source.target_type == "soft" and sum(row.label.values()) < 1 - SLACK
        elif source.target_type == "label":
            counts[str(row.label)] += 1
        if len(counts) > limits.LABELS:
            raise UserError(
                f"{row.origin}, row {row.number}: there are over {limits.LABELS:,} different "
                "labels, so this is probably the wrong column.",
                f"Name another with {arg('label_column')}.",
            )
        if watch:
            watch(row)
    if not size:
        raise NoUsableRows(
            f"{source.name} has no row with both a text and a {_missing(source.target_type)}.",
            f"Add rows, or check {arg('text_column')} and {arg('label_column')}."
            + " A row with a weight of 0 does not count." * ("weight" in source.detected.columns),
        )
    warnings = []
    for (origin, what), times in noted.items():
        more = f" and {times - _ROWS_NAMED:,} more" if times > _ROWS_NAMED else ""
        rows = listed(numbers[origin, what], _ROWS_NAMED)
        warnings.append(f"{origin}: {what.format(counted(times, 'row'))} (row {rows}{more}).")
    if short:
        warnings.append(
            f"{source.name}: scaled up the probabilities of {counted(short, 'row')}, "
            f"which add up to less than {1 - SLACK}."
        )
    if (exact := source.detected.exact_labels) is None:
        refuse_doubtful_spellings(source.name, counts)
        refuse_doubtful_nulls(source.name, nulls, counts)
    spellings = label_names(counts, exact_key if exact else label_key)
    labels = dict.fromkeys(sorted(spellings.values()), 0)
    for spelling, times in counts.items():
        labels[spellings[spelling]] += times
    if merged := [f"{old!r} as {new!r}" for old, new in sorted(spellings.items()) if old != new]:
        warnings.append(f"{source.name}: merged labels, reading {listed(merged, 30)}.")
    if not held_out and len(labels) > max(20, 0.9 * size):
        warnings.append(
            f"{source.name} has {len(labels):,} different labels in {size:,} rows, so that is "
            f"probably the wrong column. {arg('label_column')} names another."
        )
    return ScannedData(
        source, size, labels, spellings, digest.hexdigest(), skipped, warnings, fractions
    )


def likeliest(chances: Mapping[str, float]) -> str:
    """Ties go to the first name."""
    return min(chances, key=lambda name: (-chances[name], name))


def row_key(row: Row) -> int:
    return texts_key(row.texts)


def texts_key(texts: Iterable[str]) -> int:
    return text_key(" \0 ".join(texts))


def warn_of_trained_rows(data: ScannedData, keys: ArrayLike, trained_keys: ArrayLike) -> None:
    """`keys` has the `row_key` of each of the data's rows."""
    if seen := int(np.isin(keys, trained_keys).sum()):
        logger.warning(
            f"{data.name}: {seen:,} of {counted(data.size, 'row')} have a text from the "
            "training data, so they will score better than new ones."
        )


def group_key(row: Row) -> int:
    """A row with an empty group is grouped with the other such copies of its text."""
    return text_key(f"\0 {row.group}") if row.group and row.group.strip() else row_key(row)


def text_key(text: str) -> int:
    """A 64-bit hash, equal for texts that differ only in case, spacing or the form of a letter."""
    digest = hashlib.blake2b(*utf8([plain_form(text)]), digest_size=8).digest()
    return int.from_bytes(digest, signed=True)


def _counted_labels(amounts: Mapping[str, float], target_type: str) -> dict[str, int]:
    if target_type == "soft":
        return {**dict.fromkeys(amounts, 0), likeliest(amounts): 1}
    return {name: int(amount) for name, amount in amounts.items()}


def _missing(target_type: str) -> str:
    return {"sequence": "target", "number": "number"}.get(target_type, "label")


def _gap(row: Row, label: str = "label") -> str | None:
    if isinstance(row.text, LeftOut):
        return row.text.reason
    if not row.text.strip():
        return "with no text"
    if row.pair is not None and not row.pair.strip():
        return "with no second text"
    if row.weight == 0:
        return "with a weight of 0"
    return f"with no {label}" if isinstance(row.label, str) and not row.label.strip() else None


def _new_digest(source: Source) -> "hashlib._Hash":
    """The same rows have other labels when every spelling is kept."""
    return hashlib.sha256(b"exact labels" if source.detected.exact_labels else b"")


def _framed(row: Row) -> bytes:
    written = sorted(row.label.items()) if isinstance(row.label, dict) else row.label
    text, label = utf8((row.text, str(written)))
    framed = b"%d,%d:%b%b" % (len(text), len(label), text, label)
    # UTF-8 never holds the bytes 0xfe and 0xff.
    if row.weight is not None or row.group is not None:
        framed += b"\xfe%b\xfe" % ascii((row.weight, row.group)).encode()
    return framed if row.pair is None else b"%b\xff%b\xff" % (framed, *utf8([row.pair]))
