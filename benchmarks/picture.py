"""Draws the classifiers' accuracy against their speed, in batches and for one text a call."""

from collections.abc import Sequence
from pathlib import Path

from benchmarks import tables, turns
from benchmarks.contenders import CONTENDERS

_PANELS = {"batch": "in batches", "single": "one text a call"}
_OURS = "#1a62c5"
# The colour and marker of each that is drawn. The others would lie on top of these.
_STYLES = {
    "saved_model": (_OURS, "s"),
    "onnx": (_OURS, "^"),
    "cascade": (_OURS, "o"),
    "minilm": ("#c5461a", "D"),
    "svm": ("#2c8a4b", "P"),
    "fasttext": ("#555555", "v"),
    "fasttext_16": ("#555555", "X"),
}


def draw(results: Sequence[turns.Result], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(8.5, 3.8), dpi=130, layout="constrained")
    panels = figure.subplots(1, 2, sharex=True, sharey=True)
    measured = {result["name"] for result in results}
    for axes, (field, title) in zip(panels, _PANELS.items(), strict=True):
        for name, (colour, marker) in _STYLES.items():
            if name in measured:
                speed = tables.mean(results, name, field)
                accuracy = 100 * tables.mean(results, name, "accuracy")
                label = CONTENDERS[name].title.replace("`", "")
                axes.scatter(speed, accuracy, 60, colour, marker=marker, label=label, zorder=3)
        axes.set(xscale="log", title=title, xlabel="texts a second on one core")
        axes.xaxis.set_major_formatter("{x:,.0f}")
        axes.margins(0.08, 0.15)
        axes.grid(color="#e5e5e5")
        axes.spines[["top", "right"]].set_visible(False)
    sets = ", ".join(dict.fromkeys(result["set"] for result in results))
    panels[0].set_ylabel(f"mean test accuracy, %\n{sets}")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside right center", frameon=False)
    figure.savefig(path)
