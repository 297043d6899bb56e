"""What an audit finds: suspect labels, conflicting near-duplicates, and labels that look alike."""

import collections
import itertools
from collections.abc import Iterable, Iterator, Sequence
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np

from tfgcnn.base.log import counted, listed, logger
from tfgcnn.data.sources import Row
from tfgcnn.data.writing.tables import Column
from tfgcnn.review.duplicates import conflicting_duplicates
from tfgcnn.review.label_noise import Block, judge
from tfgcnn.review.labels import labels_of
from tfgcnn.review.tables import answer_column, probability_column
from tfgcnn.review.tf_idf import Ngrams

_FEWEST_MIX_UPS, _LEAST_SHARE, _PAIRS_NAMED = 3, 0.05, 5
_FLAGGED_ERROR = 3  # For a number, in multiples of the RMSE.
_FIELDS = "label", "suggested", "label_probability", "suggested_probability", "flagged"


class Verdict(NamedTuple):
    """With several labels, a probability is that of the least likely label given or left out."""

    row: Row
    label: Any = None
    suggested: Any = None
    label_probability: float | None = None
    suggested_probability: float | None = None
    flagged: bool = False
    suspicion: float = 0.0
    near_duplicate: Row | None = None

    def fields(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in _FIELDS}


class MixUp(NamedTuple):
    """Two labels, the rows of one that look like the other, and their share of both's rows."""

    first: str
    second: str
    rows: int
    share: float


class Audit(NamedTuple):
    """`verdicts` has the most suspect first."""

    verdicts: list[Verdict]
    duplicates: list[tuple[Verdict, Verdict]]
    mix_ups: list[MixUp]

    @property
    def flagged(self) -> list[Verdict]:
        return [verdict for verdict in self.verdicts if verdict.flagged]

    def announce(self, several_files: bool) -> None:
        logger.info(f"Flagged {len(self.flagged):,} of {counted(len(self.verdicts), 'row')}.")
        if self.duplicates:
            places = [[place(x.row, several_files) for x in pair] for pair in self.duplicates]
            shown = listed([" and ".join(pair) for pair in places])
            logger.info(f"Near-duplicates with different labels: rows {shown}.")
        for first, second, rows, share in self.mix_ups[:_PAIRS_NAMED]:
            logger.info(
                f"Hard to tell apart: {first!r:.60} and {second!r:.60}. {rows:,} of their rows "
                f"({share:.0%}) look like the other."
            )


def columns(target_type: str, separator: str, several_files: bool) -> list[Column]:
    def duplicate(verdict: Verdict) -> str | None:
        return verdict.near_duplicate and place(verdict.near_duplicate, several_files)

    return [
        Column("flagged", attrgetter("flagged"), bool, lambda flagged: str(flagged).lower()),
        answer_column("suggested", attrgetter("suggested"), target_type, separator),
        *(probability_column(name, attrgetter(name)) for name in _FIELDS[2:4]),
        Column("near_duplicate", duplicate),
    ]


def place(row: Row, several_files: bool) -> str:
    return f"{row.number} of {row.origin}" if several_files else str(row.number)


def of_labels(
    rows: Sequence[Row],
    labels: Sequence[str],
    blocks: Iterable[Block],
    ngrams: Ngrams,
    several: bool,
) -> Audit:
    """`blocks` have out-of-fold scores for some or all of the rows."""
    judged, verdicts = judge(blocks, len(labels), several), {}
    may_be_empty = not all(labels_of(row, several) for row in rows)
    for number, candidates, chances, wrong in zip(*judged, strict=True):
        by_label = dict(zip((labels[n] for n in candidates), chances.tolist(), strict=True))
        row = rows[number]
        found = _of_several(row, by_label, may_be_empty) if several else _of_one(row, by_label)
        flagged = bool(wrong > 0.5) and found.label != found.suggested
        verdicts[int(number)] = found._replace(flagged=flagged, suspicion=float(wrong))
    kinds: dict[str, int] = collections.defaultdict(itertools.count().__next__)
    own = np.array([kinds[ascii(labels_of(row, several))] for row in rows])
    nearest = conflicting_duplicates(ngrams, own)
    nearest = {a: b for a, b in nearest.items() if a in verdicts and b in verdicts}
    for number, other in nearest.items():
        verdicts[number] = verdicts[number]._replace(near_duplicate=rows[other])
    pairs = sorted({(min(pair), max(pair)) for pair in nearest.items()})
    ranked = _ranked(verdicts[number] for number in sorted(verdicts))
    mix_ups = sorted(_mix_ups(ranked, several), key=lambda pair: (-pair.share, pair))
    return Audit(ranked, [(verdicts[a], verdicts[b]) for a, b in pairs], mix_ups)


def of_numbers(rows: Sequence[Row], values: np.ndarray) -> Audit:
    errors = np.abs(values - np.array([row.label for row in rows]))
    most = float(_FLAGGED_ERROR * np.sqrt(np.square(errors).mean()))
    each = zip(rows, values.tolist(), errors.tolist(), strict=True)
    found = (Verdict(row, row.label, x, None, None, error > most, error) for row, x, error in each)
    return Audit(_ranked(found), [], [])


def _ranked(verdicts: Iterable[Verdict]) -> list[Verdict]:
    return sorted(verdicts, key=lambda verdict: (not verdict.flagged, -verdict.suspicion))


def _of_one(row: Row, chances: dict[str, float]) -> Verdict:
    label, best = next(iter(chances)), max(chances, key=chances.__getitem__)
    return Verdict(row, label, best, chances[label], chances[best])


def _of_several(row: Row, chances: dict[str, float], may_be_empty: bool) -> Verdict:
    def least(labels: list[str]) -> float:
        return min(chance if label in labels else 1 - chance for label, chance in chances.items())

    own = labels_of(row, several=True)
    suggested = sorted(x for x in {*own, *chances} if chances.get(x, 1) >= 0.5)
    if not (suggested or may_be_empty):
        suggested = [max(chances, key=chances.__getitem__)]
    return Verdict(row, own, suggested, least(own), least(suggested))


def _mix_ups(verdicts: Sequence[Verdict], several: bool) -> Iterator[MixUp]:
    sizes, pairs = collections.Counter[str](), collections.Counter[tuple[str, str]]()
    for verdict in verdicts:
        own, other = (set(x if several else [x]) for x in (verdict.label, verdict.suggested))
        sizes.update(own)
        pairs.update((min(x), max(x)) for x in itertools.product(own - other, other - own))
    for (first, second), rows in pairs.items():
        share = rows / (sizes[first] + sizes[second])
        if rows >= _FEWEST_MIX_UPS and share >= _LEAST_SHARE:
            yield MixUp(first, second, rows, share)
