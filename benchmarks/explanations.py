"""Deletes the three words that --explain ranks highest, and then three random ones.

    python -m benchmarks.explanations RUN_DIR TEST.csv

Each deletion takes just three words from a text, even if one has more copies. The random ones are
drawn from those with a letter or digit, since a comma would be too easy to beat.
"""

import argparse
import random
import statistics
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import tfgcnn
from benchmarks.contenders import read_rows

Words = list[dict[str, Any]]
_DELETED, _DRAWS = 3, 5


def without(text: str, words: Words) -> str:
    for word in sorted(words, key=lambda word: -word["start"]):
        text = f"{text[: word['start']]} {text[word['end'] :]}"
    return text


def falls(run: tfgcnn.Run, texts: list[str]) -> tuple[float, float]:
    """The mean fall in the answer's probability without the highest words, and random ones."""
    results, generator = run.predict(texts, explain=True), random.Random(0)

    def fall(choose: Callable[[Words], Words]) -> float:
        both = zip(texts, results, strict=True)
        after = run.predict([without(text, choose(result["explanation"])) for text, result in both])
        return statistics.fmean(
            result["probability"] - then["probabilities"][result["label"]]
            for result, then in zip(results, after, strict=True)
        )

    def drawn(words: Words) -> Words:
        real = [word for word in words if any(map(str.isalnum, word["word"]))]
        return generator.sample(real, min(_DELETED, len(real)))

    highest = fall(lambda words: sorted(words, key=lambda word: -word["weight"])[:_DELETED])
    return highest, statistics.fmean(fall(drawn) for _ in range(_DRAWS))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("run_dir", type=Path)
    parser.add_argument("texts", type=Path)
    asked = parser.parse_args()
    run, texts = tfgcnn.load(asked.run_dir), read_rows(asked.texts)[0]
    highest, drawn = falls(run, texts)
    print(f"On {len(texts):,} texts the probability falls by {highest:.4f} without the highest,")
    print(f"and by {drawn:.4f} without random words: {highest / drawn:.1f}x.")
    seconds = []
    for explain in (False, True):
        started = time.perf_counter()
        run.predict(texts, explain=explain)
        seconds.append(time.perf_counter() - started)
    print(f"Explaining takes {seconds[1] / seconds[0]:.0f}x as long as predicting.")


if __name__ == "__main__":
    main()
