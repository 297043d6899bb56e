"""`tfgcnn.audit`, and the audit that --folds makes with a run's own model.

scikit-learn takes a second to import, so that waits until the data has been checked.
"""

import contextlib
import os
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from tfgcnn.api.protected import data_access, data_files
from tfgcnn.base.errors import UserError, arg, called_from
from tfgcnn.data.formats.table import is_path
from tfgcnn.data.loading import scan_splits
from tfgcnn.data.scanning import ScannedData, group_key
from tfgcnn.data.sources import Row
from tfgcnn.data.splits.stratified import by_rarest, stratified_folds
from tfgcnn.engine.opened import OpenedModel
from tfgcnn.inference.targets import target_class
from tfgcnn.review import tables
from tfgcnn.settings.config import Config, flags_of, resolve, unknown_flag
from tfgcnn.settings.data_flags import IN_MEMORY

if TYPE_CHECKING:
    from tfgcnn.review.audit import Audit

_FEWEST_TEXTS = 10


@called_from("python")
def audit(
    train_data: Any = None,
    *,
    output: str | os.PathLike[str] | None = None,
    overwrite: bool = False,
    **flags: Any,
) -> list[dict[str, Any]]:
    """Returns a result for each row, with the label that is likeliest to be wrong first.

    A result has the `row`'s number, its `text` and `label`, the `suggested` label, the
    `label_probability` and `suggested_probability`, and whether it is `flagged` as worth a look.

    Args:
        train_data: a path or rows in memory, as for `train`.
        output: a .csv, .tsv, .xlsx or .parquet file for the same, with the data's own columns.
        overwrite: replace `output` if it exists. The data itself is never replaced.
        **flags: any other flag of the `audit` command, by its name. None means "not given".
    """
    known = {name: flag for name, flag in flags_of("audit").items() if name != "json"}
    if unknown := sorted(flags.keys() - known.keys()):
        raise unknown_flag(unknown[0], list(known))
    in_memory = {} if train_data is None or is_path(train_data) else {"train_data": train_data}
    given = {**flags, "train_data": IN_MEMORY if in_memory else train_data}
    typed = {name: known[name].parse(name, x) for name, x in given.items() if x is not None}
    config = resolve({"folds": known["folds"].default, **typed})
    if not target_class(config.target_type).has_labels:
        raise UserError(f"audit judges labels, and not {arg('target')}=number.", _use_folds())
    table = tables.checked_output(
        known["output"].parse("output", output), data_files(typed), data_access(typed),
        known["overwrite"].parse("overwrite", overwrite or False),
    )  # fmt: skip
    data = scan_splits(config, in_memory, doubts_target="target" not in typed)["train"]
    assert isinstance(data, ScannedData)
    with writing(data, table) as write:
        write(found := _with_linear_models(data, config))
    several_files = len(data.source.headers) > 1
    return [{**tables.as_json(x.row, several_files), **x.fields()} for x in found.verdicts]


@contextlib.contextmanager
def writing(
    data: ScannedData, output: tables.Output | str | None
) -> Iterator[Callable[["Audit"], None]]:
    """Rows that were not judged, such as those with no label, end the table."""
    from tfgcnn.review.audit import Verdict, columns

    output = tables.Output(output) if isinstance(output, str) else output
    separator, headers = data.detected.habits.get("separator", "|"), data.source.headers
    added = columns(data.target_type, separator, len(headers) > 1)
    with tables.opened(output, headers, added) as write:

        def write_audit(found: "Audit") -> None:
            found.announce(len(headers) > 1)
            judged = {verdict.row[:2] for verdict in found.verdicts}
            rest = (row for row in data.source.rows() if row.cells and row[:2] not in judged)
            write([*found.verdicts, *map(Verdict, rest if output else ())])

        yield write_audit


class OutOfFold:
    """Collects each fold's answers for its held-out rows."""

    def __init__(self, data: ScannedData) -> None:
        self._data, self._rows = data, list(data.rows())
        self._several = target_class(data.target_type).several
        self._blocks: list[Any] = []
        self._labels: Sequence[str] = []

    def add(self, model: OpenedModel, places: np.ndarray) -> None:
        from tfgcnn.review.label_noise import shortened
        from tfgcnn.review.labels import label_matrix

        predictor, self._labels = model.predictor, model.record.labels
        for part in np.array_split(places, 1 + len(places) // predictor.batch_size):
            rows = [self._rows[place] for place in part]
            values = predictor.scores([row.texts for row in rows]).values
            if not predictor.target.has_labels:
                self._blocks.append((part, values))
                continue
            chances = values.astype(np.float64).clip(1e-30, 1 - 1e-7)
            logits = np.log(chances / (1 - chances) if self._several else chances)
            truth = label_matrix(rows, self._labels, self._several)
            self._blocks.append(shortened(part, logits[None], truth))

    def audit(self) -> "Audit":
        from tfgcnn.review.audit import of_labels, of_numbers
        from tfgcnn.review.tf_idf import Ngrams

        if not self._labels:
            places, values = map(np.concatenate, zip(*self._blocks, strict=True))
            return of_numbers([self._rows[place] for place in places], values)
        ngrams = Ngrams([" ".join(row.texts) for row in self._rows])
        return of_labels(self._rows, self._labels, self._blocks, ngrams, self._several)


def _with_linear_models(data: ScannedData, config: Config) -> "Audit":
    from tfgcnn.review import linear_models
    from tfgcnn.review.audit import of_labels
    from tfgcnn.review.labels import label_matrix
    from tfgcnn.review.tf_idf import Ngrams
    from tfgcnn.teacher.run import sentence_vectors

    if len(labels := data.classes) > linear_models.MOST_LABELS:
        raise UserError(
            f"{data.name} has {len(labels):,} labels, and audit takes at most "
            f"{linear_models.MOST_LABELS:,}.",
            _use_folds(),
        )
    rows, several = list(data.rows()), target_class(data.target_type).several
    truth, texts = label_matrix(rows, labels, several), [row.text for row in rows]
    folds = _folds(data.name, rows, by_rarest(truth.indices, np.diff(truth.indptr)), config)
    vectors = sentence_vectors(texts, config) if config.has_teacher else None
    ngrams = Ngrams(texts)
    blocks = list(linear_models.out_of_fold(ngrams, vectors, truth, folds, several))
    return of_labels(rows, labels, blocks, ngrams, several)


def _folds(name: str, rows: Sequence[Row], strata: np.ndarray, config: Config) -> np.ndarray:
    """Near copies share a fold, or a wrong label would be judged by its own copy."""
    from tfgcnn.data.splits.near_copies import row_groups, side_groups

    grouped = bool(config.data.group_column)
    groups = np.array([group_key(row) for row in rows]) if grouped else None
    keys = row_groups(side_groups(row.texts for row in rows), groups)
    if len(np.unique(keys)) < (fewest := 2 if grouped else _FEWEST_TEXTS):
        raise UserError(
            f"{name} has under {fewest} different {'groups' if grouped else 'texts'}, too few to "
            "judge each by the others.",
            "Add rows.",
        )
    return stratified_folds(strata, keys, config.training.folds or 0, config.training.seed)


def _use_folds() -> str:
    return f"Train with {arg('folds')}=5 instead, which audits the rows with the run's own model."
