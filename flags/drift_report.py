"""What `drift` prints for a person."""

from collections.abc import Iterator
from typing import Any

from tfgcnn.base.log import counted, printable
from tfgcnn.review.drift import FEWEST_TEXTS

_LABELS_SHOWN, _LONGEST_NAME = 5, 40
_ENOUGH_TEXTS = 200  # On either side.


def drift_lines(result: dict[str, Any]) -> Iterator[str]:
    before = result["validation"]
    yield printable(_verdict(result))
    if (accuracy := result["estimated_accuracy"]) is not None:
        estimate = f"roughly {accuracy:.0%}" if result["drifted"] else f"{accuracy:.1%}"
        yield f"Estimated accuracy: {estimate}, against {before['accuracy']:.1%} in validation."
        if result["drifted"]:
            yield "A model can be sure and wrong, so label some texts to check."
    rows: list[tuple[str, ...]] = [("", "validation", "now")]
    if "value" in result:
        rows.append(("mean answer", *(f"{own['value']:.4g}" for own in (before, result))))
    for field, name in (("confidence", "confidence"), ("unknown_rate", "unknown words")):
        if field in result:
            rows.append((name, *(f"{own[field]:.1%}" for own in (before, result))))
    now, usual = result["labels"], before["labels"]
    for label in sorted(now, key=lambda label: -abs(now[label] - usual[label]))[:_LABELS_SHOWN]:
        name = f"label {printable(label):.{_LONGEST_NAME}}"
        rows.append((name, f"{usual[label]:.1%}", f"{now[label]:.1%}"))
    width = max(len(name) for name, _, _ in rows)
    yield ""
    yield from (f"{name:<{width}}  {old:>10}  {new:>7}" for name, old, new in rows)
    if words := result["new_words"]:
        shown = (f"{printable(word):.{_LONGEST_NAME}} {texts:,}" for word, texts in words.items())
        yield ""
        yield f"The commonest new words, and how many texts hold each: {', '.join(shown)}"


def _verdict(result: dict[str, Any]) -> str:
    count, rows = result["count"], counted(result["validation"]["count"], "validation row")
    if count < FEWEST_TEXTS:
        return f"No drift can be told from {counted(count, 'text')}. Give a few hundred."
    if result["drifted"]:
        reasons = "; ".join(result["reasons"])
        return f"These {count:,} texts differ from the {rows} enough to matter: {reasons}."
    verdict = f"These {count:,} texts do not differ from the {rows} enough to matter."
    if min(count, result["validation"]["count"]) < _ENOUGH_TEXTS:
        return f"{verdict} With so few, only a large change would show."
    return verdict
