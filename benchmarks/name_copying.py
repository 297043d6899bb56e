"""Measures how often a translator from English copies a name that it has never seen.

    python -m benchmarks.name_copying RUN FOLDER

In the sources of FOLDER/test.csv, a name takes the place of an opening "A man", "A girl" or the
like. Names that occur in FOLDER/train.csv are not used.
"""

import argparse
import csv
import itertools
import json
import re
from pathlib import Path

import tfgcnn

_NAMES = """Agnieszka Bartholomew Chidi Dmitri Esperanza Farouk Giulia Hiroshi Ingrid Joaquin Kwame
Leila Matteo Nadia Oluwaseun Priya Quentin Rosalind Siobhan Thaddeus Ulrike Vikram Wanjiru Xavier
Yusuf Zofia"""
_SUBJECT = re.compile(r"^An? (young |old |little )?(man|woman|boy|girl)\b")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("run_dir", type=Path)
    parser.add_argument("data", type=Path)
    asked = parser.parse_args()
    seen = (asked.data / "train.csv").read_text(encoding="utf-8")
    with (asked.data / "test.csv").open(newline="", encoding="utf-8") as file:
        sources = [row["source"] for row in csv.DictReader(file) if _SUBJECT.match(row["source"])]
    unseen = itertools.cycle(name for name in _NAMES.split() if name not in seen)
    names = list(itertools.islice(unseen, len(sources)))
    results = tfgcnn.load(asked.run_dir).predict(list(map(_SUBJECT.sub, names, sources)))
    words = (re.findall(r"\w+", result["output"]) for result in results)
    copied = sum(name in own for name, own in zip(names, words, strict=True))
    print(json.dumps({"sentences": len(names), "copied": copied / len(names)}))


if __name__ == "__main__":
    main()
