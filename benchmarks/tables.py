"""The classifiers' results as Markdown, and writing that into the docs."""

import os
import re
import statistics
from collections.abc import Iterable, Sequence
from pathlib import Path

from benchmarks.contenders import CONTENDERS
from benchmarks.turns import Result

START, END = "<!-- make benchmark writes from here -->", "<!-- to here -->"
_IN_README = "saved_model", "cascade", "fasttext", "fasttext_16", "svm", "minilm"
_SPEEDS = "batch", "single"
_SUMMARY = {
    "accuracy": "accuracy, %",
    "training_seconds": "training, CPU s",
    "megabytes": "size, MB",
    "batch": "texts/s in batches",
    "single": "texts/s, one a call",
}


def mean(results: Sequence[Result], name: str, field: str) -> float:
    """Over the sets. That of a speed is geometric, so that a ratio of means is a mean of ratios."""
    values = [result[field] for result in results if result["name"] == name]
    return statistics.geometric_mean(values) if field in _SPEEDS else statistics.fmean(values)


def headline(results: Sequence[Result]) -> str:
    return _summary(results, _IN_README, _SUMMARY)


def report(results: Sequence[Result], measuring_seconds: float) -> str:
    names = list(dict.fromkeys(result["name"] for result in results))
    trainings = {(x["set"], CONTENDERS[x["name"]].training): x["training_seconds"] for x in results}
    minutes = (sum(trainings.values()) + measuring_seconds) / 60
    return "\n\n".join(
        [
            f"This took {minutes:.0f} CPU minutes on {_processor()}.",
            _summary(results, names, {**_SUMMARY, "training_mb": "memory to train, MB"}),
            _by_set(results, names, "accuracy"),
            _by_set(results, names, "batch"),
        ]
    )


def write_into(page: Path, text: str) -> None:
    """Replaces what lies between START and END."""
    before, _, rest = page.read_text(encoding="utf-8").partition(START)
    after = rest[rest.index(END) :]
    page.write_text(f"{before}{START}\n\n{text}\n\n{after}", encoding="utf-8")


def _summary(results: Sequence[Result], names: Iterable[str], fields: dict[str, str]) -> str:
    rows = (
        [CONTENDERS[name].title, *(_shown(field, mean(results, name, field)) for field in fields)]
        for name in names
    )
    return _table(["mean of the sets", *fields.values()], rows)


def _by_set(results: Sequence[Result], names: list[str], field: str) -> str:
    sets = dict.fromkeys(result["set"] for result in results)
    rows = (
        [CONTENDERS[name].title, *(_shown(field, x[field]) for x in results if x["name"] == name)]
        for name in names
    )
    return _table([_SUMMARY[field], *sets], rows)


def _shown(field: str, value: float) -> str:
    """Other figures than the accuracy vary too much to deserve more than two digits."""
    return f"{100 * value:.1f}" if field == "accuracy" else f"{float(f'{value:.2g}'):,.10g}"


def _table(header: list[str], rows: Iterable[list[str]]) -> str:
    lines = [f"| {' | '.join(row)} |" for row in (header, *rows)]
    lines.insert(1, "|---" * len(header) + "|")
    return "\n".join(lines)


def _processor() -> str:
    facts = Path("/proc/cpuinfo").read_text()
    name = re.search(r"model name\s*: (.*)", facts)
    wanted = {"avx2": "AVX2", "avx512f": "AVX-512", "avx512_bf16": "bfloat16", "amx_bf16": "AMX"}
    features = ", ".join(shown for flag, shown in wanted.items() if flag in facts.split())
    return f"{name[1] if name else os.uname().machine} ({features or 'no AVX2'})"
