"""Laying a run's figures out for the template, which escapes every value."""

import collections
import functools
import math
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jinja2
import markupsafe

from tfgcnn.base import files, formatting
from tfgcnn.base.formatting import (
    EXPLANATIONS,
    METRIC_NAMES,
    Metrics,
    Shaded,
    figure,
    shaded,
    teacher_and_student,
)
from tfgcnn.base.log import counted, printable
from tfgcnn.base.version import VERSION
from tfgcnn.runs.checkpoints import Checkpoints
from tfgcnn.runs.folder import RunFolder
from tfgcnn.runs.record import RunRecord
from tfgcnn.runs.report import charts
from tfgcnn.runs.report.charts import Chart, Series, chart
from tfgcnn.runs.report.command import command_of
from tfgcnn.runs.report.findings import Findings, Result
from tfgcnn.runs.report.masking import masked
from tfgcnn.settings.options import as_typed

SPLIT_NAMES = {"valid": "validation", "test": "test"}
_PLOTTED = {"loss": "loss", **METRIC_NAMES}
_TABULATED = {
    **METRIC_NAMES,
    "perplexity": "perplexity",
    "perplexity_without_cache": "perplexity without the cache",
    "unknown_rate": "unknown rate",
    "bits_per_character": "bits per character",
    "bits_per_byte": "bits per byte",
    "calibration_error": "calibration error",
    "loss": "loss",
}
_MATRIX_LABELS, _TABLE_LABELS, _CONFUSIONS = 100, 1000, 15


class Matrix(NamedTuple):
    """A cell of `rows` is a count and its share of the true label. `left_out` counts labels."""

    labels: list[str]
    rows: list[list[tuple[int, float]]]
    left_out: int


def write_report(
    folder: RunFolder,
    record: RunRecord,
    metrics: Metrics,
    findings: Findings | None,
    audit: Any = None,
) -> None:
    """`findings` are those on the test data, or else the validation data, if that could be read.

    `audit` is that of --folds.
    """
    splits = {name: metrics[split] for split, name in SPLIT_NAMES.items() if metrics[split]}
    judged = next(reversed(splits), None)
    figures, found = splits[judged] if judged else {}, findings or Findings()
    by_label = sorted(
        figures.get("per_label", {}).items(), key=lambda item: _weakest_first(item[1])
    )
    mistakes = {pair: n for pair, n in sorted(found.confusions.items()) if pair[0] != pair[1]}
    page = _template().render(
        name=folder.path.absolute().name,
        version=VERSION,
        record=record,
        config=record.config,
        metrics=metrics,
        splits=splits,
        judged=judged,
        tabulated={n: x for n, x in _TABULATED.items() if any(n in one for one in splits.values())},
        curves=_learning_curves(folder),
        by_label=by_label[:_TABLE_LABELS],
        more_labels=len(by_label[_TABLE_LABELS:]),
        findings=findings,
        audit=audit,
        matrix=_matrix(found.confusions, {name: scores["support"] for name, scores in by_label}),
        confusions=collections.Counter(mistakes).most_common(_CONFUSIONS),
        trust=_trust(found, figures),
        side_by_side=list(teacher_and_student(metrics)) if "teacher" in metrics else [],
        command=command_of(record),
        settings={name: as_typed(value) for name, value in record.config.flat().items()},
    )
    with files.whole_file(folder.report) as file:
        file.write(page.encode())


def has_report(folder: RunFolder) -> bool:
    """Whether it is there, and not cut short."""
    return folder.report.is_file() and folder.report.read_bytes().rstrip().endswith(b"</html>")


def _weakest_first(scores: Metrics) -> tuple[bool, float]:
    return not scores["support"], scores["f1"]


def _learning_curves(folder: RunFolder) -> list[Chart]:
    latest = Checkpoints(folder.checkpoints).latest()
    curves = latest.state.get("curves", {}) if latest else {}
    return [
        chart(
            shown[0].upper() + shown[1:],
            "step",
            shown,
            [
                Series("training", "train", curves.get(f"train/{name}", [])),
                Series("validation", "held", curves.get(f"valid/{name}", [])),
            ],
        )
        for name, shown in _PLOTTED.items()
        if f"train/{name}" in curves or f"valid/{name}" in curves
    ]


def _matrix(confusions: Mapping[tuple[str, str], int], sizes: Mapping[str, int]) -> Matrix:
    """Of very many labels, it keeps those in the most mistakes."""
    mistakes = collections.Counter[str]()
    for (wanted, given), count in sorted(confusions.items()):
        mistakes.update(dict.fromkeys((wanted, given), count * (wanted != given)))
    labels = sorted(label for label, _ in mistakes.most_common(_MATRIX_LABELS))
    rows = [
        [
            (n := confusions.get((wanted, given), 0), n / (sizes.get(wanted) or 1))
            for given in labels
        ]
        for wanted in labels
    ]
    return Matrix(labels, rows, len(mistakes) - len(labels))


def _trust(findings: Findings, metrics: Metrics) -> list[Chart]:
    """The charts of how far an answer can be believed."""
    found = []
    if bins := [sums_of_bin for sums_of_bin in findings.bins.tolist() if sums_of_bin[0]]:
        most = findings.bins[:, 0].max()
        dots = [(sums / n, hits / n, 2 + 7 * math.sqrt(n / most)) for n, sums, hits in bins]
        series = [Series("ideal", "ideal", [(0, 0), (1, 1)]), Series("model", "held", dots)]
        found.append(chart("Calibration", "probability", "share that came true", series))
    if curve := metrics.get("coverage_curve"):
        series = [Series("model", "held", [(x["coverage"], x["accuracy"]) for x in curve])]
        found.append(chart("Answering only the surest", "share answered", "accuracy", series))
    if points := findings.points:
        ends = [(end, end) for end in (min(map(min, points)), max(map(max, points)))]
        series = [Series("ideal", "ideal", ends), Series("texts", "cloud", points)]
        found.append(chart("Answers against targets", "target", "answer", series))
    return found


def _masked_words(result: Result, texts: Sequence[str]) -> Iterator[list[Shaded]]:
    """An explanation's words, cut from the masked texts because a secret may be several words."""
    return shaded(
        {
            field: [{**word, "word": text[word["start"] : word["end"]]} for word in result[field]]
            for field, text in zip(EXPLANATIONS, map(masked, texts), strict=False)
            if field in result
        }
    )


@functools.cache
def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        finalize=_visible,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        figure=figure,
        counted=counted,
        masked=masked,
        masked_words=_masked_words,
        grouped="{:,}".format,
    )
    return environment.get_template("page.html", globals={"box": charts, "words_for": formatting})


def _visible(value: Any) -> Any:
    """Spells out what would turn the page's own text round, or could not be encoded."""
    if isinstance(value, str) and not isinstance(value, markupsafe.Markup):
        return "\n".join(map(printable, value.split("\n")))
    return value
