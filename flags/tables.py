"""Metrics, and what `inspect` finds, as text for a person to read."""

import unicodedata
from collections.abc import Sequence
from typing import Any

from tfgcnn.base.formatting import (
    METRIC_NAMES,
    figure,
    interval_phrase,
    out_of_scope_phrase,
    precision_sentence,
    teacher_and_student,
    teacher_verdict,
)
from tfgcnn.base.log import counted, printable
from tfgcnn.inference.thresholds import NEVER

_LABELS_SHOWN = 30


def summary(metrics: dict[str, Any], unit: str) -> list[str]:
    """A few lines on the contents of metrics.json."""
    train = metrics["train"]
    speed, refitted = train["examples_per_second"], "refit_steps" in train
    lines = [
        f"Trained {counted(train['steps'], 'step')}"
        + (f", then {train['refit_steps']:,} with the validation rows too," if refitted else "")
        + f" in {train['seconds']:.0f} s"
        + (f" at {speed:,.0f} {unit}s/s" if speed else "")
        + ("." if refitted else f", and kept the weights of step {train['best_step']:,}.")
    ]
    for split, name in (("valid", "Validation:"), ("test", "Test:")):
        if metrics[split]:
            lines.append(f"{name:<12}{_headline(metrics[split])}")
            lines += [" " * 12 + line for line in _details(metrics[split])]
    if chosen := metrics.get("target_precision"):
        lines.append(f"Threshold:  {precision_sentence(chosen)}")
    if folds := metrics.get("folds"):
        figures = (
            f"{shown} {figure(folds['mean'][name])} ± {figure(folds['std'][name])}"
            for name, shown in METRIC_NAMES.items()
            if name in folds["mean"]
        )
        lines.append(f"{str(folds['count']) + ' folds:':<12}{', '.join(figures)}")
    if teacher := metrics.get("teacher"):
        lines += _side_by_side(teacher, metrics)
    return lines


def _side_by_side(teacher: dict[str, Any], metrics: dict[str, Any]) -> list[str]:
    rows = [("", "teacher", "student"), *teacher_and_student(metrics)]
    width = max(len(name) for name, _, _ in rows)
    return [
        f"Teacher:    {printable(teacher['name'])} labelled "
        f"{counted(teacher['unlabelled_rows'], 'text')}.",
        *(f"{'':12}{name:<{width}}  {left:>9}  {right:>9}" for name, left, right in rows),
        *(" " * 12 + verdict for verdict in [teacher_verdict(metrics)] if verdict),
    ]


def aligned(rows: Sequence[Sequence[str]]) -> list[str]:
    widths = [max(map(_columns, column)) for column in zip(*rows, strict=True)]
    padded = (
        (x + " " * (n - _columns(x)) for x, n in zip(row, widths, strict=True)) for row in rows
    )
    return ["  ".join(cells).rstrip() for cells in padded]


def metrics_table(metrics: dict[str, Any]) -> list[str]:
    lines = [_headline(metrics), *_details(metrics)]
    if metrics.get("per_label") and metrics["count"]:
        lines += _by_label(metrics)
    if chosen := metrics.get("target_precision"):
        lines += ["", precision_sentence(chosen), *_thresholds(chosen.get("per_label", {}))]
    return lines


def _details(metrics: dict[str, Any]) -> list[str]:
    lines = [interval_phrase(metrics)] if "interval" in metrics else []
    lines += [_abstention(metrics["abstention"])] if "abstention" in metrics else []
    return lines + [out_of_scope_phrase(x) for x in [metrics.get("out_of_scope")] if x]


def _thresholds(by_label: dict[str, Any]) -> list[str]:
    rows = [
        (
            printable(label),
            "never" if own["threshold"] == NEVER else str(own["threshold"]),
            f"{own['answers']:,}",
            "" if own["precision"] is None else f"{own['precision']:.4f}",
            "" if own["assured"] else "(too few rows to be sure)",
        )
        for label, own in by_label.items()
    ]
    return aligned([("label", "threshold", "answers", "precision", ""), *rows]) if rows else []


def _by_label(metrics: dict[str, Any]) -> list[str]:
    names = {label: printable(label) for label in metrics["per_label"]}
    width = max(map(_columns, ["label", *names.values()]))
    lines, several = [], "micro_f1" in metrics
    if not several:
        lines.append(f"calibration error {metrics['calibration_error']:.4f}")
    lines += [
        "",
        f"{'label':<{width}}  precision  recall      F1    texts{'  threshold' * several}",
    ]
    for label, scores in metrics["per_label"].items():
        name = names[label] + " " * (width - _columns(names[label]))
        lines.append(
            f"{name}  {scores['precision']:9.4f}  {scores['recall']:6.4f}  {scores['f1']:6.4f}"
            f"  {scores['support']:7,}"
            + (f"  {scores['threshold']:9.3f}" if "threshold" in scores else "")
            + ("  (never seen in training)" if label in metrics["unseen_labels"] else "")
        )
    if several:
        return lines
    points = {str(point["rounded_threshold"]): point for point in metrics["coverage_curve"]}
    width = max(map(len, ["--threshold", *points]))
    lines += ["", f"{'--threshold':<{width}}  coverage  accuracy"]
    lines += [
        f"{threshold:<{width}}  {point['coverage']:8.1%}  {point['accuracy']:8.4f}"
        for threshold, point in points.items()
    ]
    return lines


def _abstention(point: dict[str, Any]) -> str:
    accuracy = "" if point["accuracy"] is None else f", with accuracy {point['accuracy']:.4f}"
    subject = f"--threshold={point['threshold']}" if point["threshold"] else "the model"
    return f"{subject} answers {point['coverage']:.1%}{accuracy}"


def inspection_table(found: dict[str, Any]) -> list[str]:
    facts = {
        "Format": ", ".join(filter(None, (found["format"], found["encoding"]))),
        "Columns": ", ".join(f"{role} from {name!r}" for role, name in found["columns"].items()),
    }
    if "characters" in found:
        facts["Text"] = f"{counted(found['rows'], 'line')}, {found['characters']:,} characters"
    else:
        facts["Rows"] = f"{found['rows']:,} usable, {found['skipped']:,} skipped"
        for unit, lengths in found["lengths"].items():
            facts[unit.title()] = ", ".join(f"{name} {size:,}" for name, size in lengths.items())
        if "values" in found:
            facts["Values"] = ", ".join(f"{name} {x:g}" for name, x in found["values"].items())
        facts["Duplicates"] = (
            f"{counted(found['duplicates'], 'row')} with an earlier row's text; "
            f"{counted(found['conflicting_duplicates'], 'text')} with conflicting labels"
        )
        facts["Similar"] = (
            f"{counted(found['near_copies'], 'row')} with a near copy of another text"
        )
        if found["shared_with_test"] is not None:
            facts["Shared"] = (
                f"{counted(found['shared_with_test'], 'test row')} with a training text; "
                f"{found['near_copies_in_test']:,} more with a near copy of one"
            )
        facts["Labels"] = f"{len(found['labels']):,}" if found["labels"] else ""
    lines = [f"{name + ':':<12}{printable(fact)}" for name, fact in facts.items() if fact]
    ranked = sorted(found["labels"].items(), key=lambda item: -item[1])
    for label, size in ranked[:_LABELS_SHOWN]:
        lines.append(f"{size:>11,} {size / found['rows']:6.1%}  {printable(label[:80])}")
    if len(ranked) > _LABELS_SHOWN:
        lines.append(f"{'':12}and {len(ranked) - _LABELS_SHOWN:,} more, which --json lists")
    return lines


def _language_headline(metrics: dict[str, Any]) -> str:
    figures = [f"perplexity {metrics['perplexity']:,.2f}"]
    if "perplexity_without_cache" in metrics:
        figures[0] += f" ({metrics['perplexity_without_cache']:,.2f} without the cache)"
    if "unknown_rate" in metrics:
        figures[0] += f" with {metrics['unknown_rate']:.2%} unknown"
    for unit in ("character", "byte"):
        if bits := metrics.get(f"bits_per_{unit}"):
            figures.append(f"{bits:.4f} bits per {unit}")
    figures.append(f"loss {metrics['loss']:.4f} on {counted(metrics['count'], 'token')}")
    return ", ".join(figures)


def _headline(metrics: dict[str, Any]) -> str:
    if "perplexity" in metrics and "exact_match" not in metrics:
        return _language_headline(metrics)
    if not metrics["count"]:
        return "no text is in scope"
    figures = (
        f"{shown} {figure(metrics[name])}"
        for name, shown in {**METRIC_NAMES, "loss": "loss"}.items()
        if metrics.get(name) is not None
    )
    return f"{', '.join(figures)} on {counted(metrics['count'], 'text')}"


def _columns(text: str) -> int:
    """How wide a terminal draws the text."""
    drawn = (character for character in text if unicodedata.category(character) != "Mn")
    return sum(2 if unicodedata.east_asian_width(character) in "WF" else 1 for character in drawn)
