"""`Run.suggest` and `Run.compare`: from a user's rows, through the models, to a table."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from tfgcnn.base.errors import UserError, arg
from tfgcnn.base.formatting import Metrics
from tfgcnn.base.log import counted, listed, logger, progress
from tfgcnn.data.columns.profile import folded
from tfgcnn.data.formats.table import is_path
from tfgcnn.data.labels.names import LabelKey
from tfgcnn.data.scanning import ScannedData, row_key, text_key
from tfgcnn.data.sources import Row, read_options
from tfgcnn.data.unlabelled import InputRow, OpenInput, open_texts, table_in_memory
from tfgcnn.engine.opened import OpenedModel, in_batches
from tfgcnn.inference.targets import OneLabel, target_class
from tfgcnn.review import tables
from tfgcnn.runs.folder import RunFolder
from tfgcnn.runs.record import RunRecord
from tfgcnn.settings.data_flags import DataConfig
from tfgcnn.teacher.job import TeacherFolder

if TYPE_CHECKING:
    from tfgcnn.review.compare import Change


@contextlib.contextmanager
def texts_of(data: Any, record: RunRecord, settings: DataConfig) -> Iterator[OpenInput]:
    """Opens a path or texts in memory, and finds the columns that the run reads."""
    options = read_options(settings, record.columns, record.config.target_type, labelled=False)
    if is_path(data):
        with open_texts(str(data), options) as source:
            yield source
    else:
        table = table_in_memory(data, "texts", record.config.pairs)
        yield OpenInput(table.name, [table], options)


def trained_texts(model: OpenedModel, folder: RunFolder) -> np.ndarray:
    """The keys of the texts whose real labels it learned."""
    teacher = TeacherFolder(folder.teacher)
    taught = teacher.read_texts() if teacher.texts.is_file() else ()
    return np.setdiff1d(model.trained_texts, np.fromiter(map(text_key, taught), np.int64))


def suggest(
    model: OpenedModel,
    trained: np.ndarray,
    source: OpenInput,
    count: int,
    output: tables.Output | None,
) -> list[dict[str, Any]]:
    from tfgcnn.review.suggest import COLUMNS, Shortlist

    record, predictor = model.record, model.predictor
    if not record.labels:
        raise UserError(
            f"suggest needs a model's probabilities, and {arg('target')}=number has none.",
            f"Give another {arg('run_dir')}.",
        )
    if model.is_export:
        logger.warning("An export does not know its training rows, so some may be picked again.")
    thresholds = predictor.target.built_in.by_label if predictor.target.several else None
    shortlist = Shortlist(count, record.labels, thresholds, trained)
    headers = {name: _with_label_column(own, record) for name, own in source.headers.items()}

    def add(rows: list[InputRow]) -> None:
        for part in in_batches(rows, predictor.batch_size):
            shortlist.add(part, predictor.probabilities([row.texts for row in part]))

    def widened(row: InputRow) -> InputRow:
        return row._replace(cells=row.cells + [""] * (len(headers[row.origin]) - len(row.cells)))

    with tables.opened(output, headers, COLUMNS) as write:
        source.in_blocks(add)
        if not (picks := shortlist.picks()):
            raise UserError(f"{source.name} has no text that is new to the run.", "Give it others.")
        reasons = {"that the run trained on": shortlist.trained, "with no text": shortlist.blank}
        notes = [f"Picked {len(picks):,} of {counted(shortlist.seen, 'row')}."]
        notes += [f"Left out {rows:,} {why}." for why, rows in reasons.items() if rows]
        if len(picks) < count:
            notes.append("There are no more different texts.")
        logger.info(" ".join(notes))
        write([pick._replace(row=widened(pick.row)) for pick in picks])
    return [
        {**tables.as_json(x.row, len(headers) > 1), "label": x.label, "probability": x.probability}
        for x in picks
    ]


def _with_label_column(header: list[str], record: RunRecord) -> list[str]:
    """It is left empty, so that a row which nobody has looked at is not trained on."""
    text, label = (record.columns.get(role, role) for role in ("text", "label"))
    if header == ["text"] and not (text.isdecimal() or "," in text):
        header = [text]
    names = ["label"] if label.split(",")[0].isdecimal() else label.split(",")
    return [*header, *(name for name in names if folded(name) not in map(folded, header))]


def require_same_job(run: RunRecord, baseline: RunRecord) -> None:
    def job(record: RunRecord) -> str:
        config = record.config
        if config.choice.task != "classify":
            return f"{arg('task')}={config.choice.task}"
        answer = target_class(config.target_type).description
        return f"{answer} for a {'pair' if config.pairs else 'text'}"

    if job(run) != job(baseline):
        raise UserError(
            f"The run gives {job(run)}, but the baseline has {job(baseline)}.",
            f"Give {arg('baseline')} a model for the same job.",
        )


def require_known_labels(
    data: ScannedData, labels: Sequence[str], key: LabelKey, whose: str
) -> None:
    """A model that knows none of them is always wrong, so that any other would seem better."""
    tested = data.classes
    if labels and tested and set(map(key, labels)).isdisjoint(map(key, tested)):
        raise UserError(
            f"{data.name} has the labels {listed(list(map(repr, tested)))}, but {whose} knows "
            "none of them.",
            f"It has {listed(list(map(repr, labels)))}. Compare models that were trained with the "
            "test data's names.",
        )


def compare(
    data: ScannedData,
    predicts: Sequence[Callable[..., list[dict[str, Any]]]],
    trained: Sequence[np.ndarray],
    reject_labels: Sequence[str | None],
    key: LabelKey,
    output: tables.Output | None,
) -> tuple[Metrics, list["Change"]]:
    """`predicts`, `trained` and `reject_labels` are the run's and then the baseline's."""
    from tfgcnn.review.compare import Comparison, columns

    rejected = set(map(key, filter(None, reject_labels)))
    outside = [label for label in data.label_counts if key(label) in rejected]
    if (count := data.size - sum(data.label_counts[label] for label in outside)) < 2:
        raise UserError(f"{data.name} has {counted(count, 'row')} to compare on.", "Give it more.")
    if count < data.size:
        logger.info(f"{data.name}: left out {counted(data.size - count, 'out-of-scope row')}.")
    added = columns(data.target_type, data.detected.habits.get("separator", "|"))
    comparison, keys = Comparison(data.target_type, key), list[int]()
    rows = (row for row in data.rows() if row.label not in outside)
    with tables.opened(output, data.source.headers, added) as write:
        for block in in_batches(progress(rows, "Comparing", "row", count), None):
            answers = (_answers(predict, block, data.target_type) for predict in predicts)
            for row, *own in zip(block, *answers, strict=True):
                comparison.add(row, own)
            keys += map(row_key, block)
        order = {"broken": 0, "fixed": 1, "changed": 2}
        write(changes := sorted(comparison.changes, key=lambda change: order[change.change]))
    for name, known in zip(("run", "baseline"), trained, strict=True):
        if seen := int(np.isin(keys, known).sum()):
            logger.warning(
                f"{data.name}: the {name} trained on {seen:,} of {counted(count, 'row')}, so it "
                "will score better than on new ones."
            )
    return comparison.result(), changes


def _answers(predict: Callable[..., Any], rows: list[Row], target_type: str) -> list[Any]:
    """One label is the likeliest, whatever a threshold says, as in `evaluate`."""
    texts = [row.text if row.pair is None else row.texts for row in rows]
    target = target_class(target_type)
    results = predict(texts, top_k=1, threshold=0) if target is OneLabel else predict(texts)
    return [result[target.answer] for result in results]
