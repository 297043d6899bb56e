"""What audit, suggest and compare find, as text for a person to read."""

from collections.abc import Iterator, Sequence
from typing import Any

from tfgcnn.base.formatting import METRIC_NAMES, figure
from tfgcnn.base.log import counted, logger, printable

from .tables import aligned

_ROWS_SHOWN, _LABELS_SHOWN, _TEXT_SHOWN = 20, 10, 100
_SAVE = "--output=FILE.csv saves them all as a table."


def audit_lines(results: list[dict[str, Any]], saved: bool) -> list[str]:
    flagged = [result for result in results if result["flagged"]]
    if not saved:
        logger.info("--output=FILE.csv saves every row, in this order, as a table to edit.")
    if not flagged:
        return ["No row is flagged."]
    rows = [
        (_place(x), x["label"], x["suggested"], f"{x['suggested_probability']:.2f}", x["text"])
        for x in flagged[:_ROWS_SHOWN]
    ]
    header = "row", "label", "suggested", "probability", "text"
    return [*_table(header, rows), *_more(len(flagged) - len(rows), "flagged row")]


def suggestion_lines(results: list[dict[str, Any]], saved: bool) -> list[str]:
    shown = results[: _ROWS_SHOWN if saved else None]
    if not saved:
        logger.info("--output=FILE.csv saves them as a table to fill in.")
    rows = [(_place(x), x["label"], f"{x['probability']:.2f}", x["text"]) for x in shown]
    header = "row", "suggested", "probability", "text"
    return [*_table(header, rows), *_more(len(results) - len(rows), "row")]


def comparison_lines(result: dict[str, Any], changes: Sequence[Any], saved: bool) -> Iterator[str]:
    (low, high), name = result["interval"], METRIC_NAMES[result["metric"]]
    is_better = (result["difference"] > 0) != (result["metric"] == "rmse")
    if not changes:
        answer = "likeliest label" if result["metric"] == "accuracy" else "answer"
        yield f"The two give the same {answer} on every row."
    elif low <= 0 <= high:
        yield "The difference is no more than noise: these rows do not show that either is better."
    else:
        verdict = "better" if is_better else "worse"
        yield f"The run is {verdict} than the baseline, by more than noise."
    yield _difference(name, result, f" on {counted(result['count'], 'text')}")
    if "macro_f1" in result:
        yield _difference(METRIC_NAMES["macro_f1"], result["macro_f1"])
    yield f"{counted(result['fixed'], 'row')} fixed, {result['broken']:,} broken"
    moved = [item for item in result["per_label"].items() if item[1]["difference"]]
    moved.sort(key=lambda item: -abs(item[1]["difference"]))
    if moved:
        header = "label", "texts", "baseline F1", "run F1", "difference", "fixed", "broken"
        rows = [
            (
                *(label, x["support"], f"{x['baseline']:.4f}", f"{x['run']:.4f}"),
                *(f"{x['difference']:+.4f}", x["fixed"], x["broken"]),
            )
            for label, x in moved[:_LABELS_SHOWN]
        ]
        yield from ["", *_table(header, rows), *_more(len(moved) - len(rows), "changed label")]
    shown = [
        (x.row.number, x.change, x.baseline_answer, x.run_answer, " | ".join(x.row.texts))
        for kind in ("broken", "fixed")
        for x in [one for one in changes if one.change == kind][: _ROWS_SHOWN // 4]
    ]
    if shown:
        yield from ["", *_table(("row", "change", "baseline", "run", "text"), shown)]
    yield from _more(len(changes) - len(shown), "changed row")
    if len(changes) > len(shown) and not saved:
        logger.info(_SAVE)


def _difference(name: str, found: dict[str, Any], where: str = "") -> str:
    low, high = found["interval"]
    return (
        f"{name} {figure(found['run'])} against {figure(found['baseline'])}{where}: "
        f"{found['difference']:+.4g}, 95% interval {low:+.3g} to {high:+.3g}, "
        f"p = {found['p_value']:.2g}"
    )


def _place(result: dict[str, Any]) -> str:
    return f"{result['row']}{f' of {x}' if (x := result.get('source_file')) else ''}"


def _table(header: Sequence[str], rows: Sequence[Sequence[Any]]) -> list[str]:
    return aligned([header, *(list(map(_cell, row)) for row in rows)])


def _cell(value: Any) -> str:
    text = ", ".join(value) if isinstance(value, list) else value
    text = f"{text:.6g}" if isinstance(text, float) else str(text)
    return printable(text if len(text) <= _TEXT_SHOWN else text[: _TEXT_SHOWN - 3] + "...")


def _more(count: int, noun: str) -> list[str]:
    return [f"and {counted(count, f'more {noun}')}"] if count else []
