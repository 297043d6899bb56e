"""Draws the accuracy benchmark's results: accuracy against prediction speed."""

import statistics
from collections.abc import Sequence
from pathlib import Path

from benchmarks import turns

_PEERS = {
    "fasttext": "fastText",
    "svm": "TF-IDF + SVM, tuned",
    "untuned_svm": "TF-IDF + SVM",
    "nb_svm": "NB-SVM",
    "minilm": "frozen MiniLM",
}
# The start of a result's fields, and the export that they describe.
_EXPORTS = {"": "SavedModel", "cascade_": "ONNX, cascade"}


def points(results: Sequence[turns.Result]) -> dict[str, tuple[float, float]]:
    """Each contender's geometric mean speed and mean accuracy, over all sets and seeds."""
    measured: dict[str, list[tuple[float, float]]] = {}
    for result in results:
        name, first_word = result["name"], result["name"].split()[0]
        for prefix, export in _EXPORTS.items():
            if f"{prefix}accuracy" in result:
                label = f"{name}\n{export}" if first_word == "tfgcnn" else _PEERS.get(first_word)
                point = result[f"{prefix}texts_per_second"], 100 * result[f"{prefix}accuracy"]
                measured.setdefault(label or name, []).append(point)
    return {
        label: (statistics.geometric_mean(x for x, _ in own), statistics.fmean(y for _, y in own))
        for label, own in measured.items()
    }


def draw(results: Sequence[turns.Result], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(7, 3.8), dpi=130, layout="constrained")
    axes = figure.subplots()
    for label, point in points(results).items():
        colour = "#1a62c5" if label.startswith("tfgcnn") else "#555555"
        axes.scatter(*point, s=60, color=colour, zorder=3)
        axes.annotate(label, point, (0, 8), textcoords="offset points", ha="center", color=colour)
    sets = ", ".join(dict.fromkeys(result["set"] for result in results))
    axes.set(xscale="log", xlabel="texts a second on one core", ylabel="mean test accuracy, %")
    axes.set_title(sets, fontsize=10)
    axes.xaxis.set_major_formatter("{x:,.0f}")
    axes.margins(0.13, 0.25)
    axes.grid(color="#e5e5e5")
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path)
