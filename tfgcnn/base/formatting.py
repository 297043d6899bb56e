"""Results as a person reads them, on the terminal and in the report alike."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

Metrics = dict[str, Any]


METRIC_NAMES = {
    "accuracy": "accuracy",
    "micro_f1": "micro F1",
    "macro_f1": "macro F1",
    "pearson": "Pearson",
    "rmse": "RMSE",
    "mae": "MAE",
    "exact_match": "exact match",
    "token_error_rate": "token error rate",
    "bleu": "BLEU",
    "cosine": "cosine to the teacher",
}
EXPLANATIONS = ("explanation", "explanation_pair")  # The fields of a result, for each text.
SHADES = 3


class Shaded(NamedTuple):
    """A word of an explanation. Its `shade` is from -SHADES, against the answer, to SHADES."""

    space: str
    word: str
    weight: float
    shade: int


def figure(value: float) -> str:
    """An error has its target's scale, which may be far from 1."""
    return f"{value:.4f}" if not value or 1e-3 <= abs(value) < 1e6 else f"{value:.4g}"


def main_metric(metrics: Metrics) -> str:
    """The one that the `interval` is for."""
    return next(name for name in ("accuracy", "micro_f1", "rmse", "exact_match") if name in metrics)


def interval_phrase(metrics: Metrics) -> str:
    low, high = map(figure, metrics["interval"])
    phrase = f"95% interval of the {METRIC_NAMES[main_metric(metrics)]}: {low} to {high}"
    if "macro_f1_interval" in metrics:
        low, high = map(figure, metrics["macro_f1_interval"])
        phrase += f"; of the macro F1: {low} to {high}"
    return phrase


def precision_sentence(chosen: Metrics) -> str:
    """Takes the field `target_precision`."""
    asked = f"For a precision of {chosen['target']:g}"
    if chosen["coverage"] is None:
        rows = f"{chosen['count']:,} rows"
        return f"{asked}, no threshold is sure on {rows}. {reach_sentence(chosen)}".strip()
    least = chosen["threshold"]
    return (
        f"{asked}, {f'--threshold={least}' if least else 'a threshold for each label'} answers "
        f"{chosen['coverage']:.1%} of {chosen['count']:,} rows, with precision "
        f"{chosen['precision']:.4f}."
    )


def reach_sentence(chosen: Metrics) -> str:
    """Takes the same, for a precision that was not reached."""
    best = chosen.get("within_reach")
    return f"The best precision within reach is {best:g}." if best else ""


def out_of_scope_phrase(found: Metrics) -> str:
    """Takes the field `out_of_scope`."""
    phrase = f"no answer for {found['rejected']:.1%} of the {found['count']:,} out of scope"
    if found["auroc"] is None:
        return phrase
    kept = f"an answer for {found['in_scope_kept']:.1%} of the others"
    return f"{phrase}, {kept}, AUROC {found['auroc']:.4f}"


def teacher_and_student(metrics: Metrics) -> Iterator[tuple[str, ...]]:
    """Takes a run's metrics.json. Yields a name, and the two models' figures for it."""
    teacher = metrics["teacher"]
    for split, shown in (("valid", "validation"), ("test", "test")):
        if teacher[split] and metrics[split]:
            name = next(iter(teacher[split]))
            yield (
                f"{shown} {METRIC_NAMES[name]}",
                *(figure(x[split][name]) for x in (teacher, metrics)),
            )
    both = teacher, teacher["student"]
    yield "size, MB", *(f"{one['bytes'] / 1e6:,.1f}" for one in both)
    yield "texts/s", *(f"{one['texts_per_second']:,.0f}" for one in both)


def teacher_verdict(metrics: Metrics) -> str:
    """Takes the same. Says what the teacher bought, on the test or else the validation data."""
    alone = metrics["teacher"].get("without_teacher") or {}
    for split, shown in (("test", "test"), ("valid", "validation")):
        if alone.get(split) and metrics[split]:
            name = main_metric(metrics[split])
            with_it, without = metrics[split][name], alone[split][name]
            gain = without - with_it if name == "rmse" else with_it - without
            figures = f"the {shown} {METRIC_NAMES[name]} is {figure(without)} without it"
            if gain <= 0:
                return f"The teacher bought nothing: {figures}."
            low, high = metrics[split]["interval"]
            if low <= without <= high:
                return f"The teacher bought nothing beyond noise: {figures}."
            return f"The teacher helped: {figures}."
    return ""


def shaded(result: Mapping[str, Any]) -> Iterator[list[Shaded]]:
    """Yields the words of each text of a result. Its weightiest word gets the full shade."""
    texts = [result[field] for field in EXPLANATIONS if field in result]
    most = max((abs(word["weight"]) for words in texts for word in words), default=0) or 1
    for words in texts:
        yield [
            Shaded(
                " " if number and word["start"] > words[number - 1]["end"] else "",
                word["word"],
                word["weight"],
                round(SHADES * word["weight"] / most),
            )
            for number, word in enumerate(words)
        ]


def utf8(texts: Iterable[str]) -> list[bytes]:
    """Encodes for TensorFlow. A lone surrogate becomes bad bytes, which the tokenizer accepts."""
    return [text.encode("utf-8", "surrogatepass") for text in texts]
