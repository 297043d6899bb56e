"""A run as a notebook or a prompt shows it."""

import html
from pathlib import Path

from tfgcnn.base.formatting import METRIC_NAMES, Metrics, figure, interval_phrase
from tfgcnn.base.log import printable
from tfgcnn.runs.report.page import SPLIT_NAMES

_SHOWN = {**METRIC_NAMES, "perplexity": "perplexity"}


def facts(metrics: Metrics | None, report: Path) -> dict[str, str]:
    found = {}
    for split, name in SPLIT_NAMES.items():
        if own := (metrics or {}).get(split):
            shown = [f"{x} {figure(own[n])}" for n, x in _SHOWN.items() if own.get(n) is not None]
            interval = f" ({interval_phrase(own)})" if "interval" in own else ""
            found[name] = ", ".join(shown) + interval
    return {**found, "report": printable(str(report))} if report.is_file() else found


def as_html(title: str, rows: dict[str, str]) -> str:
    cells = (
        f'<tr><th>{name}</th><td style="text-align:left">{html.escape(fact)}</td></tr>'
        for name, fact in rows.items()
    )
    return f"<p><b>{html.escape(printable(title))}</b></p><table>{''.join(cells)}</table>"
